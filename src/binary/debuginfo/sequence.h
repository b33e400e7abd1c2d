// binary/debuginfo/sequence.h: the strings and slices of Go, Rust and C++.
//
// Debuginfo describes them as plain structs. They are known here by their names and members.
#pragma once

#include "binary/debuginfo/type.h"

enum sequence_form {
	SEQUENCE_COUNTED,	// a pointer and a length
	SEQUENCE_LENGTH_AHEAD,	// libstdc++'s old string: the length is three words before the text
	SEQUENCE_SHORT_OR_LONG, // libc++'s string, whose lowest bit says which
};

struct sequence_layout {
	enum sequence_form form;
	uint64_t data_offset, length_offset;
	// These two are for a slice or a vector. A string has NULL.
	const struct type *element;
	const char *length_name;
	bool is_borrowed; // whoever is given it cannot free its elements
};

// False if the type is none of them.
bool type_sequence_layout(const struct type *type, unsigned word_size, struct sequence_layout *ret);
// What a Rust reference refers to, or else the type itself.
const struct type *type_behind_rust_reference(const struct type *type);
