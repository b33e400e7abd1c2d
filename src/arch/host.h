// arch/host.h: the CPU that truestack is built for, and the threads that run on it.
//
// A host may also run 32-bit threads, which the kernel calls "compat". Each CPU's own host.h has
// constants, which are compiled for BPF too. Those that do not explain themselves:
//
//	HOST_WALKS_COMPAT		whether there is an ARCH_HOST_COMPAT
//	HOST_RESTARTS_CALLS		whether host_restart_call() can do anything
//	HOST_SYSTEM_CALL_PREFIX		of the kernel's functions
//	HOST_RETURN_ADDRESS_SIZE	on the stack, at a function's entry
//	HOST_RED_ZONE			bytes below sp that a function may use
#pragma once

#include "arch/registers.h"

#if defined(__aarch64__) || defined(BPF_HOST_aarch64)
#include "arch/arm64/host.h"
#define HOST_BPF_HEADER "arch/arm64/bpf.h"
#else
#include "arch/x86/host.h"
#define HOST_BPF_HEADER "arch/x86/bpf.h"
#endif

#ifndef __bpf__
#include "arch/arch.h"

#include <sys/types.h>

static inline bool host_runs(const struct arch *arch)
{
	return arch == ARCH_HOST || arch == ARCH_HOST_COMPAT;
}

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

// Only ptrace shows a thread's pointer. But glibc's list of robust mutexes, whose address the
// kernel does tell, lies in the control block next to it. Gives 0 if it is not found.
uint64_t host_thread_pointer_near(uint64_t robust_list, memory_reader *read, void *context);

// An ELF file for a compat process, which writes a byte to its standard input and waits for that
// to close. It is empty unless HOST_WALKS_COMPAT.
const void *host_compat_program(size_t *size);
#endif
