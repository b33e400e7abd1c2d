// probe/bind/values/value.h: the fetch instructions that put out a value with its parts: the
// members of a struct, the elements of an array or a slice, and the fields of a Rust variant.
//
// Marks around the parts give the shape (enum column_field), so showing them needs no types:
//
//	{x=1, y=[2, 3]}		OPEN_STRUCT "x" 1 "y" OPEN_LIST 2 3 CLOSE CLOSE
#pragma once

#include "probe/bind/values/argument.h"

// `node` is the parsed argument, and the emitter has to be empty. Enums go in `probe`. *bits is the
// declared width of the last number, or 0.
MUST_USE struct error *value_emit(struct probe_scope *scope, const struct written *written,
				  struct probe *probe, struct node *node, struct emitter *emitter,
				  uint8_t *bits);
