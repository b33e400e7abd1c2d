// arch/arm64/bpf.h: what the BPF programs need to know of an arm64 kernel.
//
// A ___suffix makes a struct another view of the kernel's, so these need no other definition of it.
#pragma once

#include "arch/host.h"

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

// The start of the kernel's, which is all that a timer's program is given.
struct pt_regs {
	__u64 regs[31], sp, pc, pstate;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
typedef struct {
	__s64 counter;
} atomic64_t;

typedef struct {
	atomic64_t id;
	void *vdso;
} mm_context_t;

struct mm_struct___arm64 {
	mm_context_t context;
};

struct thread_struct {
	struct {
		unsigned long tp_value;
	} uw;
};

struct task_struct___arm64 {
	struct thread_struct thread;
};
#pragma clang attribute pop

#define host_in_kernel(pt_regs) ((__s64)(pt_regs)->pc < 0)
#define host_is_compat(pt_regs) (((pt_regs)->pstate & HOST_PSTATE_32_BIT) != 0)
#define host_user_sp(pt_regs) ((pt_regs)->sp)
#define host_user_pc(pt_regs) ((pt_regs)->pc)
#define host_argument(pt_regs, n) ((pt_regs)->regs[n])
#define host_result(pt_regs) ((pt_regs)->regs[0])
// The address space's ASID, with a count of how often those have run out. It may change, but no
// other has had it.
#define host_space_id(mm) (((struct mm_struct___arm64 *)(mm))->context.id.counter)
#define host_vdso(mm) ((__u64)BPF_CORE_READ((struct mm_struct___arm64 *)(mm), context.vdso))
#define host_thread_pointer_offset(is_compat) \
	bpf_core_field_offset(struct task_struct___arm64, thread.uw.tp_value)

static __always_inline void host_take_registers(struct registers *out, const struct pt_regs *in)
{
	__builtin_memcpy(out->value, in, HOST_REGISTER_COUNT * sizeof(__u64));
	out->known = REGISTER_BIT(HOST_REGISTER_COUNT) - 1;
}

// A program sets its first thread's pointer without a system call, so the kernel learns of it only
// at the next context switch.
static __always_inline __u64 host_thread_pointer(void *task, bool is_compat)
{
	(void)is_compat;
	return ((struct task_struct___arm64 *)task)->thread.uw.tp_value;
}

#define HOST_MAX_INSTRUCTION_SIZE 4

// A return probe's trampoline is one breakpoint.
#define HOST_TRAMPOLINE_SIZE 4
#define HOST_TRAMPOLINE_MAX_PUSHED 0

// A trap leaves the pc at the breakpoint, so there is nothing to undo.
#define HOST_BREAKPOINT_SIZE 0
#define host_rewind_trap(registers, is_at_probe, top) ((void)0)
