// binary/debuginfo/provider.h: what DWARF, BTF and the index each supply to
// binary/debuginfo/debuginfo.h.
//
// A source lists names, and makes the type, variable or function behind a name's key. Choosing
// among the names, and deciding which locations to believe, is the same for all of them.
#pragma once

#include "base/map.h"
#include "binary/debuginfo/variable_location.h"

struct name {
	const char *leaf;    // `run`
	const char *scope;   // `toy::Vm`, or NULL
	const char *linkage; // or NULL
	const char *unit;    // the path of its source file, or NULL
	bool is_external;
	uint64_t key; // an enumerator's is that of its enum; each copy of a function has its own
};
struct name_list VEC_OF(struct name);

struct function_body {
	struct function_signature signature;
	const char *unit;
	const struct variable *locals;
	size_t local_count;
	// Its language, attributes and symbol give no reason to doubt its calling convention.
	bool follows_convention;
	bool is_optimised_by_clang;
	bool uses_only_stack; // Go did before 1.17, and still does on some CPUs
	// The register that its frame base is in, or -1 if that is the CFA. Compilers of the first
	// kind describe the body only, and do not say when the register holds something else.
	int base_register;

	// Found on first use.
	struct frame_flow *flow;
	bool has_tried_flow;
	const struct location *entry_locations; // one for each parameter
};

struct debuginfo_source {
	enum debuginfo_format format;
	// Appends at least the names whose leaf has the same name_hash(), or all if leaf is NULL.
	void (*names)(struct debuginfo *info, enum debuginfo_name_kind kind, const char *leaf,
		      struct name_list *out);
	const struct type *(*type)(struct debuginfo *info, uint64_t key);
	// These two may return NULL.
	const struct variable *(*global)(struct debuginfo *info, uint64_t key);
	const struct function *(*function)(struct debuginfo *info, uint64_t key);
	// Appends, in any order, at least the functions that have code at the address.
	void (*functions_near)(struct debuginfo *info, uint64_t address, struct function_list *out);
	void (*read_body)(const struct function *function, struct function_body *body);
	void (*destroy)(struct debuginfo *info);
};

// Each source's own state starts with this.
struct debuginfo {
	const struct debuginfo_source *source;
	struct object *object; // may be NULL
	const struct arch *arch;
	bool is_kernel, owns_object;
	struct arena arena;
	// A flow takes some 500 bytes for each instruction, so only the latest are kept.
	struct function_body *with_flows[32];
	size_t flows_made;
};

MUST_USE struct error *debuginfo_from_dwarf(struct object *object, struct debuginfo **ret);
// It has types only. Consumes the descriptor.
MUST_USE struct error *debuginfo_from_relocatable(int fd, const char *path, struct debuginfo **ret);
// The bytes are copied.
MUST_USE struct error *debuginfo_from_btf(const void *data, size_t size, struct object *object,
					  struct debuginfo **ret);
// Whether an index is of the version that knew neither Go's results nor Rust's enums.
bool index_is_outdated(const void *data, size_t size);
// The bytes must outlive *ret.
MUST_USE struct error *debuginfo_from_index(const void *data, size_t size, struct object *object,
					    struct debuginfo **ret);

NEVER_NULL struct function_body *function_body(const struct function *function);
// How the real function around `function` uses its frame. NULL if its code cannot be read.
const struct frame_flow *function_flow(const struct function *function);

// These two are for DWARF. The first gives a location for one pc, with registers for the CFA.
struct location location_pin(const struct function *function, struct location location,
			     uint64_t pc);
// The first of the variable's own locations that can be believed at pc.
bool location_find(const struct variable *variable, uint64_t offset, uint64_t size, uint64_t pc,
		   struct location *ret);
// Where a parameter is at its function's entry. It has no pieces if that is unknown.
const struct location *parameter_entry_location(const struct variable *parameter);

// A copy of a VEC's elements that lasts as long as the debuginfo.
#define KEEP(info, vec)                                                                          \
	((vec)->count                                                                            \
		 ? arena_memdup(&(info)->arena, (vec)->items, (vec)->count * vec_item_size(vec)) \
		 : NULL)

// A location that holds everywhere, and is one piece.
const struct location *location_create(struct arena *arena, const struct location_op *ops,
				       size_t count, bool in_memory);
// The same, of one operation.
const struct location *location_create_simple(struct arena *arena, struct location_op op,
					      bool in_memory);

bool path_has_tail(const char *path, const char *tail); // whole components only
