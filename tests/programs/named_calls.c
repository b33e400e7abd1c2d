// An interpreter whose native stack says what each frame's script name has to be: execute_fn runs
// "load" only when via_load called it. named_calls [SECONDS]; without them it is for
// single-stepping.
//
// -DINLINED inlines execute_fn, -DCLONED invites clones, -DKEEP_NAME keeps the argument alive.
#include "spin.h"

#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#if defined(INLINED)
#define HOW static inline __attribute__((always_inline))
#elif defined(CLONED)
#define HOW static SEPARATE
#else
#define HOW SEPARATE
#endif

struct function {
	const char *name;
	char label[8];
	long number;
	void (*calls[3])(void);
};

static struct function *lookup(const char *name);
static volatile long sink, rounds = 3;
static jmp_buf escape;

static SEPARATE __attribute__((cold)) void rarely(void)
{
	for (long i = 0; i < rounds; i++)
		sink += i;
}

HOW long execute_fn(const char *real_fn_name, int never_changes)
{
	struct function *fn = lookup(real_fn_name);
	for (long i = 0; i < rounds; i++)
		sink += i * never_changes;
	if (__builtin_expect(fn->number == 3, 0)) {
		rarely();
		sink += fn->number;
	}
	for (int i = 0; fn->calls[i]; i++)
		fn->calls[i]();
#ifdef KEEP_NAME
	sink += real_fn_name[0];
#endif
	return sink += fn->number;
}

#define VIA(name)                                        \
	SEPARATE void via_##name(void)                   \
	{                                                \
		sink += execute_fn(#name, 1) + __LINE__; \
	}
VIA(script)
VIA(load)
VIA(parse)
VIA(render)
VIA(layout)
VIA(thrower)

static SEPARATE void jump_out(void)
{
	longjmp(escape, 1);
}

static SEPARATE void catch_jump(void)
{
	if (!setjmp(escape))
		via_thrower();
}

static struct function functions[] = {
	{"script", "script", 1, {via_load, via_render}},
	{"load", "load", 2, {via_parse, catch_jump}},
	{"parse", "parse", 3, {0}},
	{"render", "render", 4, {via_layout}},
	{"layout", "layout", 5, {0}},
	{"thrower", "thrower", 6, {jump_out}},
};

static SEPARATE struct function *lookup(const char *name)
{
	struct function *fn = functions;
	while (strcmp(fn->name, name) != 0)
		fn++;
	return fn;
}

int main(int argc, char **argv)
{
	via_script();
	raise(SIGURG);
	via_script();
	raise(SIGURG);
	rounds = argc > 2 ? strtol(argv[2], NULL, 10) : 2000;
	for (double end = argc > 1 ? strtod(argv[1], NULL) : 0; cpu_seconds() < end;)
		via_script();
	return 0;
}
