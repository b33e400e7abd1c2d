// arch/x86/host.c: arch/host.h on an x86-64 kernel.
#include "arch/host.h"

#ifdef __x86_64__
#include "base/util.h"

#include <elf.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/reg.h>
#include <sys/syscall.h>
#include <sys/user.h>

enum { RESTART_UNLESS_HANDLED = 514 }; // the kernel's ERESTARTNOHAND

struct thread_registers host_from_pt_regs(const uint64_t *words)
{
	struct thread_registers thread = {(uint16_t)words[CS] == HOST_COMPAT_CS ? &arch_i386
										: &arch_x86_64};
	registers_from_pt_regs(thread.arch, words, &thread.registers);
	return thread;
}

struct registers host_narrow_registers(const struct registers *wide)
{
	uint64_t words[HOST_PT_REGS_WORDS] = {0};
	for (unsigned i = 0; i < arch_x86_64.register_count; i++)
		words[arch_x86_64.pt_regs_words[i]] = wide->value[i];
	struct registers narrow;
	registers_from_pt_regs(&arch_i386, words, &narrow);
	return narrow;
}

bool host_read_thread(pid_t tid, struct thread_registers *ret)
{
	uint64_t words[sizeof(struct user_regs_struct) / sizeof(uint64_t)];
	if (ptrace(PTRACE_GETREGS, tid, 0, words) < 0)
		return false;
	*ret = host_from_pt_regs(words);
	ret->thread_pointer = words[ret->arch == &arch_i386 ? GS_BASE : FS_BASE];
	return true;
}

long host_call_of_compat(long number)
{
	static const long pairs[][2] = {
		{0, SYS_restart_syscall},
		{3, SYS_read},
		{6, SYS_close},
		{7, SYS_wait4},
		{29, SYS_pause},
		{114, SYS_wait4},
		{142, SYS_select},
		{143, SYS_flock},
		{145, SYS_readv},
		{162, SYS_nanosleep},
		{168, SYS_poll},
		{177, SYS_rt_sigtimedwait},
		{179, SYS_rt_sigsuspend},
		{240, SYS_futex},
		{256, SYS_epoll_wait},
		{267, SYS_clock_nanosleep},
		{284, SYS_waitid},
		{308, SYS_pselect6},
		{309, SYS_ppoll},
		{319, SYS_epoll_pwait},
		{362, SYS_connect},
		{407, SYS_clock_nanosleep},
		{413, SYS_pselect6},
		{414, SYS_ppoll},
		{421, SYS_rt_sigtimedwait},
		{422, SYS_futex},
	};
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		if (pairs[i][0] == number)
			return pairs[i][1];
	return -1;
}

void host_restart_call(pid_t tid)
{
	enum { I386_SOCKETCALL = 102, SOCKETCALL_CONNECT = 3 };
	struct user_regs_struct r;
	if (ptrace(PTRACE_GETREGS, tid, 0, &r) < 0 || (int)r.orig_rax < 0 || (long)r.rax != -EINTR)
		return;
	long call = (long)r.orig_rax;
	if (r.cs == HOST_COMPAT_CS)
		call = call == I386_SOCKETCALL && r.rbx == SOCKETCALL_CONNECT
			       ? SYS_connect
			       : host_call_of_compat(call);
	if (call != SYS_close && call != SYS_connect)
		ptrace(PTRACE_POKEUSER, tid, offsetof(struct user_regs_struct, rax),
		       -(long)RESTART_UNLESS_HANDLED);
}

// For i386 it is the base of a segment descriptor: its bytes 2, 3, 4 and 7.
const struct thread_pointer_piece *host_thread_pointer_pieces(bool is_compat)
{
	static const struct thread_pointer_piece fs_base[] = {{0, 8, 0}, {0}};
	static const struct thread_pointer_piece descriptor[] = {
		{2, 2, 0}, {4, 1, 16}, {7, 1, 24}, {0}};
	return is_compat ? descriptor : fs_base;
}

// The control block points to itself twice.
uint64_t host_thread_pointer_near(uint64_t robust_list, memory_reader *read, void *context)
{
	enum { MAX_DISTANCE = 2048 };
	for (uint64_t at = robust_list & ~7ULL, head[3]; robust_list - at < MAX_DISTANCE; at -= 8)
		if (read(context, at, head, sizeof(head)) && head[0] == at && head[2] == at &&
		    head[1] != at)
			return at;
	return 0;
}

enum { LOAD_ADDRESS = 0x8048000 };

static const struct program {
	Elf32_Ehdr header;
	Elf32_Phdr segment;
	uint8_t code[32];
} program = {
	.header = {.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS32, ELFDATA2LSB, EV_CURRENT},
		   .e_type = ET_EXEC,
		   .e_machine = EM_386,
		   .e_version = EV_CURRENT,
		   .e_entry = LOAD_ADDRESS + offsetof(struct program, code),
		   .e_phoff = sizeof(Elf32_Ehdr),
		   .e_ehsize = sizeof(Elf32_Ehdr),
		   .e_phentsize = sizeof(Elf32_Phdr),
		   .e_phnum = 1},
	.segment = {.p_type = PT_LOAD,
		    .p_vaddr = LOAD_ADDRESS,
		    .p_filesz = sizeof(struct program),
		    .p_memsz = sizeof(struct program),
		    .p_flags = PF_R | PF_X},
	.code = "\x31\xdb\x89\xe1\x6a\x01\x5a" // the arguments: 0, the stack, 1
		"\x6a\x04\x58\xcd\x80"	       // write
		"\x6a\x03\x58\xcd\x80"	       // read
		"\x6a\x01\x58\xcd\x80",	       // exit
};

const void *host_compat_program(size_t *size)
{
	*size = sizeof(program);
	return &program;
}
#endif
