// cli/recipe.c: `truestack recipe`, for people who write recipes.
#include "base/util.h"
#include "binary/elf/object.h"
#include "cache/cache.h"
#include "cli/command.h"
#include "cli/printable.h"
#include "lang/recipe/layout_writer.h"
#include "lang/recipe/recipe_set.h"
#include "process/memory.h"
#include "process/process.h"

static const char help[] =
	"usage: truestack recipe check [FILE] [--frame 'FUNC=EXPR']... [-x BINARY... | -p PID]\n"
	"       truestack recipe list\n"
	"       truestack recipe layout -x FILE [-o FILE] TYPE...\n"
	"\n"
	"check binds a recipe to a binary and shows what each name stands for. Without -x it "
	"checks\n"
	"the syntax alone, and without FILE it tries the recipes that `list` shows. Give -x again\n"
	"for each other file that the recipe reads from.\n"
	"list shows the built-in recipes and those in $XDG_CONFIG_HOME/truestack/recipes.\n"
	"layout writes declarations, for use on stripped binaries, from any file that has DWARF.\n"
	"A TYPE is 'struct tag', a typedef's name, or either with the members to keep.\n"
	"\n"
	"options:\n"
	"  -x, --exec FILE          the program, library or object file\n"
	"  -p, --pid PID            check on a running process's files, as live() needs\n"
	"      --frame 'FUNC=EXPR'  check this flag, as record would take it\n"
	"      --capture entry      with --frame, as for record\n"
	"  -o, --output FILE        where layout writes; standard output by default\n"
	"\n"
	"examples:\n"
	"  truestack recipe check toy.recipe -x ./toy\n"
	"  truestack recipe check -x /usr/bin/python3\n"
	"  truestack recipe layout -x toy.o 'struct vm: top' 'struct frame' -o toy.layout\n";

struct settings {
	struct string_list operands, binaries, flags;
	const char *output;
	uint64_t pid;
	bool capture_entry;
};

static void settings_drop(struct settings *settings)
{
	vec_drop(&settings->operands);
	vec_drop(&settings->binaries);
	vec_drop(&settings->flags);
}

static struct error *read_settings(int argc, char **argv, struct settings *settings)
{
	enum { FRAME = OPTION_FIRST_LONG_ONLY, CAPTURE };
	static const struct option options[] = {
		{"exec", required_argument, NULL, 'x'},
		{"pid", required_argument, NULL, 'p'},
		{"output", required_argument, NULL, 'o'},
		{"frame", required_argument, NULL, FRAME},
		{"capture", required_argument, NULL, CAPTURE},
		{0},
	};
	struct option_reader reader = {argc, argv, "x:o:p:", options};
	for (int option, choice; (option = option_next(&reader)) != OPTIONS_END;) {
		if (option == 'o') {
			settings->output = optarg;
		} else if (option == 'p') {
			TRY(option_number("-p", optarg, 1, INT32_MAX, &settings->pid));
		} else if (option == CAPTURE) {
			TRY(option_choice("--capture", optarg, (const char *const[]){"entry", NULL},
					  &choice));
			settings->capture_entry = true;
		} else {
			struct string_list *list = option == 'x'     ? &settings->binaries
						   : option == FRAME ? &settings->flags
								     : &settings->operands;
			vec_push(list, optarg);
		}
	}
	for (char **word = reader.rest; word && *word; word++)
		vec_push(&settings->operands, *word);
	return reader.error;
}

static void print_lines(const struct buffer *text)
{
	AUTO(buffer) struct buffer safe = {0};
	printable_put_lines(&safe, buffer_text(text), "\n");
	if (text->size)
		puts(buffer_text(&safe));
}

struct opened_objects VEC_OF(struct object *);

static void opened_objects_drop(struct opened_objects *objects)
{
	vec_for_each(object, objects)
		object_destroy(*object);
	vec_drop(objects);
}

static void put_hook(const struct hook *hook, struct buffer *out)
{
	static const char *const keywords[] = {[HOOK_FRAMES] = "frames ",
					       [HOOK_STEP] = "step ",
					       [HOOK_SAMPLE] = "",
					       [HOOK_NAMES] = "",
					       [HOOK_TASKS] = ""};
	bool is_once = hook->kind == HOOK_SAMPLE || fetch_program_pauses(&hook->program);
	buffer_printf(out, "%s%s: %zu instructions, run %s\n", keywords[hook->kind], hook->function,
		      hook->program.insns.count,
		      hook->kind == HOOK_NAMES	 ? "once for each function"
		      : hook->kind == HOOK_TASKS ? "from time to time"
		      : is_once			 ? "once for each stack"
						 : "at each frame");
}

// Sets *is_used if a recipe has a use for the file.
static struct error *explain(struct recipe_set *set, struct object *object,
			     struct object_group group, struct live_process live, bool *is_used)
{
	AUTO(buffer) struct buffer report = {0};
	AUTO(binding) struct binding binding = {0};
	recipe_set_explain(set, &report);
	struct error *err = recipe_set_bind(set, object, group, live, &binding);
	recipe_set_explain(set, NULL);
	vec_for_each(hook, &binding.hooks)
		put_hook(hook, &report);
	AUTO(hook_list) struct hook_list others = {0};
	err = err ?: recipe_set_bind_blocks(set, &binding.recipes, "names", object, live, &others);
	err = err ?: recipe_set_bind_blocks(set, &binding.recipes, "tasks", object, live, &others);
	vec_for_each(hook, &others)
		put_hook(hook, &report);
	print_lines(&report);
	fflush(stdout);
	*is_used |= binding.hooks.count || others.count || binding.perf_map_advice;
	if (!err && binding.wants_process)
		err = error_hint(
			error_create(ERROR_FAILED,
				     "a recipe for %s reads its constants from a running process",
				     object_name(object)),
			"check it on one with -p PID");
	return err;
}

static struct error *check_used(struct recipe_set *set, struct object_group group, bool is_used,
				const char *what)
{
	TRY(recipe_set_check_used(set, group));
	return is_used ? NULL
		       : error_create(ERROR_NOT_FOUND, "no recipe gives script frames for %s",
				      what);
}

static struct error *check_binaries(struct recipe_set *set, const struct string_list *paths)
{
	AUTO(cache) struct cache *cache = cache_open();
	AUTO(opened_objects) struct opened_objects objects = {0};
	vec_for_each(path, paths) {
		struct object *object;
		TRY(object_open(HOST_ROOT, *path, &object));
		vec_push(&objects, object);
		cache_attach(cache, object);
	}
	struct object_group group = {objects.items, objects.count};
	bool is_used = false;
	vec_for_each(object, &objects)
		TRY(explain(set, *object, group, (struct live_process){0}, &is_used));
	return check_used(set, group, is_used, paths->items[0]);
}

static struct error *check_process(struct recipe_set *set, pid_t pid)
{
	AUTO(cache) struct cache *cache = cache_open();
	AUTO(modules) struct modules modules = {.cache = cache};
	AUTO(processes) struct processes processes = {.modules = &modules};
	TRY(processes_read(&processes, pid));
	AUTO(vec) struct opened_objects objects = {0};
	AUTO(vec) VEC(uint64_t) biases = {0};
	const struct address_space *space = &processes_find(&processes, pid)->space;
	vec_for_each(mapping, space) {
		const struct module *module = mapping->module;
		if (module && module->object &&
		    address_space_of_module(space, module->number) == mapping) {
			vec_push(&objects, module->object);
			vec_push(&biases, mapping->bias);
		}
	}
	struct object_group group = {objects.items, objects.count};
	AUTO(remote_memory) struct remote_memory memory = {.tid = pid};
	bool is_used = false;
	for (size_t i = 0; i < objects.count; i++) {
		struct live_process live = {.read = remote_memory_read,
					    .context = &memory,
					    .bias = biases.items[i],
					    .is_last_try = true};
		TRY(explain(set, objects.items[i], group, live, &is_used));
	}
	return check_used(set, group, is_used, "that process");
}

static struct error *run_check(const struct settings *settings)
{
	bool is_chosen = settings->operands.count || settings->flags.count;
	if (!is_chosen && !settings->binaries.count && !settings->pid)
		return error_create(ERROR_USAGE, "name a recipe, or a binary with -x");
	AUTO(recipe_set) struct recipe_set *set = recipe_set_create();
	if (!is_chosen)
		recipe_set_add_defaults(set);
	TRY(recipe_set_add_chosen(set, &settings->operands, &settings->flags,
				  &(struct string_list){0}, settings->capture_entry));
	if (settings->pid)
		return check_process(set, (pid_t)settings->pid);
	if (settings->binaries.count)
		return check_binaries(set, &settings->binaries);
	puts("The syntax is right. Add -x BINARY to check the names too.");
	return NULL;
}

static struct error *run_list(const struct settings *settings)
{
	if (settings->operands.count || settings->binaries.count)
		return error_create(ERROR_USAGE, "list takes no arguments");
	AUTO(recipe_set) struct recipe_set *set = recipe_set_create();
	recipe_set_add_defaults(set);
	AUTO(buffer) struct buffer table = {0};
	buffer_printf(&table, "%-12s %-10s %s\n", "RUNTIME", "FROM", "RECOGNISED BY");
	struct recipe_summary recipe;
	for (size_t i = 0; recipe_set_summary(set, i, &recipe); i++)
		buffer_printf(&table, "%-12s %-10s %s\n", recipe.name, recipe.path ?: "built-in",
			      recipe.symbols[0] ? recipe.symbols : "its functions");
	print_lines(&table);
	return NULL;
}

static struct error *run_layout(const struct settings *settings)
{
	if (settings->binaries.count != 1 || !settings->operands.count)
		return error_create(ERROR_USAGE, "layout takes one -x FILE and at least one type");
	AUTO(debuginfo) struct debuginfo *info = NULL;
	TRY(debuginfo_open_types(settings->binaries.items[0], &info));
	AUTO(buffer) struct buffer text = {0};
	TRY(layout_write(info, settings->operands.items, settings->operands.count, &text));
	AUTO(output_file) struct output_file file = {0};
	TRY(output_file_open(settings->output ?: "-", &file));
	TRY(output_file_check_apart(&file, settings->binaries.items[0]));
	fputs(buffer_text(&text), file.stream);
	return output_file_commit(&file);
}

static struct error *run(int argc, char **argv)
{
	static const char *const names[] = {"check", "list", "layout", NULL};
	static struct error *(*const actions[])(const struct settings *) = {run_check, run_list,
									    run_layout};
	if (argc < 2)
		return error_create(ERROR_USAGE, "recipe needs check, list or layout");
	int action;
	TRY(option_choice("recipe", argv[1], names, &action));
	AUTO(settings) struct settings settings = {0};
	TRY(read_settings(argc - 1, argv + 1, &settings));
	return actions[action](&settings);
}

const struct command recipe_command = {.name = "recipe",
				       .summary = "check, list and prepare interpreter recipes",
				       .help = help,
				       .run = run};
