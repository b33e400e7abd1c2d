// binary/unwind/scan.h: rows for code without CFI, read from its instructions.
//
// A trial runs every path from one address in the abstract (arch/frame_state.h), and so learns
// where the CFA and the caller's registers are at each instruction. Stripped assembly does not say
// where its functions start, nor where a jump through a table lands, so the state at such a place
// is a guess. The code itself tests the guess. Here the first is confirmed and the second refuted:
//
//	push %rbx	CFA-16			xor %eax,%eax	CFA-8
//	pop  %rbx	CFA-8			pop %rbx	CFA
//	ret		at CFA-8		ret		above the CFA
//
// The second is then tried as a case of a switch nearby. What no guess explains is left unknown.
//
//	scan/survey.h	what is known of each byte: who jumps to it, calls it, or has explained it
//	scan/trial.h	one guess, and what speaks for and against it
//	scan/frame_layout.h	from a state to a rule
//	scan/linked.h	the simpler case of a CPU that has a link register
#pragma once

#include "binary/unwind/table_builder.h"

struct address_list VEC_OF(uint64_t);

struct scan_hints {
	struct address_list entries;	  // of functions
	struct address_list labels;	  // which may be anywhere in one
	struct address_list never_return; // functions, and stubs that lead to them
	bool forbids_guesses;		  // so only what entries and calls lead to is claimed
};

static inline void scan_hints_drop(struct scan_hints *hints)
{
	vec_drop(&hints->entries);
	vec_drop(&hints->labels);
	vec_drop(&hints->never_return);
}

// Whether it is one of the functions of C and C++ that never return, or the PLT stub of one.
bool is_known_never_to_return(const char *name);

// The gaps are sorted. What stays unexplained gets RULE_NO_WAY_OUT, unless guesses are forbidden or
// the code around it keeps frame pointers.
void scan_gaps(struct table_builder *builder, const struct code_list *gaps,
	       const struct scan_hints *hints);

// Claims all of a function, whose entry is its first byte.
void scan_function(struct table_builder *builder, const struct code *function);
