// probe/alloc/allocator.h: where to probe the allocator in one file.
//
// Any file that defines malloc has one, so glibc, musl, jemalloc, tcmalloc and mimalloc need no
// telling apart. Their own names for those functions are probed too, and the C library's mmap.
#pragma once

#include "bpf/uprobe.h"
#include "probe/bind/probe_binary.h"

struct allocator_options {
	int program_fd;
	bool has_return_probes; // which are much cheaper than probes on return instructions
};

// *out stays empty if the file has no allocator.
void allocator_find_probes(struct probe_binary *binary, struct allocator_options options,
			   struct uprobes *out);

// Warns if a program has one inside it that has no symbols.
void allocator_check_stripped(struct object *program);
