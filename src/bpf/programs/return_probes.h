// bpf/programs/return_probes.h: walks past the kernel's return probes, which perf and bpftrace set.
//
// Such a probe replaces a function's return address with that of a trampoline. The kernel keeps the
// true ones in a list for each thread, innermost first, each with the sp at its function's entry.
#pragma once

#include "bpf/programs/scratch.h"

#define MAX_RETURN_PROBES 64 // in one thread, as the kernel allows

static __always_inline void find_return_probes(struct scratch *s, struct task_struct *task)
{
	s->return_probes = s->return_trampoline = 0;
	if (!bpf_core_field_exists(task->utask) || !task->utask)
		return;
	s->return_probes = (__u64)BPF_CORE_READ(task, utask, return_instances);
	if (s->return_probes)
		s->return_trampoline = BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr);
}

// The walker's pc is in the trampoline, which may be running. Puts it where that will return to.
// Calls that a longjmp has left stay in the list for a while, so the entry is found by its sp.
__attribute__((noinline)) int pass_return_probe(struct scratch *s)
{
	if (!s || !bpf_core_type_exists(struct return_instance))
		return 0;
	__u64 *registers = s->walker.frame.value;
	__u64 slack = s->walker.interrupted ? HOST_TRAMPOLINE_MAX_PUSHED : 0;
	struct return_instance *call = (void *)s->return_probes;
	for (int i = 0; i < MAX_RETURN_PROBES && call; i++, call = BPF_CORE_READ(call, next)) {
		__u64 cfa = BPF_CORE_READ(call, stack) + HOST_RETURN_ADDRESS_SIZE;
		if (cfa - registers[HOST_SP] > slack)
			continue;
		registers[HOST_PC] = BPF_CORE_READ(call, orig_ret_vaddr);
		registers[HOST_SP] = cfa;
		s->walker.interrupted = false;
		return true;
	}
	return false;
}

// Puts the true return addresses into a copy of the stack from `start`, which ends the output.
__attribute__((noinline)) int undo_return_probes(struct scratch *s, __u64 start)
{
	if (!s || !HOST_RETURN_ADDRESS_SIZE || !bpf_core_type_exists(struct return_instance))
		return 0;
	__u64 size = s->hooks.record.stack_size, first = s->hooks.state.output_size - size;
	struct return_instance *call = (void *)s->return_probes;
	for (int i = 0; i < MAX_RETURN_PROBES && call; i++, call = BPF_CORE_READ(call, next)) {
		__u64 offset = BPF_CORE_READ(call, stack) - start, at = first + offset;
		__u64 original = BPF_CORE_READ(call, orig_ret_vaddr);
		target_opaque(at);
		if (offset < size && at <= STACK_DATA_ROOM - sizeof(__u64) &&
		    *(__u64 *)(s->hooks.data + at) == s->return_trampoline)
			*(__u64 *)(s->hooks.data + at) = original;
	}
	return 0;
}
