// lang/recipe/line_tables.h: decoders of interpreters' line tables. The bytes are not trusted.
#pragma once

#include "base/cursor.h"
#include "base/near.h"

// The line at `offset` in a function whose first line is `start`, or 0 if it has none.
// `start` has to fit in 32 bits, so that no sum overflows.
typedef int64_t line_decoder(struct cursor table, int64_t start, int64_t offset);

line_decoder *line_decoder_find(const char *name); // NULL if there is none
void line_decoders_offer(struct near *near);
