// stacks/naming.h: turns addresses into a profile's frames, working each one out once.
#pragma once

#include "process/module.h"
#include "profile/profile.h"

struct namer {
	struct profile *profile; // set this; the rest starts zeroed
	bool awaits_downloads;	 // of debuginfo, before it names a module's code
	struct map known;
	struct id_vec ids; // for each known address: a count, then that many frames
	uint32_t unknown;
	struct kallsyms *kernel;
	bool kernel_tried;
};

// Frame ids: the real function first, then each call inlined into the one before. They last until
// the namer is next used.
struct named_frames {
	const uint32_t *ids;
	size_t count; // at least 1
};

// place is as in struct walked_frame. Code with no symbol is "MODULE+0xSTART" by the start of its
// function, so that its samples still merge. With no module it is "[unknown]".
struct named_frames namer_native(struct namer *namer, struct module *module, uint64_t pc);
// An address in the running kernel; for a caller, its return address minus 1.
uint32_t namer_kernel(struct namer *namer, uint64_t pc);

// Goes on with another profile, which may be the same one after modules were removed.
void namer_restart(struct namer *namer, struct profile *profile);
void namer_drop(struct namer *namer);

// Whether a frame has a real name, and not one of the stand-ins above.
bool frame_is_named(const struct frame *frame);
