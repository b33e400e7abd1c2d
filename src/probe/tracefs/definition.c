#include "probe/tracefs/definition.h"

#include "base/map.h"
#include "base/notice.h"
#include "base/util.h"
#include "probe/bind/python_quirk.h"
#include "probe/bind/spec.h"
#include "probe/tracefs/fetcharg.h"

#include <errno.h>

enum { MAX_LINE_LENGTH = 4094, MAX_ARGUMENT_NAME_LENGTH = 32 };

struct definer {
	struct probe_binary *binary;
	bool for_this_host;
	const char *path;
	struct arena arena;
	struct interner events; // each event's name with the names and types of its arguments
	VEC(const char *) event_names;
	struct interner names; // in use
};

static void definer_drop(struct definer *d)
{
	arena_drop(&d->arena);
	interner_drop(&d->events);
	interner_drop(&d->names);
	vec_drop(&d->event_names);
}

static struct error *find_path(struct definer *d)
{
	AUTO(heap) char *path = realpath(object_path(d->binary->object), NULL);
	if (!path)
		return error_from_errno(errno, "cannot find %s", object_path(d->binary->object));
	if (strpbrk(path, " \t\n\v\f\r#"))
		return error_hint(error_create(ERROR_UNSUPPORTED,
					       "tracefs cannot take a path with a blank or a #: %s",
					       path),
				  "make a hard link with a plainer name, or use `truestack trace`");
	d->path = arena_strdup(&d->arena, path);
	return NULL;
}

static const char *argument_name(struct definer *d, const struct column *column, size_t position)
{
	const char *name = column->name;
	if (!spec_is_identifier(name) || strlen(name) > MAX_ARGUMENT_NAME_LENGTH ||
	    starts_with(name, "__probe_"))
		return arena_printf(&d->arena, "value%zu", position + 1);
	return starts_with(name, "common_") ? arena_printf(&d->arena, "_%.31s", name) : name;
}

static struct fetcharg derive(struct definer *d, const struct probe_point *point,
			      const struct column *column)
{
	struct fetcharg argument = fetcharg_derive(d->binary, point, column, &d->arena);
	if (argument.needs_32_bit_kernel && !d->binary->in_kernel) {
		argument.problem =
			"a 64-bit kernel cannot follow a 32-bit pointer that is in memory";
		argument.text = d->for_this_host ? NULL : argument.text;
	}
	if (argument.problem && !column->is_excused)
		notice(NOTICE_WARNING, "%s of %s%s: %s", column->name, point->label,
		       argument.text ? "" : " is left out", argument.problem);
	return argument;
}

static void put_arguments(struct definer *d, const struct probe_point *point, struct buffer *text,
			  struct buffer *signature)
{
	for (size_t i = 0, given = 0; i < point->arguments.count; i++) {
		const struct column *column = &point->arguments.items[i];
		struct fetcharg argument = derive(d, point, column);
		if (!argument.text)
			continue;
		if (given++ >= SPEC_MAX_ARGUMENTS) {
			notice(NOTICE_WARNING, "%s of %s is left out: tracefs takes %d arguments",
			       column->name, point->label, SPEC_MAX_ARGUMENTS);
			continue;
		}
		const char *name = argument_name(d, column, i);
		buffer_printf(text, " %s=%s", name, argument.text);
		buffer_printf(signature, " %s%s", name, strrchr(argument.text, ':'));
	}
}

static const char *event_name(struct definer *d, const struct probe_point *point,
			      const char *signature)
{
	const char *stem = arena_printf(&d->arena, "%s/%s", point->group, point->event),
		   *name = stem;
	uint32_t id = intern_string(&d->events, arena_printf(&d->arena, "%s%s", stem, signature));
	if (id < d->event_names.count)
		return d->event_names.items[id];
	uint32_t taken;
	for (unsigned copy = 1; interner_find(&d->names, name, strlen(name), &taken); copy++)
		name = arena_printf(&d->arena, "%s_%u", stem, copy);
	intern_string(&d->names, name);
	return *vec_push(&d->event_names, name);
}

static const char *place_text(struct definer *d, const struct probe_point *point)
{
	uint64_t offset = 0, semaphore = 0;
	if (point->symbol)
		return point->is_return && !point->symbol_offset
			       ? point->symbol
			       : arena_printf(&d->arena, "%s+%lu", point->symbol,
					      point->symbol_offset);
	object_address_to_offset(d->binary->object, point->address, &offset);
	if (!point->semaphore)
		return arena_printf(&d->arena, "%s:0x%lx", d->path, offset);
	object_address_to_offset(d->binary->object, point->semaphore, &semaphore);
	return arena_printf(&d->arena, "%s:0x%lx(0x%lx)", d->path, offset, semaphore);
}

static struct error *define_point(struct definer *d, const struct probe_point *point,
				  struct tracefs_probes *out)
{
	if (point->is_tracepoint)
		return error_hint(error_create(ERROR_FAILED,
					       "%s is a tracepoint, so it needs no "
					       "definition",
					       point->label),
				  "give its name to perf or ftrace as it is");
	if (point->is_return && point->is_go)
		return error_hint(error_create(ERROR_UNSUPPORTED,
					       "%s: the kernel's return probe would crash a Go "
					       "program, whose stacks move",
					       point->label),
				  "`truestack trace` probes the function's exits instead");
	if (point->is_return && !point->symbol)
		notice(NOTICE_WARNING,
		       "the kernel's return probe replaces the return address, which can crash a "
		       "program that throws exceptions, calls longjmp or moves its stacks; "
		       "`truestack trace` is safe there");
	AUTO(buffer) struct buffer arguments = {0}, signature = {0};
	put_arguments(d, point, &arguments, &signature);
	const char *line = arena_printf(&d->arena, "%c:%s %s%s", point->is_return ? 'r' : 'p',
					event_name(d, point, buffer_text(&signature)),
					place_text(d, point), buffer_text(&arguments));
	if (strlen(line) > MAX_LINE_LENGTH)
		return error_create(ERROR_UNSUPPORTED,
				    "the definition of %s has %zu characters, and tracefs takes %d",
				    point->label, strlen(line), MAX_LINE_LENGTH);
	tracefs_probes_add(out, point->symbol, line);
	return NULL;
}

struct error *probe_define(struct probe_binary *binary, const struct probe *probe,
			   bool for_this_host, struct tracefs_probes *out)
{
	AUTO(definer) struct definer d = {binary, for_this_host};
	if (!binary->in_kernel)
		TRY(find_path(&d));
	if (python_quirk_semaphore(binary, probe))
		notice(NOTICE_WARNING, "CPython 3.11 fires function__entry only while "
				       "sdt_python:line is recorded too");
	vec_for_each(earlier, &out->list)
		intern_string(&d.names, earlier->name);
	vec_for_each(point, &probe->points)
		TRY(define_point(&d, point, out));
	return NULL;
}
