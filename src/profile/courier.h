// profile/courier.h: a thread that takes finished profiles away, so that sampling never waits for
// a disk or a server.
#pragma once

#include "base/error.h"
#include "profile/profile.h"

// Both run on the courier's thread.
struct destination {
	void (*accept)(void *context, const struct profile *profile);
	// Does one step of the work that is left. Returns how many ns may pass before the next,
	// or COURIER_IDLE.
	uint64_t (*work)(void *context);
	void *context;
};

#define COURIER_IDLE UINT64_MAX

struct courier;

MUST_USE struct error *courier_start(struct destination destination, struct courier **ret);
// Takes the profile and returns at once. If too many wait, the oldest is dropped, with a warning.
void courier_submit(struct courier *courier, struct profile *profile);
// Hands over what waits, ends the thread and frees the courier. NULL is fine.
void courier_stop(struct courier *courier);
