#include "profile/weight.h"

#include "base/text.h"
#include "base/util.h"

static const struct time_unit {
	const char *name, *symbol;
	uint64_t ns;
} time_units[] = {
	{"seconds", "s", NS_PER_SECOND},
	{"milliseconds", "ms", NS_PER_MS},
	{"microseconds", "us", NS_PER_US},
	{"nanoseconds", "ns", 1},
};

struct measure profile_measure(const struct profile *profile)
{
	static const struct measure own[] = {
		[PROFILE_CPU] = {"samples", "count", "CPU profile", "samples"},
		[PROFILE_OFF_CPU] = {"off_cpu", "microseconds", "Off-CPU time", "", NS_PER_US},
		[PROFILE_WALL] = {"wall", "microseconds", "Wall-clock time", "", NS_PER_US},
		[PROFILE_EVENTS] = {"events", "count", "Probe hits", "events"},
		[PROFILE_OTHER] = {"samples", "count", "Profile", "samples"},
	};
	if (profile->kind != PROFILE_OTHER || profile_is_plain_counts(profile))
		return own[profile->kind];
	bool counts = streq(profile->types[0].unit, "count") || !*profile->types[0].unit;
	struct measure measure = {profile->types[0].name, profile->types[0].unit,
				  profile->types[0].name,
				  counts ? profile->types[0].name : profile->types[0].unit};
	for (size_t i = 0; i < ARRAY_SIZE(time_units); i++)
		if (streq(profile->types[0].unit, time_units[i].name))
			measure.unit_ns = time_units[i].ns;
	return measure;
}

static void put_grouped(uint64_t number, struct buffer *out)
{
	if (number >= 1000)
		put_grouped(number / 1000, out);
	buffer_printf(out, number >= 1000 ? ",%03lu" : "%lu", number % 1000);
}

static void put_time(double ns, struct buffer *out)
{
	const struct time_unit *unit = time_units;
	while (unit->ns > 1 && ns < (double)unit->ns)
		unit++;
	buffer_printf(out, "%.*f %s", unit->ns > NS_PER_US ? 2 : 0, ns / (double)unit->ns,
		      unit->symbol);
}

void weight_put(const struct measure *measure, uint64_t weight, struct buffer *out)
{
	if (measure->unit_ns && weight)
		put_time((double)weight * (double)measure->unit_ns, out);
	else
		put_grouped(weight, out);
}

void weight_put_with_noun(const struct measure *measure, uint64_t weight, struct buffer *out)
{
	weight_put(measure, weight, out);
	if (measure->unit_ns)
		return;
	buffer_putc(out, ' ');
	size_t plural_ending = weight == 1 && ends_with(measure->noun, "s");
	text_put_printable(out, measure->noun, strlen(measure->noun) - plural_ending);
}

void weight_put_change(const struct measure *measure, uint64_t base, uint64_t now,
		       struct buffer *out)
{
	if (now != base)
		buffer_putc(out, now > base ? '+' : '-');
	weight_put(measure, MAX(now, base) - MIN(now, base), out);
}

void weight_put_growth(uint64_t base, uint64_t now, struct buffer *out)
{
	if (base && now)
		buffer_printf(out, "%+.1f%%", percent_of(now, base) - 100);
	else
		buffer_puts(out, now ? "new" : base ? "gone" : "");
}

void profile_put_summary(const struct profile *profile, const struct profile *base,
			 struct buffer *out)
{
	struct measure measure = profile_measure(profile);
	weight_put_with_noun(&measure, profile->total, out);
	if (profile->kind == PROFILE_CPU && profile->period_ns)
		buffer_printf(out, " at %.5g Hz", NS_PER_SECOND / (double)profile->period_ns);
	if (profile->duration_ns) {
		buffer_puts(out, " over ");
		put_time((double)profile->duration_ns, out);
	}
	if (profile->lost)
		buffer_printf(out, ", %lu lost", profile->lost);
	if (profile->idle_threads)
		buffer_printf(out, ", without %zu idle thread%s", profile->idle_threads,
			      profile->idle_threads == 1 ? "" : "s");
	if (base) {
		buffer_puts(out, ", against ");
		weight_put_with_noun(&measure, base->total, out);
		buffer_puts(out, " in the base (");
		weight_put_growth(base->total, profile->total, out);
		buffer_putc(out, ')');
	}
}
