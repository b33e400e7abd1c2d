#include "probe/bind/bind.h"

#include "base/notice.h"
#include "base/util.h"
#include "binary/elf/attachment.h"
#include "probe/bind/stored.h"
#include "probe/bind/tracepoint.h"
#include "probe/bind/values/column.h"

#include <ctype.h>

enum { MAX_EVENT_NAME_LENGTH = 56 }; // the kernel takes 63, and a number may be added

// How one of the user's expressions has fared, over all sites.
struct verdict {
	struct error *first_failure;
	size_t failures;
};

struct probe_binder {
	struct probe_binary *binary;
	const struct spec *spec;
	const struct probe_query *query;
	struct probe *probe;
	VEC(struct verdict) verdicts;
	// These two are about the site that is being bound.
	size_t next_verdict;
	bool keeps_value;
};

static void binder_drop(struct probe_binder *b)
{
	vec_for_each(verdict, &b->verdicts)
		error_destroy(verdict->first_failure);
	vec_drop(&b->verdicts);
}

// Consumes err, and returns whether there was none.
static bool judge(struct probe_binder *b, struct error *err)
{
	if (b->next_verdict == b->verdicts.count)
		vec_push(&b->verdicts, (struct verdict){0});
	struct verdict *verdict = &b->verdicts.items[b->next_verdict++];
	if (err && !verdict->failures++)
		verdict->first_failure = err;
	else
		error_destroy(err);
	return !err;
}

static void add_column(struct probe_binder *b, struct columns *columns, struct column column)
{
	const char *stem = column.name;
	for (size_t i = 0, copies = 1; i < columns->count; i++) {
		if (streq(columns->items[i].name, column.name)) {
			column.name = arena_printf(&b->probe->arena, "%s_%zu", stem, ++copies);
			i = SIZE_MAX; // and look again
		}
	}
	vec_push(columns, column);
}

// Groups of arguments

static void add_named(struct probe_binder *b, struct probe_scope *scope, const char *name,
		      const char *expression, struct columns *columns)
{
	struct written written = {b->spec, {name, expression}};
	struct column column;
	if (!succeeded(column_of_value(scope, &written, b->probe, &column))) {
		column_of_nothing(false, &column);
		column.is_excused = false;
	}
	add_column(b, columns, column);
}

static void add_register(struct probe_binder *b, struct probe_scope *scope, unsigned number,
			 struct columns *columns)
{
	const char *name = scope->context.arch->register_names[number];
	add_named(b, scope, name, arena_printf(scope->arena, "%%%s", name), columns);
}

static struct error *add_argument_registers(struct probe_binder *b, struct probe_scope *scope,
					    struct columns *columns)
{
	const uint8_t *numbers;
	size_t count = probe_scope_argument_registers(scope, &numbers);
	if (!scope->site->is_entry || scope->is_return)
		return error_hint(error_create(ERROR_FAILED,
					       "$regparams has a meaning only at a "
					       "function's entry, and not in an inlined copy"),
				  "$regs gives all the registers, anywhere");
	if (!count)
		return error_hint(error_create(ERROR_FAILED,
					       "i386 user code passes no arguments in registers"),
				  "use $arg1, $arg2 and so on, which read the stack");
	if (scope->context.arch->has_regparm)
		notice(NOTICE_WARNING,
		       "in the i386 kernel, 64-bit arguments and those of asmlinkage "
		       "functions do not map to ax, dx and cx");
	for (size_t i = 0; i < count; i++)
		add_register(b, scope, numbers[i], columns);
	return NULL;
}

static void add_event_arguments(struct probe_binder *b, struct probe_scope *scope,
				struct columns *columns)
{
	const struct tracepoint *tracepoint = scope->site->tracepoint;
	size_t count = tracepoint ? tracepoint->field_count : scope->marker.count;
	for (size_t i = 0; i < count; i++) {
		const char *name = tracepoint ? tracepoint->fields[i].name
					      : arena_printf(scope->arena, "arg%zu", i + 1);
		add_named(b, scope, name, name, columns);
	}
}

static struct error *add_variables(struct probe_binder *b, struct probe_scope *scope,
				   const char *group, struct columns *columns)
{
	const struct function *function = scope->site->function;
	bool with_locals = streq(group, "$vars") && !scope->is_return;
	if (!function) {
		struct error *err = error_create(
			ERROR_UNSUPPORTED, "%s promises names, and there is no debuginfo for %s",
			group, scope->site->name);
		err = error_hint(err,
				 "$regparams gives the argument registers, and $arg1, $arg2... "
				 "go by the calling convention");
		return object_hint_cache_add(b->binary->object, err, NULL, NULL);
	}
	if (with_locals && debuginfo_format(b->binary->info) != DEBUGINFO_DWARF)
		return object_hint_cache_add(
			b->binary->object,
			error_create(ERROR_UNSUPPORTED,
				     "$vars needs DWARF debuginfo; $params does not"),
			"--probe", b->spec->text);
	AUTO(vec) struct variable_list variables = {0};
	function_variables(function, scope->context.pc, &variables);
	vec_for_each(each, &variables) {
		const struct variable *variable = *each;
		// Compilers name what the source does not: in Go, ~p0 is a blank parameter.
		if (variable->name && spec_is_identifier(variable->name) &&
		    (variable->is_parameter || with_locals))
			add_named(b, scope, variable->name, variable->name, columns);
	}
	return NULL;
}

static bool is_group(const char *expression)
{
	return streq(expression, "$params") || streq(expression, "$vars") ||
	       streq(expression, "$regparams") || streq(expression, "$regs");
}

static struct error *add_group(struct probe_binder *b, struct probe_scope *scope,
			       const struct spec_argument *argument, struct columns *columns)
{
	const char *group = argument->expression;
	if (argument->name || argument->type.format)
		return error_create(ERROR_USAGE,
				    "%s is many arguments, so it takes no name or type", group);
	if (streq(group, "$regparams"))
		return add_argument_registers(b, scope, columns);
	if (streq(group, "$regs") && scope->site->tracepoint)
		return error_create(ERROR_FAILED, "a tracepoint has fields, and no registers");
	if (streq(group, "$regs"))
		for (unsigned i = 0; i < scope->context.arch->register_count; i++)
			add_register(b, scope, i, columns);
	else if (b->spec->kind == SPEC_EVENT)
		add_event_arguments(b, scope, columns);
	else
		return add_variables(b, scope, group, columns);
	return NULL;
}

// From the cache, arguments come bound, and their expressions mean nothing here.
static const struct spec *aliases_of(const struct probe_binder *b, const struct probe_scope *scope)
{
	static const struct spec none;
	return scope->bound ? &none : b->spec;
}

static void add_arguments(struct probe_binder *b, struct probe_scope *scope,
			  const struct spec *spec, struct columns *columns)
{
	vec_for_each(argument, &spec->arguments) {
		struct written written = {spec, *argument,
					  spec == b->spec ? NULL : aliases_of(b, scope)};
		struct column column;
		struct error *err;
		if (is_group(argument->expression)) {
			err = add_group(b, scope, argument, columns);
			judge(b, err ? spec_underline(spec, argument->span, err) : NULL);
			continue;
		}
		bool is_bucket = spec == &b->query->bucket;
		if (!is_bucket)
			err = column_of_value(scope, &written, b->probe, &column);
		else if (b->query->keeps_value)
			err = column_of_measure(scope, &written, b->probe, &column);
		else
			err = column_of_bucket(scope, &written, b->probe, &column);
		if (!judge(b, err))
			column_of_nothing(false, &column);
		else if (is_bucket)
			b->keeps_value = b->query->keeps_value;
		add_column(b, columns, column);
	}
}

static void add_filter(struct probe_binder *b, struct probe_scope *scope, struct probe_point *point)
{
	const char *text = b->query->filter;
	struct written written = {.argument.expression = text, .aliases = aliases_of(b, scope)};
	struct column column;
	if (!judge(b, column_of_condition(scope, &written, b->probe, &column)))
		column_of_nothing(true, &column);
	point->filter = column.program;
}

static enum span_role span_role_of(const struct probe_binder *b)
{
	return b->spec == b->query->since ? SPAN_STARTS : b->query->since ? SPAN_ENDS : SPAN_NONE;
}

static void add_query(struct probe_binder *b, struct probe_scope *scope, struct probe_point *point)
{
	point->span = span_role_of(b);
	if (point->span == SPAN_STARTS)
		return;
	b->keeps_value = false;
	add_arguments(b, scope, &b->query->keys, &point->keys);
	add_arguments(b, scope, &b->query->bucket, &point->keys);
	point->keeps_value = b->keeps_value;
	if (b->query->filter)
		add_filter(b, scope, point);
}

// Names

// A name that tracefs accepts: an identifier of limited length.
static const char *plain_name(struct arena *arena, const char *prefix, const char *name,
			      const char *suffix)
{
	AUTO(buffer) struct buffer plain = {0};
	buffer_puts(&plain, !*prefix && isdigit((unsigned char)*name) ? "at_" : prefix);
	for (; *name && plain.size + strlen(suffix) < MAX_EVENT_NAME_LENGTH; name++)
		buffer_putc(&plain, isalnum((unsigned char)*name) ? *name : '_');
	return arena_printf(arena, "%s%s", buffer_text(&plain), suffix);
}

static void name_point(struct probe_binder *b, const struct probe_site *site,
		       struct probe_point *point)
{
	struct arena *arena = &b->probe->arena;
	const struct spec *spec = b->spec;
	const char *file = object_name(b->binary->object);
	const char *suffix = spec->kind == SPEC_OFFSET ? arena_printf(arena, "+%lu", spec->number)
			     : point->is_return	       ? "%return"
						       : "";
	point->label = arena_printf(arena, "%s%s", site->name, suffix);
	point->event = point->is_return ? plain_name(arena, "", site->name, "__return")
					: plain_name(arena, "", point->label, "");
	point->group = b->binary->in_kernel
			       ? "probe"
			       : plain_name(arena, "probe_",
					    arena_strndup(arena, file, strcspn(file, ".-")), "");
	if (site->note) {
		point->group = plain_name(arena, "sdt_", site->note->provider, "");
		point->event = plain_name(arena, "", site->note->name, "");
	}
	if (spec->event)
		point->label = point->event = arena_strdup(arena, spec->event);
	if (spec->group) {
		point->group = arena_strdup(arena, spec->group);
		point->label = arena_printf(arena, "%s:%s", spec->group, spec->event);
	}
}

// Points

// The kernel adds to whatever is there, so anything but a counter in the file's data is refused.
static uint64_t usable_semaphore(const struct object *object, const struct probe_site *site)
{
	uint64_t address = site->note->semaphore;
	if (!address || semaphore_is_valid(object, address))
		return address;
	notice(NOTICE_WARNING,
	       "%s may never fire: its note is malformed, with a semaphore at %#lx, which is not "
	       "in the file's writable data",
	       site->name, address);
	return 0;
}

static void bind_site(struct probe_binder *b, const struct probe_site *site)
{
	AUTO(arena) struct arena arena = {0};
	struct probe_scope scope;
	probe_scope_init(&scope, b->binary, site, b->spec->kind == SPEC_RETURN, &arena);
	scope.ends_span = span_role_of(b) == SPAN_ENDS;
	struct probe_point point = {
		.address = site->tracepoint ? site->tracepoint->id : site->address,
		.semaphore = site->note ? usable_semaphore(b->binary->object, site) : 0,
		.symbol = site->symbol ? arena_strdup(&b->probe->arena, site->symbol) : NULL,
		.symbol_offset = site->symbol_offset,
		.is_return = scope.is_return,
		.is_tracepoint = site->tracepoint,
		.is_go = scope.is_go,
	};
	struct code code;
	if (scope.is_go && site->is_entry &&
	    probe_binary_code_around(b->binary, site->address, &code))
		point.address = code.arch->after_go_stack_check(&code);
	name_point(b, site, &point);

	b->next_verdict = 0;
	if (b->spec->kind == SPEC_EVENT && !b->spec->arguments.count && !b->query->keys.text &&
	    !b->query->bucket.text)
		add_event_arguments(b, &scope, &point.arguments);
	add_arguments(b, &scope, b->spec, &point.arguments);
	add_query(b, &scope, &point);
	vec_push(&b->probe->points, point);
}

static struct error *give_verdicts(struct probe_binder *b)
{
	size_t count = b->probe->points.count;
	vec_for_each(verdict, &b->verdicts)
		if (verdict->failures == count)
			return TAKE(verdict->first_failure);
	vec_for_each(verdict, &b->verdicts)
		if (verdict->failures)
			notice_error(error_wrap(TAKE(verdict->first_failure),
						"at %zu of the %zu places of %s", verdict->failures,
						count, b->spec->name));
	if (!object_is_intact(b->binary->object))
		return error_create(ERROR_FAILED, "%s changed while it was being read",
				    object_path(b->binary->object));
	return NULL;
}

static struct error *bind_anew(struct probe_binary *binary, const struct spec *spec,
			       const struct probe_query *query, bool prefers_index,
			       struct probe *ret)
{
	AUTO(binder) struct probe_binder b = {binary, spec, query, ret};
	AUTO(probe_sites) struct probe_sites sites = {0};
	probe_drop(ret);
	probe_binary_prefer_index(binary, prefers_index);
	TRY(probe_sites_find(binary, spec, &sites));
	vec_for_each(site, &sites.list)
		bind_site(&b, site);
	return give_verdicts(&b);
}

static struct error *bind_stored(struct probe_binary *binary, const struct spec *spec,
				 const struct probe_query *query, struct probe *ret)
{
	AUTO(binder) struct probe_binder b = {binary, spec, query, ret};
	TRY(stored_probe_load(binary, spec, ret));
	vec_for_each(point, &ret->points) {
		AUTO(arena) struct arena arena = {0};
		struct probe_site site = {point->label, point->address};
		struct probe_scope scope;
		probe_scope_init(&scope, binary, &site, point->is_return, &arena);
		scope.bound = &point->arguments;
		scope.ends_span = span_role_of(&b) == SPAN_ENDS;
		b.next_verdict = 0;
		add_query(&b, &scope, point);
	}
	struct error *err = give_verdicts(&b);
	return err ? error_hint(err, "the probe comes from the cache, so its options can use its "
				     "arguments by name, and no other variable")
		   : NULL;
}

static bool has_dwarf(struct probe_binary *binary)
{
	probe_binary_prefer_index(binary, false);
	return probe_binary_debuginfo(binary) && debuginfo_format(binary->info) == DEBUGINFO_DWARF;
}

struct error *probe_bind(struct probe_binary *binary, const struct spec *spec,
			 const struct probe_query *query, struct probe *ret)
{
	*ret = (struct probe){0};
	bool is_stored = stored_probe_exists(binary->object, spec) && !has_dwarf(binary);
	AUTO(error)
	struct error *stored_err = is_stored ? bind_stored(binary, spec, query, ret) : NULL;
	if (is_stored && !stored_err)
		return NULL;
	bool at_entry = spec->kind == SPEC_ENTRY || spec->kind == SPEC_RETURN;
	AUTO(error) struct error *err = bind_anew(binary, spec, query, at_entry, ret);
	bool used_index = binary->info && debuginfo_format(binary->info) == DEBUGINFO_INDEX;
	if (err && used_index && has_dwarf(binary))
		return bind_anew(binary, spec, query, false, ret);
	return err && stored_err ? TAKE(stored_err) : TAKE(err);
}
