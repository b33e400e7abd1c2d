// lang/fetch/fetch_codec.h: a fetch program as bytes that are the same on every host, for the
// cache. Its `later` programs are left to the caller.
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "lang/fetch/fetch.h"

void fetch_program_encode(const struct fetch_program *program, struct buffer *out);
// Also checks the program. *ret starts zeroed; drop it even if this fails.
MUST_USE struct error *fetch_program_decode(struct cursor *c, struct fetch_program *ret);
