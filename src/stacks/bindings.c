#include "stacks/bindings.h"

#include "arch/host.h"
#include "process/memory.h"

#define RETRY_INTERVAL_NS (10 * NS_PER_MS)
#define MAX_WAIT_NS (10 * NS_PER_SECOND) // for a runtime to get ready, if it has been asked often
enum { MIN_TRIES = 20 };

struct bind_retry {
	uint64_t group_hash;
	bool wants_process;
	uint64_t first_try_ns, last_try_ns;
	unsigned tries;
};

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

// See stacks/interleave.h.
static enum pairing default_pairing(const struct fetch_program *program, const struct arch *arch)
{
	vec_for_each(insn, &program->insns)
		if ((insn->op == FETCH_REGISTER && insn->value != arch->sp) ||
		    (insn->op == FETCH_INPUT && !insn->detail &&
		     (insn->value == FETCH_INPUT_CFA || insn->value == FETCH_INPUT_PC)))
			return PAIRING_INNERMOST;
	return PAIRING_OUTERMOST;
}

static void keep_hooks(struct bindings *bindings, const struct module *module,
		       struct hook_list *list)
{
	struct module_hooks *hooks = NEW(struct module_hooks);
	*hooks = (struct module_hooks){module->number, (uint32_t)bindings->by_number.count, *list};
	*list = (struct hook_list){0};
	vec_for_each(hook, &hooks->list) {
		vec_push(&bindings->by_number, hooks);
		hooks->has_steps |= hook->kind == HOOK_STEP;
		hooks->steps_generated |= hook->steps_generated;
		hooks->has_samples |= hook->kind == HOOK_SAMPLE;
		hook->pauses = fetch_program_pauses(&hook->program);
		hook->pairing =
			hook->pairing
				?: default_pairing(&hook->program, object_arch(module->object));
		hooks->pauses |= hook->pauses;
		vec_for_each(id, &hook->program.modules)
			intern_string(&bindings->global_homes, *id);
		vec_for_each(id, &hook->entry_program.modules)
			intern_string(&bindings->global_homes, *id);
	}
	map_slot(&bindings->by_module, module->number, NULL)->pointer = hooks;
}

static void module_recipes_destroy(struct module_recipes *recipes)
{
	if (recipes) {
		vec_drop(&recipes->numbers);
		vec_drop(&recipes->rules);
	}
	free(recipes);
}

static void keep_recipes(struct bindings *bindings, const struct module *module,
			 struct binding *binding)
{
	vec_for_each(rule, &binding->rules) {
		bool is_new = true;
		vec_for_each(known, &bindings->all_rules)
			is_new &= *known != *rule;
		if (is_new)
			vec_push(&bindings->all_rules, *rule);
	}
	union map_value *slot = map_slot(&bindings->recipes_of, module->number, NULL);
	module_recipes_destroy(slot->pointer);
	struct module_recipes *recipes = slot->pointer = NEW(struct module_recipes);
	*recipes = (struct module_recipes){binding->recipes, binding->rules};
	binding->recipes = (struct recipe_numbers){0};
	binding->rules = (struct frame_rules){0};
}

static void stop_waiting(struct bindings *bindings, const struct module *module)
{
	free(map_pointer(&bindings->waiting, module->number));
	map_remove(&bindings->waiting, module->number);
}

// Plans another try, if that can fare better: among other modules, or a little later in a process.
static bool plan_try(struct bind_retry *wait, const struct module_list *group, bool has_process)
{
	uint64_t group_hash = 1, now = monotonic_ns();
	vec_for_each(other, group)
		group_hash = hash_bytes(&(*other)->number, sizeof((*other)->number), group_hash);
	if (group_hash == wait->group_hash &&
	    !(wait->wants_process && has_process && now - wait->last_try_ns > RETRY_INTERVAL_NS))
		return false;
	wait->group_hash = group_hash;
	if (has_process) {
		wait->first_try_ns = wait->first_try_ns ?: now;
		wait->last_try_ns = now;
		wait->tries++;
	}
	return true;
}

struct error *bindings_bind(struct bindings *bindings, struct module *module,
			    const struct module_list *group, const struct process *process)
{
	bool is_new;
	const struct module_hooks *old =
		map_slot(&bindings->by_module, module->number, &is_new)->pointer;
	if (is_new && !recipe_set_matches(bindings->recipes, module->object))
		return NULL;
	const struct mapping *mapping =
		process ? address_space_of_module(&process->space, module->number) : NULL;
	union map_value *slot = map_slot(&bindings->waiting, module->number, NULL);
	struct bind_retry *wait = slot->pointer = slot->pointer ?: NEW(struct bind_retry);
	if (!plan_try(wait, group, mapping))
		return NULL;

	AUTO(remote_memory) struct remote_memory memory = {.tid = mapping ? process->pid : 0};
	struct live_process live = {.read = mapping ? remote_memory_read : NULL,
				    .context = &memory,
				    .bias = mapping ? mapping->bias : 0,
				    .is_last_try =
					    wait->tries > MIN_TRIES &&
					    wait->last_try_ns - wait->first_try_ns > MAX_WAIT_NS};
	AUTO(vec) struct object_list objects = {0};
	AUTO(binding) struct binding binding = {0};
	struct error *err = recipe_set_bind(bindings->recipes, module->object,
					    group_of(group, &objects), live, &binding);
	wait->wants_process = binding.wants_process;
	if (err || !(binding.wants_more_modules || binding.wants_process))
		stop_waiting(bindings, module);
	if (binding.perf_map_advice && !map_find(&bindings->perf_map_advice, module->number))
		map_slot(&bindings->perf_map_advice, module->number, NULL)->pointer =
			TAKE(binding.perf_map_advice);
	if (binding.recipes.count)
		keep_recipes(bindings, module, &binding);
	if (binding.hooks.count > (old ? old->list.count : 0))
		keep_hooks(bindings, module, &binding.hooks);
	return err;
}

bool bindings_await_process(const struct bindings *bindings, const struct module *module)
{
	const struct bind_retry *wait =
		module ? map_pointer(&bindings->waiting, module->number) : NULL;
	return wait && wait->wants_process;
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
	stop_waiting(bindings, module);
	module_recipes_destroy(map_pointer(&bindings->recipes_of, module->number));
	map_remove(&bindings->recipes_of, module->number);
	free(map_pointer(&bindings->perf_map_advice, module->number));
	map_remove(&bindings->perf_map_advice, module->number);
}

void bindings_drop(struct bindings *bindings)
{
	vec_for_each(hooks, &bindings->by_number)
		if (*hooks)
			free_hooks(bindings, *hooks);
	vec_drop(&bindings->by_number);
	map_drop(&bindings->by_module);
	map_for_each(entry, &bindings->waiting)
		free(entry->value.pointer);
	map_for_each(entry, &bindings->perf_map_advice)
		free(entry->value.pointer);
	map_for_each(entry, &bindings->recipes_of)
		module_recipes_destroy(entry->value.pointer);
	map_drop(&bindings->recipes_of);
	vec_drop(&bindings->all_rules);
	map_drop(&bindings->waiting);
	map_drop(&bindings->perf_map_advice);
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
