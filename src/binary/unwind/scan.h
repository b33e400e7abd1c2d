// binary/unwind/scan.h: rows for code without CFI, read from its instructions.
//
// Every path from a function's entry is followed, keeping track of how far the stack pointer and
// the frame pointer are from the CFA, and of where callee-saved registers were put. Where paths
// disagree, or neither pointer is known, there is RULE_NO_WAY_OUT.
#pragma once

#include "binary/unwind/table_builder.h"

// Claims all of a function, whose entry is its first byte.
void scan_function(struct table_builder *builder, const struct code *function);

// For functions of unknown extent: claims what can be reached within the gap from the entries,
// through calls too. If any of it does not add up, it claims nothing.
void scan_reachable(struct table_builder *builder, const struct code *gap, const uint64_t *entries,
		    size_t entry_count);
