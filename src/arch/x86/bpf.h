// arch/x86/bpf.h: what the BPF programs need to know of an x86-64 kernel.
//
// A ___suffix makes a struct another view of the kernel's, so these need no other definition of it.
#pragma once

#include "arch/host.h"

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

struct pt_regs {
	__u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
	__u64 orig_ax, ip, cs, flags, sp, ss;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
typedef struct {
	__u64 ctx_id;
	void *vdso;
} mm_context_t;

struct mm_struct___x86 {
	mm_context_t context;
};

struct desc_struct {
	__u16 limit0;
};

struct thread_struct {
	struct desc_struct tls_array[3];
	unsigned long fsbase;
};

struct task_struct___x86 {
	struct thread_struct thread;
};
#pragma clang attribute pop

#define host_in_kernel(pt_regs) ((__s64)(pt_regs)->ip < 0)
#define host_is_compat(pt_regs) ((__u16)(pt_regs)->cs == HOST_COMPAT_CS)
#define host_user_sp(pt_regs) ((pt_regs)->sp)
#define host_user_pc(pt_regs) ((pt_regs)->ip)
#define host_argument(pt_regs, n)   \
	((n) == 0   ? (pt_regs)->di \
	 : (n) == 1 ? (pt_regs)->si \
	 : (n) == 2 ? (pt_regs)->dx \
		    : (pt_regs)->cx)
#define host_result(pt_regs) ((pt_regs)->ax)
// Differs between address spaces. The verifier has to know the type of `mm`.
#define host_space_id(mm) (((struct mm_struct___x86 *)(mm))->context.ctx_id)
#define host_vdso(mm) ((__u64)BPF_CORE_READ((struct mm_struct___x86 *)(mm), context.vdso))
#define host_thread_pointer_offset(is_compat)                                            \
	((is_compat) ? bpf_core_field_offset(struct task_struct___x86, thread.tls_array) \
		     : bpf_core_field_offset(struct task_struct___x86, thread.fsbase))

static __always_inline void host_take_registers(struct registers *out, const struct pt_regs *in)
{
	const __u64 values[HOST_REGISTER_COUNT] = {
		in->ax, in->dx,	 in->cx,  in->bx,  in->si,  in->di,  in->bp,  in->sp, in->r8,
		in->r9, in->r10, in->r11, in->r12, in->r13, in->r14, in->r15, in->ip};
	__builtin_memcpy(out->value, values, sizeof(values));
	out->known = REGISTER_BIT(HOST_REGISTER_COUNT) - 1;
}

// thread.gsbase is not kept up to date for i386 code, whose base is in its first TLS descriptor.
static __always_inline __u64 host_thread_pointer(void *task, bool is_compat)
{
	struct task_struct___x86 *own = task;
	__u64 descriptor = 0;
	if (!is_compat)
		return own->thread.fsbase;
	bpf_core_read(&descriptor, sizeof(descriptor), &own->thread.tls_array);
	return (descriptor >> 16 & 0xffffff) | descriptor >> 56 << 24;
}

#define HOST_MAX_INSTRUCTION_SIZE 15
#define HOST_BREAKPOINT_SIZE 1

// From Linux 6.11, a return probe's trampoline saves three registers and makes a system call.
#define HOST_TRAMPOLINE_SIZE 32
#define HOST_TRAMPOLINE_MAX_PUSHED 24

// Takes a thread back to before a uprobe, which is at its pc or else just before it. `top` is the
// word at its sp.
//
// For part of the trap, the pc is just past the breakpoint. The kernel may then emulate a push,
// which shows as that register's value on top of the stack: it moves sp first, and then the pc,
// which for a one-byte push is just past the breakpoint again.
static __always_inline void host_rewind_trap(struct registers *registers, bool is_at_probe,
					     __u64 top)
{
	// Without branches, of which the verifier would try every combination.
	__u64 all_differ = ~0ULL;
	for (int i = X86_64_AX; i < X86_64_IP; i++) {
		__u64 difference = registers->value[i] ^ top, negated = -difference;
		__asm__ volatile("" : "+r"(negated));
		all_differ &= difference | negated;
	}
	bool has_pushed = !(all_differ >> 63);
	if (is_at_probe && has_pushed)
		registers->value[X86_64_SP] += sizeof(top);
	else if (!is_at_probe && !has_pushed)
		registers->value[X86_64_IP] -= HOST_BREAKPOINT_SIZE;
}
