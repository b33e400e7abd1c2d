// Functions for probes. Each is called with values that a tracer has to report.
#include <setjmp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __clang__
#define SEPARATE __attribute__((noinline))
#else
#define SEPARATE __attribute__((noipa))
#endif
#define KEEP(value) __asm__ volatile("" : : "g"(value) : "memory")

enum colour { RED, GREEN = 5, BLUE };

struct user {
	int id;
	const char *name;
};

struct request {
	struct user *user;
	struct {
		short sizes[4];
	} body;
	char path[8];
	unsigned urgent : 1;
	int delta : 5;
	enum colour colour;
	double ratio;
};

struct pair {
	long first, second;
};

long served = 41;
const char untouched[3 * 4096] __attribute__((aligned(4096))) = "on a page of its own";

SEPARATE int handle(struct request *req, const char *verb, char tag, bool retry)
{
	KEEP(req);
	KEEP(verb);
	KEEP(tag);
	KEEP(retry);
	int doubled = req->user->id * 2;
	KEEP(doubled); // the marked line
	KEEP(doubled);
	return -doubled;
}

SEPARATE long many(int a, long b, int c, int d, int e, int f, int g, long long h)
{
	g += 100; // so its place on the stack no longer holds the argument
	KEEP(g);
	return a + b + c + d + e + f + g + (long)h;
}

SEPARATE long by_value(struct pair pair)
{
	return pair.first + pair.second;
}

SEPARATE long long wide(int shift)
{
	return 3LL << shift;
}

SEPARATE void say(const char *text)
{
	KEEP(text);
}

SEPARATE void nap(int milliseconds)
{
	usleep(milliseconds * 1000);
	KEEP(milliseconds);
}

static inline __attribute__((always_inline)) void inlined(int level)
{
	KEEP(level);
	say("inlined");
	KEEP(level);
}

SEPARATE void twice(int level)
{
	inlined(level);
	inlined(level + 1);
}

SEPARATE int depth(int n)
{
	int below = n ? depth(n - 1) : 0;
	KEEP(below);
	return below + n;
}

static jmp_buf escape;

SEPARATE int callee(int n)
{
	if (n < 0)
		longjmp(escape, 1);
	return n * 10;
}

SEPARATE int tail(int n)
{
	return callee(n + 1);
}

SEPARATE int tail_to_library(const char *text)
{
	return getpagesize() ? puts(text) : 0;
}

SEPARATE int tail_through(int (*function)(int), int n)
{
	return function(n);
}

// With no frame, its jump through a table looks like a tail call.
SEPARATE int choose(int n, int x)
{
	switch (n) {
	case 0:
		return x + 3;
	case 1:
		return x * 7;
	case 2:
		return x - 5;
	case 3:
		return x ^ 9;
	case 4:
		return x << 3;
	case 5:
		return x * x;
	default:
		return -1;
	}
}

// One call instruction for both, so both have the same return address and stack pointer.
SEPARATE void attempt(int (*function)(int), int n)
{
	if (!setjmp(escape))
		KEEP(function(n));
}

int main(int argc, char **argv)
{
	struct user user = {21, "ada"};
	struct request request = {&user, {{1, 2, -3, 4}}, "/index", 1, -7, GREEN, 0.25};
	int one = argc > 0;
	(void)argv;
	KEEP(handle(&request, "GET", (char)('A' * one), one));
	request.user = &(struct user){4, NULL};
	KEEP(handle(&request, "PUT", (char)('B' * one), !one));
	KEEP(many(one, -2 * one, 3 * one, 4 * one, 5 * one, 6 * one, 7 * one, -8LL * one));
	KEEP(by_value((struct pair){11 * one, 22 * one}));
	KEEP(wide(40 * one));
	say(untouched);
	nap(30 * one);
	twice(one);
	KEEP(depth(3 * one));
	KEEP(tail(one));
	KEEP(callee(5 * one));
	KEEP(tail_through(callee, 7 * one));
	for (int n = 0; n < 6 * one; n++)
		KEEP(choose(n, 10 * one));
	attempt(tail, -5 * one);
	attempt(callee, 9 * one);
	attempt(tail, 2 * one);
	return tail_to_library("done") < 0;
}
