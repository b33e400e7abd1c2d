// arch/arm64/host.c: arch/host.h on an arm64 kernel.
#include "arch/host.h"

#ifdef __aarch64__
#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

// A 32-bit thread gets no registers.
struct thread_registers host_from_pt_regs(const uint64_t *words)
{
	struct thread_registers thread = {&arch_arm64};
	if (!(words[HOST_PT_REGS_WORDS - 1] & HOST_PSTATE_32_BIT))
		registers_from_pt_regs(thread.arch, words, &thread.registers);
	return thread;
}

struct registers host_narrow_registers(const struct registers *wide)
{
	return *wide;
}

bool host_read_thread(pid_t tid, struct thread_registers *ret)
{
	uint64_t words[HOST_PT_REGS_WORDS];
	struct iovec general = {words, sizeof(words)},
		     pointer = {&ret->thread_pointer, sizeof(ret->thread_pointer)};
	if (ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &general) < 0 ||
	    general.iov_len != sizeof(words))
		return false;
	*ret = host_from_pt_regs(words);
	return ptrace(PTRACE_GETREGSET, tid, NT_ARM_TLS, &pointer) == 0;
}

void host_restart_call(pid_t tid)
{
	(void)tid;
}

long host_call_of_compat(long number)
{
	(void)number;
	return -1;
}

const struct thread_pointer_piece *host_thread_pointer_pieces(bool is_compat)
{
	static const struct thread_pointer_piece whole[] = {{0, 8, 0}, {0}};
	(void)is_compat;
	return whole;
}

// The thread pointer follows the control block. It points at two words, of which the first leads to
// the vector of modules' thread-locals. Those of the first module come right after the two.
uint64_t host_thread_pointer_near(uint64_t robust_list, memory_reader *read, void *context)
{
	enum { MAX_DISTANCE = 2048, MAX_ALIGNMENT = 4096 };
	for (uint64_t at = (robust_list | 15) + 1, head[2], first; at - robust_list < MAX_DISTANCE;
	     at += 16)
		if (read(context, at, head, sizeof(head)) && head[0] && !head[1] &&
		    read(context, head[0] + 2 * sizeof(first), &first, sizeof(first)) &&
		    first - at - sizeof(head) < MAX_ALIGNMENT)
			return at;
	return 0;
}

const void *host_compat_program(size_t *size)
{
	*size = 0;
	return "";
}
#endif
