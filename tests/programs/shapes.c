// Stacks of awkward shapes: shapes SECONDS SHAPE...
// Each shape is a function that main calls and that ends up in spin().
#define _GNU_SOURCE 1
#include "spin.h"

#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

static double seconds;

SEPARATE void work(void)
{
	spin(seconds);
	STAY();
}

SEPARATE void descend(int depth, size_t bytes)
{
	volatile char *frame = alloca(bytes);
	frame[0] = 0;
	if (depth > 1)
		descend(depth - 1, bytes);
	else
		work();
	frame[0]++;
}

SEPARATE void deep(void)
{
	descend(1024, 16);
	STAY();
}

SEPARATE void too_deep(void)
{
	descend(9000, 16);
	STAY();
}

SEPARATE void huge_frames(void)
{
	descend(6, 1 << 20);
	STAY();
}

SEPARATE void inner_handler(int number)
{
	(void)number;
	work();
	STAY();
}

SEPARATE void outer_handler(int number)
{
	(void)number;
	raise(SIGUSR2);
	STAY();
}

SEPARATE void one_signal(void)
{
	sigaction(SIGUSR2, &(struct sigaction){.sa_handler = inner_handler}, NULL);
	raise(SIGUSR2);
	STAY();
}

SEPARATE void signals(void)
{
	static char other_stack[1 << 16];
	sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof(other_stack)}, NULL);
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = outer_handler}, NULL);
	sigaction(SIGUSR2, &(struct sigaction){.sa_handler = inner_handler, .sa_flags = SA_ONSTACK},
		  NULL);
	raise(SIGUSR1);
	STAY();
}

// gcc reaches the CFA of this one through a saved pointer, with a DWARF expression.
SEPARATE void realigned(void)
{
	_Alignas(256) volatile char aligned[256];
	volatile char *more = alloca((size_t)seconds + 1);
	aligned[0] = more[0] = 0;
	work();
	aligned[0]++;
}

SEPARATE void library_calls(void)
{
	struct timespec now;
	for (double end = cpu_seconds() + seconds; cpu_seconds() < end;)
		for (int i = 0; i < 1000; i++)
			clock_gettime(CLOCK_MONOTONIC, &now);
}

static void *thread_main(void *unused)
{
	work();
	STAY();
	return unused;
}

SEPARATE void thread(void)
{
	pthread_t id;
	pthread_create(&id, NULL, thread_main, NULL);
	pthread_join(id, NULL);
}

SEPARATE void child(void)
{
	if (fork() == 0) {
		work();
		_exit(0);
	}
	wait(NULL);
}

SEPARATE void coroutine(void)
{
	static char stack[1 << 16];
	static ucontext_t here, there;
	getcontext(&there);
	there.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof(stack)};
	there.uc_link = &here;
	makecontext(&there, work, 0);
	swapcontext(&here, &there);
}

static inline __attribute__((always_inline)) void work_with_return_address(void *wrong)
{
	void *volatile *return_address = (void *volatile *)__builtin_frame_address(0) + 1;
	void *real = *return_address;
	*return_address = wrong;
	work();
	*return_address = real;
}

SEPARATE void smashed(void)
{
	work_with_return_address((void *)0x41414141);
}

SEPARATE void smashed_with_data(void)
{
	work_with_return_address(&seconds);
}

SEPARATE void zeroed(void)
{
	work_with_return_address(NULL);
}

#ifdef __x86_64__
#define FUNCTION(name, body)                                                            \
	void name(void);                                                                \
	__asm__(".text\n.globl " #name "\n.type " #name ",@function\n" #name ":\n" body \
		".size " #name ",.-" #name)

FUNCTION(cfa_in_r12,
	 ".cfi_startproc\n push %r12\n .cfi_def_cfa_offset 16\n .cfi_offset r12,-16\n"
	 "mov %rsp,%r12\n .cfi_def_cfa_register r12\n sub $4096,%rsp\n call clobbers_r12\n"
	 "mov %r12,%rsp\n .cfi_def_cfa_register rsp\n pop %r12\n .cfi_def_cfa_offset 8\n"
	 "ret\n .cfi_endproc\n");
FUNCTION(clobbers_r12,
	 ".cfi_startproc\n push %r12\n .cfi_def_cfa_offset 16\n .cfi_offset r12,-16\n"
	 "xor %r12d,%r12d\n call work\n pop %r12\n .cfi_def_cfa_offset 8\n .cfi_restore r12\n ret\n"
	 ".cfi_endproc\n");
// CFA = *(sp + 8) + (3 > 2 ? 2 * 4 : 0), with a branch.
FUNCTION(cfa_expression, ".cfi_startproc\n mov %rsp,%rax\n .cfi_def_cfa_register rax\n sub "
			 "$88,%rsp\n mov %rax,8(%rsp)\n"
			 ".cfi_escape 0x0f,17, 0x77,8,0x06, 0x33,0x32,0x2b,0x28,3,0, 0x2f,4,0, "
			 "0x32,0x34,0x1e,0x22,0x96\n"
			 "call work\n add $88,%rsp\n .cfi_def_cfa rsp,8\n ret\n .cfi_endproc\n");
FUNCTION(return_address_in_rbx, ".cfi_startproc\n push %rbx\n .cfi_def_cfa_offset 16\n .cfi_offset "
				"rbx,-16\n mov 8(%rsp),%rbx\n"
				".cfi_register rip,rbx\n movq $0,8(%rsp)\n call work\n mov "
				"%rbx,8(%rsp)\n .cfi_offset rip,-8\n"
				"pop %rbx\n .cfi_def_cfa_offset 8\n ret\n .cfi_endproc\n");
FUNCTION(only_frame_pointer,
	 "push %rbp\n mov %rsp,%rbp\n sub $64,%rsp\n call work\n leave\n ret\n");
// It keeps its stack pointer only in disguise.
FUNCTION(nothing_to_go_by, "mov %rsp,%rax\n not %rax\n and $-64,%rsp\n push %rax\n push %rax\n"
			   "call work\n pop %rax\n not %rax\n mov %rax,%rsp\n ret\n");

typedef void caller(void (*callee)(void));
static void *generated_page;

static caller *generate_caller(void)
{
	// push rbp; mov rbp,rsp; call rdi; pop rbp; ret
	static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
	generated_page = mmap(NULL, sizeof(code), PROT_READ | PROT_WRITE | PROT_EXEC,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return (caller *)memcpy(generated_page, code, sizeof(code));
}

SEPARATE void generated(void)
{
	generate_caller()(work);
	STAY();
}

// As a JIT does whose code is never writable and executable at once.
SEPARATE void patch_caller(void)
{
	mprotect(generated_page, 1, PROT_READ | PROT_WRITE);
	work();
	mprotect(generated_page, 1, PROT_READ | PROT_EXEC);
	STAY();
}

// New code has the mappings read, and then a page that is in memory becomes code without a fault.
SEPARATE void made_executable(void)
{
	caller *code = generate_caller();
	mprotect(code, 1, PROT_READ | PROT_WRITE);
	work();
	generate_caller();
	work();
	mprotect(code, 1, PROT_READ | PROT_EXEC);
	code(work);
	STAY();
}

SEPARATE void patched(void)
{
	generate_caller()(patch_caller);
	STAY();
}
#endif

#define SHAPE(name)         \
	{                   \
#name, name \
	}
static const struct {
	const char *name;
	void (*run)(void);
} shapes[] = {
	SHAPE(work),
	SHAPE(deep),
	SHAPE(too_deep),
	SHAPE(huge_frames),
	SHAPE(one_signal),
	SHAPE(signals),
	SHAPE(realigned),
	SHAPE(library_calls),
	SHAPE(thread),
	SHAPE(child),
	SHAPE(coroutine),
	SHAPE(smashed),
	SHAPE(smashed_with_data),
	SHAPE(zeroed),
#ifdef __x86_64__
	SHAPE(cfa_in_r12),
	SHAPE(cfa_expression),
	SHAPE(return_address_in_rbx),
	SHAPE(only_frame_pointer),
	SHAPE(nothing_to_go_by),
	SHAPE(generated),
	SHAPE(patched),
	SHAPE(made_executable),
#endif
};

int main(int argc, char **argv)
{
	seconds = strtod(argv[1], NULL);
	if (getenv("STEPPED"))
		raise(SIGURG);
	for (int i = 2; i < argc; i++)
		for (size_t j = 0; j < sizeof(shapes) / sizeof(*shapes); j++)
			if (strcmp(argv[i], shapes[j].name) == 0)
				shapes[j].run();
	if (getenv("STEPPED"))
		raise(SIGURG);
	return 0;
}
