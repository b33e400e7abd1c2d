#include "profile/merge.h"

#include "base/notice.h"
#include "base/util.h"
#include "profile/weight.h"

struct copier copier_between(struct profile *into, const struct profile *from)
{
	return (struct copier){
		into, from, .frames = xcalloc(from->frames.values.count, sizeof(uint32_t)),
		.paths = xcalloc(from->paths.count, sizeof(uint32_t)),
		.moves = profile_has_times(from)
				 ? xcalloc(from->stacks.count, sizeof(struct moved_stack))
				 : NULL};
}

void copier_drop(struct copier *copier)
{
	free(copier->frames);
	free(copier->paths);
	free(copier->moves);
	vec_drop(&copier->pending);
}

uint32_t copier_frame(struct copier *copier, uint32_t frame)
{
	if (!copier->frames[frame]) {
		struct frame copy = *profile_frame_at(copier->from, frame);
		if (copier->drops_addresses)
			copy.address = 0;
		copier->frames[frame] = profile_frame(copier->into, &copy) + 1;
	}
	return copier->frames[frame] - 1;
}

uint32_t copier_path(struct copier *copier, uint32_t path)
{
	const struct pair *paths = copier->from->paths.items;
	for (; path != PROFILE_ROOT && !copier->paths[path]; path = paths[path].first)
		vec_push(&copier->pending, path);
	uint32_t copy = path == PROFILE_ROOT ? PROFILE_ROOT : copier->paths[path] - 1;
	while (copier->pending.count) {
		path = copier->pending.items[--copier->pending.count];
		copy = profile_path(copier->into, copy, copier_frame(copier, paths[path].second));
		copier->paths[path] = copy + 1;
	}
	return copy;
}

uint32_t copier_add(struct copier *copier, const struct profile_entry *stack, uint64_t weight)
{
	return copier_add_at(copier, stack, copier_path(copier, stack->path), weight);
}

uint32_t copier_add_at(struct copier *copier, const struct profile_entry *stack, uint32_t path,
		       uint64_t weight)
{
	struct profile *into = copier->into;
	uint32_t labels = profile_labels(into, profile_labels_at(copier->from, stack->labels));
	struct sample sample = {.stack = profile_stack_at(into, labels, path), .values = {weight}};
	for (size_t i = 1; i < MIN(into->value_count, copier->from->value_count); i++)
		sample.values[i] = stack->values[i];
	profile_add_sample(into, &sample);
	if (copier->moves)
		copier->moves[stack->id] =
			(struct moved_stack){sample.stack, stack->weight, weight};
	return sample.stack;
}

void copier_add_times(struct copier *copier)
{
	if (copier->moves)
		timeline_add_moved(&copier->into->timeline, &copier->from->timeline, copier->moves);
}

// What rounding leaves is carried to the next weight, so that the total comes out right.
static uint64_t scaled(uint64_t weight, double scale, double *carry)
{
	if (scale == 1)
		return weight;
	double exact = (double)weight * scale + *carry;
	if (exact >= (double)UINT64_MAX)
		return UINT64_MAX;
	*carry = exact - (double)(uint64_t)exact;
	return (uint64_t)exact;
}

void profile_add_all(struct profile *into, const struct profile *from, const bool *wanted,
		     double scale)
{
	AUTO(copier) struct copier copier = copier_between(into, from);
	double carry = 0.5;
	profile_for_each_valued(entry, from)
		if (!wanted || wanted[entry.id])
			copier_add(&copier, &entry, scaled(entry.weight, scale, &carry));
	copier_add_times(&copier);
	into->lost = add_weights(into->lost, from->lost);
}

struct profile *profile_of_value(const struct profile *profile, size_t index)
{
	struct profile *one = profile_create_like(profile);
	profile_set_types(one, &profile->types[index], 1);
	AUTO(copier) struct copier copier = copier_between(one, profile);
	profile_for_each_valued(entry, profile)
		copier_add(&copier, &entry, entry.values[index]);
	if (!index)
		copier_add_times(&copier);
	one->lost = profile->lost;
	return one;
}

void profile_scale(struct profile **profile, double scale)
{
	if (scale == 1)
		return;
	AUTO(profile) struct profile *old = *profile;
	*profile = profile_create_like(old);
	profile_add_all(*profile, old, NULL, scale);
}

// The part of a sample that lies in the range, and its time. Its weight is 0 if there is none.
static uint64_t clip(const struct profile *profile, const struct timed_sample *sample,
		     int64_t from_ns, int64_t to_ns, int64_t *time_ns)
{
	int64_t start = timeline_time(&profile->timeline, sample);
	double unit_ns = (double)profile_span_unit_ns(profile);
	*time_ns = MAX(start, from_ns);
	// The weight of a sample of tasks is that of many at once, and not its length.
	uint32_t labels = profile->stacks.items[sample->stack].second;
	if (!unit_ns || profile_labels_at(profile, labels)->state == STATE_SUSPENDED)
		return start >= from_ns && start < to_ns ? sample->weight : 0;
	double first = MAX((double)(from_ns - start) / unit_ns, 0);
	double end = MIN((double)(to_ns - start) / unit_ns, (double)sample->weight);
	return end > first ? MIN((uint64_t)(end - first + 0.5), sample->weight) : 0;
}

void profile_cut(struct profile **profile, int64_t from_ns, int64_t to_ns)
{
	AUTO(profile) struct profile *all = *profile;
	struct profile *cut = *profile = profile_create_like(all);
	AUTO(copier) struct copier copier = copier_between(cut, all);
	AUTO(heap) uint64_t *weights = xcalloc(all->stacks.count, sizeof(uint64_t));
	int64_t time_ns;
	vec_for_each(sample, &all->timeline.samples)
		weights[sample->stack] += clip(all, sample, from_ns, to_ns, &time_ns);
	profile_for_each(entry, all) {
		uint64_t values[MAX_VALUES];
		for (size_t i = 0; i < all->value_count; i++)
			values[i] = (uint64_t)((unsigned __int128)entry.values[i] *
					       weights[entry.id] / entry.weight);
		struct profile_entry part = entry;
		part.values = values;
		if (weights[entry.id])
			copier_add(&copier, &part, weights[entry.id]);
	}
	cut->timeline.tick_ns = all->timeline.tick_ns;
	vec_for_each(sample, &all->timeline.samples) {
		uint64_t weight = clip(all, sample, from_ns, to_ns, &time_ns);
		if (weight)
			timeline_add(&cut->timeline, time_ns, copier.moves[sample->stack].stack,
				     weight);
	}
	int64_t start = (int64_t)all->start_ns, end = start + (int64_t)all->duration_ns;
	cut->duration_ns = (uint64_t)MAX(MIN(end, to_ns) - MAX(start, from_ns), 0);
	// Where the date is not known, times count from the start.
	if (all->start_ns)
		cut->start_ns = (uint64_t)MAX(start, MIN(from_ns, end));
	else
		cut->timeline.origin_ns -= MAX(from_ns, 0);
	cut->lost = cut->duration_ns ? all->lost : 0;
}

static void adopt_measure(struct profile *profile, const struct profile *model)
{
	profile->kind = model->kind;
	profile->period_ns = model->period_ns;
	profile->types[0] = (struct value_type){profile_string(profile, model->types[0].name),
						profile_string(profile, model->types[0].unit)};
}

// How much CPU time one weight stands for, or 0.
static uint64_t cpu_ns(const struct profile *profile)
{
	if (profile->kind == PROFILE_CPU)
		return profile->period_ns;
	return streq(profile->types[0].name, "cpu") ? profile_measure(profile).unit_ns : 0;
}

static void convert_to_cpu_time(struct profile **profile)
{
	static const struct profile cpu_time = {.kind = PROFILE_OTHER,
						.types = {{"cpu", "microseconds"}}};
	profile_scale(profile, (double)cpu_ns(*profile) / NS_PER_US);
	adopt_measure(*profile, &cpu_time);
}

struct error *profile_reconcile(struct profile **a, struct profile **b)
{
	if (profile_is_plain_counts(*a))
		adopt_measure(*a, *b);
	else if (profile_is_plain_counts(*b))
		adopt_measure(*b, *a);
	if (cpu_ns(*a) && cpu_ns(*b) && (cpu_ns(*a) != cpu_ns(*b) || (*a)->kind != (*b)->kind)) {
		notice(NOTICE_WARNING, "the rates differ, so counts are microseconds of CPU time");
		convert_to_cpu_time(a);
		convert_to_cpu_time(b);
	}
	struct measure x = profile_measure(*a), y = profile_measure(*b);
	if (!streq(x.type, y.type) || !streq(x.unit, y.unit))
		return error_create(ERROR_FAILED,
				    "it measures %s (%s), but the other profile measures %s (%s)",
				    y.type, y.unit, x.type, x.unit);
	return NULL;
}

struct error *profile_merge(struct profile **into, struct profile **from)
{
	TRY(profile_reconcile(into, from));
	struct profile *sum = *into, *part = *from;
	bool shares_a_clock = !sum->start_ns == !part->start_ns || !part->total;
	profile_add_all(sum, part, NULL, 1);
	if (!shares_a_clock)
		timeline_drop(&sum->timeline);
	sum->duration_ns = add_weights(sum->duration_ns, part->duration_ns);
	if (!sum->start_ns || (part->start_ns && part->start_ns < sum->start_ns))
		sum->start_ns = part->start_ns;
	return NULL;
}
