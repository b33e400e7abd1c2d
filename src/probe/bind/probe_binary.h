// probe/bind/probe_binary.h: the file or the kernel that probes go in, and what has been read of it
// so far.
#pragma once

#include "arch/instruction.h"
#include "binary/debuginfo/debuginfo.h"
#include "binary/elf/sdt.h"
#include "binary/symbols/symbols.h"

struct cache;
struct kallsyms;
struct unwind_table;

// The caller sets the first three members, and zeroes the rest.
struct probe_binary {
	struct object *object; // not owned
	struct cache *cache;   // not owned; may be NULL
	bool in_kernel;

	struct debuginfo *info;
	struct unwind_table *table;
	struct kallsyms *kallsyms;
	struct sdt_notes notes;
	bool tried_info, tried_table, tried_kallsyms, tried_notes;
	bool prefers_index;	       // see probe_binary_prefer_index()
	struct instruction_list swept; // the function that was last asked for
};
void probe_binary_drop(struct probe_binary *binary);

bool object_is_kernel_image(struct object *object);
// The kernel without its vmlinux: only kallsyms and BTF describe it.
bool probe_binary_is_bare_kernel(const struct probe_binary *binary);

struct debuginfo *probe_binary_debuginfo(struct probe_binary *binary); // these two may give NULL
const struct kallsyms *probe_binary_kallsyms(struct probe_binary *binary);
const struct sdt_notes *probe_binary_notes(struct probe_binary *binary);
// The cache's index opens at once, but knows only functions' entries. Turning this off closes an
// index that is open, and frees all that came from it.
void probe_binary_prefer_index(struct probe_binary *binary, bool prefers);
// The function at an address, by the debuginfo, or NULL. The innermost may be an inlined one.
const struct function *probe_binary_function_at(struct probe_binary *binary, uint64_t address,
						bool innermost);
bool probe_binary_is_go_function(struct probe_binary *binary, uint64_t address);

// The code of the function, or part of one, around an address: by its symbol, else by its FDE.
bool probe_binary_code_around(struct probe_binary *binary, uint64_t address, struct code *ret);
// The same, decoded. *ret lasts until the next call.
MUST_USE struct error *probe_binary_instructions(struct probe_binary *binary, uint64_t address,
						 const struct instruction_list **ret);
// Refuses an address where a uprobe could change what the program does. One that the file itself
// gives as the start of an instruction, is_vouched, passes even if its function cannot be decoded.
MUST_USE struct error *probe_binary_check_address(struct probe_binary *binary, uint64_t address,
						  bool is_vouched);

// The CFA at an address is a register plus an offset.
struct cfa_rule {
	uint8_t number;
	int32_t offset;
};
bool probe_binary_cfa_rule(struct probe_binary *binary, uint64_t address, struct cfa_rule *ret);
