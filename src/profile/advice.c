#include "profile/advice.h"

#include "base/util.h"
#include "profile/app_view.h"
#include "profile/weight.h"

enum { FEW_SAMPLES = 100, IDLE_PERCENT = 5 };
static const double NOTABLE_PERCENT = 10, INCOMPLETE_PERCENT = 2;

// The heaviest of some texts of one profile, which are known by their addresses.
struct leader {
	struct map weights;
	const char *text;
	uint64_t weight, total;
};

static void leader_drop(struct leader *leader)
{
	map_drop(&leader->weights);
}

static void leader_add(struct leader *leader, const char *text, uint64_t weight)
{
	uint64_t *sum = &map_slot(&leader->weights, (uintptr_t)text, NULL)->number;
	*sum = add_weights(*sum, weight);
	leader->total = add_weights(leader->total, weight);
	leader->text = *sum > leader->weight ? text : leader->text;
	leader->weight = MAX(leader->weight, *sum);
}

bool profile_put_idle_advice(const struct profile *profile, struct buffer *out)
{
	if (profile->kind != PROFILE_CPU || !profile->period_ns || profile->lost ||
	    profile->duration_ns / profile->period_ns < 100 / IDLE_PERCENT)
		return false;
	double busy = 100 * (double)profile->total * (double)profile->period_ns /
		      (double)profile->duration_ns;
	if (busy < IDLE_PERCENT)
		buffer_printf(
			out,
			"The target was idle, at %.1f%% of a CPU. --wall shows where it waits.\n",
			busy);
	return busy < IDLE_PERCENT;
}

static const struct frame *innermost_user_frame(const struct profile *profile, uint32_t path)
{
	for (; path != PROFILE_ROOT; path = profile->paths.items[path].first) {
		const struct frame *frame =
			profile_frame_at(profile, profile->paths.items[path].second);
		if (frame->kind != FRAME_KERNEL)
			return frame;
	}
	return NULL;
}

void profile_put_advice(const struct profile *profile, struct buffer *out)
{
	AUTO(leader) struct leader reasons = {0}, unnamed = {0}, lineless = {0};
	bool has_scripts = profile_has_scripts(profile);
	profile_for_each(entry, profile) {
		const struct labels *labels = profile_labels_at(profile, entry.labels);
		const struct frame *leaf = innermost_user_frame(profile, entry.path);
		if (*labels->incomplete)
			leader_add(&reasons, labels->incomplete, entry.weight);
		if (!leaf || leaf->kind != FRAME_NATIVE || labels->state != STATE_ON_CPU)
			continue;
		if (leaf->role == ROLE_UNNAMED)
			leader_add(&unnamed, leaf->name, entry.weight);
		else if (!leaf->line && *leaf->module && frame_is_own_code(leaf) && !has_scripts)
			leader_add(&lineless, leaf->module, entry.weight);
	}
	bool is_idle = !profile->is_partial && profile_put_idle_advice(profile, out);
	if (!is_idle && profile->kind == PROFILE_CPU && profile->total &&
	    profile->total < FEW_SAMPLES)
		buffer_puts(out,
			    "So few samples give rough shares. Record longer, or with -F 999.\n");
	if (percent_of(reasons.total, profile->total) >= INCOMPLETE_PERCENT)
		buffer_printf(out,
			      "%.0f%% is in incomplete stacks, mostly \"%s\": see 'truestack "
			      "doctor -p'.\n",
			      percent_of(reasons.total, profile->total), reasons.text);
	if (percent_of(unnamed.weight, profile->total) >= NOTABLE_PERCENT)
		buffer_printf(out, "%.0f%% is in %s, which needs its debuginfo for names.\n",
			      percent_of(unnamed.weight, profile->total), unnamed.text);
	if (percent_of(lineless.weight, profile->total) >= NOTABLE_PERCENT)
		buffer_printf(out, "%s has no debuginfo, so no lines. Build it with -g.\n",
			      path_basename(lineless.text));
}
