#include "profile/formats/sampled_events.h"

#include "base/notice.h"
#include "base/text.h"
#include "base/util.h"
#include "profile/merge.h"

enum { VALUE_PERIODS, VALUE_SAMPLES, VALUE_COUNT }; // the timeline has the first
enum { MAX_LISTED_EVENTS = 12 };

#define EVENT_KEY "perf event" // of a label, with the index of the event
#define MODIFIERS "ukhIGHpPSDWebRX"

struct sampled_event *sampled_events_add(struct sampled_events *events, const char *name)
{
	struct label label = {EVENT_KEY, arena_printf(&events->arena, "%zu", events->list.count)};
	return vec_push(
		&events->list,
		(struct sampled_event){.name = arena_strdup(&events->arena, name), .label = label});
}

void sampled_events_rename(struct sampled_events *events, size_t index, const char *name)
{
	if (index < events->list.count && *name)
		events->list.items[index].name = arena_strdup(&events->arena, name);
}

void sampled_events_drop(struct sampled_events *events)
{
	vec_drop(&events->list);
	arena_drop(&events->arena);
}

// "cpu_atom/cycles:pp/" and "cpu_atom/cycles/pp" are both {"cpu_atom", "cycles", "pp"}.
struct event_name {
	const char *core, *base, *modifiers;
};

static bool is_kind_of_core(const char *pmu)
{
	return streq(pmu, "cpu") || starts_with(pmu, "cpu_") || starts_with(pmu, "armv") ||
	       starts_with(pmu, "apple_");
}

// The same code means different things on different cores.
static bool is_raw_code(const char *term)
{
	return starts_with(term, "event=") || starts_with(term, "config=") ||
	       (term[0] == 'r' && !term[1 + strspn(term + 1, "0123456789abcdefx")]);
}

static struct event_name parse_name(struct arena *arena, const char *text)
{
	char *rest = arena_strdup(arena, text), *base = strsep(&rest, "/");
	char *terms = strsep(&rest, "/"), *first_term = strsep(&terms, ",");
	struct event_name name = {.core = "", .modifiers = rest ?: ""};
	if (first_term && is_kind_of_core(base) && !strchr(first_term, '=') &&
	    !is_raw_code(first_term)) {
		name.core = base;
		base = first_term;
	} else if (first_term && *first_term &&
		   (is_raw_code(first_term) || is_kind_of_core(base) || !strchr(first_term, '='))) {
		base = arena_strndup(arena, text, strlen(text) - strlen(name.modifiers));
	}
	char *colon = strrchr(base, ':');
	if (colon && !colon[1 + strspn(colon + 1, MODIFIERS)]) {
		*colon = '\0';
		name.modifiers = colon + 1;
	}
	name.base = base;
	return name;
}

static bool fits(struct event_name name, struct event_name wanted)
{
	return streq(name.base, wanted.base) && (!*wanted.core || streq(name.core, wanted.core)) &&
	       (!*wanted.modifiers || streq(name.modifiers, wanted.modifiers));
}

static bool names_clock(const char *base)
{
	return streq(base, "cpu-clock") || streq(base, "task-clock");
}

static bool names_cpu_time(const char *base)
{
	return names_clock(base) || streq(base, "cycles") || streq(base, "cpu-cycles");
}

// The higher, the better; 0 is no match.
static int rank(struct sampled_events *events, const struct sampled_event *event,
		const char *wanted, struct event_name parsed)
{
	if (!wanted && events->have_no_order &&
	    names_cpu_time(parse_name(&events->arena, event->name).base))
		return 4;
	if (!wanted)
		return event->samples ? 3 : event->is_dummy ? 1 : 2;
	if (streq(event->name, wanted))
		return 2;
	return fits(parse_name(&events->arena, event->name), parsed);
}

static void put_events(const struct sampled_events *events, bool only_left_out, struct buffer *out)
{
	size_t listed = 0;
	vec_for_each(event, &events->list) {
		if (only_left_out ? event->is_chosen || !event->samples : event->is_dummy)
			continue;
		if (listed++ == MAX_LISTED_EVENTS) {
			buffer_puts(out, " and more");
			return;
		}
		buffer_printf(out, "%s%s", listed > 1 ? ", " : "",
			      *event->name ? event->name : "an unnamed event");
		if (only_left_out)
			buffer_printf(out, " (%lu)", event->samples);
	}
}

static void choose_on_other_cores(struct sampled_events *events, struct event_name chosen)
{
	AUTO(map) struct map cores = {0};
	map_slot(&cores, hash_string(chosen.core), NULL);
	vec_for_each(event, &events->list) {
		struct event_name name = parse_name(&events->arena, event->name);
		bool is_new = false;
		if (*name.core && streq(name.base, chosen.base) &&
		    streq(name.modifiers, chosen.modifiers))
			map_slot(&cores, hash_string(name.core), &is_new);
		event->is_chosen |= is_new;
	}
}

struct error *sampled_events_choose(struct sampled_events *events, const char *wanted)
{
	uint64_t number = 0;
	bool is_number = wanted && text_to_number(wanted, UINT64_MAX, &number);
	struct event_name parsed = parse_name(&events->arena, wanted ?: "");
	struct sampled_event *best = NULL;
	int best_rank = 0;
	vec_for_each(event, &events->list) {
		int own = is_number ? (uint64_t)(event - events->list.items) + 1 == number
				    : rank(events, event, wanted, parsed);
		event->is_chosen = false;
		best = own > best_rank ? event : best;
		best_rank = MAX(own, best_rank);
	}
	if (!best && wanted) {
		AUTO(buffer) struct buffer known = {0};
		put_events(events, false, &known);
		return error_create(ERROR_NOT_FOUND, "it has no event '%s'%s%s", wanted,
				    known.size ? ", only " : "", buffer_text(&known));
	}
	if (!best)
		return NULL;
	best->is_chosen = true;
	struct event_name name = parse_name(&events->arena, best->name);
	if (*name.core && !is_number && !*parsed.core)
		choose_on_other_cores(events, name);
	return NULL;
}

void sampled_events_warn_of_others(const struct sampled_events *events, const char *file_name)
{
	AUTO(buffer) struct buffer others = {0};
	put_events(events, true, &others);
	if (others.size)
		notice(NOTICE_WARNING,
		       "%s: the samples of other events are left out: %s\n"
		       "  choose with --event NAME",
		       file_name, others.data);
}

struct profile *sampled_events_create_profile(void)
{
	struct profile *profile = profile_create(PROFILE_OTHER, 0);
	profile_set_types(profile, (struct value_type[VALUE_COUNT]){0}, VALUE_COUNT);
	return profile;
}

// Most recordings have one event, which then costs no label.
void sampled_events_label(const struct sampled_events *events, size_t index, struct labels *labels)
{
	labels->others = &events->list.items[index].label;
	labels->other_count = index > 0;
}

struct sample sampled_events_count(struct sampled_events *events, size_t index, uint64_t period)
{
	struct sampled_event *event = &events->list.items[index];
	event->periods_differ |= event->samples++ && period != event->period;
	event->period = MAX(event->period, period);
	return (struct sample){.values = {[VALUE_SAMPLES] = 1, [VALUE_PERIODS] = MAX(period, 1)}};
}

// The chosen events as one, under the name that they share.
static struct sampled_event sum_chosen(struct sampled_events *events)
{
	struct sampled_event sum = {.name = ""};
	vec_for_each(event, &events->list) {
		if (!event->is_chosen)
			continue;
		sum.name = parse_name(&events->arena, event->name).base;
		sum.is_clock = event->is_clock || names_clock(sum.name);
		sum.rate_hz = event->rate_hz;
		sum.periods_differ |= event->periods_differ || (sum.samples && event->samples &&
								event->period != sum.period);
		sum.period = MAX(sum.period, event->period);
		sum.samples += event->samples;
	}
	return sum;
}

static void describe_samples(const struct sampled_event *event, struct profile *profile)
{
	if (!event->is_clock && !names_cpu_time(event->name))
		return;
	profile->kind = PROFILE_CPU;
	if (event->rate_hz)
		profile->period_ns = NS_PER_SECOND / event->rate_hz;
	else if (event->is_clock && !event->periods_differ)
		profile->period_ns = event->period;
}

// Says what the profile measures, and which value is its weight.
static struct error *describe(const struct sampled_event *event, const struct read_options *options,
			      struct profile *profile, int *ret)
{
	struct value_type type = {*event->name ? event->name : "events", "count"};
	if (event->is_clock || streq(event->name, "offcpu-time"))
		type = (struct value_type){event->is_clock ? "cpu" : event->name, "nanoseconds"};
	const char *wanted = options->sample_type;
	bool wants_samples = wanted && streq(wanted, "samples");
	if (wanted && !wants_samples && !(event->period && streq(wanted, type.name)))
		return error_create(ERROR_NOT_FOUND, "it has no sample type '%s', only samples%s%s",
				    wanted, event->period ? ", " : "",
				    event->period ? type.name : "");
	bool is_tracepoint = strchr(event->name, ':'); // which fires at every hit
	bool is_even = !event->periods_differ && (event->is_clock || !*event->name);
	*ret = wants_samples || !event->period || (is_even && !wanted) ? VALUE_SAMPLES
								       : VALUE_PERIODS;
	if (*ret == VALUE_PERIODS || (is_tracepoint && !wanted))
		profile_set_types(profile, &type, 1);
	else
		describe_samples(event, profile);
	if (!event->period && event->samples && !event->is_clock && !is_tracepoint && !wanted)
		notice(NOTICE_WARNING,
		       "%s: the samples have no periods, so each counts as 1, which gives wrong "
		       "shares if perf varied the period\n"
		       "  'perf script -F +period' prints the periods",
		       options->name);
	return NULL;
}

// Gives the index that the label had. The other labels move to *rest.
static size_t take_event_label(struct labels *labels, struct buffer *rest)
{
	size_t index = 0;
	buffer_truncate(rest, 0);
	for (size_t i = 0; i < labels->other_count; i++)
		if (streq(labels->others[i].key, EVENT_KEY))
			index = strtoul(labels->others[i].value, NULL, 10);
		else
			buffer_append(rest, &labels->others[i], sizeof(struct label));
	labels->others = (const struct label *)rest->data;
	labels->other_count = rest->size / sizeof(struct label);
	return index;
}

static void copy_chosen(const struct sampled_events *events, struct profile *all, int value,
			struct profile *into)
{
	AUTO(copier) struct copier copier = copier_between(into, all);
	AUTO(buffer) struct buffer others = {0};
	profile_for_each(entry, all) {
		struct labels labels = *profile_labels_at(all, entry.labels);
		if (!events->list.items[take_event_label(&labels, &others)].is_chosen)
			continue;
		struct profile_entry unlabelled = entry;
		unlabelled.labels = profile_labels(all, &labels);
		copier_add(&copier, &unlabelled, entry.values[value]);
	}
	copier_add_times(&copier);
}

struct error *sampled_events_reduce(struct sampled_events *events,
				    const struct read_options *options, struct profile **profile)
{
	TRY(sampled_events_choose(events, options->event));
	struct sampled_event sum = sum_chosen(events);
	AUTO(profile) struct profile *reduced = profile_create(PROFILE_OTHER, 0);
	int value = VALUE_SAMPLES;
	TRY(describe(&sum, options, reduced, &value));
	if (!options->event)
		sampled_events_warn_of_others(events, options->name);
	copy_chosen(events, *profile, value, reduced);
	reduced->duration_ns = (*profile)->duration_ns;
	reduced->lost = (*profile)->lost;
	profile_destroy(*profile);
	*profile = TAKE(reduced);
	return NULL;
}
