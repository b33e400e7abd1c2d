// lang/fetch/interpret.h: runs a fetch program in user space.
//
// The program must have passed fetch_program_check(). The caller writes the FETCH_FIELD_RUN and
// FETCH_FIELD_OUTCOME items around its output, and keeps a paused program's state for the next
// frame.
#pragma once

#include "base/buffer.h"
#include "lang/fetch/fetch.h"

// A zeroed one starts the program. Any outcome but FETCH_PAUSED sets `resume` back to 0.
struct interpreter_state {
	uint32_t resume;
	uint64_t slots[FETCH_MAX_SLOTS];
};

// What the program can ask of its surroundings. All but `read` may be NULL.
struct fetch_host {
	void *context;
	// All `size` bytes, or false. No read of a C string crosses a multiple of 256.
	bool (*read)(void *context, uint64_t address, bool in_kernel, void *out, size_t size);
	// `id` is one of the program's modules.
	bool (*module_bias)(void *context, const char *id, uint64_t *ret);
	// The items that the entry of this frame's function left.
	bool (*remembered)(void *context, const struct fetch_frame *frame, const void **items,
			   size_t *size);
	// Whether the table need not be sent again. Without this, it is sent every time.
	bool (*has_table)(void *context, uint64_t key);
	// `id` tells the text from others that have been at that address.
	bool (*count_lines)(void *context, enum fetch_form form, uint64_t address, uint64_t size,
			    uint64_t id, uint64_t *ret);
	bool (*is_in_file)(void *context, uint64_t address);
	uint64_t (*find_pointer)(void *context, uint64_t value, uint64_t after);
};

struct fetch_run {
	const struct fetch_host *host;
	const struct fetch_thread *thread;
	const struct fetch_frame *frames; // innermost first
	size_t frame_count, index;	  // the program's own frame is frames[index]
	uint32_t steps_left;		  // backward jumps; counted down
	struct buffer *out;		  // items are appended, while it stays within out_limit
	size_t out_limit;
	struct registers caller; // what FETCH_SET_CALLER has given
};

enum fetch_outcome fetch_interpret(const struct fetch_program *program,
				   struct interpreter_state *state, struct fetch_run *run);

// What FETCH_ADD to FETCH_MODULO compute. False for a division by zero.
bool fetch_compute(enum fetch_opcode op, bool is_signed, uint64_t a, uint64_t b, uint64_t *ret);
// Whether a conditional jump is taken.
bool fetch_compare(enum fetch_opcode op, bool is_signed, uint64_t a, uint64_t b);
