#include "binary/debuginfo/from_dwarf/reader.h"

#include "binary/symbols/symbols.h"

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
	map_drop(&reader->definitions);
	map_drop(&reader->functions);
	vec_drop(&reader->names);
	for (int kind = 0; kind < DEBUGINFO_NAME_KIND_COUNT; kind++)
		name_table_drop(&reader->tables[kind]);
	name_table_drop(&reader->inner_functions);
	vec_drop(&reader->calls);
	name_table_drop(&reader->calls_by_callee);
	cfi_index_drop(&reader->cfi);
	dwfl_end(reader->relocator);
}

static struct dwarf_reader *reader_create(void)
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
	reader->info.source = &source;
	return reader;
}

struct error *debuginfo_from_dwarf(struct object *object, struct debuginfo **ret)
{
	struct debuginfo *info = *ret = &reader_create()->info;
	info->object = object;
	info->arch = object_arch(object);
	// Whether this is a kernel matters only on a CPU where the kernel has its own calling
	// convention.
	info->is_kernel = info->arch->has_regparm && object_defines(object, "linux_banner");
	return NULL;
}

static int find_no_debug_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
			      const char *file, const char *link, GElf_Word crc, char **ret)
{
	(void)module, (void)data, (void)name, (void)base, (void)file, (void)link, (void)crc,
		(void)ret;
	return -1;
}

struct error *debuginfo_from_relocatable(int fd, const char *path, struct debuginfo **ret)
{
	static const Dwfl_Callbacks callbacks = {.find_debuginfo = find_no_debug_file,
						 .section_address = dwfl_offline_section_address};
	struct dwarf_reader *reader = reader_create();
	AUTO(debuginfo) struct debuginfo *info = &reader->info;
	reader->relocator = dwfl_begin(&callbacks);
	Dwfl_Module *module = dwfl_report_offline(reader->relocator, path, path, fd);
	if (!module)
		close(fd);
	Dwarf_Addr bias;
	if (!module || dwfl_report_end(reader->relocator, NULL, NULL) != 0 ||
	    !(reader->relocated = dwfl_module_getdwarf(module, &bias)))
		return error_hint(error_create(ERROR_NOT_FOUND, "cannot read the DWARF of %s: %s",
					       path, dwfl_errmsg(-1)),
				  "compile it with -g -fno-eliminate-unused-debug-types");
	GElf_Ehdr header;
	info->arch = gelf_getehdr(dwarf_getelf(reader->relocated), &header)
			     ? arch_of_machine(header.e_machine)
			     : NULL;
	if (!info->arch)
		return error_create(ERROR_UNSUPPORTED, "%s is for an unsupported CPU", path);
	*ret = TAKE(info);
	return NULL;
}

bool reader_next_unit(struct dwarf_reader *reader, Dwarf_CU **position, Dwarf_Die *ret)
{
	if (reader->info.object)
		return object_next_unit(reader->info.object, position, ret);
	return dwarf_get_units(reader->relocated, *position, position, NULL, NULL, ret, NULL) == 0;
}
