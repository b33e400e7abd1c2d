#include "binary/symbols/symbol_size.h"

#include "arch/code_reach.h"
#include "binary/elf/own_section.h"
#include "binary/symbols/symbols.h"

enum { MAX_BYTES_TO_READ = 16 << 20 };

// The linker defines these for the bounds of a section.
static bool marks_section(const char *name)
{
	return starts_with(name, "__start_") || starts_with(name, "__stop_");
}

static bool is_inner_label(const struct raw_symbol *symbol)
{
	return symbol->kind == SYMBOL_LABEL && symbol->flags & SYMBOL_IS_LOCAL;
}

// The code runs from the symbol to the next one.
static uint64_t end_of_function(const struct code *code, bool has_all_names)
{
	AUTO(code_reach) struct code_reach reach = {0};
	code_reach_find(code, code->address, REACH_OVER_CALLS, &reach);
	if (reach.has_indirect_jump && has_all_names) // its cases lie somewhere in there
		return code->address + code->size;
	uint64_t end = code->address;
	vec_for_each(range, &reach.ranges) {
		struct code between = code_between(code, end, range->start);
		if (!has_all_names && code->arch->padding_length(&between) < between.size)
			break;
		end = range->end;
	}
	return end;
}

// A local label within a function is no function itself, so it neither ends one nor gets a size.
static uint64_t limit_after(const struct raw_symbol *symbol, const struct raw_symbol *end)
{
	for (const struct raw_symbol *next = symbol; next < end; next++)
		if (next->address > symbol->address && next->kind != SYMBOL_THREAD_LOCAL &&
		    !(is_inner_label(next) && memchr(next->name, '.', next->name_length)))
			return next->address;
	return UINT64_MAX;
}

static void infer_in_section(const struct code *section, struct raw_symbols *symbols,
			     bool has_all_names, uint64_t *bytes_read)
{
	if (!symbols->list.count)
		return;
	struct raw_symbol *end = symbols->list.items + symbols->list.count;
	uint64_t covered = 0;
	for (struct raw_symbol *first = symbols->list.items, *next; first < end; first = next) {
		bool is_code = false;
		for (next = first; next < end && next->address == first->address; next++) {
			if (next->kind == SYMBOL_THREAD_LOCAL)
				continue;
			covered = MAX(covered, next->address + next->size);
			is_code |= next->kind != SYMBOL_DATA && !marks_section(next->name);
		}
		if (!is_code || first->address < covered ||
		    first->address - section->address >= section->size ||
		    *bytes_read > MAX_BYTES_TO_READ)
			continue;
		struct code code = code_between(section, first->address, limit_after(first, end));
		covered = end_of_function(&code, has_all_names);
		*bytes_read += covered - first->address + 1;
		for (struct raw_symbol *alias = first; alias < next; alias++) {
			if (alias->kind == SYMBOL_THREAD_LOCAL || marks_section(alias->name))
				continue;
			alias->size = (uint32_t)MIN(covered - first->address, UINT32_MAX);
			alias->flags |= SYMBOL_IS_SIZE_INFERRED;
		}
	}
}

void infer_symbol_sizes(struct object *object, struct raw_symbols *symbols)
{
	const struct arch *arch = object_arch(object);
	bool has_all_names = false;
	vec_for_each(symbol, &symbols->list)
		has_all_names |= symbol->kind == SYMBOL_FUNCTION && symbol->flags & SYMBOL_IS_LOCAL;
	const char *name;
	struct object_section section;
	uint64_t bytes_read = 0;
	for (size_t position = 0; bytes_read <= MAX_BYTES_TO_READ &&
				  object_next_code_section(object, &position, &name, &section);) {
		infer_in_section(&(struct code){arch, section.data, section.size, section.address},
				 symbols, has_all_names, &bytes_read);
		bytes_read += symbols->list.count / 16; // a file may have many sections
	}
}
