/* One SDT probe for each way a compiler spells an argument. Each probe fires once, and the
 * program prints "probe value..." for it: what a tracer has to report.
 *
 *   cc -O2 [-no-pie -fno-pie] sdt_forms.c -o sdt_forms && readelf -n sdt_forms
 */
#define _SDT_HAS_SEMAPHORES 1
#include <stdio.h>
#include <sys/sdt.h>

#define SEMAPHORE(probe) \
	volatile unsigned short forms_##probe##_semaphore __attribute__((section(".probes")))
SEMAPHORE(constant);
SEMAPHORE(narrow);
SEMAPHORE(offset);
SEMAPHORE(symbol);
SEMAPHORE(symbol_offset);
SEMAPHORE(indexed);
SEMAPHORE(thread_local);
SEMAPHORE(floating);
SEMAPHORE(twelve);
SEMAPHORE(guarded);

struct record {
	char padding[1600];
	long value;
};

int counter = -77;
struct record global_record = {.value = 4242};
long table[4] = {10, 20, 30, 40};
__thread int per_thread = 99;

#define SEPARATE __attribute__((noinline)) void
SEPARATE constant(void)
{
	DTRACE_PROBE2(forms, constant, 5, -9);
}
SEPARATE narrow(signed char a, unsigned short b)
{
	DTRACE_PROBE2(forms, narrow, a, b);
}
SEPARATE offset(struct record *r)
{
	DTRACE_PROBE1(forms, offset, r->value);
}
SEPARATE symbol(void)
{
	DTRACE_PROBE1(forms, symbol, counter);
}
SEPARATE symbol_offset(void)
{
	DTRACE_PROBE1(forms, symbol_offset, global_record.value);
}
SEPARATE indexed(long *base, long i)
{
	DTRACE_PROBE1(forms, indexed, base[i]);
}
SEPARATE thread_local_(void)
{
	DTRACE_PROBE1(forms, thread_local, per_thread);
}
SEPARATE floating(double *d)
{
	DTRACE_PROBE1(forms, floating, *d);
}
SEPARATE twelve(long n)
{
	DTRACE_PROBE12(forms, twelve, n, n + 1, n + 2, n + 3, n + 4, n + 5, n + 6, n + 7, n + 8,
		       n + 9, n + 10, n + 11);
}
SEPARATE guarded(long n)
{
	if (forms_guarded_semaphore)
		DTRACE_PROBE1(forms, guarded, n);
}

int main(int argc, char **argv)
{
	(void)argv;
	double ratio = 2.5 * argc;
	constant();
	puts("constant 5 -9");
	narrow(-3 * argc, 65535 * argc);
	puts("narrow -3 65535");
	offset(&global_record);
	puts("offset 4242");
	symbol();
	puts("symbol -77");
	symbol_offset();
	puts("symbol_offset 4242");
	indexed(table, argc + 1);
	puts("indexed 30");
	thread_local_();
	puts("thread_local 99");
	floating(&ratio);
	puts("floating 2.5");
	twelve(argc);
	puts("twelve 1 2 3 4 5 6 7 8 9 10 11 12");
	guarded(argc + 6);
	puts("guarded 7");
	return 0;
}
