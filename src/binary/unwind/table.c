// Finds what a file says of its code, from the cheapest and most trusted source to the last.
#include "binary/unwind/table.h"

#include "base/memory_limit.h"
#include "base/notice.h"
#include "binary/dwarf/cfi_index.h"
#include "binary/elf/own_section.h"
#include "binary/symbols/symbols.h"
#include "binary/unwind/cfi_repair.h"
#include "binary/unwind/go.h"
#include "binary/unwind/scan.h"
#include "binary/unwind/stubs.h"

enum {
	MAX_STARTUP_BYTES = 1024, // _init, _fini and the functions of crtbegin.o
	MAX_INITIALIZERS = 64,
	BYTES_PER_CFI_BYTE = 10, // of memory, while a table is built
	NEGLIGIBLE_BYTES = 4 << 20,
};

static void find_code(struct object *object, struct code_list *code)
{
	const struct object_layout *layout = object_layout(object);
	const char *name;
	struct object_section section;
	for (size_t position = 0; object_next_code_section(object, &position, &name, &section);)
		vec_push(code,
			 (struct code){layout->arch, section.data, section.size, section.address});
	if (code->count)
		return;
	for (size_t i = 0; i < layout->segment_count; i++) {
		struct code run = {layout->arch, .address = layout->segments[i].address};
		if (layout->segments[i].flags & PF_X &&
		    (run.bytes = object_bytes_at(object, run.address, &run.size)))
			vec_push(code, run);
	}
}

static struct error *add_eh_frame(struct table_builder *builder, struct object *object)
{
	struct cfi_section cfi;
	TRY(object_eh_frame(object, &cfi));
	table_builder_add_cfi(builder, &cfi);
	return NULL;
}

static struct error *check_room(struct object *object)
{
	struct cfi_section cfi;
	uint64_t needed = memory_is_limited() && succeeded(object_eh_frame(object, &cfi))
				  ? cfi.size * BYTES_PER_CFI_BYTE
				  : 0;
	if (needed < NEGLIGIBLE_BYTES || needed < memory_headroom())
		return NULL;
	return error_create(
		ERROR_FAILED,
		"its analysis needs about %lu MB, which the memory limit does not leave "
		"(raise that, or run 'truestack cache add' on it elsewhere)",
		needed >> 20);
}

static void add_plts(struct table_builder *builder, struct object *object,
		     const struct code_list *gaps)
{
	const char *name;
	struct object_section section;
	for (size_t position = 0; object_next_code_section(object, &position, &name, &section);) {
		const struct code *gap = code_list_at(gaps, section.address);
		if (gap && (starts_with(name, ".plt") || streq(name, ".iplt")))
			stubs_claim_plt(builder, gap);
	}
}

// lld leaves the slots empty for their relocations to fill.
static void add_relocated(struct object *object, const struct object_section *array,
			  struct address_list *entries)
{
	struct object_relocation relocation;
	size_t wanted = MIN(array->size / object_arch(object)->word_size, MAX_INITIALIZERS);
	for (size_t position = 0; wanted && object_next_relocation(object, &position, &relocation);)
		if (relocation.address - array->address < array->size) {
			vec_push(entries, (uint64_t)relocation.addend);
			wanted--;
		}
}

static void find_initializers(struct object *object, const char *function_name,
			      const char *array_name, struct address_list *entries)
{
	struct object_section section;
	if (object_own_section(object, function_name, &section))
		vec_push(entries, section.address);
	if (!object_own_section(object, array_name, &section))
		return;
	struct cursor slots = cursor_over(section.data, section.size);
	for (int i = 0; i < MAX_INITIALIZERS && cursor_left(&slots); i++)
		if (!*vec_push(entries, cursor_le(&slots, object_arch(object)->word_size))) {
			add_relocated(object, &section, entries);
			return;
		}
}

// The functions that run a file's constructors have no CFI, and no names once it is stripped.
static void find_startup_code(struct object *object, struct address_list *entries)
{
	find_initializers(object, ".init", ".init_array", entries);
	find_initializers(object, ".fini", ".fini_array", entries);
}

static void add_startup_code(struct table_builder *builder, struct object *object,
			     const struct code_list *gaps)
{
	AUTO(scan_hints) struct scan_hints hints = {.forbids_guesses = true};
	find_startup_code(object, &hints.entries);
	scan_gaps(builder, gaps, &hints);
}

static void add_entry(struct table_builder *builder, struct object *object,
		      const struct code_list *gaps)
{
	uint64_t entry = object_layout(object)->entry;
	const struct code *gap = code_list_at(gaps, entry);
	const struct object_linkage *linkage = object_linkage(object);
	if (!gap || (!linkage->is_program && linkage->needed_count)) // so it is no dynamic linker
		return;
	struct code code = code_between(gap, entry, UINT64_MAX);
	stubs_claim_entry(builder, &code, linkage->is_program);
}

// Functions that are not left as their instructions suggest.
static void add_special_functions(struct table_builder *builder, struct object *object,
				  const struct code_list *gaps)
{
	uint64_t entry = object_layout(object)->entry;
	struct symbol symbol;
	const struct code *gap = code_list_at(gaps, entry);
	if (gap && object_linkage(object)->is_program && object_symbol_at(object, entry, &symbol) &&
	    symbol.address == entry && !symbol.is_size_inferred) {
		struct code code = code_between(gap, entry, entry + symbol.size);
		table_builder_claim(builder, code.address, code.size,
				    rule_set_add_kind(&builder->rules, RULE_OUTERMOST));
	}
	if (object_find_symbol(object, "make_fcontext", &symbol) &&
	    (gap = code_list_at(gaps, symbol.address))) {
		struct code code = code_between(gap, symbol.address, symbol.address + symbol.size);
		stubs_claim_make_fcontext(builder, &code);
	}
}

static void add_scanned_code(struct table_builder *builder, struct object *object,
			     const struct code_list *gaps)
{
	AUTO(scan_hints) struct scan_hints hints = {0};
	find_startup_code(object, &hints.entries);
	size_t count = object_symbol_count(object);
	for (size_t i = 0; i < count; i++) {
		struct symbol symbol = object_symbol(object, i);
		if (is_known_never_to_return(symbol.name))
			vec_push(&hints.never_return, symbol.address);
		if (!code_list_at(gaps, symbol.address))
			continue;
		bool is_function = symbol.kind == SYMBOL_FUNCTION || symbol.kind == SYMBOL_INDIRECT;
		// A cold part is entered in the middle of a frame.
		if (is_function && !symbol_is_cold_part(symbol.name))
			vec_push(&hints.entries, symbol.address);
		else if (is_function || symbol.kind == SYMBOL_LABEL)
			vec_push(&hints.labels, symbol.address);
	}
	scan_gaps(builder, gaps, &hints);
}

static void add_system_calls(struct table_builder *builder, struct object *object,
			     const struct code_list *gaps)
{
	(void)object;
	vec_for_each(gap, gaps)
		stubs_claim_system_calls(builder, gap);
}

static void add_debug_frame(struct table_builder *builder, struct object *object)
{
	struct cfi_section cfi = object_debug_frame(object);
	if (cfi.size)
		table_builder_add_cfi(builder, &cfi);
}

typedef void gap_filler(struct table_builder *builder, struct object *object,
			const struct code_list *gaps);

// Runs each filler, of a list that ends in NULL, on what the ones before it left. Gives the
// number of bytes that are left in the end.
static uint64_t fill_gaps(struct table_builder *builder, struct object *object,
			  gap_filler *const *fillers)
{
	AUTO(vec) struct code_list gaps = {0};
	table_builder_gaps(builder, &gaps);
	for (; *fillers && gaps.count; fillers++) {
		size_t before = builder->claims.count;
		(*fillers)(builder, object, &gaps);
		if (builder->claims.count != before)
			table_builder_gaps(builder, &gaps);
	}
	uint64_t left = 0;
	vec_for_each(gap, &gaps)
		left += gap->size;
	return left;
}

// Most files are explained without symbols or a debug file, which are costly to open.
static void add_code_without_eh_frame(struct table_builder *builder, struct object *object)
{
	static gap_filler *const by_section[] = {add_plts, NULL};
	static gap_filler *const cheap[] = {add_system_calls, add_entry, add_startup_code, NULL};
	static gap_filler *const all[] = {add_system_calls, add_special_functions, add_entry,
					  add_scanned_code, NULL};
	if (fill_gaps(builder, object, by_section) <= MAX_STARTUP_BYTES) {
		AUTO(vec) VEC(struct claim) before = {0};
		vec_append(&before, builder->claims.items, builder->claims.count);
		if (!fill_gaps(builder, object, cheap))
			return;
		builder->claims.count = 0;
		vec_append(&builder->claims, before.items, before.count);
	}
	add_debug_frame(builder, object);
	go_claim_code(builder, object);
	fill_gaps(builder, object, all);
}

// A program's first function may be written in C, and have CFI that gives it a caller.
static void mark_entry_function(struct table_builder *builder, struct object *object)
{
	uint64_t entry = object_layout(object)->entry - builder->base;
	vec_for_each(claim, &builder->claims)
		if (claim->start == entry && claim->source != CLAIM_RULE)
			claim->is_outermost = object_linkage(object)->is_program;
}

struct error *unwind_table_create(struct object *object, struct unwind_table **ret)
{
	const struct arch *arch = object_arch(object);
	TRY(check_room(object));

	AUTO(vec) struct code_list code = {0};
	find_code(object, &code);
	AUTO(table_builder) struct table_builder builder;
	table_builder_init(&builder, arch, &code);
	table_builder_note_damage(&builder, add_eh_frame(&builder, object));
	repair_cfi(&builder);
	stubs_claim_context_start(&builder);
	add_code_without_eh_frame(&builder, object);
	mark_entry_function(&builder, object);
	AUTO(unwind_table) struct unwind_table *table = table_builder_finish(&builder);
	if (!object_is_intact(object))
		return error_create(ERROR_CORRUPT, "%s changed while it was read",
				    object_path(object));
	if (builder.damage)
		notice(NOTICE_WARNING, "%s has damaged unwind information: %s", object_path(object),
		       builder.damage->message);
	*ret = TAKE(table);
	return NULL;
}
