// binary/unwind/range_index.h: lays sorted rows out as the tree of pages that the walker searches.
//
// A row says "from this address on, the value is that". Each page above the leaves has a row for
// the first address of each page below it, so a look-up is one binary search for each level:
//
//	root	{0x0000: page 1} {0x9a00: page 2}
//	page 1	{0x0000: rule 3} {0x0004: rule 7} ...
#pragma once

#include "base/buffer.h"
#include "binary/unwind/rule.h"

// Appends whole pages to `pages`, whose first page has the number first_page. Starts rise
// strictly, and the first is 0 unless count is.
struct range_index range_index_build(const struct range_row *rows, size_t count,
				     uint32_t first_page, struct buffer *pages);
