#include "object/names.h"

#include "object/internal.h"
#include "object/symbols.h"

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
