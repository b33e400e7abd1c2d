#include "lang/check/base_types.h"

#include "base/util.h"

#define INTEGER(spelling, bytes, sign)                                                          \
	{                                                                                       \
		TYPE_INTEGER, .is_signed = (sign), .is_char = (bytes) == 1, .name = (spelling), \
			      .size = (bytes)                                                   \
	}
#define SIZED(bits)                                            \
	INTEGER("int" #bits "_t", (bits) / 8, true),           \
		INTEGER("uint" #bits "_t", (bits) / 8, false), \
		INTEGER("s" #bits, (bits) / 8, true), INTEGER("u" #bits, (bits) / 8, false)
#define WORD_SIZED(bytes)                                                             \
	INTEGER("long", bytes, true), INTEGER("unsigned long", bytes, false),         \
		INTEGER("ssize_t", bytes, true), INTEGER("size_t", bytes, false),     \
		INTEGER("intptr_t", bytes, true), INTEGER("uintptr_t", bytes, false), \
		INTEGER("ptrdiff_t", bytes, true),                                    \
	{                                                                             \
		TYPE_FLOAT, .name = "long double", .size = 8 + (bytes)                \
	}

static const struct type fixed_types[] = {
	INTEGER("unsigned int", 4, false),
	INTEGER("int", 4, true),
	INTEGER("unsigned long long", 8, false),
	INTEGER("long long", 8, true),
	INTEGER("char", 1, true),
	INTEGER("signed char", 1, true),
	INTEGER("unsigned char", 1, false),
	INTEGER("short", 2, true),
	INTEGER("unsigned short", 2, false),
	INTEGER("__int128", 16, true),
	INTEGER("unsigned __int128", 16, false),
	SIZED(8),
	SIZED(16),
	SIZED(32),
	SIZED(64),
	{TYPE_INTEGER, .is_bool = true, .name = "bool", .size = 1},
	{TYPE_INTEGER, .is_bool = true, .name = "_Bool", .size = 1},
	{TYPE_FLOAT, .name = "float", .size = 4},
	{TYPE_FLOAT, .name = "double", .size = 8},
	{TYPE_VOID, .name = "void"},
};
static const struct type types_32[] = {WORD_SIZED(4)}, types_64[] = {WORD_SIZED(8)};

static const struct type *find(const struct type *types, size_t count, const char *text,
			       size_t length)
{
	for (const struct type *type = types; type < types + count; type++)
		if (type->name[0] == text[0] && !strncmp(type->name, text, length) &&
		    !type->name[length])
			return type;
	return NULL;
}

static const struct type *find_for(unsigned word_size, const char *text, size_t length)
{
	return find(fixed_types, ARRAY_SIZE(fixed_types), text, length)
		       ?: find(word_size == 4 ? types_32 : types_64, ARRAY_SIZE(types_64), text,
			       length);
}

bool is_base_type_name(const char *text, size_t length)
{
	// s8, u16 and their like are common names for variables.
	return !(length <= 3 && (text[0] == 's' || text[0] == 'u')) && find_for(8, text, length);
}

const struct type *base_type(const char *name, unsigned word_size)
{
	return find_for(word_size, name, strlen(name));
}

void base_types_offer(struct near *near)
{
	for (size_t i = 0; i < ARRAY_SIZE(fixed_types); i++)
		near_offer(near, fixed_types[i].name);
	for (size_t i = 0; i < ARRAY_SIZE(types_64); i++)
		near_offer(near, types_64[i].name);
}

const struct type *integer_type(unsigned size, bool is_signed)
{
	return &fixed_types[(size > 4 ? 2 : 0) + is_signed];
}
