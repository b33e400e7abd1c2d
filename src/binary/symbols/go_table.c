#include "binary/symbols/go_table.h"

#include "binary/elf/own_section.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
enum { MODULE_BOUNDS_WORD = 20 };
enum { INDEX_ROW_SIZE = 8, DEPTHS_MEMBER_AT = 16, MAX_TEXT_PADDING = 64, MAX_NAME_LENGTH = 4096 };

static struct cursor from(struct cursor whole, uint64_t offset)
{
	cursor_seek(&whole, offset);
	return cursor_slice(&whole, cursor_left(&whole));
}

// The index has a row for each function, and one more for the end of the last.
static uint32_t start_in_row(const struct go_table *table, uint64_t row)
{
	struct cursor c = from(table->functions, row * INDEX_ROW_SIZE);
	return cursor_le32(&c);
}

// Since Go 1.26 only the runtime's record of the module has the base, after the bounds of its code.
static uint64_t base_in_module(struct object *object, const struct go_table *table, uint8_t word)
{
	struct object_section module;
	if (!object_own_section(object, ".go.module", &module) || !module.data)
		return 0;
	struct cursor c =
		from(cursor_over(module.data, module.size), MODULE_BOUNDS_WORD * (uint64_t)word);
	cursor_take(&c, word);
	uint64_t end = cursor_le(&c, word), base = cursor_le(&c, word);
	return end - base == table->text_size ? base : 0;
}

// A table may leave its base to a relocation. It is then known only if Go's code fills the section.
static bool place_in_text(struct object *object, struct go_table *table, uint8_t word,
			  const struct object_section *text)
{
	table->text_size = start_in_row(table, table->count);
	table->text = table->text ?: base_in_module(object, table, word);
	if (!table->text && text->size - table->text_size <= MAX_TEXT_PADDING)
		table->text = text->address;
	return text->data && table->text_size <= text->size &&
	       table->text - text->address <= text->size - table->text_size;
}

bool go_table_open(struct object *object, struct go_table *ret)
{
	struct object_section section, text;
	if ((!object_own_section(object, ".gopclntab", &section) &&
	     !object_own_section(object, ".data.rel.ro.gopclntab", &section)) ||
	    !section.data || !object_own_section(object, ".text", &text))
		return false;
	struct cursor whole = cursor_over(section.data, section.size), c = whole;
	uint32_t magic = cursor_le32(&c);
	cursor_le16(&c);
	uint8_t instruction_unit = cursor_u8(&c), word = cursor_u8(&c);
	*ret = (struct go_table){.count = cursor_le(&c, word),
				 .instruction_unit = instruction_unit};
	cursor_take(&c, word); // the number of files
	ret->text = cursor_le(&c, word);
	ret->names = from(whole, cursor_le(&c, word));
	cursor_take(&c, 2UL * word); // the tables of units and of files
	ret->depths = from(whole, cursor_le(&c, word));
	ret->functions = from(whole, cursor_le(&c, word));
	return (magic == MAGIC_1_18 || magic == MAGIC_1_20) && instruction_unit && !c.overrun &&
	       ret->count < ret->functions.size / INDEX_ROW_SIZE &&
	       place_in_text(object, ret, word, &text);
}

bool go_argument_size(struct object *object, uint64_t entry, uint32_t *ret)
{
	struct go_table table;
	if (!go_table_open(object, &table))
		return false;
	uint64_t low = 0, high = table.count;
	while (low < high) {
		uint64_t middle = (low + high) / 2;
		if (table.text + start_in_row(&table, middle) < entry)
			low = middle + 1;
		else
			high = middle;
	}
	struct cursor row = from(table.functions, low * INDEX_ROW_SIZE + sizeof(uint32_t));
	struct cursor record = from(table.functions, cursor_le32(&row));
	uint32_t start = cursor_le32(&record);
	cursor_le32(&record); // its name
	*ret = cursor_le32(&record);
	return low < table.count && !record.overrun && table.text + start == entry;
}

// Each step is a change of depth, with its sign in the lowest bit, and a length.
bool go_function_next_span(struct go_function *function, struct go_span *span)
{
	uint32_t change = (uint32_t)cursor_uleb(&function->depths);
	uint64_t size =
		(uint64_t)(uint32_t)cursor_uleb(&function->depths) * function->instruction_unit;
	uint64_t start = span->size ? span->address + span->size : function->address;
	uint32_t before = span->size ? (uint32_t)span->depth : UINT32_MAX;
	if (!change || !size || function->depths.overrun ||
	    size > function->address + function->size - start)
		return false;
	*span = (struct go_span){start, size, (int32_t)(before + (-(change & 1) ^ change >> 1))};
	return true;
}

// Padding or C code can follow a function, so only its spans tell where it ends.
static uint64_t size_by_spans(struct go_function function)
{
	struct go_span span = {function.address};
	while (go_function_next_span(&function, &span))
		;
	return span.address + span.size - function.address;
}

bool go_table_next(struct go_table *table, struct go_function *ret)
{
	while (table->next < table->count) {
		struct cursor row = from(table->functions, table->next++ * INDEX_ROW_SIZE);
		uint32_t start = cursor_le32(&row), end = start_in_row(table, table->next);
		struct cursor record = from(table->functions, cursor_le32(&row));
		if (start < table->done || end < start || end > table->text_size ||
		    cursor_le32(&record) != start)
			return false;
		table->done = end;
		struct cursor name = from(table->names, cursor_le32(&record));
		cursor_seek(&record, DEPTHS_MEMBER_AT);
		uint32_t depths_at = cursor_le32(&record);
		name.size = MIN(name.size, MAX_NAME_LENGTH);
		*ret = (struct go_function){cursor_string(&name), .address = table->text + start,
					    end - start, from(table->depths, depths_at),
					    table->instruction_unit};
		ret->name_length = (uint32_t)name.pos - !name.overrun;
		ret->size = depths_at ? size_by_spans(*ret) : 0;
		if (ret->size)
			return true;
	}
	return false;
}
