// record/target_code.h: gets each piece of the target's code ready to be sampled, as it is mapped
// or foreseen: binds the recipes to it, and then tells the engine and the session's listener.
#pragma once

#include "record/sweep.h"

// Set the first three; the rest starts zeroed.
struct target_code {
	struct recording *recording;
	struct engine *engine;
	struct sweeper *sweeper;
	struct module_list predicted; // for a launched command, until it starts
	struct error *failure;	      // the first mistake in a --frame or --recipe
	uint32_t newest_module;	      // of those that the engine has been given
};

struct process_listener target_code_listener(struct target_code *code); // for the processes
// Prepares what a held command will run, and the interpreters that it is likely to start.
void target_code_prepare_launch(struct target_code *code);
// Before the start: fails if a --frame or --recipe does not bind, or can never match.
MUST_USE struct error *target_code_check_recipes(struct target_code *code);
void target_code_drop(struct target_code *code);

// See session_listen(), session_modules() and session_finish().
void target_code_listen(struct target_code *code, const struct session_listener *listener);
void target_code_modules(const struct target_code *code, struct module_list *out);
MUST_USE struct error *target_code_finish(struct target_code *code);
