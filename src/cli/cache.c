#include "cli/command.h"

#include "arch/host.h"
#include "base/map.h"
#include "base/notice.h"
#include "binary/debuginfo/debuginfo.h"
#include "binary/elf/attachment.h"
#include "cache/bundle.h"
#include "cache/manage.h"
#include "cli/printable.h"
#include "lang/recipe/recipe_set.h"
#include "lang/recipe/stored_hooks.h"
#include "probe/bind/stored.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/btf.h>

static const char help[] =
	"Usage: truestack cache add BINARY... [--frame F=EXPR] [--recipe FILE] [--probe SPEC]\n"
	"       truestack cache list [-v]\n"
	"       truestack cache export -o FILE [BINARY | ID]...\n"
	"       truestack cache import FILE...\n"
	"       truestack cache prune [BINARY | ID]...\n"
	"\n"
	"Analyses debuginfo once, for use on hosts that have only the stripped binary.\n"
	"\n"
	"  add      store the names, lines, parameters, types and unwind table of a program,\n"
	"           a library, a debug file, a vmlinux or a kernel's BTF\n"
	"  list     show what is stored\n"
	"  export   pack the named entries, or else all added ones, into a bundle\n"
	"  import   add the entries of a bundle (- is standard input)\n"
	"  prune    remove the named entries, or else all automatic ones\n"
	"\n"
	"Options:\n"
	"  --frame F=EXPR    add: also store this, bound to the file (repeatable)\n"
	"  --recipe FILE     add: the same for a recipe (repeatable)\n"
	"  --tag KEY=F:EXPR  add: the same for a tag (repeatable)\n"
	"  --probe SPEC      add: the same for a probe on a line or a local (repeatable)\n"
	"  --build-id ID     add: the kernel that a BTF file describes, or `running`\n"
	"  -o, --output FILE export: the bundle to write (- is standard output)\n"
	"  -v, --verbose     list: also show each entry's sections\n"
	"\n"
	"The cache is $TRUESTACK_CACHE_DIR, else $XDG_CACHE_HOME/truestack, else\n"
	"~/.cache/truestack. $TRUESTACK_CACHE_SIZE bounds its automatic part (default 512M).\n"
	"\n"
	"Examples:\n"
	"  build$ truestack cache add ./server --frame 'execute_fn=fn->name'\n"
	"  build$ truestack cache export -o server.bundle ./server\n"
	"  prod$  truestack cache import server.bundle\n"
	"  prod$  truestack trace -x ./server 'handle $params req->user->id' -p 1234\n";

#define RUNNING_KERNEL_BTF "/sys/kernel/btf/vmlinux"
#define MAX_BUNDLE_SIZE (4ULL << 30)

enum { ID_PREFIX_LEAST = 8, MAX_BTF_SIZE = 256 << 20 };
enum {
	OPTION_FRAME = OPTION_FIRST_LONG_ONLY,
	OPTION_TAG,
	OPTION_RECIPE,
	OPTION_PROBE,
	OPTION_BUILD_ID
};

struct cache_request {
	struct string_list operands, frames, tags, recipes, probes;
	const char *output, *build_id;
	bool is_verbose;
};

static void request_drop(struct cache_request *request)
{
	vec_drop(&request->operands);
	vec_drop(&request->frames);
	vec_drop(&request->tags);
	vec_drop(&request->recipes);
	vec_drop(&request->probes);
}

static bool is_btf(const char *path)
{
	AUTO(fd) int fd = -1;
	uint16_t magic;
	return succeeded(file_open_regular(HOST_ROOT, path, &fd)) &&
	       read(fd, &magic, sizeof(magic)) == sizeof(magic) && magic == BTF_MAGIC;
}

// BTF does not say which build it describes.
static struct error *open_kernel_of_btf(const char *path, const char *id, struct object **ret)
{
	if (id ? streq(id, "running") : streq(path, RUNNING_KERNEL_BTF))
		return object_open_kernel(ret);
	if (!id || !is_valid_id(id))
		return error_hint(
			error_create(ERROR_USAGE, "%s is BTF, which needs its kernel's build id",
				     path),
			"give it in lower-case hex as --build-id ID, or say --build-id running");
	*ret = object_create_absent(id, OBJECT_KERNEL_PATH, &(struct object_layout){ARCH_HOST});
	return NULL;
}

static struct error *open_to_add(const char *path, const char *id, struct object **ret)
{
	if (!is_btf(path))
		return id ? error_create(ERROR_USAGE, "--build-id is only for a BTF file")
			  : object_open(HOST_ROOT, path, ret);
	AUTO(object) struct object *kernel = NULL;
	TRY(open_kernel_of_btf(path, id, &kernel));
	AUTO(debuginfo) struct debuginfo *trial = NULL;
	TRY(debuginfo_open_btf(path, NULL, &trial));
	AUTO(buffer) struct buffer btf = {0};
	TRY(file_read(path, MAX_BTF_SIZE, &btf));
	object_attach(kernel, ATTACHMENT_BTF, btf.data, btf.size);
	*ret = TAKE(kernel);
	return NULL;
}

static void attach_hooks(void *object, const char *name, const char *label, const void *data,
			 size_t size)
{
	object_attach(object, name, data, size);
	notice(NOTICE_INFO, "bound %s", label);
}

// The recipes in the user's folder are bound too, since a run here would have used them.
static struct error *attach_bindings(struct object *object, const struct cache_request *request)
{
	AUTO(recipe_set) struct recipe_set *recipes = recipe_set_create();
	recipe_set_add_defaults(recipes);
	TRY(recipe_set_add_chosen(recipes, &request->recipes, &request->frames, &request->tags,
				  false));
	TRY(recipe_set_export(recipes, object, attach_hooks, object));
	vec_for_each(spec, &request->probes)
		TRY(stored_probe_add(object, *spec));
	return NULL;
}

static struct error *check_binding(struct object *object, const char *name, const void *data,
				   size_t size)
{
	return starts_with(name, ATTACHMENT_PROBE) ? stored_probe_check(object, data, size)
						   : stored_hooks_check(object, data, size);
}

static struct error *add_file(struct cache *cache, const char *path,
			      const struct cache_request *request)
{
	AUTO(object) struct object *object = NULL;
	TRY(open_to_add(path, request->build_id, &object));
	cache_prepare_to_add(cache, object);
	TRY(attach_bindings(object, request));
	struct error *err = cache_add(cache, object);
	if (err)
		return error_wrap(err, "cannot add %s", path);
	notice(NOTICE_INFO, "added %s, id %s", path, object_id(object));
	if (object_has_bytes(object) && object_grade(object) < GRADE_BTF &&
	    !object_is_cache_only(object))
		notice(NOTICE_WARNING,
		       "%s has no debuginfo, so its entry has no lines, parameters or types\n"
		       "add the unstripped file or the debug file too, to upgrade the entry",
		       path);
	return NULL;
}

static struct error *run_add(struct cache *cache, const struct cache_request *request)
{
	if (!request->operands.count)
		return error_create(ERROR_USAGE, "cache add needs a BINARY");
	vec_for_each(path, &request->operands)
		TRY(add_file(cache, *path, request));
	return NULL;
}

static const char *size_text(uint64_t size, char text[static 16])
{
	static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
	double value = (double)size;
	size_t unit = 0;
	for (; value >= 1024 && unit + 1 < ARRAY_SIZE(units); unit++)
		value /= 1024;
	snprintf(text, 16, "%.*f %s", unit && value < 100, value, units[unit]);
	return text;
}

static void print_item(struct cache_item *item, bool is_verbose)
{
	static const char *const grades[] = {"stripped", "symbols", "BTF", "DWARF"};
	const struct entry *entry = &item->stored.entry;
	bool is_damaged = item->problem != NULL;
	vec_for_each(section, &entry->sections)
		is_damaged |= !section_is_sound(section);
	file_map_trim(&item->stored.map);
	char size[16], date[32] = "";
	struct tm local;
	if (localtime_r(&item->file.last_use.tv_sec, &local))
		strftime(date, sizeof(date), "%F %R", &local);
	printf("%-40s  %-9s  %-9s  %9s  %-16s  ", item->file.id,
	       item->is_added ? "added" : "automatic",
	       is_damaged ? "(damaged)" : grades[entry_grade(entry)],
	       size_text(item->file.size, size), date);
	const char *note = item->problem ? item->problem->message : entry->path;
	printable_print(note, strcspn(note, item->problem ? "\n" : ""));
	vec_for_each(section, &entry->sections) {
		if (!is_verbose)
			break;
		printf("%53s%-9s  %9s  ", "",
		       section_is_sound(section) ? grades[section->grade] : "(damaged)",
		       size_text(section->bytes.size, size));
		printable_print(section->name, strlen(section->name));
	}
}

static struct error *run_list(struct cache *cache, const struct cache_request *request)
{
	if (request->operands.count)
		return error_create(ERROR_USAGE, "cache list takes no operands");
	AUTO(cache_items) struct cache_items items = {0};
	TRY(cache_list(cache, &items));
	if (!items.count) {
		notice(NOTICE_INFO, "the cache is empty");
		return NULL;
	}
	printf("%-40s  %-9s  %-9s  %9s  %-16s  %s\n", "ID", "KIND", "MADE FROM", "SIZE",
	       "LAST USED", "FILE");
	uint64_t totals[2] = {0};
	vec_for_each(item, &items) {
		print_item(item, request->is_verbose);
		totals[item->is_added] += item->file.size;
	}
	char sizes[3][16];
	fflush(stdout);
	notice(NOTICE_INFO, "%s added, and %s automatic of at most %s",
	       size_text(totals[true], sizes[0]), size_text(totals[false], sizes[1]),
	       size_text(cache_size_limit(cache), sizes[2]));
	return NULL;
}

static bool is_named(const struct cache_item *item, const char *name)
{
	const char *path = item->stored.entry.path;
	return streq(item->file.id, name) || (path && streq(path, name)) ||
	       (strlen(name) >= ID_PREFIX_LEAST && starts_with(item->file.id, name));
}

// A name is a file, or else an id, the start of one, or the path that `cache list` shows.
// The caller frees *ret.
static struct error *id_of(const struct cache_items *items, const char *name, char **ret)
{
	if (access(name, F_OK) == 0) {
		AUTO(object) struct object *object = NULL;
		TRY(open_to_add(name, NULL, &object));
		*ret = xstrdup(object_id(object));
		return NULL;
	}
	const char *id = NULL;
	vec_for_each(item, items) {
		if (!is_named(item, name))
			continue;
		if (id && !streq(id, item->file.id))
			return error_hint(error_create(ERROR_FAILED, "%s could mean %s or %s", name,
						       id, item->file.id),
					  "name one by its id");
		id = item->file.id;
	}
	if (!id)
		return error_hint(error_create(ERROR_NOT_FOUND,
					       "%s is neither a file nor in the cache", name),
				  "`truestack cache list` shows the ids");
	*ret = xstrdup(id);
	return NULL;
}

static bool has_entry(const struct cache_items *items, const char *id, bool must_be_added)
{
	vec_for_each(item, items)
		if (streq(item->file.id, id) && (item->is_added || !must_be_added))
			return true;
	return false;
}

static struct error *choose_exports(struct cache *cache, const struct cache_request *request,
				    struct interner *ids)
{
	AUTO(cache_items) struct cache_items items = {0};
	TRY(cache_list(cache, &items));
	vec_for_each(name, &request->operands) {
		AUTO(heap) char *id = NULL;
		TRY(id_of(&items, *name, &id));
		if (!has_entry(&items, id, true) && access(*name, F_OK) < 0)
			return error_hint(error_create(ERROR_NOT_FOUND,
						       "%s has only an automatic entry", *name),
					  "run `truestack cache add` on its file first");
		if (!has_entry(&items, id, true))
			TRY(add_file(cache, *name, request));
		intern_string(ids, id);
	}
	vec_for_each(item, &items)
		if (item->is_added && !request->operands.count)
			intern_string(ids, item->file.id);
	if (!ids->values.count)
		return error_hint(
			error_create(ERROR_NOT_FOUND, "nothing has been added to the cache"),
			"run `truestack cache add BINARY` first");
	return NULL;
}

static struct error *run_export(struct cache *cache, const struct cache_request *request)
{
	if (!request->output)
		return error_create(ERROR_USAGE, "cache export needs -o FILE");
	AUTO(output_file) struct output_file output = {0};
	TRY(output_file_open(request->output, &output));
	vec_for_each(name, &request->operands)
		TRY(output_file_check_apart(&output, *name));
	if (isatty(fileno(output.stream)))
		return error_create(ERROR_USAGE, "a bundle is not text: give -o a file or a pipe");
	AUTO(interner) struct interner ids = {0};
	TRY(choose_exports(cache, request, &ids));
	AUTO(vec) struct string_list list = {0};
	vec_for_each(id, &ids.values)
		vec_push(&list, id->data);
	AUTO(buffer) struct buffer bundle = {0};
	TRY(cache_export(cache, list.items, list.count, &bundle));
	if (!file_write_all(fileno(output.stream), bundle.data, bundle.size))
		return error_from_errno(errno, "cannot write %s", request->output);
	TRY(output_file_commit(&output));
	char size[16];
	notice(NOTICE_INFO, "wrote %zu %s to %s (%s)", list.count,
	       list.count == 1 ? "entry" : "entries", request->output,
	       size_text(bundle.size, size));
	return NULL;
}

static struct error *import_file(struct cache *cache, const char *path)
{
	AUTO(fd) int fd = streq(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return error_from_errno(errno, "cannot open it");
	AUTO(buffer) struct buffer bundle = {0};
	TRY(file_read_start(fd, "it", BUNDLE_START_SIZE, &bundle));
	TRY(bundle_check_start(cursor_over(bundle.data, bundle.size)));
	TRY(file_read_fd(fd, "it", MAX_BUNDLE_SIZE, &bundle));
	return cache_import(cache, cursor_over(bundle.data, bundle.size), check_binding);
}

static struct error *run_import(struct cache *cache, const struct cache_request *request)
{
	if (!request->operands.count)
		return error_create(ERROR_USAGE, "cache import needs a FILE");
	vec_for_each(path, &request->operands) {
		struct error *err = import_file(cache, *path);
		if (err)
			return error_wrap(err, "cannot import %s", *path);
	}
	return NULL;
}

static struct error *run_prune(struct cache *cache, const struct cache_request *request)
{
	AUTO(cache_items) struct cache_items items = {0};
	TRY(cache_list(cache, &items));
	AUTO(interner) struct interner ids = {0};
	vec_for_each(name, &request->operands) {
		AUTO(heap) char *id = NULL;
		TRY(id_of(&items, *name, &id));
		if (!has_entry(&items, id, false))
			return error_create(ERROR_NOT_FOUND, "the cache has no entry for %s, id %s",
					    *name, id);
		intern_string(&ids, id);
	}
	size_t count = 0;
	uint64_t total = 0;
	vec_for_each(item, &items) {
		uint32_t index;
		if (request->operands.count
			    ? !interner_find(&ids, item->file.id, strlen(item->file.id), &index)
			    : item->is_added)
			continue;
		TRY(cache_remove(cache, item));
		count++;
		total += item->file.size;
	}
	char size[16];
	notice(NOTICE_INFO, "removed %zu %s%s (%s)", count,
	       request->operands.count ? "" : "automatic ", count == 1 ? "entry" : "entries",
	       size_text(total, size));
	return NULL;
}

static const struct option add_options[] = {{"frame", required_argument, NULL, OPTION_FRAME},
					    {"tag", required_argument, NULL, OPTION_TAG},
					    {"recipe", required_argument, NULL, OPTION_RECIPE},
					    {"probe", required_argument, NULL, OPTION_PROBE},
					    {"build-id", required_argument, NULL, OPTION_BUILD_ID},
					    {0}};
static const struct option list_options[] = {{"verbose", no_argument, NULL, 'v'}, {0}};
static const struct option export_options[] = {{"output", required_argument, NULL, 'o'}, {0}};
static const struct option no_options[] = {{0}};

static const char *const action_names[] = {"add", "list", "export", "import", "prune", NULL};
static const struct action {
	const char *short_options;
	const struct option *long_options;
	struct error *(*run)(struct cache *cache, const struct cache_request *request);
} actions[] = {
	{"", add_options, run_add},	    {"v", list_options, run_list},
	{"o:", export_options, run_export}, {"", no_options, run_import},
	{"", no_options, run_prune},
};

static struct error *read_request(struct option_reader *reader, struct cache_request *request)
{
	for (int option; (option = option_next(reader)) != OPTIONS_END;) {
		switch (option) {
		case OPTION_FRAME:
			vec_push(&request->frames, optarg);
			break;
		case OPTION_TAG:
			vec_push(&request->tags, optarg);
			break;
		case OPTION_RECIPE:
			vec_push(&request->recipes, optarg);
			break;
		case OPTION_PROBE:
			vec_push(&request->probes, optarg);
			break;
		case OPTION_BUILD_ID:
			request->build_id = optarg;
			break;
		case 'o':
			request->output = optarg;
			break;
		case 'v':
			request->is_verbose = true;
			break;
		default:
			vec_push(&request->operands, optarg);
		}
	}
	for (char **word = reader->rest; word && *word; word++)
		vec_push(&request->operands, *word);
	return reader->error;
}

static struct error *run(int argc, char **argv)
{
	int choice;
	if (argc < 2)
		return error_create(ERROR_USAGE, "cache needs add, list, export, import or prune");
	TRY(option_choice("cache", argv[1], action_names, &choice));
	const struct action *action = &actions[choice];
	struct option_reader reader = {argc - 1, argv + 1, action->short_options,
				       action->long_options};
	AUTO(request) struct cache_request request = {0};
	TRY(read_request(&reader, &request));
	AUTO(cache) struct cache *cache = cache_open();
	TRY(cache_require(cache));
	return action->run(cache, &request);
}

const struct command cache_command = {
	.name = "cache",
	.summary = "store analysed debuginfo, and carry it to other hosts",
	.help = help,
	.run = run};
