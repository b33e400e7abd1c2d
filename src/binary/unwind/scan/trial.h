// binary/unwind/scan/trial.h: follows code from an address in a supposed state, and reports what
// speaks for and against that state. Nothing lasts unless the trial is settled.
#pragma once

#include "binary/unwind/scan/frame_layout.h"
#include "binary/unwind/scan/survey.h"

enum finding {
	// For it:
	FOUND_BALANCED = 1 << 0, // a return, a tail call or settled code is reached as it should be
	FOUND_ALIGNED_CALL = 1 << 1, // sp is aligned at a call, as the ABI wants
	// Against it, from the least to the worst:
	FOUND_MISALIGNED_CALL = 1 << 2, // of compiled code, with nothing pushed
	FOUND_ODD = 1 << 3,		// what only a few true functions do, such as vfork
	FOUND_UNBALANCED = 1 << 4,	// a return finds sp somewhere else
	FOUND_IMPOSSIBLE = 1 << 5,	// it takes down a frame that it never had
};

#define NO_FUNCTION UINT32_MAX

// What is remembered of a block for the trials that run into it.
struct settled_block {
	struct way cfa;
	int32_t cfa_addend, depth;
	uint32_t function;
};

struct trial_step {
	uint32_t end; // from the start of its block
	struct instruction_effect effect;
};

// A run of instructions that is entered only at its start. Only the last one may jump or call.
struct trial_block {
	const struct code *gap;
	uint64_t start, last, end, target;
	uint64_t next; // after a call, past any padding
	uint32_t first_step, step_count;
	uint32_t via; // the block that first led here
	enum instruction_flow flow;
	uint8_t findings;
	int32_t excess; // how much deeper sp is at its end than the code there expects
	bool is_broken, is_pending, follows_call, never_returns;
	struct frame_state before;
};

struct trial {
	struct table_builder *builder;
	struct survey survey;
	VEC(struct settled_block) settled;
	struct map settled_at;
	struct map popped_by;  // from a callee to the bytes of arguments that it pops
	struct map written_by; // from a callee to the registers that it may change
	int64_t budget;	       // of steps, against code that is made to be slow

	// Of the current trial:
	VEC(struct trial_block) blocks;
	VEC(struct trial_step) steps;
	struct map block_at;
	VEC(uint32_t) pending, doubtful;
	struct frame_state first_state;
	uint64_t first_case;	  // 0, or where its indirect jumps are supposed to land
	uint32_t joined_function; // whose settled code it ran into, or NO_FUNCTION
	bool must_restart;
};

void trial_init(struct trial *trial, struct table_builder *builder, const struct code_list *gaps,
		const struct scan_hints *hints);
void trial_drop(struct trial *trial);

// Both give a set of enum finding.
unsigned trial_run(struct trial *trial, uint64_t start, const struct frame_state *state);
// Runs the last trial again, taking the code after its last indirect jump for one of the cases.
unsigned trial_run_with_case(struct trial *trial);

// Claims the code of the last trial.
void trial_settle(struct trial *trial, uint32_t function, bool doubts_sp);

struct frame_state trial_state_after(struct trial *trial, const struct trial_block *block);
const struct settled_block *trial_settled_at(const struct trial *trial, uint64_t address);
