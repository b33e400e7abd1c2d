// jit SECONDS [DEPTH]: a tiny JIT for x86-64, whose code has no CFI, no frame pointer and no perf
// map.
//
// Its "program" is:	main() { draw(); for_each_body(move); }
//			move() { collide(); }
// where draw and collide burn time in C, and for_each_body is C that calls back. With DEPTH, the
// callback goes through that many more of each.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

struct function {
	const char *name, *file;
	uint8_t *code;
	uint32_t size;
	uint32_t frame_size; // between the stack pointer and the return address
	uint64_t id;	     // unique, even if the function's memory is reused
};

enum { COLLIDE, MOVE, DRAW, MAIN, NESTED, FUNCTION_COUNT };

struct function *jit_functions[FUNCTION_COUNT];
static uint8_t *free_code;
static long depth, max_depth;

static void put(const void *bytes, size_t size)
{
	memcpy(free_code, bytes, size);
	free_code += size;
}

static void compile(int number, const char *name, const char *file, void *first, void *second)
{
	static uint64_t last_id;
	struct function *f = malloc(sizeof(*f));
	*f = (struct function){.name = name,
			       .file = file,
			       .code = free_code,
			       .frame_size = 8 + 16 * (uint32_t)number,
			       .id = ++last_id};
	put((uint8_t[]){0x48, 0x83, 0xec, (uint8_t)f->frame_size}, 4); // sub $frame_size,%rsp
	void *callees[] = {first, second};
	for (int i = 0; i < 2 && callees[i]; i++) {
		put("\x48\xb8", 2); // mov $callee,%rax
		put(&callees[i], sizeof(void *));
		put("\xff\xd0", 2); // call *%rax
	}
	put((uint8_t[]){0x48, 0x83, 0xc4, (uint8_t)f->frame_size}, 4); // add $frame_size,%rsp
	put("\xc3", 1);						       // ret
	f->size = (uint32_t)(free_code - f->code);
	jit_functions[number] = f;
}

static __attribute__((noinline)) void run(int number)
{
	((void (*)(void))jit_functions[number]->code)();
	__asm__ volatile("" ::: "memory"); // keeps the call from becoming a jump
}

#ifndef WORK
#define WORK 200000
#endif

static void burn(void)
{
	for (volatile int i = 0; i < WORK; i++)
		;
}

static void for_each_body(void)
{
	run(depth++ < max_depth ? NESTED : MOVE);
	depth--;
}

int main(int argc, char **argv)
{
	free_code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (argc < 2 || free_code == MAP_FAILED)
		return 1;
	max_depth = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
	compile(COLLIDE, "collide", "physics.tiny", burn, NULL);
	compile(MOVE, "move", "physics.tiny", jit_functions[COLLIDE]->code, NULL);
	compile(DRAW, "draw", "game.tiny", burn, NULL);
	compile(MAIN, "main", "game.tiny", jit_functions[DRAW]->code, for_each_body);
	compile(NESTED, "nested", "game.tiny", for_each_body, NULL);
	do
		run(MAIN);
	while ((double)clock() < strtod(argv[1], NULL) * CLOCKS_PER_SEC);
	return 0;
}
