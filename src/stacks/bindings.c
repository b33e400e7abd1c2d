#include "stacks/bindings.h"

struct object_list VEC_OF(struct object *);

static struct object_group group_of(const struct module_list *modules, struct object_list *objects)
{
	vec_for_each(module, modules)
		if ((*module)->object)
			vec_push(objects, (*module)->object);
	return (struct object_group){objects->items, objects->count};
}

bool bindings_are_due(const struct bindings *bindings, const struct module *module)
{
	return bindings->recipes && module->object &&
	       (!map_find(&bindings->by_module, module->number) ||
		map_find(&bindings->waiting, module->number));
}

static void keep_hooks(struct bindings *bindings, const struct module *module,
		       struct hook_list *list)
{
	struct module_hooks *hooks = NEW(struct module_hooks);
	*hooks = (struct module_hooks){module->number, (uint32_t)bindings->by_number.count, *list};
	*list = (struct hook_list){0};
	vec_for_each(hook, &hooks->list) {
		vec_push(&bindings->by_number, hooks);
		vec_for_each(id, &hook->program.modules)
			intern_string(&bindings->global_homes, *id);
		vec_for_each(id, &hook->entry_program.modules)
			intern_string(&bindings->global_homes, *id);
	}
	map_slot(&bindings->by_module, module->number, NULL)->pointer = hooks;
}

struct error *bindings_bind(struct bindings *bindings, struct module *module,
			    const struct module_list *group)
{
	bool is_new;
	const struct module_hooks *old =
		map_slot(&bindings->by_module, module->number, &is_new)->pointer;
	if (is_new && !recipe_set_matches(bindings->recipes, module->object))
		return NULL;
	// A recipe that waits for another file can fare better only among other modules than last
	// time.
	uint64_t group_hash = 0;
	vec_for_each(other, group)
		group_hash = hash_bytes(&(*other)->number, sizeof((*other)->number), group_hash);
	union map_value *last_group = map_find(&bindings->waiting, module->number);
	if (last_group && last_group->number == group_hash)
		return NULL;

	AUTO(vec) struct object_list objects = {0};
	struct binding binding = {0};
	struct error *err = recipe_set_bind(bindings->recipes, module->object,
					    group_of(group, &objects), &binding);
	if (binding.wants_more_modules && !err)
		map_slot(&bindings->waiting, module->number, NULL)->number = group_hash;
	else
		map_remove(&bindings->waiting, module->number);
	if (binding.hooks.count > (old ? old->list.count : 0))
		keep_hooks(bindings, module, &binding.hooks);
	hook_list_drop(&binding.hooks);
	return err;
}

struct error *bindings_check_used(struct bindings *bindings, const struct module_list *group)
{
	AUTO(vec) struct object_list objects = {0};
	return bindings->recipes
		       ? recipe_set_check_used(bindings->recipes, group_of(group, &objects))
		       : NULL;
}

static void free_hooks(struct bindings *bindings, struct module_hooks *hooks)
{
	for (size_t i = 0; i < hooks->list.count; i++)
		bindings->by_number.items[hooks->first_number + i] = NULL;
	hook_list_drop(&hooks->list);
	free(hooks);
}

void bindings_forget(struct bindings *bindings, const struct module *module)
{
	vec_for_each(hooks, &bindings->by_number)
		if (*hooks && (*hooks)->module == module->number)
			free_hooks(bindings, *hooks);
	map_remove(&bindings->by_module, module->number);
	map_remove(&bindings->waiting, module->number);
}

void bindings_drop(struct bindings *bindings)
{
	vec_for_each(hooks, &bindings->by_number)
		if (*hooks)
			free_hooks(bindings, *hooks);
	vec_drop(&bindings->by_number);
	map_drop(&bindings->by_module);
	map_drop(&bindings->waiting);
	interner_drop(&bindings->global_homes);
}

const struct module_hooks *bindings_of(const struct bindings *bindings, const struct module *module)
{
	return module ? map_pointer(&bindings->by_module, module->number) : NULL;
}

const struct hook *bindings_hook(const struct bindings *bindings, uint32_t number)
{
	const struct module_hooks *hooks =
		number < bindings->by_number.count ? bindings->by_number.items[number] : NULL;
	return hooks ? &hooks->list.items[number - hooks->first_number] : NULL;
}

static int pc_against_range(const void *key, const void *element)
{
	const uint64_t *pc = key;
	const struct hook_range *range = element;
	return *pc < range->start ? -1 : *pc >= range->end;
}

bool hook_covers(const struct hook *hook, uint64_t pc)
{
	return hook->ranges.count && bsearch(&pc, hook->ranges.items, hook->ranges.count,
					     sizeof(*hook->ranges.items), pc_against_range);
}
