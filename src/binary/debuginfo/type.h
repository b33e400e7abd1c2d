// binary/debuginfo/type.h: C types, whether they came from DWARF, BTF, the cache or a recipe.
//
// A type belongs to the debuginfo or the arena that made it. Members are read on first use, so
// pass a type through type_resolve() before looking at anything but its kind and name.
#pragma once

#include "base/buffer.h"
#include "base/near.h"

#include <stdbool.h>

enum type_kind {
	TYPE_VOID,
	TYPE_INTEGER, // characters and booleans too
	TYPE_FLOAT,
	TYPE_ENUM,
	TYPE_POINTER, // references too
	TYPE_ARRAY,
	TYPE_STRUCT, // classes too
	TYPE_UNION,
	TYPE_FUNCTION,
	TYPE_TYPEDEF,
	TYPE_QUALIFIED, // the name is the qualifier, such as "const"
	TYPE_KIND_COUNT,
};

// A Rust enum is a struct whose members overlap: a tag, and a struct for each variant.
enum member_role {
	MEMBER_FIELD,
	MEMBER_TAG,
	MEMBER_VARIANT,		// the one that is there if the tag has its value
	MEMBER_DEFAULT_VARIANT, // and if the tag has no other's
};

struct type_member {
	const char *name; // NULL for an anonymous member, a base class or a function's parameter
	const struct type *type;
	uint64_t bit_offset; // from the least significant bit of the struct's first byte
	uint32_t bit_size;   // 0 unless it is a bit field
	bool is_base;
	uint8_t role; // enum member_role
	uint64_t tag; // of a MEMBER_VARIANT
};

struct type_enumerator {
	const char *name;
	int64_t value;
};

struct type {
	enum type_kind kind;
	bool is_signed; // an integer or an enum
	bool is_char, is_bool;
	bool is_reference;
	bool is_complex;    // a float that is a pair
	bool is_vector;	    // an array that lives in a vector register
	bool is_class;	    // C++ spells it without `struct`, `union` or `enum`
	bool is_incomplete; // declared, and defined nowhere
	bool is_indirect;   // C++ passes it by a hidden pointer, since it cannot be copied bitwise
	bool has_variants;  // a Rust enum that is more than a number
	uint32_t alignment; // 0 unless the source states one
	const char *name;   // the tag or typedef name, qualified in C++; NULL if it has none
	uint64_t size;	    // in bytes; type_size() works for every kind
	// What it points at, holds, returns, names or qualifies. For a Rust vector, its element.
	const struct type *target;
	uint64_t count; // of elements (0 if unknown), members, parameters or enumerators
	const struct type_member *members;
	const struct type_enumerator *enumerators;

	// For the source: fills in the rest on first use.
	void (*complete)(struct type *type);
	void *source;
	uint64_t key;
};

// Typedefs, arrays and anonymous members are followed this deep, which also ends cycles.
#define TYPE_MAX_NESTING 64

extern const struct type type_void;

// The complete type behind any typedefs and qualifiers. Never NULL.
const struct type *type_resolve(const struct type *type);
uint64_t type_size(const struct type *type); // 0 if unknown
uint64_t type_alignment(const struct type *type, unsigned word_size);
bool type_is_aggregate(const struct type *type);  // a struct or a union
bool type_is_scalar(const struct type *type);	  // an integer, a float, an enum or a pointer
bool type_is_text(const struct type *type);	  // a pointer to, or an array of, one-byte chars
bool type_holds_integer(const struct type *type); // anywhere in it; a pointer counts

// These two are for a type that has variants, and give NULL unless it has exactly one such member.
const struct type_member *type_tag(const struct type *type);
const struct type_member *type_default_variant(const struct type *type);

// Looks through anonymous members and base classes. ret->bit_offset counts from `type`.
bool type_find_member(const struct type *type, const char *name, struct type_member *ret);
void type_offer_members(const struct type *type, struct near *near);

// Appends a C declaration such as `const char *names[3]`. With a NULL name, just the type.
void type_spell(const struct type *type, const char *name, struct buffer *out);
const char *type_text(const struct type *type, struct arena *arena);

// These keep the names that they are given. For a struct, a union or an enum, fill in `size`,
// `count` and `members` or `enumerators` afterwards.
struct type *type_create(struct arena *arena, enum type_kind kind, const char *name);
struct type *type_create_integer(struct arena *arena, const char *name, unsigned size,
				 bool is_signed);
struct type *type_create_pointer(struct arena *arena, const struct type *target, unsigned size);
struct type *type_create_array(struct arena *arena, const struct type *element, uint64_t count);
struct type *type_create_typedef(struct arena *arena, const char *name, const struct type *target);
