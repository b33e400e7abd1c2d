// arch/host.h: the CPU that truestack is built for, and the threads that run on it. Its constants
// are compiled for BPF too, which also has arch/x86/bpf.h.
//
// A host may also run 32-bit threads, which the kernel calls "compat".
#pragma once

#include "arch/registers.h"
#include "arch/x86/registers.h"

#define HOST_REGISTER_COUNT (X86_64_IP + 1)
#define HOST_PC X86_64_IP
#define HOST_SP X86_64_SP
#define HOST_FP X86_64_BP
#define HOST_LINK NO_REGISTER
#define HOST_RETURN_ADDRESS_SIZE 8 // on the stack, at a function's entry
#define HOST_CALLEE_SAVED X86_64_CALLEE_SAVED
#define HOST_UNSIGNED_BITS (~0ULL)
#define HOST_PT_REGS_WORDS 21
#define HOST_RED_ZONE 128 // bytes below sp that a function may use
#define HOST_PAGE_SHIFT 12
#define HOST_COMPAT_CS 0x23

#ifndef __bpf__
#include "arch/arch.h"

#include <sys/types.h>

#define HOST_SYSTEM_CALL_PREFIX "__x64_sys_" // of the kernel's functions
#define ARCH_HOST (&arch_x86_64)
#define ARCH_HOST_COMPAT (&arch_i386)

static inline bool host_runs(const struct arch *arch)
{
	return arch == ARCH_HOST || arch == ARCH_HOST_COMPAT;
}

// By the name that uname and perf give a machine.
bool host_runs_machine(const char *name);

// A thread that is not running.
struct thread_registers {
	const struct arch *arch;
	struct registers registers;
	uint64_t thread_pointer;
};

// Leaves the thread pointer 0.
struct thread_registers host_from_pt_regs(const uint64_t *words);
// Of a compat thread, from registers that were read as the host's own.
struct registers host_narrow_registers(const struct registers *wide);

// These two take a thread that ptrace has stopped.
bool host_read_thread(pid_t tid, struct thread_registers *ret);
// Some calls, such as epoll_wait, fail with EINTR after any stop. This makes them start again.
void host_restart_call(pid_t tid);
// The host's number for a system call of a compat thread. Only common waits are known; else -1.
long host_call_of_compat(long number);

// The thread pointer in the kernel's struct task_struct is made of these, up to one of size 0.
struct thread_pointer_piece {
	uint8_t offset, size, shift;
};
const struct thread_pointer_piece *host_thread_pointer_pieces(bool is_compat);

// An ELF file for a compat process, which writes a byte to its standard input and waits for that
// to close.
const void *host_compat_program(size_t *size);
#endif
