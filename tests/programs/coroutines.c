// A scheduler's list of tasks, for a recipe to read. One of them never stops changing.
#include <stdio.h>

struct call {
	const char *function;
	struct call *callee;
};

struct task {
	const char *name;
	struct call *outermost;
	volatile unsigned long line;
	struct task *next;
};

static struct task restless = {"restless", &(struct call){"loop"}};
static struct task second = {"second", &(struct call){"idle"}, 7, &restless};
static struct task first = {"first", &(struct call){"serve", &(struct call){"read"}}, 3, &second};
struct task *all_tasks = &first;

int main(void)
{
	puts("ready");
	fflush(stdout);
	for (;;)
		restless.line++;
}
