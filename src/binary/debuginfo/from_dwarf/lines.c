// From source lines to the places where their code starts.
#include "base/util.h"
#include "binary/debuginfo/from_dwarf/reader.h"
#include "binary/dwarf/unit_map.h"

#include <inttypes.h>

// dwarf_decl_file() takes file 0 for none, though DWARF 5 uses it.
const char *die_declaring_file(Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	Dwarf_Word index;
	Dwarf_Die unit;
	Dwarf_Half version;
	Dwarf_Files *files;
	if (dwarf_formudata(dwarf_attr_integrate(die, DW_AT_decl_file, &attribute), &index) != 0 ||
	    !dwarf_cu_die(attribute.cu, &unit, &version, NULL, NULL, NULL, NULL, NULL) ||
	    (index == 0 && version < 5) || dwarf_getsrcfiles(&unit, &files, NULL) != 0)
		return NULL;
	return dwarf_filesrc(files, index, NULL, NULL);
}

struct statement {
	uint64_t address;
	uint32_t line;
	const char *file;
	bool ends_prologue;
};
struct statement_list {
	VEC(struct statement) by_address;
	struct arena paths;
};

static void statement_list_drop(struct statement_list *statements)
{
	vec_drop(&statements->by_address);
	arena_drop(&statements->paths);
}

// A split unit has these attributes in its skeleton.
static void read_program(struct object *object, Dwarf_Die *unit,
			 __typeof__(line_program_read) *read, struct line_program *out)
{
	Dwarf_Attribute attribute;
	Dwarf_Word offset;
	if (!object ||
	    dwarf_formudata(dwarf_attr_integrate(unit, DW_AT_stmt_list, &attribute), &offset) != 0)
		return;
	struct line_sections sections = object_line_sections(object);
	read(&sections, offset,
	     dwarf_formstring(dwarf_attr_integrate(unit, DW_AT_comp_dir, &attribute)), out);
}

static int by_start(const void *a, const void *b)
{
	return COMPARE(((const struct line_sequence *)a)->start,
		       ((const struct line_sequence *)b)->start);
}

static void read_statements(struct object *object, Dwarf_Die *unit, struct statement_list *out)
{
	AUTO(line_program) struct line_program program = {.keeps_all_rows = true};
	read_program(object, unit, line_program_read, &program);
	AUTO(heap) const char **paths = xcalloc(program.files.count, sizeof(*paths));
	for (size_t i = 0; i < program.files.count; i++) {
		AUTO(heap) char *path = line_program_path(&program, i);
		paths[i] = path ? arena_strdup(&out->paths, path) : NULL;
	}
	vec_sort(&program.sequences, by_start);
	vec_for_each(sequence, &program.sequences) {
		if (!object_is_live_code(object, sequence->start, sequence->end))
			continue;
		for (size_t i = 0; i < sequence->count; i++) {
			const struct line_row *row = &program.rows.items[sequence->first + i];
			if (row->is_statement && row->line && row->file < program.files.count &&
			    paths[row->file])
				vec_push(&out->by_address,
					 (struct statement){row->address, row->line,
							    paths[row->file], row->ends_prologue});
		}
	}
}

static void read_statements_around(const struct function *function, struct statement_list *out)
{
	read_statements(function->info->object,
			&die_unit(dwarf_reader_of(function->info), function_die(function))->die,
			out);
}

struct line_search {
	struct debuginfo *info;
	const char *file;
	uint32_t line;
	const struct function *only; // or NULL
	struct code_points points;
	bool has_file;
	uint32_t before, after; // the nearest lines that have code
};

// Several statements can start at one address, in a function and in those inlined there.
static const struct function *owner_of(struct debuginfo *info, const struct statement *statement)
{
	AUTO(vec) struct function_list there = {0};
	debuginfo_functions_at(info, statement->address, &there);
	const struct function *best = NULL;
	vec_for_each(function, &there) {
		const struct function_signature *declared = function_signature(*function);
		if (declared->file &&
		    streq(path_basename(declared->file), path_basename(statement->file)) &&
		    declared->line <= statement->line &&
		    (!best || declared->line >= function_signature(best)->line))
			best = *function;
	}
	return best ?: there.count ? *vec_last(&there) : NULL;
}

// A cold part can lie below the entry, and the subtraction wraps so that it comes last.
static void add_point(struct code_points *points, struct code_point point)
{
	uint64_t entry = point.function->real->entry;
	vec_for_each(known, points) {
		if (known->function != point.function && known->address != point.address)
			continue;
		if (point.address - entry < known->address - entry)
			*known = point;
		return;
	}
	vec_push(points, point);
}

static bool is_wanted_file(const char *path, const char *wanted)
{
	// The line table's path can be relative, where the user's is absolute.
	return path_has_tail(path, wanted) || (wanted[0] == '/' && path_has_tail(wanted, path));
}

static void search_statements(struct line_search *search, const struct statement_list *statements)
{
	vec_for_each(statement, &statements->by_address) {
		if (!is_wanted_file(statement->file, search->file) ||
		    (search->only && !function_contains(search->only, statement->address)))
			continue;
		search->has_file = true;
		if (statement->line < search->line)
			search->before = MAX(search->before, statement->line);
		if (statement->line > search->line)
			search->after = MIN(search->after ?: UINT32_MAX, statement->line);
		if (statement->line != search->line)
			continue;
		const struct function *owner = search->only ?: owner_of(search->info, statement);
		if (owner)
			add_point(&search->points, (struct code_point){statement->address, owner});
	}
}

static int compare_points(const void *left, const void *right)
{
	const struct code_point *a = left, *b = right;
	return COMPARE(a->address, b->address);
}

// The lines in the message are counted from `origin`, as the user wrote theirs.
static struct error *finish_search(struct line_search *search, const char *name, uint32_t origin,
				   struct code_points *out)
{
	AUTO(vec) struct code_points points = search->points;
	vec_sort(&points, compare_points);
	vec_append(out, points.items, points.count);
	if (points.count)
		return NULL;
	struct error *err = error_create(ERROR_NOT_FOUND, "there is no code at %s:%" PRIu32, name,
					 search->line - origin);
	bool has_before = search->before && search->before >= origin;
	if (has_before && search->after)
		return error_hint(err,
				  "the nearest lines with code are %s:%" PRIu32 " and %s:%" PRIu32,
				  name, search->before - origin, name, search->after - origin);
	if (has_before || search->after)
		return error_hint(err, "the nearest line with code is %s:%" PRIu32, name,
				  (search->after ?: search->before) - origin);
	return err;
}

static struct error *require_lines(struct debuginfo *info, const char *name, uint32_t line)
{
	AUTO(heap) char *flag = xasprintf("--probe '%s:%" PRIu32 "'", name, line);
	return debuginfo_require_dwarf(info, "finding a source line", flag);
}

static bool unit_has_file(struct object *object, Dwarf_Die *unit, const char *file,
			  struct near *near)
{
	AUTO(line_program) struct line_program program = {0};
	read_program(object, unit, line_program_read_files, &program);
	for (size_t i = 0; i < program.files.count; i++) {
		AUTO(heap) char *path = line_program_path(&program, i);
		if (path && is_wanted_file(path, file))
			return true;
		if (path)
			near_offer(near, path_basename(path));
	}
	return false;
}

struct error *debuginfo_find_line(struct debuginfo *info, const char *file, uint32_t line,
				  struct code_points *out)
{
	TRY(require_lines(info, file, line));
	struct line_search search = {info, file, line};
	AUTO(near) struct near near = {.wanted = path_basename(file)};
	Dwarf_Die unit;
	for (Dwarf_CU *position = NULL; object_next_unit(info->object, &position, &unit);) {
		AUTO(statement_list) struct statement_list statements = {0};
		if (dwarf_tag(&unit) == DW_TAG_compile_unit &&
		    unit_has_file(info->object, &unit, file, &near))
			read_statements(info->object, &unit, &statements);
		search_statements(&search, &statements);
	}
	if (!search.has_file)
		return near_hint(&near, error_create(ERROR_NOT_FOUND,
						     "%s has no code from a file named '%s'",
						     object_name(info->object), file));
	return finish_search(&search, file, 0, out);
}

struct error *function_find_line(const struct function *function, uint32_t offset,
				 struct code_points *out)
{
	TRY(require_lines(function->info, function->name, offset));
	const struct function_signature *declared = function_signature(function);
	if (offset == 0 && !function->is_split_part) {
		vec_push(out, (struct code_point){function->entry, function});
		return NULL;
	}
	struct line_search search = {function->info, path_basename(declared->file ?: "?"),
				     declared->line + offset, function};
	AUTO(statement_list) struct statement_list statements = {0};
	read_statements_around(function, &statements);
	search_statements(&search, &statements);
	return finish_search(&search, function->name, declared->line, out);
}
