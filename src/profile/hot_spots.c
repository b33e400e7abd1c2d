#include "profile/hot_spots.h"

#include "base/util.h"
#include "profile/app_view.h"

#define NONE PAIR_NONE
enum { CALLERS_SHOWN = 2 };

// Sums by (what is being broken down, the text of a part).
struct tally {
	struct pairs parts;
	VEC(uint64_t) weights;
};

struct survey {
	const struct profile *profile;
	const struct frame_labels *labels;
	struct interner *texts;
	struct tally functions, lines, callees, callers;
	struct id_vec frames;
	uint32_t *known_labels; // by frame, without and with its line: a text plus one
	struct map own;		// functions
	struct buffer text;
};

static void tally_drop(struct tally *tally)
{
	pairs_drop(&tally->parts);
	vec_drop(&tally->weights);
}

static void survey_drop(struct survey *survey)
{
	tally_drop(&survey->functions);
	tally_drop(&survey->lines);
	tally_drop(&survey->callees);
	tally_drop(&survey->callers);
	vec_drop(&survey->frames);
	free(survey->known_labels);
	map_drop(&survey->own);
	buffer_drop(&survey->text);
}

static uint32_t count(struct tally *tally, uint32_t whole, uint32_t text, uint64_t weight)
{
	uint32_t id = pairs_intern(&tally->parts, whole, text);
	if (id == tally->weights.count)
		vec_push(&tally->weights, 0);
	tally->weights.items[id] = add_weights(tally->weights.items[id], weight);
	return id;
}

// For each whole, its heaviest part, or NONE. The caller frees the result.
static uint32_t *heaviest_parts(const struct tally *tally, size_t whole_count)
{
	uint32_t *best =
		memset(xcalloc(whole_count, sizeof(*best)), 0xff, whole_count * sizeof(*best));
	for (uint32_t id = 0; id < tally->parts.count; id++) {
		uint32_t *known = &best[tally->parts.items[id].first];
		if (*known == NONE || tally->weights.items[id] > tally->weights.items[*known])
			*known = id;
	}
	return best;
}

static const struct frame *frame_at(const struct survey *survey, size_t depth)
{
	return profile_frame_at(survey->profile, survey->frames.items[depth]);
}

static uint32_t label_at(struct survey *survey, size_t depth, bool with_line)
{
	uint32_t *known = &survey->known_labels[2 * survey->frames.items[depth] + with_line];
	if (!*known) {
		AUTO(buffer) struct buffer label = {0};
		frame_labels_put(survey->labels, frame_at(survey, depth), with_line, &label);
		*known = intern_string(survey->texts, label.data) + 1;
	}
	return *known - 1;
}

static void put_label(struct survey *survey, const char *joint, size_t depth, bool with_line)
{
	uint32_t label = label_at(survey, depth, with_line);
	buffer_puts(&survey->text, survey->text.size ? joint : "");
	buffer_puts(&survey->text, interned_data(survey->texts, label));
}

static uint32_t take_text(struct survey *survey)
{
	uint32_t id = intern_string(survey->texts, buffer_text(&survey->text));
	buffer_truncate(&survey->text, 0);
	return id;
}

// How good a frame is to charge.
static int merit(const struct frame *frame)
{
	if (frame->kind >= FRAME_SCRIPT)
		return frame_is_own_code(frame) ? 4 : *frame->name != '[' ? 3 : 1;
	return frame_is_own_code(frame) ? 2 : frame->kind != FRAME_KERNEL;
}

// The first native call beyond all script frames, or else the callee. A wait follows it.
static uint32_t callee_text(struct survey *survey, size_t charged)
{
	size_t callee = 0;
	while (callee < charged && frame_at(survey, callee)->kind < FRAME_SCRIPT)
		callee++;
	bool waits = charged && starts_with(frame_at(survey, 0)->name, WAITING_PREFIX);
	bool is_native = callee > waits && frame_at(survey, callee - 1)->kind != FRAME_KERNEL;
	if (charged > waits)
		put_label(survey, "", (is_native ? callee : charged) - 1, false);
	if (waits)
		put_label(survey, " ", 0, false);
	return take_text(survey);
}

static uint32_t callers_text(struct survey *survey, size_t charged)
{
	int least = merit(frame_at(survey, charged));
	uint32_t previous = label_at(survey, charged, false);
	for (size_t depth = charged + 1, shown = 0;
	     depth < survey->frames.count && shown < CALLERS_SHOWN; depth++) {
		if (merit(frame_at(survey, depth)) < least ||
		    label_at(survey, depth, false) == previous)
			continue;
		previous = label_at(survey, depth, false);
		put_label(survey, " < ", depth, true);
		shown++;
	}
	return take_text(survey);
}

static void charge(struct survey *survey, struct profile_entry stack)
{
	profile_path_frames(survey->profile, stack.path, &survey->frames);
	if (!survey->frames.count)
		return;
	size_t charged = 0;
	int best = merit(frame_at(survey, 0));
	for (size_t depth = 1; depth < survey->frames.count && best < 4; depth++) {
		int own = merit(frame_at(survey, depth));
		charged = own > best ? depth : charged;
		best = MAX(best, own);
	}
	uint32_t function =
		count(&survey->functions, 0, label_at(survey, charged, false), stack.weight);
	uint32_t line =
		count(&survey->lines, function, label_at(survey, charged, true), stack.weight);
	if (frame_is_own_code(frame_at(survey, charged)))
		map_slot(&survey->own, function, NULL);
	count(&survey->callers, function, callers_text(survey, charged), stack.weight);
	if (charged)
		count(&survey->callees, line, callee_text(survey, charged), stack.weight);
}

static const char *text_of(const struct survey *survey, const struct tally *tally, uint32_t part)
{
	return part == NONE ? "" : interned_data(survey->texts, tally->parts.items[part].second);
}

static int heaviest_first(const void *left, const void *right)
{
	const struct hot_spot *a = left, *b = right;
	return COMPARE(b->weight, a->weight) ?: strcmp(a->place, b->place);
}

struct hot_spots hot_spots_of(const struct profile *profile, const struct frame_labels *labels)
{
	struct hot_spots spots = {0};
	AUTO(survey)
	struct survey survey = {
		.profile = profile,
		.labels = labels,
		.texts = &spots.texts,
		.known_labels = xcalloc(2 * profile->frames.values.count, sizeof(uint32_t))};
	profile_for_each(entry, profile)
		charge(&survey, entry);
	size_t functions = survey.functions.parts.count;
	AUTO(heap) uint32_t *lines = heaviest_parts(&survey.lines, functions);
	AUTO(heap) uint32_t *callers = heaviest_parts(&survey.callers, functions);
	AUTO(heap) uint32_t *callees = heaviest_parts(&survey.callees, survey.lines.parts.count);
	for (uint32_t i = 0; i < functions; i++) {
		uint32_t callee = callees[lines[i]];
		vec_push(&spots.list,
			 (struct hot_spot){
				 .weight = survey.functions.weights.items[i],
				 .place = text_of(&survey, &survey.lines, lines[i]),
				 .callee = text_of(&survey, &survey.callees, callee),
				 .callee_weight =
					 callee == NONE ? 0 : survey.callees.weights.items[callee],
				 .callers = text_of(&survey, &survey.callers, callers[i]),
				 .is_own = map_find(&survey.own, i)});
	}
	vec_sort(&spots.list, heaviest_first);
	return spots;
}

void hot_spots_drop(struct hot_spots *spots)
{
	vec_drop(&spots->list);
	interner_drop(&spots->texts);
}
