// cli/list.c: `truestack list`, which shows what can be probed.
#include "base/map.h"
#include "base/util.h"
#include "binary/symbols/kallsyms.h"
#include "cli/command.h"
#include "cli/printable.h"
#include "cli/probed_file.h"
#include "probe/bind/tracepoint.h"
#include "probe/bind/values/sdt_bind.h"

#include <fnmatch.h>

static const char help[] = "usage: truestack list (-x BINARY | -k) [GLOB]\n"
			   "\n"
			   "Shows what can be probed: SDT markers with their sites, semaphores and "
			   "argument types, and\n"
			   "functions, with their parameters where there is debuginfo.\n"
			   "\n"
			   "  -x, --exec BINARY  a program or library\n"
			   "  -k, --kernel       the running kernel's tracepoints and functions\n"
			   "\n"
			   "examples:\n"
			   "  truestack list -x /usr/bin/python3 'sdt_*'\n"
			   "  truestack list -x ./server 'parse_*'\n"
			   "  truestack list -k 'sched:*'\n";

struct listing {
	struct probe_binary *binary;
	const char *glob;
	struct arena arena;
	struct buffer line;
	size_t line_count;
	struct map described; // by a hash of their names, the functions that debuginfo gave
	VEC(const char *) functions;
};

static void listing_drop(struct listing *l)
{
	arena_drop(&l->arena);
	buffer_drop(&l->line);
	map_drop(&l->described);
	vec_drop(&l->functions);
}

static bool is_wanted(const struct listing *l, const char *name)
{
	return streq(l->glob, name) || fnmatch(l->glob, name, 0) == 0;
}

static void print_line(struct listing *l)
{
	printable_print(l->line.data, l->line.size);
	buffer_truncate(&l->line, 0);
	l->line_count++;
}

static int compare_notes(const void *left, const void *right)
{
	const struct sdt_note *a = left, *b = right;
	return strcmp(a->provider, b->provider) ?: strcmp(a->name, b->name) ?: COMPARE(a->address, b->address);
}

static void print_site(struct listing *l, const struct sdt_note *note,
		       const struct sdt_arguments *arguments)
{
	struct symbol symbol;
	buffer_printf(&l->line, "    0x%lx", note->address);
	if (object_symbol_at(l->binary->object, note->address, &symbol)) {
		AUTO(heap) char *name = symbol_display_name(symbol.name);
		buffer_printf(&l->line, " in %s", name);
	}
	if (note->semaphore)
		buffer_printf(&l->line, ", semaphore 0x%lx", note->semaphore);
	if (*note->arguments)
		buffer_printf(&l->line, ": %s", note->arguments);
	print_line(l);
	for (size_t i = 0; i < arguments->count; i++) {
		if (!arguments->items[i].problem)
			continue;
		buffer_printf(&l->line, "        arg%zu cannot be read: %s", i + 1,
			      arguments->items[i].problem);
		print_line(l);
	}
}

static void list_markers(struct listing *l)
{
	AUTO(vec) struct sdt_notes notes = {0};
	vec_append(&notes, probe_binary_notes(l->binary)->items,
		   probe_binary_notes(l->binary)->count);
	vec_sort(&notes, compare_notes);
	const char *previous = "";
	vec_for_each(note, &notes) {
		const char *name = arena_printf(&l->arena, "sdt_%s:%s", note->provider, note->name);
		if (!is_wanted(l, name) && !is_wanted(l, name + strlen("sdt_")) &&
		    !is_wanted(l, note->name))
			continue;
		struct sdt_arguments arguments;
		sdt_arguments_bind(l->binary, note, &l->arena, &arguments);
		if (!streq(name, previous)) {
			buffer_printf(&l->line, "%s(", name);
			for (size_t i = 0; i < arguments.count; i++)
				buffer_printf(&l->line, "%s%s arg%zu", i ? ", " : "",
					      sdt_argument_type(&arguments.items[i], &l->arena),
					      i + 1);
			buffer_putc(&l->line, ')');
			print_line(l);
		}
		previous = name;
		print_site(l, note, &arguments);
	}
}

static struct error *list_tracepoints(struct listing *l)
{
	AUTO(vec) struct event_names names = {0};
	TRY(tracepoint_names(&l->arena, &names));
	vec_for_each(name, &names) {
		const struct tracepoint *tracepoint;
		if (!is_wanted(l, *name) && !is_wanted(l, strchr(*name, ':') + 1))
			continue;
		TRY(tracepoint_read(&l->arena, *name, &tracepoint));
		buffer_printf(&l->line, "%s(", *name);
		for (size_t i = 0; i < tracepoint->field_count; i++) {
			buffer_puts(&l->line, i ? ", " : "");
			type_spell(tracepoint->fields[i].type, tracepoint->fields[i].name,
				   &l->line);
		}
		buffer_putc(&l->line, ')');
		print_line(l);
	}
	return NULL;
}

static const char *describe(struct listing *l, const struct function *function)
{
	const struct function_signature *signature = function_signature(function);
	AUTO(buffer) struct buffer text = {0};
	buffer_printf(&text, "%s(", function->name);
	for (size_t i = 0; i < signature->parameter_count; i++) {
		buffer_puts(&text, i ? ", " : "");
		type_spell(signature->parameters[i].type, signature->parameters[i].name, &text);
	}
	buffer_puts(&text, !signature->is_variadic	? ")"
			   : signature->parameter_count ? ", ...)"
							: "...)");
	if (signature->result && type_resolve(signature->result)->kind != TYPE_VOID)
		buffer_printf(&text, " -> %s", type_text(signature->result, &l->arena));
	return arena_strdup(&l->arena, text.data);
}

static void gather_functions(struct listing *l)
{
	struct object *object = l->binary->object;
	AUTO(vec) struct function_list functions = {0};
	if (probe_binary_debuginfo(l->binary))
		debuginfo_find_functions(l->binary->info, l->glob, &functions);
	vec_for_each(function, &functions) {
		vec_push(&l->functions, describe(l, *function));
		map_slot(&l->described, hash_string((*function)->name), NULL);
	}
	bool is_bare = probe_binary_is_bare_kernel(l->binary);
	const struct kallsyms *table = is_bare ? probe_binary_kallsyms(l->binary) : NULL;
	for (size_t i = 0; i < (table ? kallsyms_count(table) : object_symbol_count(object)); i++) {
		struct symbol symbol = table ? (struct symbol){kallsyms_symbol(table, i).name}
					     : object_symbol(object, i);
		if (symbol.kind != SYMBOL_FUNCTION || starts_with(symbol.name, "__pfx_"))
			continue;
		AUTO(heap) char *name = symbol_display_name(symbol.name);
		if (is_wanted(l, name) && !map_find(&l->described, hash_string(name)))
			vec_push(&l->functions, arena_strdup(&l->arena, name));
	}
}

static int compare_texts(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void list_functions(struct listing *l)
{
	gather_functions(l);
	vec_sort(&l->functions, compare_texts);
	for (size_t i = 0; i < l->functions.count; i++) {
		if (i && streq(l->functions.items[i], l->functions.items[i - 1]))
			continue;
		buffer_puts(&l->line, l->functions.items[i]);
		print_line(l);
	}
}

static struct error *take_glob(const char *word, const char **glob)
{
	if (*glob)
		return error_create(ERROR_USAGE, "give one pattern, in quotes, not also '%s'",
				    word);
	*glob = word;
	return NULL;
}

static struct error *read_options(int argc, char **argv, struct probed_file *file,
				  const char **glob)
{
	static const struct option long_options[] = {
		{"exec", required_argument, NULL, 'x'}, {"kernel", no_argument, NULL, 'k'}, {0}};
	struct option_reader reader = {argc, argv, "x:k", long_options};
	for (int option; (option = option_next(&reader)) != OPTIONS_END;) {
		if (option == 'x')
			file->name = optarg;
		else if (option == 'k')
			file->in_kernel = true;
		else
			TRY(take_glob(optarg, glob));
	}
	TRY(reader.error);
	for (char **word = reader.rest; word && *word; word++)
		TRY(take_glob(*word, glob));
	return file->name || file->in_kernel ? NULL
					     : error_create(ERROR_USAGE, "give -x BINARY or -k");
}

static struct error *run_list(int argc, char **argv)
{
	AUTO(probed_file) struct probed_file file = {0};
	const char *glob = NULL;
	TRY(read_options(argc, argv, &file, &glob));
	TRY(probed_file_open(&file));
	AUTO(listing) struct listing l = {&file.binary, glob ?: "*"};
	if (!file.name)
		TRY(list_tracepoints(&l));
	list_markers(&l);
	const char *colon = strchr(l.glob, ':');
	if (!colon || colon[1] == ':')
		list_functions(&l);
	if (!l.line_count && glob)
		return error_create(ERROR_NOT_FOUND, "nothing in %s matches '%s'",
				    file.name ?: "the kernel", glob);
	return NULL;
}

const struct command list_command = {.name = "list",
				     .summary = "show the markers and functions that can be probed",
				     .help = help,
				     .run = run_list};
