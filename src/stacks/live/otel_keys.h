// stacks/live/otel_keys.h: the keys of the attributes in OpenTelemetry's thread context.
//
// A thread's record has only their numbers. The names are in the process context, which is a
// protobuf message that a mapping named OTEL_CTX points to.
#pragma once

#include "base/map.h"
#include "process/process.h"

// A zeroed one is empty.
struct otel_keys {
	struct map by_key, read_ns; // both by process too
	struct arena arena;
};

// NULL if the process has not published it.
const char *otel_keys_find(struct otel_keys *keys, const struct process *process, uint8_t number);
void otel_keys_drop(struct otel_keys *keys);
