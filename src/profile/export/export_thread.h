// profile/export/export_thread.h: a thread that takes finished profiles away, so that sampling
// never waits for a disk or a server.
#pragma once

#include "base/error.h"
#include "profile/profile.h"

// Both run on the export thread.
struct destination {
	void (*accept)(void *context, const struct profile *profile);
	// Does one step of the work that is left. Returns how many ns may pass before the next,
	// or EXPORT_THREAD_IDLE.
	uint64_t (*work)(void *context);
	void *context;
};

#define EXPORT_THREAD_IDLE UINT64_MAX

struct export_thread;

MUST_USE struct error *export_thread_start(struct destination destination,
					   struct export_thread **ret);
// Takes the profile and returns at once. If too many wait, the oldest is dropped, with a warning.
void export_thread_submit(struct export_thread *exporter, struct profile *profile);
// Hands over what waits, ends the thread and frees it. NULL is fine.
void export_thread_stop(struct export_thread *exporter);
