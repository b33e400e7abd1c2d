#include "probe/bind/tracepoint.h"

#include "base/util.h"
#include "lang/check/base_types.h"
#include "probe/tracefs/tracefs.h"

struct error *tracepoint_names(struct arena *arena, struct event_names *out)
{
	AUTO(fd) int tracefs = -1;
	AUTO(buffer) struct buffer text = {0};
	TRY(tracefs_open(&tracefs));
	TRY(tracefs_read(tracefs, "available_events", &text));
	for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));)
		if (strchr(line, ':'))
			vec_push(out, arena_strdup(arena, line));
	return NULL;
}

static uint32_t number_after(const char *text, const char *label)
{
	const char *at = strstr(text, label);
	return at ? (uint32_t)strtoul(at + strlen(label), NULL, 10) : 0;
}

static const struct type *number_type(struct arena *arena, uint32_t size, bool is_signed)
{
	if (size > sizeof(uint64_t) || __builtin_popcount(size) != 1)
		return type_create_array(arena, number_type(arena, 1, false), size);
	struct type *type = type_create_integer(
		arena, arena_printf(arena, "%c%u", is_signed ? 's' : 'u', size * 8), size,
		is_signed);
	type->is_char = false;
	return type;
}

// `declared` is what stands before the name, such as "const char * ".
static const struct type *field_type(struct arena *arena, const char *declared, uint32_t elements,
				     const struct tracepoint_field *field, bool is_signed)
{
	const struct type *character = base_type("char", sizeof(void *));
	const char *star = strchr(declared, '*');
	bool is_text = strstr(declared, "char") && !strstr(declared, "unsigned") &&
		       star == strrchr(declared, '*');
	if (field->is_located)
		return type_create_pointer(arena, is_text ? character : &type_void, sizeof(void *));
	if (elements)
		return type_create_array(
			arena,
			is_text && !star ? character
					 : number_type(arena, field->size / elements, is_signed),
			elements);
	if (star)
		return type_create_pointer(arena, is_text ? character : &type_void, sizeof(void *));
	// A system call's arguments are all listed as unsigned words.
	if (streq(declared, "int ") || streq(declared, "pid_t "))
		return number_type(arena, MIN(field->size, sizeof(int)), true);
	return number_type(arena, field->size, is_signed);
}

// field:char comm[16];	offset:8;	size:16;	signed:0;
static struct tracepoint_field parse_field(struct arena *arena, const char *line)
{
	char *declared = arena_strndup(arena, line, strcspn(line, ";"));
	struct tracepoint_field field = {
		.offset = number_after(line, "offset:"),
		.size = number_after(line, "size:"),
		.is_relative = starts_with(declared, "__rel_loc"),
	};
	field.is_located = field.is_relative || starts_with(declared, "__data_loc");
	uint32_t elements = 0;
	char *bracket = ends_with(declared, "]") ? strrchr(declared, '[') : NULL;
	if (bracket) {
		// Some kernels give the length as the name of a constant.
		elements = number_after(bracket, "[") ?: field.size;
		*bracket = '\0';
	}
	char *name = declared + strlen(declared);
	while (name > declared && !strchr(" *", name[-1]))
		name--;
	field.name = arena_strdup(arena, name);
	*name = '\0';
	field.type = field_type(arena, declared, elements, &field, number_after(line, "signed:"));
	return field;
}

struct error *tracepoint_read(struct arena *arena, const char *name, const struct tracepoint **ret)
{
	AUTO(fd) int tracefs = -1;
	AUTO(buffer) struct buffer text = {0};
	char *path = arena_printf(arena, "events/%s/format", name);
	*strchr(path, ':') = '/';
	TRY(tracefs_open(&tracefs));
	TRY(tracefs_read(tracefs, path, &text));
	struct tracepoint *tracepoint = ARENA_NEW(arena, struct tracepoint);
	tracepoint->id = number_after(buffer_text(&text), "\nID: ");
	AUTO(vec) VEC(struct tracepoint_field) fields = {0};
	for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
		if (!starts_with(line, "\tfield:"))
			continue;
		struct tracepoint_field field = parse_field(arena, line + strlen("\tfield:"));
		// BPF is not given the copies of a system call's strings that ftrace makes.
		bool is_given = !field.is_located || !starts_with(name, "syscalls:");
		if (!starts_with(field.name, "common_") && field.size && is_given)
			vec_push(&fields, field);
	}
	tracepoint->field_count = fields.count;
	if (fields.count)
		tracepoint->fields =
			arena_memdup(arena, fields.items, fields.count * sizeof(*fields.items));
	*ret = tracepoint;
	return NULL;
}
