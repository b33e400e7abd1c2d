// arch/x86/host.c: arch/host.h on an x86-64 kernel.
#include "arch/host.h"
#include "base/util.h"

#include <elf.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/reg.h>
#include <sys/syscall.h>
#include <sys/user.h>

enum { RESTART_UNLESS_HANDLED = 514 }; // the kernel's ERESTARTNOHAND

bool host_runs_machine(const char *name)
{
	return strstr(name, "86") || streq(name, "amd64");
}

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

void host_restart_call(pid_t tid)
{
	struct user_regs_struct r;
	if (ptrace(PTRACE_GETREGS, tid, 0, &r) == 0 && (long)r.orig_rax >= 0 &&
	    (long)r.rax == -EINTR && r.cs != HOST_COMPAT_CS && r.orig_rax != SYS_close &&
	    r.orig_rax != SYS_connect)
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
