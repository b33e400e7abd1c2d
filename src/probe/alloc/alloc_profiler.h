// probe/alloc/alloc_profiler.h: `record --alloc`: probes each allocator of a session's target, and
// makes its profile one of memory. bpf/programs/allocations.h has the sampling.
#pragma once

#include "record/session.h"

struct alloc_profiler;

// Call it before session_create().
void alloc_profiler_prepare(struct session_options *options);

// Call it before session_start(). It has to be destroyed before the session.
MUST_USE struct error *alloc_profiler_create(struct session *session, struct alloc_profiler **ret);
void alloc_profiler_destroy(struct alloc_profiler *profiler); // NULL is fine
DEFINE_DROP(alloc_profiler)

// At the end: says what the probes have cost, and what could not be followed.
void alloc_profiler_report(const struct alloc_profiler *profiler);
