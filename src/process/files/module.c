#include "process/files/module.h"

#include "base/notice.h"
#include "base/util.h"
#include "cache/cache.h"
#include "process/files/open_file.h"

struct module *modules_add(struct modules *modules, uint64_t key, const char *path,
			   struct object *object)
{
	struct module *module = NEW(struct module);
	*module = (struct module){.number = ++modules->last_number,
				  .path = xstrdup(path),
				  .content_hash = object ? object_content_hash(object) : 0,
				  .unmapped_ns = monotonic_ns(),
				  .key = key,
				  .cache = modules->cache};
	module_replace_object(module, object);
	map_slot(&modules->by_number, module->number, NULL)->pointer = module;
	map_slot(&modules->by_key, key, NULL)->pointer = module;
	return module;
}

struct module *modules_unreadable(struct modules *modules, const char *path)
{
	return modules_find(modules, hash_string(path))
		       ?: modules_add(modules, hash_string(path), path, NULL);
}

struct module *modules_find(const struct modules *modules, uint64_t key)
{
	return map_pointer(&modules->by_key, key);
}

struct module *modules_at(const struct modules *modules, uint32_t number)
{
	return map_pointer(&modules->by_number, number);
}

static void module_destroy(struct module *module)
{
	module_replace_object(module, NULL);
	free(module->path);
	free(module);
}

void modules_remove(struct modules *modules, struct module *module)
{
	if (modules_find(modules, module->key) == module)
		map_remove(&modules->by_key, module->key);
	map_remove(&modules->by_number, module->number);
	module_destroy(module);
}

void modules_release_roots(struct modules *modules)
{
	vec_for_each(held, &modules->held_roots) {
		fd_drop(&held->root_fd);
		fd_drop(&held->namespace_fd);
	}
	vec_drop(&modules->held_roots);
}

void modules_drop(struct modules *modules)
{
	modules_release_roots(modules);
	vec_for_each(file, &modules->files)
		open_file_destroy(*file);
	vec_drop(&modules->files);
	map_drop(&modules->files_by_hint);
	map_for_each(entry, &modules->by_number)
		module_destroy(entry->value.pointer);
	map_drop(&modules->by_number);
	map_drop(&modules->by_key);
}

const struct unwind_table *module_table(struct module *module)
{
	if (module->table || module->has_no_table || !module->object)
		return module->table;
	struct error *err =
		module->cache ? cache_unwind_table(module->cache, module->object, &module->table)
			      : unwind_table_create(module->object, &module->table);
	module->has_no_table = err != NULL;
	module->table_base = err ? 0 : module->table->layout.base;
	if (err)
		notice_error(error_wrap(err, "stacks will stop in %s", module->path));
	return module->table;
}

void module_replace_object(struct module *module, struct object *object)
{
	unwind_table_destroy(TAKE(module->table));
	free(TAKE(module->recent_rules));
	object_destroy(module->object);
	module->object = object;
	module->has_no_table = false;
	if (object && module->cache)
		cache_attach(module->cache, object);
}
