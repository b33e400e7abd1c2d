#include "binary/symbols/line_table.h"

#include "binary/dwarf/function_name.h"
#include "binary/dwarf/unit_map.h"

#include <dwarf.h>

enum { ROWS_PER_BLOCK = 64, MAX_NESTING = 512, SCOPES_BETWEEN_TRIMS = 4096 };

// Where the code of a scope lies. `scope` is an index plus 1 throughout, and 0 is none.
struct scope_range {
	uint64_t start, end;
	uint32_t scope;
};

struct span_list VEC_OF(struct scope_range);

struct table_row {
	uint64_t address;
	uint32_t file, line, scope;
};

struct line_table_builder {
	struct object *object;
	struct line_program program;
	struct function_namer namer;
	bool is_plain_c;
	struct map names;	    // from an inlined function's DIE to its name's offset
	struct map files;	    // from a file's number to its path's offset
	struct map function_starts; // as a set

	VEC(struct line_scope) scopes;
	struct span_list spans;
	VEC(struct line_block) blocks;
	struct buffer rows, strings;
	struct table_row last;
	size_t row_count;
};

static void builder_drop(struct line_table_builder *b)
{
	line_program_drop(&b->program);
	function_namer_drop(&b->namer);
	map_drop(&b->names);
	map_drop(&b->files);
	map_drop(&b->function_starts);
	vec_drop(&b->scopes);
	vec_drop(&b->spans);
	vec_drop(&b->blocks);
	buffer_drop(&b->rows);
	buffer_drop(&b->strings);
}

// Consumes text. NULL gives offset 0, the empty string.
static uint32_t add_string(struct line_table_builder *b, char *text)
{
	size_t offset = b->strings.size;
	if (text && offset < INT32_MAX)
		buffer_append(&b->strings, text, strlen(text) + 1);
	free(text);
	return offset < b->strings.size ? offset : 0;
}

static uint32_t file_string(struct line_table_builder *b, uint64_t file)
{
	bool is_new;
	union map_value *known = map_slot(&b->files, file, &is_new);
	if (is_new)
		known->number = add_string(b, line_program_path(&b->program, file));
	return known->number;
}

static uint32_t name_string(struct line_table_builder *b, Dwarf_Die *die)
{
	Dwarf_Attribute link;
	Dwarf_Die origin;
	if (!dwarf_formref_die(dwarf_attr(die, DW_AT_abstract_origin, &link), &origin))
		origin = *die;
	bool is_new;
	union map_value *known = map_slot(&b->names, (uintptr_t)origin.addr, &is_new);
	if (is_new)
		known->number = add_string(b, function_name_of(&b->namer, die));
	return known->number;
}

static uint64_t number_of(Dwarf_Die *die, unsigned name, uint64_t otherwise)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value;
	return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) == 0 ? value : otherwise;
}

// Returns 0 if it has no code.
static uint32_t add_scope(struct line_table_builder *b, Dwarf_Die *die, uint32_t caller)
{
	uint32_t scope = b->scopes.count + 1;
	size_t first = b->spans.count;
	Dwarf_Addr base, start, end;
	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
		// Where the linker folded functions into one, the first describes it.
		bool is_new = object_is_live_code(b->object, start, end);
		if (is_new && !caller)
			map_slot(&b->function_starts, start, &is_new);
		if (is_new)
			vec_push(&b->spans, (struct scope_range){start, end, scope});
	}
	if (b->spans.count == first)
		return 0;
	struct line_scope record = {name_string(b, die)};
	if (caller) {
		record.caller = scope - caller;
		record.call_file = file_string(b, number_of(die, DW_AT_call_file, UINT64_MAX));
		record.call_line = number_of(die, DW_AT_call_line, 0);
	}
	vec_push(&b->scopes, record);
	// Link-time optimisation can put a whole program in one unit.
	if (scope % SCOPES_BETWEEN_TRIMS == 0)
		object_trim(b->object);
	return scope;
}

static void add_scopes(struct line_table_builder *b, Dwarf_Die *parent, uint32_t scope,
		       unsigned depth)
{
	Dwarf_Die die;
	for (int status = depth < MAX_NESTING ? dwarf_child(parent, &die) : 1; status == 0;
	     status = dwarf_siblingof(&die, &die)) {
		switch (dwarf_tag(&die)) {
		case DW_TAG_subprogram:
			add_scopes(b, &die, add_scope(b, &die, 0), depth + 1);
			break;
		case DW_TAG_inlined_subroutine:
			if (scope)
				add_scopes(b, &die, add_scope(b, &die, scope), depth + 1);
			break;
		case DW_TAG_lexical_block:
		case DW_TAG_try_block:
		case DW_TAG_catch_block:
			add_scopes(b, &die, scope, depth + 1);
			break;
		case DW_TAG_namespace:
		case DW_TAG_module:
		case DW_TAG_class_type:
		case DW_TAG_structure_type:
		case DW_TAG_union_type:
		case DW_TAG_enumeration_type:
			if (!b->is_plain_c)
				add_scopes(b, &die, 0, depth + 1);
			break;
		default:
			break;
		}
	}
}

// A caller's number is lower than its callees', so it comes before them.
static int compare_spans(const void *left, const void *right)
{
	const struct scope_range *a = left, *b = right;
	return COMPARE(a->start, b->start) ?: COMPARE(a->scope, b->scope);
}

// Of the spans that have begun, the one that began last and has not ended is the innermost.
struct scope_sweep {
	const struct span_list *spans;
	size_t next;
	struct span_list open;
};

// Addresses must rise. *change is the next one at which the answer may differ.
static uint32_t scope_at(struct scope_sweep *sweep, uint64_t address, uint64_t *change)
{
	const struct span_list *spans = sweep->spans;
	while (sweep->next < spans->count && spans->items[sweep->next].start <= address) {
		// A caller whose code is listed in pieces must stay below a callee that spans them.
		struct scope_range *span = vec_push(&sweep->open, spans->items[sweep->next++]);
		for (; span > sweep->open.items && span[-1].scope > span->scope &&
		       span[-1].end > address;
		     span--) {
			struct scope_range inner = span[-1];
			span[-1] = *span;
			*span = inner;
		}
	}
	while (sweep->open.count && vec_last(&sweep->open)->end <= address)
		sweep->open.count--;
	*change = sweep->next < spans->count ? spans->items[sweep->next].start : UINT64_MAX;
	if (!sweep->open.count)
		return 0;
	*change = MIN(*change, vec_last(&sweep->open)->end);
	return vec_last(&sweep->open)->scope;
}

static void put_row(struct line_table_builder *b, struct table_row row)
{
	struct table_row last = b->last;
	if (row.file == last.file && row.line == last.line && row.scope == last.scope)
		return;
	b->last = row;
	if (b->row_count++ % ROWS_PER_BLOCK == 0 || (row.address - last.address) >> 32) {
		vec_push(&b->blocks, (struct line_block){row.address, b->rows.size});
		last = (struct table_row){row.address};
	}
	unsigned flags = (row.scope != last.scope ? ROW_HAS_SCOPE : 0) |
			 (row.file != last.file ? ROW_HAS_FILE : 0);
	buffer_put_uleb(&b->rows, (row.address - last.address) << ROW_FLAG_BITS | flags);
	buffer_put_sleb(&b->rows, (int64_t)row.line - last.line);
	if (flags & ROW_HAS_SCOPE)
		buffer_put_sleb(&b->rows, (int64_t)row.scope - last.scope);
	if (flags & ROW_HAS_FILE)
		buffer_put_uleb(&b->rows, row.file);
}

// Writes rows for the code of one line, from row.address up to end.
static void put_line(struct line_table_builder *b, struct scope_sweep *sweep, struct table_row row,
		     uint64_t end)
{
	for (uint64_t change; row.address < end; row.address = change) {
		row.scope = scope_at(sweep, row.address, &change);
		put_row(b, row);
	}
}

static int compare_sequences(const void *left, const void *right)
{
	const struct line_sequence *a = left, *b = right;
	return COMPARE(a->start, b->start) ?: COMPARE(a->first, b->first);
}

static void put_rows(struct line_table_builder *b)
{
	vec_sort(&b->spans, compare_spans);
	vec_sort(&b->program.sequences, compare_sequences);
	struct scope_sweep sweep = {&b->spans};
	uint64_t done = 0;
	vec_for_each(sequence, &b->program.sequences) {
		if (sequence->start < done ||
		    !object_is_live_code(b->object, sequence->start, sequence->end))
			continue;
		put_line(b, &sweep, (struct table_row){done}, sequence->start);
		done = sequence->start;
		const struct line_row *rows = &b->program.rows.items[sequence->first];
		for (size_t i = 0; i < sequence->count; i++) {
			uint64_t end =
				i + 1 < sequence->count ? rows[i + 1].address : sequence->end;
			end = MIN(end, sequence->end);
			put_line(b, &sweep,
				 (struct table_row){done, file_string(b, rows[i].file),
						    rows[i].line},
				 end);
			done = MAX(done, end);
		}
	}
	put_line(b, &sweep, (struct table_row){done}, UINT64_MAX);
	vec_drop(&sweep.open);
}

bool line_table_build(struct object *object, Dwarf_Die *unit, struct buffer *out)
{
	AUTO(builder) struct line_table_builder b = {object};
	buffer_putc(&b.strings, '\0');
	Dwarf_Attribute folder;
	struct line_sections sections = object_line_sections(object);
	line_program_read(&sections, number_of(unit, DW_AT_stmt_list, UINT64_MAX),
			  dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &folder)), &b.program);
	bool is_whole = object_follow_skeleton(object, unit);
	b.is_plain_c = language_is_c(dwarf_srclang(unit));
	add_scopes(&b, unit, 0, 0);
	put_rows(&b);

	while ((b.rows.size + b.strings.size) % sizeof(uint64_t))
		buffer_putc(&b.strings, '\0');
	struct line_table_header header = {b.blocks.count, b.scopes.count, b.rows.size,
					   b.strings.size};
	buffer_append(out, &header, sizeof(header));
	buffer_append(out, b.blocks.items, b.blocks.count * sizeof(*b.blocks.items));
	buffer_append(out, b.scopes.items, b.scopes.count * sizeof(*b.scopes.items));
	buffer_append(out, b.rows.data, b.rows.size);
	buffer_append(out, b.strings.data, b.strings.size);
	return is_whole;
}
