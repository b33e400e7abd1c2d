// profile/weight.h: what a profile's weights mean, in words.
#pragma once

#include "base/buffer.h"
#include "profile/profile.h"

struct measure {
	const char *type, *unit; // as pprof names them
	const char *title;	 // "CPU profile"
	const char *noun;	 // what one weight is: "samples"
	uint64_t unit_ns;	 // how long one weight is, if weights are times
};

struct measure profile_measure(const struct profile *profile);

// How long a weight of 1 lasts on the timeline, or 0 if samples are instants.
static inline uint64_t profile_span_unit_ns(const struct profile *profile)
{
	return profile->kind == PROFILE_WALL || profile->kind == PROFILE_OFF_CPU ? 1000 : 0;
}

// A folded file does not say what it counts.
static inline bool profile_is_plain_counts(const struct profile *profile)
{
	return profile->kind == PROFILE_OTHER && !*profile->types[0].name;
}

static inline double percent_of(uint64_t part, uint64_t whole)
{
	return whole ? 100 * (double)part / (double)whole : 0;
}

// "1,234" or "1.23 s".
void weight_put(const struct measure *measure, uint64_t weight, struct buffer *out);
// "1,234 samples" or "1.23 s".
void weight_put_with_noun(const struct measure *measure, uint64_t weight, struct buffer *out);
// "+1,234", "-1.23 s" or "0".
void weight_put_change(const struct measure *measure, uint64_t base, uint64_t now,
		       struct buffer *out);
// "+12.5%", "new" or "gone".
void weight_put_growth(uint64_t base, uint64_t now, struct buffer *out);
// "1,234 samples at 99 Hz over 12.50 s, 2 lost". base may be NULL.
void profile_put_summary(const struct profile *profile, const struct profile *base,
			 struct buffer *out);
