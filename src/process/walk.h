// process/walk.h: the walker in user space, on a copy of a stack or on a thread that is not
// running.
#pragma once

#include "binary/unwind/status.h"
#include "process/address_space.h"

struct walked_frame;

// A step that is taken by other means than the file's table.
struct own_step {
	enum walk_status status;
	struct registers caller; // if the walk goes on
	bool is_interrupted;
};
// Returns false to leave the frame to the walker.
typedef bool frame_stepper(void *context, const struct walked_frame *frame, size_t depth,
			   struct own_step *ret);

struct thread_view {
	const struct arch *arch;
	const struct address_space *space;
	struct registers registers;
	bool in_call;	      // the pc is a return address: this goes on from an earlier walk
	const uint8_t *stack; // a copy, which may be empty
	uint64_t stack_start;
	size_t stack_size;
	uint64_t thread_pointer; // 0 for a process's first thread, or if unknown
	// The thread's other memory. Without it, only the files' read-only bytes can be read.
	memory_reader *read;
	void *context;
	frame_stepper *step; // may be NULL
	void *step_context;
};

bool thread_view_read(const struct thread_view *thread, uint64_t address, void *out, size_t size);

enum walk_method { WALK_BY_EH_FRAME, WALK_BY_DEBUG_FRAME, WALK_BY_FRAME_POINTER, WALK_BY_RECIPE };

struct walked_frame {
	struct module *module; // NULL for generated code
	uint64_t pc;	       // at link time if it has a module; in a caller, the pc minus 1
	uint64_t bias;
	uint64_t cfa; // 0 if unknown
	struct registers registers;
	bool interrupted;	 // the pc is the next instruction, not a return address
	enum walk_method method; // by which its caller was sought
};

struct walked_frames VEC_OF(struct walked_frame);

// Replaces the contents of *out with the frames, innermost first. Each is in mapped code.
// If the stack could not be read, *failed_at (which may be NULL) is the address that was needed.
enum walk_status walk_thread(const struct thread_view *thread, struct walked_frames *out,
			     uint64_t *failed_at);

// How the frame at a link-time address is left.
struct unwind_rule module_rule_at(struct module *module, uint64_t pc);
