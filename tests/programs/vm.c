/* A tree-walking interpreter whose native stack is execute_fn all the way down.
 *
 *   cc -g -O2 [-DKEEP_NAME] vm.c -o vm && ./vm SECONDS
 *
 * The only script stacks that exist:
 *   script;load;parse;read_chunk   (in read(2), so it has kernel frames)
 *   script;render;layout           (twice the time of paint)
 *   script;render;paint
 *   and their prefixes.
 *
 * At -O0, and at -O2 with -DKEEP_NAME, real_fn_name can be read in every frame. At plain
 * -O2 it is dead after lookup(), and `fn` survives only in the innermost frame.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

struct function {
	const char *name;
	long spins;
	size_t bytes_to_read;
	const char *calls[3];
};

static struct function functions[] = {
	{"script", 0, 0, {"load", "render"}},
	{"load", 1000, 0, {"parse"}},
	{"parse", 20000, 0, {"read_chunk"}},
	{"read_chunk", 0, 1 << 20, {0}},
	{"render", 1000, 0, {"layout", "paint"}},
	{"layout", 40000, 0, {0}},
	{"paint", 20000, 0, {0}},
};
static char chunk[1 << 20];
static int zero_fd;
volatile long sink;

__attribute__((noinline)) struct function *lookup(const char *name)
{
	for (size_t i = 0; i < sizeof functions / sizeof *functions; i++)
		if (strcmp(functions[i].name, name) == 0)
			return &functions[i];
	abort();
}

__attribute__((noinline)) long execute_fn(const char *real_fn_name)
{
	struct function *fn = lookup(real_fn_name);
	long result = fn->bytes_to_read ? read(zero_fd, chunk, fn->bytes_to_read) : 0;
	for (long i = 0; i < fn->spins; i++)
		sink += i;
	for (int i = 0; fn->calls[i]; i++)
		result += execute_fn(fn->calls[i]);
#ifdef KEEP_NAME
	if (result < 0)
		fprintf(stderr, "error in %s\n", real_fn_name);
#endif
	return result;
}

int main(int argc, char **argv)
{
	zero_fd = open("/dev/zero", O_RDONLY);
	clock_t end = (argc > 1 ? atof(argv[1]) : 3) * CLOCKS_PER_SEC;
	while (clock() < end)
		execute_fn("script");
	return 0;
}
