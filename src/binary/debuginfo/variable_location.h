// binary/debuginfo/variable_location.h: where a variable really is, instruction by instruction.
//
// Compilers promise more than is true. At -O0 a variable has "its" stack slot from the function's
// first instruction to its last, though the slot holds another call's value until it is stored.
// The locations given here are cut down, by reading the code, to where they can be believed, and a
// parameter's location at its function's entry is supplied where the compiler gave none.
#pragma once

#include "binary/debuginfo/debuginfo.h"

// A stack machine, which is DWARF's with its many spellings reduced to one.
enum location_opcode {
	// These push a value.
	LOCATION_CONSTANT,
	LOCATION_ADDRESS,	 // `value` plus the module's bias
	LOCATION_THREAD_ADDRESS, // `value` bytes into the module's thread-local block
	LOCATION_REGISTER,
	LOCATION_CFA,
	LOCATION_ENTRY_REGISTER,  // what the register held when the real function was called
	LOCATION_ENTRY_PARAMETER, // what the caller would have passed for a parameter that is gone
	LOCATION_PICK,		  // a copy of the value that is `value` below the top

	// These replace the top value.
	LOCATION_OFFSET, // adds `value`
	LOCATION_LOAD,	 // `value` bytes
	// To an integer of `value` bits, signed if that is negative. 0 is the machine's word.
	LOCATION_CONVERT,
	LOCATION_ABSOLUTE,
	LOCATION_NEGATE,
	LOCATION_NOT,

	// These replace the top two.
	LOCATION_ADD,
	LOCATION_SUBTRACT,
	LOCATION_MULTIPLY,
	LOCATION_AND,
	LOCATION_OR,
	LOCATION_XOR,
	LOCATION_SHIFT_LEFT,
	LOCATION_SHIFT_RIGHT,
	LOCATION_SHIFT_RIGHT_SIGNED,
	LOCATION_DIVIDE,
	LOCATION_MODULO,
	LOCATION_EQUAL,
	LOCATION_NOT_EQUAL,
	LOCATION_LESS,
	LOCATION_LESS_EQUAL,
	LOCATION_GREATER,
	LOCATION_GREATER_EQUAL,

	LOCATION_DROP,
	LOCATION_SWAP,
	LOCATION_ROTATE,
	LOCATION_JUMP,	 // to operation number `value`
	LOCATION_BRANCH, // the same, if the value that it pops is not 0

	// Pushes what a register holds as the function returns. Only a result's location has it.
	LOCATION_EXIT_REGISTER,
	LOCATION_OPCODE_COUNT,
};

struct location_op {
	enum location_opcode code;
	int64_t value;
};

#define LOCATION_WHOLE UINT32_MAX

// Some bits of a variable. Bits that no piece covers are unavailable.
struct location_piece {
	uint32_t bit_offset, bit_size; // the size may be LOCATION_WHOLE
	bool in_memory;		       // the operations give its address, and not its value
	const struct location_op *ops;
	size_t op_count;
};

struct location {
	uint64_t start, end;
	const struct location_piece *pieces;
	size_t piece_count;
};
struct location_list VEC_OF(struct location);

// Fills the empty *out with where `size` bytes at `offset` in the variable can be believed, sorted
// and apart. A size of 0 asks for the address alone, whatever has been stored there.
void variable_locations(const struct variable *variable, uint64_t offset, uint64_t size,
			struct location_list *out);
// The same for a thread that is stopped at pc, in terms of its registers rather than the CFA.
bool variable_location_at(const struct variable *variable, uint64_t offset, uint64_t size,
			  uint64_t pc, struct location *ret);

// Where a function leaves its result, by the convention of its language.
struct result_place {
	struct location location;
	const char *problem; // why no part of it can be read, or NULL
	bool is_in_memory;   // at an address that the caller passes, and gets back
	bool is_doubtful;    // believe it only if a caller reads each of its registers
};
void function_result_place(const struct function *function, struct result_place *ret);
// For a result in memory whose address is not handed back. It may have no pieces.
struct location function_result_by_argument(const struct function *function);
// Whether the function is given the address of a copy, which it is free to change.
bool parameter_is_passed_by_pointer(const struct variable *parameter);

// What one call site passes.
struct passed_value {
	uint64_t pc; // the return address minus 1
	const struct function *caller;
	struct location_piece value; // in the caller's frame, during the call
};
struct passed_values VEC_OF(struct passed_value);

// Appends the calls that say what `op`, a LOCATION_ENTRY_ one, is in a real function. They are
// only those that are certain to have called it directly, with no tail call in between.
void function_passed_values(const struct function *function, struct location_op op,
			    struct passed_values *out);
