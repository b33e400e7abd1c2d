// stacks/pipeline.h: the one way from a stack to a profile.
//
//	BPF, ptrace, perf.data, Sysprof
//	   │ raw_stack
//	   ▼
//	finish ─► interleave ─► stack_table ─► naming ─► profile
//	          └──── pipeline_add() ────┘   pipeline_flush()
//
// A source adds a stack, gets an id for it, and counts any number of samples under that id.
#pragma once

#include "stacks/failed_reads.h"
#include "stacks/finish/finish.h"
#include "stacks/finish/inferred_steps.h"
#include "stacks/interleave.h"
#include "stacks/naming/naming.h"
#include "stacks/runtime_labels.h"
#include "stacks/stack_table.h"

struct pipeline_counts {
	uint64_t samples, complete;
	double frames, named_frames; // by weight
};

struct pipeline {
	const struct bindings *bindings;
	struct table_store *tables;
	struct jits jits;
	struct interleaving interleaving;
	struct inferred_steps inferred_steps;
	struct label_values label_values;
	struct stack_table table;
	struct namer namer;
	struct path_translation named_paths;
	uint64_t weight_unit;
	bool shows_prints; // of recipes, as notices
	struct pipeline_counts counts;
	struct failed_reads failed_reads;
};

// Weights are divided by weight_unit on their way into the profile, which the pipeline takes over.
// The pipeline must not move.
void pipeline_init(struct pipeline *pipeline, struct modules *modules,
		   const struct bindings *bindings, struct profile *profile, uint64_t weight_unit);
// Makes its profiles ones of these values. Call it before the first stack is added.
void pipeline_set_types(struct pipeline *pipeline, const struct value_type *types, size_t count);
void pipeline_drop(struct pipeline *pipeline); // a zeroed one is fine

struct added_stack {
	uint32_t id; // lasts until the next flush
	// The same raw stack would give the same id again. Not so if a perf map was asked, a table
	// was missing or a read failed.
	bool is_repeatable;
	bool has_run_later;	 // so the process had to be read for it
	bool has_frameless_code; // so the frame pointer cannot be followed through its generated
				 // code
	const uint64_t *missing_tables; // until the next call; see struct script_frames
	size_t missing_table_count;
};

struct added_stack pipeline_add(struct pipeline *pipeline, const struct raw_stack *stack);
// Notes that the stack was taken. One that a thread waits in is taken once, and counted many times.
void pipeline_note_taken(struct pipeline *pipeline, uint32_t stack);
void pipeline_count(struct pipeline *pipeline, const struct sample *sample);
// The same stack in pipeline_profile().
struct profile_entry pipeline_name(struct pipeline *pipeline, uint32_t stack);

// Names the module's addresses now, while its file can still be read.
void pipeline_name_module(struct pipeline *pipeline, struct module *module);
// Closes a file that nothing maps, without the loss of any name.
void pipeline_close_file(struct pipeline *pipeline, struct open_file *file);

struct stack_ids VEC_OF(uint32_t *);
// Names all stacks and moves their values into the profile. Modules are not needed after that. Of
// the ids, only those in `held` stay valid, with new values.
void pipeline_flush(struct pipeline *pipeline, const struct stack_ids *held);
// After a flush: hands over the profile and starts another.
NEVER_NULL struct profile *pipeline_take(struct pipeline *pipeline);

static inline struct profile *pipeline_profile(const struct pipeline *pipeline)
{
	return pipeline->namer.profile;
}

static inline struct hook_context pipeline_hooks(struct pipeline *pipeline,
						 const struct fetch_thread *thread)
{
	return (struct hook_context){pipeline->bindings, pipeline->tables, *thread,
				     &pipeline->jits};
}
