#include "binary/unwind/table_builder.h"

#include "binary/dwarf/cfi_index.h"
#include "binary/unwind/go.h"
#include "binary/unwind/kept_registers.h"
#include "binary/unwind/range_index.h"
#include "binary/unwind/table_image.h"

// In more code than this, a short gap that ends on a function's alignment is taken for padding
// unseen, because looking would page all of the code in.
enum { MAX_CODE_TO_INSPECT = 4 << 20, FUNCTION_ALIGNMENT = 16 };

static int compare_code(const void *a, const void *b)
{
	return COMPARE(((const struct code *)a)->address, ((const struct code *)b)->address);
}

const struct code *code_list_at(const struct code_list *list, uint64_t address)
{
	size_t low = 0, high = list->count;
	while (low < high) {
		size_t middle = (low + high) / 2;
		if (list->items[middle].address + list->items[middle].size <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low < list->count && list->items[low].address <= address ? &list->items[low] : NULL;
}

void table_builder_init(struct table_builder *builder, const struct arch *arch,
			const struct code_list *code)
{
	*builder = (struct table_builder){0};
	rule_set_init(&builder->rules, arch);
	AUTO(vec) struct code_list sorted = {0};
	vec_append(&sorted, code->items, code->count);
	vec_sort(&sorted, compare_code);
	uint64_t done = builder->base = sorted.count ? sorted.items[0].address : 0;
	vec_for_each(run, &sorted) {
		uint64_t end = run->address + run->size;
		if (end <= run->address || end <= done || end - builder->base >= RANGE_UNUSED)
			continue;
		vec_push(&builder->code, code_between(run, done, end));
		done = end;
	}
}

void table_builder_drop(struct table_builder *builder)
{
	vec_drop(&builder->code);
	rule_set_drop(&builder->rules);
	cfi_section_drop(&builder->cfi[CLAIM_EH_FRAME]);
	cfi_section_drop(&builder->cfi[CLAIM_DEBUG_FRAME]);
	vec_drop(&builder->claims);
	vec_drop(&builder->functions);
	error_destroy(TAKE(builder->damage));
}

void table_builder_note_damage(struct table_builder *builder, struct error *err)
{
	if (builder->damage)
		error_destroy(err);
	else
		builder->damage = err;
}

static uint64_t code_end(const struct table_builder *builder)
{
	const struct code_list *code = &builder->code;
	return code->count ? vec_last(code)->address + vec_last(code)->size : builder->base;
}

static void add_claim(struct table_builder *builder, uint64_t start, uint64_t size,
		      struct claim claim)
{
	if (!size || start < builder->base || start >= code_end(builder))
		return;
	claim.start = (uint32_t)(start - builder->base);
	claim.end = claim.start + (uint32_t)MIN(size, code_end(builder) - start);
	struct claim *last = builder->claims.count ? vec_last(&builder->claims) : NULL;
	if (last && claim.source == CLAIM_RULE && last->source == CLAIM_RULE &&
	    last->value == claim.value && last->end == claim.start)
		last->end = claim.end;
	else
		vec_push(&builder->claims, claim);
}

void table_builder_claim(struct table_builder *builder, uint64_t start, uint64_t size,
			 uint32_t rule)
{
	add_claim(builder, start, size, (struct claim){.value = rule, .source = CLAIM_RULE});
}

void table_builder_add_function(struct table_builder *builder, uint64_t start, uint64_t size)
{
	uint32_t offset = (uint32_t)(start - builder->base);
	if (size)
		vec_push(&builder->functions,
			 (struct unwind_extent){offset, offset + (uint32_t)size});
}

struct claim *table_builder_claim_at(struct table_builder *builder, uint64_t address)
{
	vec_for_each(claim, &builder->claims)
		if (address - builder->base - claim->start < claim->end - claim->start)
			return claim;
	return NULL;
}

void table_builder_release(struct table_builder *builder, uint64_t address)
{
	for (struct claim *claim; (claim = table_builder_claim_at(builder, address));)
		claim->end = claim->start;
}

// A stable radix sort: qsort would take longer than reading the CFI.
static void sort_claims(struct table_builder *builder)
{
	struct claim *claims = builder->claims.items;
	size_t count = builder->claims.count, in_order = 1;
	while (in_order < count && claims[in_order - 1].start <= claims[in_order].start)
		in_order++;
	if (in_order >= count)
		return;
	AUTO(heap) struct claim *spare = xreallocarray(NULL, count, sizeof(*spare));
	for (unsigned shift = 0; shift < 32; shift += 8) {
		struct claim *from = shift % 16 ? spare : claims, *to = shift % 16 ? claims : spare;
		size_t next[256 + 1] = {0};
		for (size_t i = 0; i < count; i++)
			next[(from[i].start >> shift & 0xff) + 1]++;
		for (size_t digit = 1; digit < 256; digit++)
			next[digit] += next[digit - 1];
		for (size_t i = 0; i < count; i++)
			to[next[from[i].start >> shift & 0xff]++] = from[i];
	}
}

// Leaves the claims sorted and apart.
static void settle_claims(struct table_builder *builder)
{
	struct claim *claims = builder->claims.items;
	size_t kept = 0;
	sort_claims(builder);
	vec_for_each(claim, &builder->claims) {
		if (claim->start == claim->end)
			continue;
		if (kept && claims[kept - 1].start == claim->start)
			kept--;
		else if (kept)
			claims[kept - 1].end = MIN(claims[kept - 1].end, claim->start);
		claims[kept++] = *claim;
	}
	builder->claims.count = kept;
}

static void add_gap(const struct table_builder *builder, struct code gap, struct code_list *gaps)
{
	if (gap.size < FUNCTION_ALIGNMENT && (gap.address + gap.size) % FUNCTION_ALIGNMENT == 0 &&
	    code_end(builder) - builder->base > MAX_CODE_TO_INSPECT)
		return;
	if (gap.arch->padding_length(&gap) < gap.size)
		vec_push(gaps, gap);
}

void table_builder_gaps(struct table_builder *builder, struct code_list *gaps)
{
	settle_claims(builder);
	gaps->count = 0;
	size_t next = 0;
	uint64_t done = 0;
	vec_for_each(run, &builder->code) {
		uint64_t end = run->address + run->size;
		for (; next < builder->claims.count; next++) {
			const struct claim *claim = &builder->claims.items[next];
			if (builder->base + claim->start >= end)
				break;
			add_gap(builder, code_between(run, done, builder->base + claim->start),
				gaps);
			done = builder->base + claim->end;
		}
		add_gap(builder, code_between(run, done, end), gaps);
	}
}

// All claims so far are FDEs of this .eh_frame.
static void drop_superseded(struct table_builder *builder, const struct cfi_section *cfi)
{
	struct claim *claims = builder->claims.items;
	bool overlaps = false;
	sort_claims(builder);
	for (size_t i = 1; i < builder->claims.count; i++)
		overlaps |= claims[i].start < claims[i - 1].end;
	AUTO(map) struct map listed = {0};
	if (overlaps)
		object_listed_fdes(cfi->object, &listed);
	for (size_t i = 0; listed.count && i < builder->claims.count; i++)
		if (!map_find(&listed, cfi->address + claims[i].value))
			claims[i].end = claims[i].start;
}

void table_builder_add_cfi(struct table_builder *builder, const struct cfi_section *section)
{
	struct claim claim = {.source =
				      section->is_debug_frame ? CLAIM_DEBUG_FRAME : CLAIM_EH_FRAME};
	struct cfi_section *cfi = &builder->cfi[claim.source];
	*cfi = *section;
	cfi->size = MIN(cfi->size, UINT32_MAX);
	AUTO(vec) struct code_list gaps = {0};
	bool is_first = !builder->claims.count;
	if (!is_first)
		table_builder_gaps(builder, &gaps);
	for (size_t position = 0;;) {
		struct cfi_function function;
		struct error *err = cfi_next_function(cfi, &position, &function);
		if (!err && !function.size)
			break;
		table_builder_note_damage(builder, err);
		claim.value = (uint32_t)function.offset;
		// Functions that the linker discarded are left at address 0.
		if (function.start && (is_first || code_list_at(&gaps, function.start)))
			add_claim(builder, function.start, function.size, claim);
	}
	if (is_first && !cfi->is_debug_frame)
		drop_superseded(builder, cfi);
}

struct row_writer {
	struct table_builder *builder;
	const struct claim *claim;
	struct row_list rows;
};

static void add_row(struct row_writer *writer, uint32_t start, uint32_t rule)
{
	if (writer->rows.count && vec_last(&writer->rows)->start == start)
		writer->rows.count--;
	if (!writer->rows.count || vec_last(&writer->rows)->value != rule)
		vec_push(&writer->rows, (struct range_row){start, rule});
}

static void add_cfi_row(void *context, uint64_t address, const struct cfi_row *row)
{
	struct row_writer *writer = context;
	struct rule_set *rules = &writer->builder->rules;
	uint64_t start = address - writer->builder->base;
	if (start < writer->claim->start || start >= writer->claim->end)
		return;
	// A handler returns to the trampoline's first byte, and callers are looked up one byte
	// earlier. Not every trampoline's FDE allows for that.
	const struct range_row *last = vec_last(&writer->rows);
	if (row && row->is_signal_frame && start == writer->claim->start && !last->value &&
	    last->start < start)
		start--;
	uint8_t flags = writer->claim->source == CLAIM_DEBUG_FRAME ? RULE_DEBUG_FRAME : 0;
	struct cfi_row go_row;
	if (row && flags && writer->builder->is_go) {
		go_row = with_go_registers(rules->arch, *row);
		row = &go_row;
	}
	add_row(writer, (uint32_t)start,
		row ? rule_set_add_row(rules, row, flags)
		    : rule_set_add_kind(rules, RULE_UNSUPPORTED));
}

static struct range_index write_rows(struct table_builder *builder, struct buffer *image)
{
	struct row_writer writer = {builder};
	vec_for_each(claim, &builder->claims) {
		if (!writer.rows.count)
			add_row(&writer, 0, 0);
		writer.claim = claim;
		if (claim->source == CLAIM_RULE)
			add_row(&writer, claim->start, claim->value);
		else if (claim->is_outermost)
			add_row(&writer, claim->start,
				rule_set_add_kind(&builder->rules, RULE_OUTERMOST));
		else
			table_builder_note_damage(builder,
						  cfi_run(&builder->cfi[claim->source],
							  claim->value, add_cfi_row, &writer));
		add_row(&writer, claim->end, 0);
	}
	keep_registers_for_callers(builder, &writer.rows);
	struct range_index index =
		range_index_build(writer.rows.items, writer.rows.count, 0, image);
	vec_drop(&writer.rows);
	return index;
}

static int compare_extents(const void *a, const void *b)
{
	return COMPARE(((const struct unwind_extent *)a)->start,
		       ((const struct unwind_extent *)b)->start);
}

// Gives their number.
static size_t write_functions(struct table_builder *builder, struct buffer *image)
{
	size_t before = image->size, found = 0;
	vec_sort(&builder->functions, compare_extents);
	const struct unwind_extent *others = builder->functions.items;
	vec_for_each(claim, &builder->claims) {
		for (; found < builder->functions.count && others[found].start <= claim->start;
		     found++)
			buffer_append(image, &others[found], sizeof(*others));
		struct unwind_extent extent = {claim->start, claim->end};
		if (claim->source != CLAIM_RULE)
			buffer_append(image, &extent, sizeof(extent));
	}
	for (; found < builder->functions.count; found++)
		buffer_append(image, &others[found], sizeof(*others));
	return (image->size - before) / sizeof(*others);
}

// Gives the number of the next page.
static uint32_t end_page(struct buffer *image)
{
	size_t missing = (TABLE_PAGE_SIZE - image->size % TABLE_PAGE_SIZE) % TABLE_PAGE_SIZE;
	memset(buffer_extend(image, missing), 0, missing);
	return (uint32_t)(image->size / TABLE_PAGE_SIZE);
}

struct unwind_table *table_builder_finish(struct table_builder *builder)
{
	_Static_assert(TABLE_PAGE_SIZE % sizeof(struct unwind_rule) == 0 &&
			       TABLE_PAGE_SIZE % sizeof(struct unwind_op) == 0,
		       "rules and ops fill their pages");
	settle_claims(builder);
	struct buffer image = {0};
	struct table_trailer trailer = {.layout.base = builder->base, .magic = TABLE_IMAGE_MAGIC};
	trailer.layout.rows = write_rows(builder, &image);
	trailer.layout.first_rule_page = end_page(&image);
	vec_for_each(rule, &builder->rules.rules.values)
		buffer_append(&image, rule->data, rule->size);
	trailer.layout.first_op_page = end_page(&image);
	vec_for_each(op, &builder->rules.ops)
		buffer_append(&image, op, sizeof(*op));
	trailer.layout.page_count = end_page(&image);
	trailer.function_count = write_functions(builder, &image);
	buffer_append(&image, &trailer, sizeof(trailer));

	struct unwind_table *table = table_over_image(image.data, image.size, &trailer);
	table->owns_image = true;
	return table;
}
