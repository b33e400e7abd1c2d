// probe/tracefs/tracefs.h: the kernel's tracing file system, and the probes defined in it.
//
// Definitions there outlive the process and are shared with perf, ftrace and every other tool. The
// kernel does not say who made one, so a ledger under /run keeps the lines that truestack added.
// Nothing that is not in the ledger, exactly as the kernel lists it, is ever changed.
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/vec.h"

#include <stdbool.h>

// A descriptor of the root. Where tracefs is not mounted, this is a mount that nobody else sees.
MUST_USE struct error *tracefs_open(int *ret);
MUST_USE struct error *tracefs_read(int tracefs, const char *path, struct buffer *out);

// ERROR_UNSUPPORTED, and what would help, if the running kernel was built without them.
MUST_USE struct error *kprobes_require(void);

// One line of uprobe_events or kprobe_events. An event with many sites has a line for each.
struct tracefs_probe {
	bool in_kernel;
	const char *name; // GROUP/EVENT
	const char *line;
};

struct tracefs_probes {
	VEC(struct tracefs_probe) list;
	struct arena arena;
};

void tracefs_probes_add(struct tracefs_probes *probes, bool in_kernel, const char *line);
void tracefs_probes_drop(struct tracefs_probes *probes);

// These two change all that they are asked to, or nothing.
MUST_USE struct error *tracefs_define(const struct tracefs_probes *probes);
// A pattern is [GROUP:]EVENT, with globs, and has to match something.
MUST_USE struct error *tracefs_delete(char *const *patterns, size_t count,
				      struct tracefs_probes *deleted);

// truestack's own probes, and the number of lines that are others'.
MUST_USE struct error *tracefs_list(struct tracefs_probes *own, size_t *other_count);
