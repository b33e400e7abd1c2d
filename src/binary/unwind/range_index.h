// binary/unwind/range_index.h: lays sorted rows out as the tree of pages that the walker searches.
#pragma once

#include "base/buffer.h"
#include "binary/unwind/rule.h"

// Appends whole pages to `pages`, whose first page has the number first_page. Starts rise
// strictly, and the first is 0 unless count is.
struct range_index range_index_build(const struct range_row *rows, size_t count,
				     uint32_t first_page, struct buffer *pages);
