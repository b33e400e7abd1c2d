// binary/unwind/go.h: Go's code, whose CFI is partly wrong, and is gone from a stripped program.
#pragma once

#include "binary/unwind/table_builder.h"

// After .debug_frame. What it leaves unclaimed is to be read from its instructions.
void go_claim_code(struct table_builder *builder, struct object *object);

// Go preserves only the frame pointer, and on arm64 the goroutine's register. It saves the first at
// the top of a frame, or on arm64 just below one.
struct cfi_row with_go_registers(const struct arch *arch, struct cfi_row row);
