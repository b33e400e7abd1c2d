// probe/subject.h: the file or the kernel that probes go in, and what has been read of it so far.
#pragma once

#include "arch/instruction.h"
#include "object/debuginfo.h"
#include "object/sdt.h"
#include "object/symbols.h"

struct cache;
struct kallsyms;
struct unwind_table;

// The caller sets the first three members, and zeroes the rest.
struct subject {
	struct object *object; // not owned
	struct cache *cache;   // not owned; may be NULL
	bool in_kernel;

	struct debuginfo *info;
	struct unwind_table *table;
	struct kallsyms *kallsyms;
	struct sdt_notes notes;
	bool tried_info, tried_table, tried_kallsyms, tried_notes;
	bool prefers_index;	       // see subject_prefer_index()
	struct instruction_list swept; // the function that was last asked for
};
void subject_drop(struct subject *subject);

bool object_is_kernel_image(struct object *object);
// The kernel without its vmlinux: only kallsyms and BTF describe it.
bool subject_is_bare_kernel(const struct subject *subject);

struct debuginfo *subject_debuginfo(struct subject *subject); // these two may give NULL
const struct kallsyms *subject_kallsyms(struct subject *subject);
const struct sdt_notes *subject_notes(struct subject *subject);
// The cache's index opens at once, but knows only functions' entries. A change of mind ends the
// life of all that came from the debuginfo so far.
void subject_prefer_index(struct subject *subject, bool prefers);
bool subject_is_go_function(struct subject *subject, uint64_t address);

// The code of the function, or part of one, around an address: by its symbol, else by its FDE.
bool subject_code_around(struct subject *subject, uint64_t address, struct code *ret);
// The same, decoded. *ret lasts until the next call.
MUST_USE struct error *subject_instructions(struct subject *subject, uint64_t address,
					    const struct instruction_list **ret);
// Refuses an address where a uprobe could change what the program does. One that the file itself
// gives as the start of an instruction, is_vouched, passes even if its function cannot be decoded.
MUST_USE struct error *subject_check_address(struct subject *subject, uint64_t address,
					     bool is_vouched);

// The CFA at an address is a register plus an offset.
struct frame_base {
	uint8_t number;
	int32_t offset;
};
bool subject_frame_base(struct subject *subject, uint64_t address, struct frame_base *ret);
