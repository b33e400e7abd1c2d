// base/near.h: "did you mean" for a mistyped name.
//
//	AUTO(near) struct near near = {.wanted = name};
//	for (each candidate)
//		near_offer(&near, candidate);
//	return near_hint(&near, err);
#pragma once

#include "base/error.h"

enum { NEAR_MAX_MATCHES = 4 };

struct near {
	const char *wanted;
	struct near_match {
		char *name;
		size_t distance;
	} best[NEAR_MAX_MATCHES];
	size_t count;
};

void near_offer(struct near *near, const char *candidate);
// Adds "did you mean ...?" to err if anything came near. Consumes err.
NEW_ERROR struct error *near_hint(const struct near *near, struct error *err);
void near_drop(struct near *near);
