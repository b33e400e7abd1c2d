// regex SECONDS: matches with PCRE2's JIT from two depths, one with a JIT stack of its own.
// With 0 seconds, it does so once between two SIGURGs.
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define KEPT __attribute__((noinline, noclone))

static pcre2_match_data *found;
static pcre2_match_context *plain, *with_stack;
static char subject[4096];
static volatile int matches;

KEPT static int callout(pcre2_callout_block *block, void *data)
{
	(void)block, (void)data;
	for (volatile int i = 0; i < 3; i++)
		continue;
	return 0;
}

static pcre2_code *compile(const char *pattern)
{
	pcre2_code *code = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, PCRE2_UTF,
					 &(int){0}, &(PCRE2_SIZE){0}, NULL);
	if (!code || pcre2_jit_compile(code, PCRE2_JIT_COMPLETE))
		abort();
	return code;
}

KEPT static void shallow(const pcre2_code *code)
{
	matches += pcre2_jit_match(code, (PCRE2_SPTR)subject, strlen(subject), 0, 0, found, plain);
}

// It leaves stale return addresses where the other's frames will be.
KEPT static void deep(const pcre2_code *code)
{
	volatile char room[33000];
	room[0] = 0;
	matches +=
		pcre2_match(code, (PCRE2_SPTR)subject, strlen(subject), 0, 0, found, with_stack) +
		room[0];
}

int main(int argc, char **argv)
{
	double seconds = argc > 1 ? atof(argv[1]) : 0;
	for (int i = 0; i < (seconds ? 100 : 1); i++)
		strcat(subject, "on 2031-01-0x by nøbody ");
	pcre2_code *words = compile("(?i)(\\w+)\\b(?C1).\\1(?R)?x"),
		   *dates = compile("(\\d{4})-(\\d\\d)-(\\d\\d)|([a-z]+)@([a-z]+)");
	found = pcre2_match_data_create(9, NULL);
	plain = pcre2_match_context_create(NULL);
	pcre2_set_callout(plain, callout, NULL);
	with_stack = pcre2_match_context_copy(plain);
	pcre2_jit_stack_assign(with_stack, NULL, pcre2_jit_stack_create(1024, 1 << 20, NULL));
	for (int round = 0; round < 2 || clock() < seconds * CLOCKS_PER_SEC; round++) {
		if (round == 1)
			raise(SIGURG);
		deep(words);
		shallow(dates);
		deep(dates);
		shallow(words);
	}
	return raise(SIGURG);
}
