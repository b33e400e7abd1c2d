// bpf/scope_check.h: how a generated BPF program starts: is this thread one of the target's?
#pragma once

#include "bpf/assembler.h"
#include "bpf/kernel.h"

// Leaves r0 pointing at the thread's struct target_thread, or jumps to `other`.
// Uses 4 bytes of stack at stack_offset, and keeps r6 to r9.
void scope_check(struct bpf_asm *a, const struct kernel_maps *maps, int stack_offset,
		 bpf_label other);

// Fills in the struct fetch_thread at base + offset, from the struct target_thread in r0 and from
// the current task. base is one of r6 to r10.
void scope_describe_thread(struct bpf_asm *a, const struct kernel_maps *maps, bool is_compat,
			   int base, int offset);
