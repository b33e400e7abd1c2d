// binary/unwind/go.h: Go's code, whose CFI is partly wrong, and is gone from a stripped program.
#pragma once

#include "binary/unwind/table_builder.h"

// After .debug_frame. What it leaves unclaimed is to be read from its instructions.
void go_claim_code(struct table_builder *builder, struct object *object);
