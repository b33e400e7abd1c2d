// cli/probed_file.h: the -x and -k options of list, probe and trace.
#pragma once

#include "cache/cache.h"
#include "probe/bind/probe_binary.h"

struct probed_file {
	const char *name; // -x, or NULL
	bool in_kernel;	  // -k

	struct cache *cache;
	struct probe_binary binary;
};

// A name with no slash is looked for in the current folder, on PATH, and then as a library: libc.
// With both options, the file is a kernel's vmlinux.
MUST_USE struct error *probed_file_open(struct probed_file *file);
void probed_file_drop(struct probed_file *file);
