// binary/unwind/table_image.h: the bytes of a table: its pages, then its functions, then this
// trailer.
#pragma once

#include "base/alloc.h"
#include "binary/unwind/table.h"

#define TABLE_IMAGE_MAGIC 0x31646e69776e75ULL // "unwind1"

struct table_trailer {
	struct unwind_layout layout;
	__u64 function_count;
	__u64 magic;
};

// The trailer is a copy of the image's, and has been checked.
NEVER_NULL struct unwind_table *table_over_image(const void *image, size_t size,
						 const struct table_trailer *trailer);
