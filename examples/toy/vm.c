// A small bytecode VM. Calls between script functions stay inside toy_run(), so the native stack
// says nothing about them. docs/tutorial.md writes its recipe.
//
//	cc -g -O2 vm.c -o toy && ./toy SECONDS
//
// The bytecode below is what a compiler would make of this script:
//
//	game.toy                         physics.toy
//	1  def main():                   1  def move(body):
//	2      for_each_body(move)       2      collide(body)
//	3      draw()                    3      work(100000)
//	5  def draw():                   5  def collide(body):
//	6      work(600000)              6      work(200000)
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>

enum { MAX_FRAMES = 64, BODIES = 4 };
enum opcode { WORK, CALL, FOR_EACH_BODY, RETURN };
enum function_number { MAIN, DRAW, MOVE, COLLIDE };

struct instruction {
	enum opcode opcode;
	int operand, line;
};

struct function {
	const char *name, *file;
	struct instruction code[4];
};

struct frame {
	const struct function *fn;
	const struct instruction *next;
	struct frame *caller;
	volatile int line;
	bool entered_from_c;
};

struct vm {
	struct frame *volatile top;
	volatile long work_done;
};

static const struct function functions[] = {
	[MAIN] = {"main", "game.toy", {{FOR_EACH_BODY, MOVE, 2}, {CALL, DRAW, 3}, {RETURN, 0, 3}}},
	[DRAW] = {"draw", "game.toy", {{WORK, 600000, 6}, {RETURN, 0, 6}}},
	[MOVE] = {"move", "physics.toy", {{CALL, COLLIDE, 2}, {WORK, 100000, 3}, {RETURN, 0, 3}}},
	[COLLIDE] = {"collide", "physics.toy", {{WORK, 200000, 6}, {RETURN, 0, 6}}},
};

static struct vm *volatile current_vm;

void toy_run(const struct function *fn);

// A function of the standard library, written in C, that calls back into the script.
__attribute__((noinline)) static void for_each_body(const struct function *callback)
{
	for (int body = 0; body < BODIES; body++) {
		toy_run(callback);
		current_vm->work_done++;
	}
}

// A sample can come at any instruction, so a frame is whole before it is linked in.
static void push(struct vm *vm, struct frame *frame, const struct function *fn, bool from_c)
{
	*frame = (struct frame){fn, fn->code, vm->top, fn->code->line, from_c};
	atomic_signal_fence(memory_order_release);
	vm->top = frame;
}

__attribute__((noinline)) void toy_run(const struct function *fn)
{
	struct vm *vm = current_vm;
	struct frame frames[MAX_FRAMES], *frame = frames;
	push(vm, frame, fn, true);
	for (;;) {
		struct instruction instruction = *frame->next++;
		frame->line = instruction.line;
		switch (instruction.opcode) {
		case WORK:
			for (int i = 0; i < instruction.operand; i++)
				vm->work_done++;
			break;
		case CALL:
			if (++frame == frames + MAX_FRAMES)
				abort();
			push(vm, frame, &functions[instruction.operand], false);
			break;
		case FOR_EACH_BODY:
			for_each_body(&functions[instruction.operand]);
			break;
		case RETURN:
			vm->top = frame->caller;
			if (frame->entered_from_c)
				return;
			frame--;
		}
	}
}

int main(int argc, char **argv)
{
	static struct vm vm;
	current_vm = &vm;
	double seconds = argc > 1 ? strtod(argv[1], NULL) : 2;
	while ((double)clock() / CLOCKS_PER_SEC < seconds)
		toy_run(&functions[MAIN]);
	return 0;
}
