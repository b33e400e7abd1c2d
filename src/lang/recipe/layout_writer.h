// lang/recipe/layout_writer.h: writes types from debuginfo as declarations in the recipe language.
//
// Each selection names a type, and perhaps the members to keep:
//
//	struct frame
//	Runtime: threads.head, main->id
//	enum kind
//
// What those hold by value comes along. A pointer to a type that is not written becomes `void *`.
#pragma once

#include "binary/debuginfo/debuginfo.h"

MUST_USE struct error *layout_write(struct debuginfo *info, const char *const *selections,
				    size_t count, struct buffer *out);
