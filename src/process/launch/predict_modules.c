#include "process/launch/predict_modules.h"

#include "base/cursor.h"
#include "base/notice.h"
#include "base/util.h"
#include "binary/symbols/symbols.h"
#include "process/files/open_file.h"
#include "process/launch/launch.h"

#include <fnmatch.h>
#include <glob.h>
#include <libgen.h>

enum { MAX_SCRIPT_LEVELS = 4, MAX_SHEBANG_LENGTH = 256, MAX_MODULES = 1024 };
enum { MAX_PROGRAMS = 8, MAX_GUESSED_WORDS = 256, MAX_WRAPPER_LENGTH = 32 << 10 };
enum { LOADER_CACHE_LIMIT = 16 << 20, LOADER_CACHE_HEADER = 48, LOADER_CACHE_ENTRY = 24 };
#define LOADER_CACHE_MAGIC "glibc-ld.so.cache1.1"

struct library_search {
	struct modules *modules;
	struct module_list *found;
	const struct module *program;
	struct buffer loader_cache;
};

// The program that the kernel, or `env` after it, runs a script with; NULL if it is no script.
static char *interpreter_of(const char *path)
{
	AUTO(fd) int fd = -1;
	char line[MAX_SHEBANG_LENGTH + 1] = "";
	if (!succeeded(file_open_regular(HOST_ROOT, path, &fd)) ||
	    read(fd, line, MAX_SHEBANG_LENGTH) < 2 || !starts_with(line, "#!"))
		return NULL;
	line[strcspn(line, "\n")] = '\0';
	char *rest, *word = strtok_r(line + 2, " \t", &rest), *found = NULL;
	if (word && streq(path_basename(word), "env"))
		while ((word = strtok_r(NULL, " \t", &rest)) && (*word == '-' || strchr(word, '=')))
			;
	if (word)
		error_destroy(launch_find_program(word, &found));
	return found;
}

static bool add_file(struct library_search *search, const char *path)
{
	struct open_file *file;
	if (!succeeded(open_file_at_path(search->modules, path, &file)))
		return false;
	struct module *module = file->module;
	if (search->program && object_arch(module->object) != object_arch(search->program->object))
		return false;
	vec_for_each(known, search->found)
		if (*known == module)
			return true;
	vec_push(search->found, module);
	return true;
}

static bool add_from_folders(struct library_search *search, const char *folders,
			     const struct module *owner, const char *name)
{
	AUTO(heap) char *list = xstrdup(folders ?: ""), *origin = xstrdup(owner->path);
	const char *home = dirname(origin);
	for (char *rest, *folder = strtok_r(list, ":", &rest); folder;
	     folder = strtok_r(NULL, ":", &rest)) {
		size_t skipped = starts_with(folder, "$ORIGIN")	    ? strlen("$ORIGIN")
				 : starts_with(folder, "${ORIGIN}") ? strlen("${ORIGIN}")
								    : 0;
		AUTO(heap)
		char *path = xasprintf("%s%s/%s", skipped ? home : "", folder + skipped, name);
		if (add_file(search, path))
			return true;
	}
	return false;
}

static const char *string_at(const struct buffer *file, uint32_t offset)
{
	return offset < file->size ? file->data + offset : "";
}

static bool add_from_loader_cache(struct library_search *search, const char *name)
{
	const struct buffer *file = &search->loader_cache;
	if (!starts_with(buffer_text(file), LOADER_CACHE_MAGIC))
		return false;
	struct cursor c = cursor_over(file->data, file->size);
	cursor_seek(&c, strlen(LOADER_CACHE_MAGIC));
	uint32_t count = cursor_le32(&c);
	for (uint64_t i = 0; i < count && !c.overrun; i++) {
		cursor_seek(&c, LOADER_CACHE_HEADER + i * LOADER_CACHE_ENTRY + sizeof(uint32_t));
		const char *key = string_at(file, cursor_le32(&c));
		if (streq(key, name) && add_file(search, string_at(file, cursor_le32(&c))))
			return true;
	}
	return false;
}

// Debian's loader has its own folder built in, so it needs no cache.
static bool add_from_beside_loader(struct library_search *search, const char *name)
{
	AUTO(heap)
	char *loader = realpath(object_linkage(search->program->object)->interpreter, NULL);
	return loader && add_from_folders(search, dirname(loader), search->program, name);
}

// In the dynamic linker's order.
static bool add_library(struct library_search *search, const struct module *owner, const char *name)
{
	const struct object_linkage *own = object_linkage(owner->object);
	const char *inherited = object_linkage(search->program->object)->rpath;
	if (strchr(name, '/'))
		return add_file(search, name);
	return (!own->runpath && (add_from_folders(search, own->rpath, owner, name) ||
				  add_from_folders(search, inherited, search->program, name))) ||
	       add_from_folders(search, getenv("LD_LIBRARY_PATH"), search->program, name) ||
	       add_from_folders(search, own->runpath, owner, name) ||
	       add_from_loader_cache(search, name) || add_from_beside_loader(search, name) ||
	       add_from_folders(search, "/lib64:/usr/lib64:/lib:/usr/lib", owner, name);
}

static void add_libraries(struct library_search *search, size_t first)
{
	const char *loader = object_linkage(search->program->object)->interpreter;
	if (!loader)
		return;
	error_destroy(
		file_read_regular("/etc/ld.so.cache", LOADER_CACHE_LIMIT, &search->loader_cache));
	AUTO(heap) char *preloads = xstrdup(getenv("LD_PRELOAD") ?: "");
	for (char *rest, *name = strtok_r(preloads, ": ", &rest); name;
	     name = strtok_r(NULL, ": ", &rest))
		add_library(search, search->program, name);
	for (size_t i = first; i < MIN(search->found->count, MAX_MODULES); i++) {
		const struct module *owner = search->found->items[i];
		const struct object_linkage *linkage = object_linkage(owner->object);
		for (size_t j = 0; j < linkage->needed_count; j++)
			add_library(search, owner, linkage->needed[j]);
	}
	add_file(search, loader);
	buffer_drop(&search->loader_cache);
}

void predict_modules(struct modules *modules, const char *path, struct module_list *out)
{
	AUTO(heap) char *program = xstrdup(path);
	for (int level = 0; level < MAX_SCRIPT_LEVELS; level++) {
		char *interpreter = interpreter_of(program);
		if (!interpreter)
			break;
		free(program);
		program = interpreter;
	}
	struct library_search search = {.modules = modules, .found = out};
	size_t first = out->count;
	if (!add_file(&search, program) || out->count == first)
		return;
	search.program = out->items[first];
	add_libraries(&search, first);
}

void path_list_drop(struct path_list *paths)
{
	vec_for_each(path, paths)
		free(*path);
	vec_drop(paths);
}

static void add_program(struct path_list *out, const char *path)
{
	vec_for_each(known, out)
		if (streq(*known, path))
			return;
	if (out->count < MAX_PROGRAMS)
		vec_push(out, xstrdup(path));
}

// ROOT/shims/NAME runs ROOT/versions/VERSION/bin/NAME.
static void add_shimmed(struct path_list *out, const char *path)
{
	const char *shims = strstr(path, "/shims/");
	if (!shims)
		return;
	AUTO(heap) char *root = xstrndup(path, (size_t)(shims - path));
	AUTO(heap) char *chosen = xasprintf("%s/version", root);
	AUTO(buffer) struct buffer version = {0};
	error_destroy(file_read_regular(chosen, MAX_SHEBANG_LENGTH, &version));
	buffer_truncate(&version, strcspn(buffer_text(&version), "\n"));
	AUTO(heap)
	char *pattern = xasprintf("%s/versions/%s*/bin/%s", root, buffer_text(&version),
				  path_basename(path));
	glob_t found;
	if (glob(pattern, 0, NULL, &found) == 0)
		add_program(out, found.gl_pathv[found.gl_pathc - 1]);
	globfree(&found);
}

void predict_programs(const char *path, char *const *arguments,
		      bool (*is_wanted)(const char *word, void *context), void *context,
		      struct path_list *out)
{
	AUTO(buffer) struct buffer words = {0};
	AUTO(heap) char *interpreter = interpreter_of(path);
	for (char *const *word = arguments; *word && words.size < MAX_WRAPPER_LENGTH; word++)
		buffer_printf(&words, "%s ", *word);
	if (interpreter && ends_with(interpreter, "sh"))
		error_destroy(file_read_regular(path, MAX_WRAPPER_LENGTH, &words));
	add_shimmed(out, interpreter && !strstr(path, "/shims/") ? interpreter : path);
	AUTO(map) struct map seen = {0};
	for (char *rest = words.data, *word; (word = strsep(&rest, " \t\n;&|()='\"`"));) {
		bool is_new, is_named = is_wanted(word, context);
		map_slot(&seen, hash_string(word), &is_new);
		AUTO(heap) char *program = NULL;
		if (!*word || !is_new || (!is_named && seen.count > MAX_GUESSED_WORDS) ||
		    !succeeded(launch_find_program(word, &program)))
			continue;
		AUTO(heap) char *runner = is_named ? xstrdup(program) : interpreter_of(program);
		if (runner && is_wanted(is_named ? word : path_basename(runner), context)) {
			add_program(out, runner);
			add_shimmed(out, runner);
		}
	}
}

static bool loads_code(const char *symbol)
{
	static const char *const patterns[] = {"dlopen",       "dlmopen", "exec[lv]*", "fexecve",
					       "posix_spawn*", "system",  "popen",     "syscall"};
	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
		if (fnmatch(patterns[i], symbol, 0) == 0)
			return true;
	return false;
}

static bool is_system_library(const struct object_linkage *linkage)
{
	static const char *const names[] = {"libc.so", "ld-", "libstdc++.so", "libgcc_s.so"};
	for (size_t i = 0; linkage->soname && i < ARRAY_SIZE(names); i++)
		if (starts_with(linkage->soname, names[i]))
			return true;
	return false;
}

bool predict_may_load_more(const struct module_list *list)
{
	vec_for_each(module, list) {
		struct object *object = (*module)->object;
		if (!object)
			return true;
		const struct object_linkage *linkage = object_linkage(object);
		if (linkage->is_program && !linkage->interpreter) // static: no imports to go by
			return true;
		struct object_relocation import;
		for (size_t at = 0;
		     !is_system_library(linkage) && object_next_relocation(object, &at, &import);)
			if (*import.symbol && loads_code(import.symbol))
				return true;
	}
	return !list->count;
}
