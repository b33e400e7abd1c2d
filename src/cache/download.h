// cache/download.h: debuginfo from the servers in DEBUGINFOD_URLS, fetched in the background.
#pragma once

#include "binary/elf/object.h"

struct downloads;

// NULL if no servers are named.
struct downloads *downloads_create(void);
// Cancels what is under way. NULL is fine.
void downloads_destroy(struct downloads *downloads);

// `count` says how often the user has interrupted. An interrupt ends all waiting for downloads.
// After one that came earlier, to end a recording, a wait lasts only while bytes arrive.
void downloads_watch_interrupts(int (*count)(void));

// Returns at once. Also fetches the dwz file that the debuginfo names.
void downloads_start(struct downloads *downloads, const char *build_id);
// Gives the object a download that it lacks, and shows progress if it has to wait.
// False if it is still under way.
bool downloads_deliver(struct downloads *downloads, struct object *object, bool may_wait);
