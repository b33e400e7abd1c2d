// binary/unwind/scan/linked.h: binary/unwind/scan.h for a CPU that has a link register.
//
// Its instructions are all of one size, and its stack pointer moves only in prologues and
// epilogues. So one kind of guess is enough: that code which nothing leads to is a function. It
// stands if every path gives the stack pointer and the link register back as they came.
#pragma once

#include "binary/unwind/scan.h"

void scan_linked_gaps(struct table_builder *builder, const struct code_list *gaps,
		      const struct scan_hints *hints);
// Claims all of a function, or else nothing.
bool scan_linked_function(struct table_builder *builder, const struct code *function);
// Each stub runs straight to a jump.
void scan_linked_plt(struct table_builder *builder, const struct code *plt);
