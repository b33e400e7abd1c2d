// Finds all the code of a function: its cold parts, its clones and its inlined instances.
#include "base/text.h"
#include "binary/dwarf/cfi_index.h"
#include "binary/elf/own_section.h"
#include "lang/check/binder.h"

#include <fnmatch.h>

static int by_start(const void *left, const void *right)
{
	return COMPARE(((const struct code_range *)left)->start,
		       ((const struct code_range *)right)->start);
}

static struct range_list merged(struct binder *b, struct code_ranges *ranges)
{
	vec_sort(ranges, by_start);
	struct code_range *items = arena_alloc(b->arena, ranges->count * sizeof(*items));
	size_t count = 0;
	vec_for_each(range, ranges) {
		if (count && range->start <= items[count - 1].end)
			items[count - 1].end = MAX(items[count - 1].end, range->end);
		else if (range->start < range->end)
			items[count++] = *range;
	}
	return (struct range_list){items, count};
}

struct range_list chosen_ranges(struct binder *b, const struct instance_list *instances)
{
	AUTO(vec) struct code_ranges ranges = {0};
	vec_for_each(instance, instances)
		if (instance->is_chosen)
			vec_append(&ranges, instance->ranges.items, instance->ranges.count);
	return merged(b, &ranges);
}

static void add_whole_file(struct binder *b, struct instance_list *out)
{
	const struct object_layout *layout = object_layout(b->site.object);
	AUTO(vec) struct code_ranges ranges = {0};
	for (size_t i = 0; i < layout->segment_count; i++) {
		const struct object_segment *segment = &layout->segments[i];
		if (segment->flags & PF_X)
			vec_push(&ranges,
				 (struct code_range){segment->address,
						     segment->address + segment->memory_size});
	}
	if (ranges.count)
		vec_push(out,
			 (struct instance){"*", .ranges = merged(b, &ranges), .is_chosen = true});
}

// Shorter gaps between functions are padding.
static void add_code_without_cfi(struct binder *b, struct instance_list *out)
{
	enum { MIN_GAP = 128 };
	struct object_section text;
	AUTO(cfi_section) struct cfi_section cfi = {0};
	if (!object_own_section(b->site.object, ".text", &text) ||
	    !succeeded(object_eh_frame(b->site.object, &cfi)))
		return;
	AUTO(vec) struct code_ranges described = {0}, gaps = {0};
	struct cfi_function function;
	for (size_t position = 0;
	     succeeded(cfi_next_function(&cfi, &position, &function)) && function.size;)
		vec_push(&described,
			 (struct code_range){function.start, function.start + function.size});
	uint64_t start = text.address, end = text.address + text.size;
	vec_push(&described, (struct code_range){end, UINT64_MAX});
	vec_sort(&described, by_start);
	vec_for_each(range, &described) {
		if (range->start <= end && range->start > start && range->start - start >= MIN_GAP)
			vec_push(&gaps, (struct code_range){start, range->start});
		start = MAX(start, range->end);
	}
	if (gaps.count)
		vec_push(out, (struct instance){CODE_WITHOUT_CFI, .ranges = merged(b, &gaps),
						.is_chosen = true});
}

static bool is_covered(const struct instance_list *instances, uint64_t address,
		       uint32_t inline_depth)
{
	vec_for_each(instance, instances)
		for (size_t i = 0;
		     instance->inline_depth == inline_depth && i < instance->ranges.count; i++)
			if (address >= instance->ranges.items[i].start &&
			    address < instance->ranges.items[i].end)
				return true;
	return false;
}

static void add_described(struct binder *b, const char *pattern, struct instance_list *out)
{
	AUTO(vec) struct function_list functions = {0};
	struct debuginfo *info = module_info(b->modules.items);
	if (info)
		debuginfo_find_functions(info, pattern, &functions);
	struct instance_list earlier = *out;
	vec_for_each(entry, &functions) {
		const struct function *f = *entry;
		earlier.items = out->items;
		if (f->range_count && !is_covered(&earlier, f->ranges->start, f->inline_depth))
			vec_push(out, (struct instance){pattern,
							f,
							{f->ranges, f->range_count},
							f->entry,
							f->inline_depth,
							f->is_call_entry,
							f->is_call_entry && !f->is_clone,
							true});
	}
}

// bash+0x4c640, as a profile names a function that has no symbol.
static bool find_by_address(struct object *object, const char *name, struct symbol_list *out)
{
	const char *file = object_name(object);
	uint64_t address;
	if (!starts_with(name, file) || !starts_with(name + strlen(file), "+0x") ||
	    !text_to_number(name + strlen(file) + 1, UINT64_MAX, &address))
		return false;
	struct cfi_function function = object_described_function(object, address);
	if (function.size)
		vec_push(out, (struct symbol){.name = name,
					      .address = function.start,
					      .size = function.size,
					      .kind = SYMBOL_FUNCTION});
	return true;
}

void find_function_symbols(struct object *object, const char *pattern, struct symbol_list *out)
{
	if (find_by_address(object, pattern, out))
		return;
	if (!strpbrk(pattern, "*?[")) {
		object_find_function(object, pattern, out);
		return;
	}
	for (size_t i = 0, count = object_symbol_count(object); i < count; i++) {
		struct symbol symbol = object_symbol(object, i);
		if (symbol.kind != SYMBOL_FUNCTION)
			continue;
		AUTO(heap) char *name = symbol_display_name(symbol.name);
		if (!fnmatch(pattern, name, 0) || !fnmatch(pattern, symbol.name, 0))
			vec_push(out, symbol);
	}
}

static bool is_cold_part_of(const struct symbol *part, const struct symbol *whole)
{
	return starts_with(part->name, whole->name) &&
	       starts_with(part->name + strlen(whole->name), ".cold") &&
	       (!whole->is_local || streq(part->file, whole->file));
}

static void add_symbol(struct binder *b, const char *pattern, const struct symbol *symbol,
		       const struct symbol_list *all, struct instance_list *out)
{
	if (!symbol->size || is_covered(out, symbol->address, 0))
		return;
	AUTO(vec) struct code_ranges ranges = {0};
	vec_for_each(part, all)
		if (part == symbol || is_cold_part_of(part, symbol))
			vec_push(&ranges,
				 (struct code_range){part->address, part->address + part->size});
	const char *suffix = symbol->name + symbol_stem_length(symbol->name);
	bool is_called = !symbol_is_cold_part(symbol->name) && !strstr(suffix, ".part");
	bool is_altered = strstr(suffix, ".isra") || strstr(suffix, ".constprop") ||
			  strstr(suffix, ".specialized") || strstr(suffix, ".argprom");
	vec_push(out, (struct instance){.name = pattern,
					.function = NULL,
					.ranges = merged(b, &ranges),
					.entry = symbol->address,
					.inline_depth = 0,
					.is_called = is_called,
					.follows_convention = is_called && !is_altered,
					.is_chosen = true});
}

void find_instances(struct binder *b, const char *pattern, struct instance_list *out)
{
	if (!b->site.object)
		return;
	if (streq(pattern, "*")) {
		add_whole_file(b, out);
		return;
	}
	if (streq(pattern, CODE_WITHOUT_CFI)) {
		add_code_without_cfi(b, out);
		return;
	}
	size_t count = out->count;
	vec_for_each(instance, &b->unnamed)
		if (streq(instance->name, pattern))
			vec_push(out, *instance);
	if (out->count > count)
		return;
	AUTO(vec) struct symbol_list symbols = {0};
	find_function_symbols(b->site.object, pattern, &symbols);
	// Indexing an interpreter's DWARF takes longer than all the rest of start-up.
	if (!b->is_builtin)
		add_described(b, pattern, out);
	for (int cold = 0; cold <= 1; cold++)
		vec_for_each(symbol, &symbols)
			if (symbol->kind == SYMBOL_FUNCTION &&
			    symbol_is_cold_part(symbol->name) == cold)
				add_symbol(b, pattern, symbol, &symbols, out);
}

const struct function *instance_function(struct binder *b, struct instance *instance)
{
	if (instance->function || !instance->entry || !module_info(b->modules.items))
		return instance->function;
	AUTO(vec) struct function_list functions = {0};
	debuginfo_functions_at(b->modules.items->info, instance->entry, &functions);
	return instance->function = functions.count ? functions.items[0] : NULL;
}

void functions_offer(struct object *object, struct near *near)
{
	for (size_t i = 0, count = object_symbol_count(object); i < count; i++) {
		struct symbol symbol = object_symbol(object, i);
		if (symbol.kind != SYMBOL_FUNCTION)
			continue;
		AUTO(heap) char *name = symbol_display_name(symbol.name);
		near_offer(near, name);
	}
}
