// An ELF file with DWARF, raw BTF, or an index: whichever the bytes turn out to be. In a file,
// one function is also probed.
#include "base/map.h"
#include "binary/debuginfo/provider.h"
#include "binary/elf/object.h"
#include "lang/codegen/location.h"
#include "lang/recipe/layout_writer.h"
#include "probe/bind/bind.h"

enum { MAX_FUNCTIONS = 32 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_variables(const struct function *function)
{
	AUTO(vec) struct variable_list variables = {0};
	function_variables(function, ANY_ADDRESS, &variables);
	vec_for_each(variable, &variables) {
		AUTO(emitter) struct emitter emitter = {0};
		struct location_context context = {function->ranges, function->range_count};
		location_emit_value(&emitter, &context, *variable, (struct location_part){0, 8},
				    emit_take_slot(&emitter), emit_new_label(&emitter));
		location_odds(*variable, function->entry, true, false);
		AUTO(buffer) struct buffer text = {0};
		type_spell((*variable)->type, (*variable)->name, &text);
	}
}

static void bind_probe(struct probe_binary *binary, const char *function, const char *rest)
{
	AUTO(heap) char *text = xasprintf("%s%s", function, rest);
	AUTO(spec) struct spec spec = {0};
	AUTO(probe) struct probe probe = {0};
	if (succeeded(spec_parse(text, &spec)))
		succeeded(probe_bind(binary, &spec, &(struct probe_query){0}, &probe));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(object) struct object *object = NULL;
	AUTO(debuginfo) struct debuginfo *info = NULL;
	if (succeeded(object_open_memory(data, size, "input", &object)))
		succeeded(debuginfo_open(object, &info));
	else if (!succeeded(debuginfo_from_index(data, size, NULL, &info)))
		succeeded(debuginfo_from_btf(data, size, NULL, &info));
	if (!info)
		return 0;
	AUTO(buffer) struct buffer out = {0};
	succeeded(debuginfo_serialize(info, &out));
	succeeded(layout_write(info, (const char *[]){"node"}, 1, &out));
	AUTO(vec) struct function_list functions = {0};
	debuginfo_find_functions(info, "*", &functions);
	for (size_t i = 0; i < functions.count && i < MAX_FUNCTIONS; i++) {
		AUTO(vec) struct code_points places = {0};
		read_variables(functions.items[i]);
		function_calls(functions.items[i], &places);
		succeeded(function_find_line(functions.items[i], 1, &places));
	}
	if (object && functions.count) {
		AUTO(probe_binary) struct probe_binary binary = {object};
		const char *name =
			functions.items[hash_bytes(data, size, 0) % functions.count]->name;
		bind_probe(&binary, name, " $params");
		bind_probe(&binary, name, "%return $retval");
	}
	return 0;
}
