// Markers with operands that no compiler could be made to emit, and notes that are malformed.
#include <sys/sdt.h>

// clang-format off
#define NOTE(site, semaphore, strings)                                                    \
	".pushsection .note.stapsdt, \"\", @note\n.balign 4\n.4byte 8, 994f - 993f, 3\n"  \
	".asciz \"stapsdt\"\n993: .8byte " site ", _.stapsdt.base, " semaphore "\n" strings \
	"\n994: .balign 4\n.popsection\n"
#define NAMED(name, arguments) ".asciz \"hand\", \"" name "\", \"" arguments "\""
#define MARKER(name, arguments) "990: nop\n" NOTE("990b", "0", NAMED(name, arguments))

long numbers[4] = {10, -20, 30, 40};
static volatile int hidden = 1234;
__thread long locals[2] = {71, 72};
float half = 0.5F;

// It is called with all but ax set.
__asm__(".text\n.globl by_hand\n.type by_hand, @function\nby_hand:\n"
	"mov $0x11223344556677f8, %rax\n"
	MARKER("widths", "8@%rax 4@%eax 2@%ax 1@%al -1@%al 1@%ah -2@%ax %rsi")
	MARKER("constants", "8@$-1 4@$-2147483648 -1@$255 -4@$0x10 4f@$0x3fc00000")
	MARKER("memory", "-8@(%rdi) -8@+8(%rdi) -8@-8(%rdi,%rsi,8) -1@6(%rdi,%rsi) "
			 "-8@numbers+16(%rip) -8@24+numbers(%rip) -4@hidden(%rip) 4f@half(%rip)")
	MARKER("intel", "-8@QWORD PTR 8[rdi+rsi*8] -4@5 8@rsi -8@QWORD PTR numbers[rip+8]")
	MARKER("threads", "-8@%fs:locals@tpoff -8@%fs:8+locals@tpoff")
	MARKER("unreadable", "-4@$1 8f@%xmm0 8@.LC9(%rip) -4@$4 16@(%rdi) 8@(%rsi) 3@%al ??? -4@$9")
	"990: nop\n" NOTE("990b", "0", ".ascii \"hand\"")
	"990: mov %rdi, %rax\n" NOTE("990b + 1", "0", NAMED("inside", ""))
	NOTE("numbers", "0", NAMED("in_data", ""))
	"990: nop\n" NOTE("990b", "by_hand", NAMED("bad_semaphore", "-4@$6"))
	"ret\n.size by_hand, . - by_hand\n");
// clang-format on

void by_hand(long *base, long index);

static inline __attribute__((always_inline)) void site(int number)
{
	DTRACE_PROBE1(hand, sites, number);
}

int main(int argc, char **argv)
{
	(void)argv;
	by_hand(numbers, 2);
	site(argc);
	site(2);
	site(hidden);
	return 0;
}
