// From source lines to the places where their code starts.
#include "base/util.h"
#include "binary/debuginfo/from_dwarf/reader.h"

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
struct statement_list VEC_OF(struct statement);

static void read_statements(Dwarf_Die *unit, struct statement_list *out)
{
	Dwarf_Lines *lines;
	size_t count;
	if (dwarf_getsrclines(unit, &lines, &count) != 0)
		return;
	for (size_t i = 0; i < count; i++) {
		Dwarf_Line *row = dwarf_onesrcline(lines, i);
		struct statement statement = {.file = dwarf_linesrc(row, NULL, NULL)};
		bool is_statement = false, is_end = true;
		int line = 0;
		dwarf_linebeginstatement(row, &is_statement);
		dwarf_lineendsequence(row, &is_end);
		dwarf_lineprologueend(row, &statement.ends_prologue);
		dwarf_lineaddr(row, &statement.address);
		dwarf_lineno(row, &line);
		statement.line = line;
		if (is_statement && !is_end && line > 0 && statement.file)
			vec_push(out, statement);
	}
}

static void read_statements_around(const struct function *function, struct statement_list *out)
{
	read_statements(&die_unit(dwarf_reader_of(function->info), function_die(function))->die,
			out);
}

uint64_t function_prologue_end(const struct function *function)
{
	AUTO(vec) struct statement_list statements = {0};
	read_statements_around(function, &statements);
	uint64_t second = 0;
	vec_for_each(statement, &statements) {
		if (statement->address <= function->entry ||
		    !function_contains(function, statement->address))
			continue;
		if (statement->ends_prologue)
			return statement->address;
		second = second ?: statement->address;
	}
	return second;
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
	vec_for_each(statement, statements) {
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

static bool unit_has_file(Dwarf_Die *unit, const char *file, struct near *near)
{
	Dwarf_Files *files;
	size_t count;
	if (dwarf_getsrcfiles(unit, &files, &count) != 0)
		return false;
	for (size_t i = 0; i < count; i++) {
		const char *path = dwarf_filesrc(files, i, NULL, NULL) ?: "";
		if (is_wanted_file(path, file))
			return true;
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
		AUTO(vec) struct statement_list statements = {0};
		if (dwarf_tag(&unit) == DW_TAG_compile_unit && unit_has_file(&unit, file, &near))
			read_statements(&unit, &statements);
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
	AUTO(vec) struct statement_list statements = {0};
	read_statements_around(function, &statements);
	search_statements(&search, &statements);
	return finish_search(&search, function->name, declared->line, out);
}
