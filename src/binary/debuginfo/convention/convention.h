// binary/debuginfo/convention/convention.h: where each language passes arguments and results.
//
// Debuginfo never says where a result is, and often not where a parameter is at the first
// instruction. Both follow from their types. But a compiler can depart from its convention, and
// debuginfo can leave parameters out, so a place that is worked out is first held against the
// witnesses: the places that the compiler or the prologue does give.
//
// What travels in floating-point registers gets no piece.
#pragma once

#include "binary/debuginfo/provider.h"

// c.c. Fills in a location for each parameter, as of the function's first instruction. On i386,
// `in_registers` is regparm(3), which the kernel and some static functions use.
void convention_place_arguments(struct debuginfo *info, const struct function_signature *signature,
				bool in_registers, struct location *out);
// Whether a caller copies an argument of that type, and passes the address of the copy.
bool convention_passes_pointer(const struct debuginfo *info, const struct type *type);
void c_place_result(const struct function *function, struct result_place *ret);

// go.c. Fills in a location for each parameter, with no help from other sources.
void go_place_parameters(const struct function *function, struct location *out);
void go_place_result(const struct function *function, struct result_place *ret);
// The results are members of one struct, which is the function's result type.
const struct type *go_results_type(struct debuginfo *info, const struct variable *results,
				   size_t count);
// Go lists a value's pieces without the padding between them. `bits` is their sum.
struct location go_restore_padding(struct debuginfo *info, const struct type *type,
				   struct location location, uint64_t bits);

// rust.c. Adds to the locations that are found already.
void rust_place_parameters(const struct function *function, struct location *found);
void rust_place_result(const struct function *function, struct result_place *ret);

// places.c. A value, or a pointer to it, at an offset from the stack pointer or in a register.
struct location convention_on_stack(struct debuginfo *info, uint64_t offset, bool is_pointer_to_it);
struct location convention_in_register(struct debuginfo *info, unsigned number,
				       bool is_pointer_to_it);

struct piece_list VEC_OF(struct location_piece);
// `size` bytes of a value, from `offset` on, are all of `whole`.
void pieces_add(struct piece_list *pieces, struct location whole, uint64_t offset, uint64_t size);
struct location pieces_keep(struct debuginfo *info, const struct piece_list *pieces);
// The same location, in the registers as the function returns.
struct location location_at_exit(struct debuginfo *info, struct location location);

// Where a byte was as the function was entered.
struct origin {
	enum { ORIGIN_UNKNOWN, ORIGIN_REGISTER, ORIGIN_STACK } kind : 8;
	bool is_pointer_to_it; // the rest then says where that pointer starts
	uint8_t number;
	int32_t offset; // in the register, or from the stack pointer
};
struct origin location_origin(const struct arch *arch, const struct location *location,
			      uint64_t byte);

static inline bool origin_equal(struct origin a, struct origin b)
{
	return a.kind == b.kind && a.is_pointer_to_it == b.is_pointer_to_it &&
	       a.number == b.number && a.offset == b.offset;
}

// prologue.c. Where the code before the first branch or call takes a parameter's first bytes from.
enum { MAX_TRACED_BYTES = 32 };
void prologue_trace(const struct variable *parameter, struct origin out[MAX_TRACED_BYTES]);
// Whether the function itself uses the `size` bytes there. Callers need not pass anything else.
bool function_uses_origin(const struct function *function, struct origin origin, uint64_t size);

// filled.c. A parameter's location at the entry, without the bytes that callers may not have
// stored.
struct location location_where_filled(const struct variable *parameter, struct location location);
