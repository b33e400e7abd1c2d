// binary/unwind/rule.h: the form of an unwind table, as the walker reads it. Compiled for BPF too.
//
// CFI is bytecode, too costly to run on every sample, so it is run once and kept as sorted rows
// that each name a rule. Nearly every rule is "the CFA is a register plus an offset, and registers
// were pushed just below it". All the others (signal frames, the PLT, realigned stacks,
// hand-written expressions) are short programs for a stack machine, so the walker has no special
// cases.
//
// A table is an array of equal pages with no pointers in it. The same bytes are mapped from the
// cache and loaded into the kernel, one page to a hash element, so no table is too large.
#pragma once

#include "arch/registers.h"

#define TABLE_PAGE_SIZE 3968 // with a hash element's header, just under 4 KiB
#define PER_PAGE(type) (TABLE_PAGE_SIZE / sizeof(type))

// A range index maps an address to a value through a tree of pages. A row holds from its start up
// to the next row's. In an inner page the value is a page number. Every page is full: unused rows
// start at RANGE_UNUSED. The first row of the index starts at 0.
struct range_row {
	__u32 start; // link-time address minus the table's base
	__u32 value; // in a leaf, 0 means that there is nothing here
};
#define RANGE_UNUSED 0xffffffffU
#define RANGE_MAX_LEVELS 3

struct range_index {
	__u32 root;   // a page number
	__u32 levels; // 0: the index is empty; 1: the root is the only leaf
};

enum unwind_rule_kind {
	RULE_NONE,	  // nothing is known of this code (rule 0): try the frame pointer
	RULE_PUSHED,	  // see cfa_register and slots
	RULE_PROGRAM,	  // see first_op
	RULE_OUTERMOST,	  // the thread's first frame: the walk is complete
	RULE_NO_WAY_OUT,  // a function without CFI that is seen to keep no frame pointer
	RULE_UNSUPPORTED, // CFI that is damaged, or that uses what the walker does not have
	RULE_LINKED,	  // for a CPU with a link register: see cfa_register and save_area
};

enum unwind_rule_flag {
	RULE_SIGNAL_FRAME = 1 << 0,  // the caller was interrupted: its pc is no return address
	RULE_DEBUG_FRAME = 1 << 1,   // from .debug_frame, not .eh_frame
	RULE_FROM_PROLOGUE = 1 << 2, // no CFI: known from the instructions
	RULE_SIGNED_RETURN = 1 << 3, // pointer authentication has signed the return address
	RULE_INFERRED = 1 << 4,	   // by binary/unwind/scan.h, so the step that it gives is checked
	RULE_MAY_BE_ROOT = 1 << 5, // a return address of 0 means a thread's first frame
};

#define RULE_MAX_SLOTS 16 // a register pushed deeper than this needs a program
#define RULE_SLOT_UNCHANGED 0
#define RULE_SLOT_LOST 0xff

struct unwind_rule {
	union {
		__s32 cfa_offset;
		__u32 first_op;
	};
	__u8 kind;
	__u8 flags;
	__u8 cfa_register;
	__u8 deepest_slot; // the largest of slots that is a place, and at least 1
	union {
		// For each of the architecture's callee-saved registers, in its order: how many
		// words below the CFA the caller's value is. The return address is in word 1.
		__u8 slots[8];
		__u32 save_area; // the number of the rule whose bytes are a struct save_area
	};
};

// Where a call leaves its return address in a register, a function stores that wherever it likes,
// or not at all, along with more registers than a rule has room for.
struct save_area {
	__s32 top; // from the CFA; slots count words down from here
	__u8 slots[MAX_CALLEE_SAVED];
	__u8 return_slot; // RULE_SLOT_UNCHANGED while it is still in the link register
};
_Static_assert(sizeof(struct save_area) == sizeof(struct unwind_rule), "they share pages");

// The caller's registers start as: callee-saved ones unchanged, sp the CFA, the rest unknown.
// Values are cut to the word size where they are used as an address or stored.
enum unwind_opcode {
	UNWIND_OP_END,
	UNWIND_OP_CONSTANT, // push operand
	UNWIND_OP_REGISTER, // push register `argument` of this frame, plus operand
	UNWIND_OP_CFA,	    // push the CFA plus operand
	UNWIND_OP_DEREF,    // replace the top with the `argument` bytes that it points at
	UNWIND_OP_PICK,	    // push a copy of entry `argument`; the top is 0
	UNWIND_OP_DROP,
	UNWIND_OP_SWAP,
	UNWIND_OP_ROTATE, // as DW_OP_rot
	UNWIND_OP_JUMP,	  // to op number operand of the table
	UNWIND_OP_BRANCH, // pop; jump unless it was 0
	// Pop a value and empty the stack. If a register or read behind the value failed, the
	// caller's register is unknown; for the CFA or the pc, the walk stops.
	UNWIND_OP_SET_CFA,
	UNWIND_OP_SET_REGISTER, // the caller's register `argument`; its pc is the return address
	UNWIND_OP_LOSE_REGISTER,
	// Pop b, pop a, push a OP b. As in DWARF, comparison and division are signed.
	UNWIND_OP_ADD,
	UNWIND_OP_SUBTRACT,
	UNWIND_OP_MULTIPLY,
	UNWIND_OP_DIVIDE,
	UNWIND_OP_MODULO,
	UNWIND_OP_AND,
	UNWIND_OP_OR,
	UNWIND_OP_XOR,
	UNWIND_OP_SHIFT_LEFT,
	UNWIND_OP_SHIFT_RIGHT,
	UNWIND_OP_SHIFT_RIGHT_SIGNED,
	UNWIND_OP_EQUAL,
	UNWIND_OP_NOT_EQUAL,
	UNWIND_OP_LESS,
	UNWIND_OP_LESS_EQUAL,
	UNWIND_OP_GREATER,
	UNWIND_OP_GREATER_EQUAL,
};

#define UNWIND_OP_STACK_DEPTH 16
#define UNWIND_OP_MAX_STEPS 512

struct unwind_op {
	__s64 operand;
	__u8 code;
	__u8 argument;
	__u8 reserved[6];
};

// Where a table keeps what. Rule n is element n % PER_PAGE of page first_rule_page + n / PER_PAGE,
// and ops likewise.
struct unwind_layout {
	__u64 base;		 // the lowest link-time address of the file's code
	struct range_index rows; // address -> rule number
	__u32 first_rule_page, first_op_page;
	__u32 page_count;
	__u32 reserved;
};
