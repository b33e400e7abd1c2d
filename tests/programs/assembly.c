// What hand-written x86-64 assembly does to its frame, mostly without CFI, a size or a type.
//
//	assembly SECONDS [misleading]
#include <stdlib.h>
#include <time.h>

// Each function counts its argument down.
__asm__(".pushsection .text\n"
	".macro function name\n .p2align 4\n .globl \\name\n .type \\name, "
	"@function\n\\name:\n.endm\n"
	".macro count\n9: dec %rdi\n jg 9b\n.endm\n"

	"function no_size\n"
	"	push %rbx\n xor %ebx, %ebx\n count\n pop %rbx\n ret\n"

	".globl no_type\nno_type:\n"
	"	sub $40, %rsp\n mov %rbp, 8(%rsp)\n xor %ebp, %ebp\n count\n"
	"	mov 8(%rsp), %rbp\n add $40, %rsp\n ret\n"

	// Constants among the code, which decode out of step with what follows.
	".p2align 4\n .byte 0x5b, 0x5d, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 0x48, 0xb8\n"

	"function sp_in_register\n" // as OpenBLAS does
	"	push %rbx\n mov %rsp, %rbx\n sub $5000, %rsp\n and $-4096, %rsp\n count\n"
	"	mov %rbx, %rsp\n pop %rbx\n ret\n"

	"function sp_in_memory\n" // as x264 and FFmpeg do
	"	push %r12\n mov %rsp, %rax\n and $-64, %rsp\n sub $128, %rsp\n"
	"	mov %rax, 120(%rsp)\n xor %eax, %eax\n xor %r12d, %r12d\n push %rax\n count\n"
	"	pop %rax\n mov 120(%rsp), %rsp\n pop %r12\n ret\n"

	"function sp_popped\n" // as libjpeg-turbo does
	"	push %rbp\n mov %rsp, %rax\n sub $4, %rsp\n and $-32, %rsp\n mov %rax, (%rsp)\n"
	"	mov %rsp, %rbp\n lea -64(%rbp), %rsp\n push %rbx\n xor %eax, %eax\n xor %ebx, "
	"%ebx\n"
	"	count\n pop %rbx\n mov %rbp, %rsp\n pop %rsp\n pop %rbp\n ret\n"

	"function jump_table\n" // as dav1d and GMP do
	"	push %r13\n push %r14\n lea 3f(%rip), %r13\n mov %edi, %eax\n and $1, %eax\n"
	"	movslq (%r13,%rax,4), %r14\n add %r13, %r14\n jmp *%r14\n"
	"1:	count\n pop %r14\n pop %r13\n ret\n"
	"2:	push %rax\n count\n pop %rax\n jmp 1b\n"
	".pushsection .rodata\n3: .long 1b - 3b, 2b - 3b\n.popsection\n"

	"function cfa_in_scratch\n"
	"	mov %rsp, %r11\n and $-128, %rsp\n call helper\n mov %r11, %rsp\n ret\n"
	".p2align 4\n.type helper, @function\nhelper:\n"
	"	count\n ret\n"

	"function described_scratch\n" // as OpenSSL does
	"	.cfi_startproc\n mov %rsp, %rax\n .cfi_def_cfa_register %rax\n and $-128, %rsp\n"
	"	call described_helper\n mov %rax, %rsp\n .cfi_def_cfa_register %rsp\n ret\n"
	"	.cfi_endproc\n"
	"function described_helper\n"
	"	.cfi_startproc\n count\n ret\n .cfi_endproc\n"

	"function blank_fde\n" // as glibc's copy of GMP does
	"	.cfi_startproc\n push %rbx\n .fill 12, 8, 0x841f0f\n count\n pop %rbx\n ret\n"
	"	.cfi_endproc\n"

	"function runs_on\n" // as glibc's __memset_chk does
	"	.cfi_startproc\n inc %rdi\n .cfi_endproc\n"
	"function run_into\n"
	"	.cfi_startproc\n ret\n .cfi_endproc\n"

	// It swaps its return address for an old one, which no analysis of the frame can see.
	"function misleading\n"
	"	lea (%rsp), %rax\n xor %ecx, %ecx\n xchg %rsi, (%rax,%rcx)\n count\n"
	"	mov %rsi, (%rax,%rcx)\n ret\n"
	"function return_address\n"
	"	mov (%rsp), %rax\n ret\n"
	".popsection");

typedef void counter(long count);
counter no_size, no_type, sp_in_register, sp_in_memory, sp_popped, jump_table, cfa_in_scratch,
	described_scratch, blank_fde, runs_on;
void misleading(long count, void *stale);
void *return_address(void);

static counter *const volatile counters[] = {
	no_size,    no_type,	    sp_in_register,    sp_in_memory, sp_popped,
	jump_table, cfa_in_scratch, described_scratch, blank_fde,    runs_on};

int main(int argc, char **argv)
{
	double seconds = atof(argv[1]);
	// A program that is stepped has to get through them all in a few hundred instructions.
	long count = seconds > 1 ? 2 : 20000;
	while (clock() < seconds * CLOCKS_PER_SEC) {
		for (long round = 0; round < 200000 / count; round++) {
			for (size_t i = 0; argc == 2 && i < sizeof(counters) / sizeof(*counters);
			     i++)
				counters[i](count + round % 2);
			if (argc > 2)
				misleading(count, return_address());
		}
	}
	return 0;
}
