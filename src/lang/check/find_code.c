// Finds code that has no symbol by its bytes, and gives names to stretches of code.
//
// An interpreter written in assembler is the same in every build, and its code holds the offsets
// that a recipe needs: find_code("49 8b 8e ?? ?? ?? ?? 48 8b 04 c1") leads to one.
#include "binary/dwarf/cfi_index.h"
#include "binary/elf/own_section.h"
#include "lang/check/binder.h"

#include <ctype.h>
#include <inttypes.h>

enum { MAX_PATTERN = 128 };

struct pattern {
	uint8_t bytes[MAX_PATTERN];
	bool is_wild[MAX_PATTERN];
	size_t size, head; // the head is the bytes before the first wild one
};

static bool parse_pattern(const char *text, struct pattern *ret)
{
	*ret = (struct pattern){0};
	for (; *(text += strspn(text, " ")); text += 2) {
		bool is_wild = starts_with(text, "??");
		if (ret->size == MAX_PATTERN ||
		    !(is_wild || (isxdigit((uint8_t)text[0]) && isxdigit((uint8_t)text[1]))))
			return false;
		ret->head += !is_wild && ret->head == ret->size;
		ret->is_wild[ret->size] = is_wild;
		ret->bytes[ret->size++] = (uint8_t)strtoul((char[]){text[0], text[1], 0}, NULL, 16);
	}
	return ret->head;
}

static const uint8_t *find_pattern(const struct pattern *pattern, const uint8_t *at,
				   const uint8_t *end)
{
	for (; (at = memmem(at, (size_t)(end - at), pattern->bytes, pattern->head)); at++) {
		if ((size_t)(end - at) < pattern->size)
			break;
		size_t same = pattern->head;
		while (same < pattern->size &&
		       (pattern->is_wild[same] || at[same] == pattern->bytes[same]))
			same++;
		if (same == pattern->size)
			return at;
	}
	return NULL;
}

const struct term *check_find_code(struct binder *b, const struct node *call)
{
	struct pattern pattern;
	if (!parse_pattern(evaluate_text(b, call->list), &pattern))
		return binder_fail(b, call->list->span,
				   "expected up to %d bytes in hex, such as \"48 83 ec ??\"; the "
				   "first cannot be ??",
				   MAX_PATTERN);
	struct object_section text;
	if (!b->site.object || !object_own_section(b->site.object, ".text", &text) || !text.data)
		return pointer_into_file(b, 0, call->span);
	uint64_t from = call->list->next ? evaluate_address(b, call->list->next) - text.address : 0;
	const uint8_t *bytes = text.data,
		      *found = from < text.size
				       ? find_pattern(&pattern, bytes + from, bytes + text.size)
				       : NULL;
	return pointer_into_file(b, found ? text.address + (uint64_t)(found - bytes) : 0,
				 call->span);
}

// Checks function_start() and function_end().
const struct term *check_function_bound(struct binder *b, const struct node *call)
{
	uint64_t address = evaluate_address(b, call->list);
	AUTO(cfi_section) struct cfi_section cfi = {0};
	if (!address || !b->site.object || !succeeded(object_eh_frame(b->site.object, &cfi)))
		return pointer_into_file(b, 0, call->span);
	struct cfi_function function;
	for (size_t position = 0;
	     succeeded(cfi_next_function(&cfi, &position, &function)) && function.size;)
		if (address - function.start < function.size)
			return pointer_into_file(b,
						 function.start + (streq(call->name, "function_end")
									   ? function.size
									   : 0),
						 call->span);
	return pointer_into_file(b, 0, call->span);
}

const struct term *check_name_code(struct binder *b, const struct node *call)
{
	if (b->scope || b->is_constant)
		return binder_fail(b, call->span, "name_code belongs among the declarations");
	const char *name = evaluate_text(b, call->list);
	struct code_range *range = ARENA_NEW(b->arena, struct code_range);
	range->start = evaluate_address(b, call->list->next);
	range->end = evaluate_address(b, call->list->next->next);
	if (range->start >= range->end || !object_segment_at(b->site.object, range->start) ||
	    !object_segment_at(b->site.object, range->end - 1))
		return binder_fail(b, call->span,
				   "%#" PRIx64 " to %#" PRIx64 " is not a stretch of %s",
				   range->start, range->end, binder_file_name(b));
	vec_push(&b->unnamed,
		 (struct instance){.name = name, .ranges = {range, 1}, .is_chosen = true});
	return term_block(b, (struct sequence){0}, NULL);
}
