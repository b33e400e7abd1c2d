// binary/unwind/stubs.h: rows for the stubs that linkers and C libraries leave without CFI.
#pragma once

#include "binary/unwind/table_builder.h"

// plt is all or the rest of a PLT section.
void stubs_claim_plt(struct table_builder *builder, const struct code *plt);

// Looks through a gap for the return from a signal handler, and for the end of glibc's clone.
void stubs_claim_system_calls(struct table_builder *builder, const struct code *gap);

// A function that glibc's makecontext starts returns to the first byte of a stub, so it is the byte
// before the stub that is looked up. That is made the root of the stack.
void stubs_claim_context_start(struct table_builder *builder);

// Boost.Context's make_fcontext, which ends with the code that its contexts start in and return to.
void stubs_claim_make_fcontext(struct table_builder *builder, const struct code *function);

// code starts at a file's entry point. A library's counts only if it looks like the dynamic
// linker's, since linkers give libraries an entry point that means nothing.
void stubs_claim_entry(struct table_builder *builder, const struct code *code, bool is_program);
