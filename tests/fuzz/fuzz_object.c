// An ELF file, from its headers to the names of its addresses and its unwind table.
#include "binary/symbols/go_table.h"
#include "binary/symbols/line_index.h"
#include "binary/symbols/symbolize.h"
#include "binary/symbols/symbols.h"
#include "binary/unwind/table.h"
#include "process/files/code_move.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(object) struct object *object = NULL;
	if (!succeeded(object_open_memory(data, size, "input", &object)))
		return 0;
	object_id(object);
	object_fingerprint(object);
	object_linkage(object);
	object_defines(object, "main");
	struct object_section section;
	object_section(object, ".debug_frame", &section);
	AUTO(vec) struct symbol_list parts = {0};
	object_find_function(object, "shapes::twice", &parts);
	object_lines_complete(object, UINT64_MAX);
	AUTO(source_frames) struct source_frames frames = {0};
	for (size_t i = 0; i < object_symbol_count(object); i++)
		object_symbolize(object, object_symbol(object, i).address + i % 8, &frames);
	AUTO(unwind_table) struct unwind_table *table = NULL;
	succeeded(unwind_table_create(object, &table));
	code_move_is_possible(object);
	if (object_symbol_count(object))
		go_argument_size(object, object_symbol(object, 0).address, &(uint32_t){0});
	return 0;
}
