#include "object/debuginfo/dwarf_reader.h"

#include "object/symbols.h"

static Dwarf_Die named_die(struct debuginfo *info, uint64_t key)
{
	return dwarf_reader_of(info)->names.items[key].die;
}

static const struct type *read_type(struct debuginfo *info, uint64_t key)
{
	Dwarf_Die die = named_die(info, key);
	return die_as_type(dwarf_reader_of(info), &die);
}

static const struct variable *read_global(struct debuginfo *info, uint64_t key)
{
	Dwarf_Die die = named_die(info, key);
	struct variable variable = die_as_variable(dwarf_reader_of(info), &die, NULL);
	variable.name = die_qualified_name(dwarf_reader_of(info), &die);
	return arena_memdup(&info->arena, &variable, sizeof(variable));
}

static const struct function *read_function(struct debuginfo *info, uint64_t key)
{
	Dwarf_Die die = named_die(info, key);
	return die_as_function(dwarf_reader_of(info), &die);
}

static void destroy(struct debuginfo *info)
{
	struct dwarf_reader *reader = dwarf_reader_of(info);
	map_for_each(entry, &reader->units) {
		struct dwarf_unit *unit = entry->value.pointer;
		vec_drop(&unit->scopes);
		vec_drop(&unit->functions);
	}
	map_drop(&reader->units);
	map_drop(&reader->types);
	map_drop(&reader->functions);
	vec_drop(&reader->names);
	for (int kind = 0; kind < DEBUGINFO_NAME_KIND_COUNT; kind++)
		name_table_drop(&reader->tables[kind]);
	name_table_drop(&reader->inner_functions);
	vec_drop(&reader->calls);
	name_table_drop(&reader->calls_by_callee);
	dwarf_cfi_end(reader->cfi);
	elf_end(reader->elf);
}

struct error *debuginfo_from_dwarf(struct object *object, struct debuginfo **ret)
{
	static const struct debuginfo_source source = {
		.format = DEBUGINFO_DWARF,
		.names = reader_names,
		.type = read_type,
		.global = read_global,
		.function = read_function,
		.functions_near = reader_functions_near,
		.read_body = reader_read_body,
		.destroy = destroy,
	};
	struct dwarf_reader *reader = NEW(struct dwarf_reader);
	reader->info = (struct debuginfo){&source, object, object_arch(object)};
	// Only on i386 does the kernel have a convention of its own.
	reader->info.is_kernel =
		reader->info.arch == &arch_i386 && object_defines(object, "linux_banner");
	*ret = &reader->info;
	return NULL;
}
