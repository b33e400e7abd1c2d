// stacks/naming/naming.h: the last stage, which turns addresses into a profile's frames.
//
// Each address is worked out once and remembered, so its name also outlasts its file. Code with no
// symbol is "MODULE+0xSTART" by the start of its function, so that its samples still merge.
#pragma once

#include "stacks/naming/jit.h"
#include "stacks/naming/roles.h"
#include "stacks/stack_table.h"

// Set the first four; the rest starts zeroed.
struct namer {
	struct profile *profile;
	struct modules *modules;
	struct jits *jits;
	struct roles roles;
	bool awaits_downloads; // of debuginfo, before it names a module's code
	struct map known;
	struct map marked; // ids of frames that came with their names, by their pointers
	struct id_vec ids; // for each known address: a count, then that many frames
	struct kallsyms *kernel;
	bool kernel_tried, kernel_is_given;
	uint64_t kernel_modules; // a hash of those that were loaded then
};

// Extends a path of the profile by the frames at an address.
uint32_t namer_extend_path(struct namer *namer, uint32_t path, const struct address *address);
uint32_t namer_add_named(struct namer *namer, uint32_t path, const struct frame *frame);
void namer_remember(struct namer *namer, struct module *module, uint64_t pc);

// The running kernel's symbols, or NULL.
const struct kallsyms *namer_kernel(struct namer *namer);
// Takes over those of a recording's kernel, to use in their place. They may be NULL.
void namer_use_kernel(struct namer *namer, struct kallsyms *symbols);
// Forgets the running kernel's if a kernel module has come or gone.
void namer_check_kernel(struct namer *namer);

// Goes on with another profile.
void namer_restart(struct namer *namer, struct profile *profile);
void namer_drop(struct namer *namer);

// Whether a frame has a real name, and not a stand-in.
bool frame_is_named(const struct frame *frame);
