#include "profile/profile.h"

#include "base/util.h"

struct profile *profile_create(enum profile_kind kind, unsigned rate_hz)
{
	struct profile *profile = NEW(struct profile);
	profile->kind = kind;
	profile->period_ns = rate_hz ? NS_PER_SECOND / rate_hz : 0;
	profile->title = "";
	profile_set_types(profile, &(struct value_type){0}, 1);
	return profile;
}

struct profile *profile_create_like(const struct profile *model)
{
	struct profile *profile = profile_create(model->kind, 0);
	profile->period_ns = model->period_ns;
	profile->start_ns = model->start_ns;
	profile->duration_ns = model->duration_ns;
	profile->is_partial = model->is_partial;
	profile_set_types(profile, model->types, model->value_count);
	profile->title = profile_string(profile, model->title);
	return profile;
}

void profile_destroy(struct profile *profile)
{
	if (!profile)
		return;
	interner_drop(&profile->strings);
	interner_drop(&profile->frames);
	interner_drop(&profile->labels);
	pairs_drop(&profile->paths);
	pairs_drop(&profile->stacks);
	interner_drop(&profile->label_lists);
	vec_drop(&profile->values);
	timeline_drop(&profile->timeline);
	free(profile);
}

const char *profile_string(struct profile *profile, const char *text)
{
	if (!text || !*text)
		return "";
	return interned_data(&profile->strings, intern_string(&profile->strings, text));
}

void profile_set_types(struct profile *profile, const struct value_type *types, size_t count)
{
	profile->value_count = count;
	for (size_t i = 0; i < count; i++)
		profile->types[i] = (struct value_type){profile_string(profile, types[i].name),
							profile_string(profile, types[i].unit)};
}

// Frames and labels are interned as bytes: so their padding is cleared, and their strings are
// interned first.
uint32_t profile_frame(struct profile *profile, const struct frame *frame)
{
	struct frame own;
	memset(&own, 0, sizeof(own));
	own.name = profile_string(profile, frame->name && *frame->name ? frame->name : "[unknown]");
	own.file = profile_string(profile, frame->file);
	own.module = profile_string(profile, frame->module);
	own.build_id = profile_string(profile, frame->build_id);
	own.address = frame->address;
	own.line = frame->line;
	own.first_line = frame->first_line;
	own.kind = frame->kind;
	own.replaced = frame->replaced;
	own.role = frame->role;
	own.alias = profile_string(profile, frame->alias);
	own.signature = profile_string(profile, frame->signature);
	own.runtime = profile_string(profile, frame->runtime);
	own.wait_cause = profile_string(profile, frame->wait_cause);
	return intern(&profile->frames, &own, sizeof(own));
}

static int by_key(const void *a, const void *b)
{
	return strcmp(((const struct label *)a)->key, ((const struct label *)b)->key);
}

static void copy_other_labels(struct profile *profile, const struct labels *from, struct labels *to)
{
	AUTO(vec) VEC(struct label) list = {0};
	for (size_t i = 0; i < from->other_count; i++)
		if (*from->others[i].value)
			vec_push(&list,
				 (struct label){profile_string(profile, from->others[i].key),
						profile_string(profile, from->others[i].value)});
	if (!list.count)
		return;
	vec_sort(&list, by_key);
	to->others =
		interned_data(&profile->label_lists, intern(&profile->label_lists, list.items,
							    list.count * sizeof(struct label)));
	to->other_count = list.count;
}

uint32_t profile_labels(struct profile *profile, const struct labels *labels)
{
	struct labels own;
	memset(&own, 0, sizeof(own));
	own.comm = profile_string(profile, labels->comm);
	own.thread = profile_string(profile, labels->thread);
	own.cgroup = profile_string(profile, labels->cgroup);
	own.incomplete = profile_string(profile, labels->incomplete);
	own.pid = labels->pid;
	own.tid = labels->tid;
	own.state = labels->state;
	own.comm_may_be_frame = labels->comm_may_be_frame;
	copy_other_labels(profile, labels, &own);
	return intern(&profile->labels, &own, sizeof(own));
}

uint32_t profile_path(struct profile *profile, uint32_t caller, uint32_t frame)
{
	return pairs_intern_child(&profile->paths, caller, frame);
}

uint32_t profile_stack_at(struct profile *profile, uint32_t labels, uint32_t path)
{
	uint32_t stack = pairs_intern(&profile->stacks, path, labels);
	while (profile->values.count < profile->stacks.count * profile->value_count)
		vec_push(&profile->values, 0);
	return stack;
}

uint32_t profile_stack(struct profile *profile, uint32_t labels, const uint32_t *frames,
		       size_t count)
{
	uint32_t path = PROFILE_ROOT;
	while (count)
		path = profile_path(profile, path, frames[--count]);
	return profile_stack_at(profile, labels, path);
}

void profile_add_sample(struct profile *profile, const struct sample *sample)
{
	uint64_t *sums = profile->values.items + sample->stack * profile->value_count;
	for (size_t i = 0; i < profile->value_count; i++)
		sums[i] = add_weights(sums[i], sample->values[i]);
	profile->total = add_weights(profile->total, sample->values[0]);
	if (sample->time_ns && sample->values[0])
		timeline_add(&profile->timeline, (int64_t)sample->time_ns, sample->stack,
			     sample->values[0]);
}

void profile_add(struct profile *profile, uint32_t stack, uint64_t weight)
{
	profile_add_sample(profile, &(struct sample){.stack = stack, .values = {weight}});
}

bool profile_next(const struct profile *profile, struct profile_entry *entry)
{
	for (uint32_t id = entry->values ? entry->id + 1 : 0; id < profile->stacks.count; id++) {
		struct pair stack = profile->stacks.items[id];
		const uint64_t *values = profile->values.items + id * profile->value_count;
		*entry = (struct profile_entry){.id = id,
						.path = stack.first,
						.labels = stack.second,
						.weight = values[0],
						.values = values,
						.takes_any_value = entry->takes_any_value};
		if (values_have_any(values, entry->takes_any_value ? profile->value_count : 1))
			return true;
	}
	return false;
}

bool profile_has_scripts(const struct profile *profile)
{
	for (uint32_t i = 0; i < profile->frames.values.count; i++)
		if (profile_frame_at(profile, i)->kind >= FRAME_SCRIPT)
			return true;
	return false;
}

void profile_path_frames(const struct profile *profile, uint32_t path, struct id_vec *frames)
{
	frames->count = 0;
	for (; path != PROFILE_ROOT; path = profile->paths.items[path].first)
		vec_push(frames, profile->paths.items[path].second);
}
