// Types, globals and functions of many kinds, for look-ups by name. Built as two units, the second
// with -DSECOND.
#include <stdint.h>

#define KEEP __attribute__((used, noinline))

struct opaque;

#ifdef SECOND
struct opaque {
	long hidden;
};
struct opaque the_opaque;
static long twin __attribute__((used)) = 2;

KEEP long second_unit(void)
{
	return twin;
}
#else
enum colour { RED = -1, GREEN, BLUE = 200 };
typedef struct {
	char letters[2][3];
} tagless;

struct node {
	char flag;
	unsigned kind : 3;
	int delta : 11;
	union {
		long number;
		struct {
			short low, high;
		};
	};
	const char *const *names;
	struct opaque *unseen;
	int (*visit)(struct node *, void *);
	int (*rows)[4];
	enum colour colour;
	tagless text;
	struct {
		double weight;
	} inner;
	struct node *next;
} the_node;

static int twin __attribute__((used)) = 1;
__thread int per_thread = 5;
volatile int sink;

static inline __attribute__((always_inline)) void helper(int amount)
{
	sink = amount;
}

KEEP int first_unit(struct node *node, int count)
{
	helper(count);
	sink = node->delta;

	helper(node->kind);
	return twin;
}

#ifdef __cplusplus
namespace toy
{
struct Base {
	int inherited;
};
struct Vm : Base {
	enum class State { IDLE, BUSY } state;
	static int instances;
	int run(int steps);
	int run(const char *name);
};
int Vm::instances;
Vm the_vm;

KEEP int Vm::run(int steps)
{
	return steps + inherited;
}

KEEP int Vm::run(const char *name)
{
	return *name;
}

template <class T> KEEP T larger(T a, T b)
{
	return a > b ? a : b;
}
template int larger(int, int);

namespace
{
KEEP int secret(int a)
{
	return a;
}
} // namespace
} // namespace toy
#endif

int main(void)
{
	return first_unit(&the_node, per_thread);
}
#endif
