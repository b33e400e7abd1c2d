#include "binary/symbols/symbolize.h"

#include "binary/elf/internal.h"
#include "binary/symbols/line_index.h"
#include "binary/symbols/line_table.h"
#include "binary/symbols/symbols.h"

static const char *display_name(struct object *object, const struct symbol *symbol)
{
	const char *known = map_pointer(&object->display_names, (uintptr_t)symbol->name);
	if (known)
		return known;
	struct symbol whole;
	AUTO(heap)
	char *name = symbol_display_name(
		object_function_of_part(object, symbol, &whole) ? whole.name : symbol->name);
	return map_slot(&object->display_names, (uintptr_t)symbol->name, NULL)->pointer =
		       arena_strdup(&object->arena, name);
}

void object_symbolize(struct object *object, uint64_t address, struct source_frames *out)
{
	out->frames.count = 0;
	out->symbol = NULL;
	out->start = 0;
	vec_push(&out->frames, (struct source_frame){0});
	line_table_find(object_line_table_at(object, address), address, out);
	// A symbol has the name that callers use, where DWARF has the one in the source.
	struct symbol symbol;
	if (object_symbol_at(object, address, &symbol)) {
		out->frames.items[0].function = display_name(object, &symbol);
		out->symbol = symbol.name;
		out->start = symbol.address;
	}
}

void object_trim(struct object *object)
{
	if (object->file)
		file_map_trim(&object->file->map);
	if (object->debug_file)
		file_map_trim(&object->debug_file->map);
	object_dwarf_trim(object->dwarf);
}
