#include "stacks/naming/roles.h"

#include "base/notice.h"
#include "lang/fetch/interpret.h"
#include "lang/recipe/script_frames.h"

enum { MAX_STEPS = 1 << 16, MAX_OUTPUT = 1 << 14 };

// What one module's names blocks need.
struct function_names {
	struct hook_list hooks;
	struct data_pointers data;
	struct map by_start; // each is a text in the arena
	struct arena arena;
};

static void function_names_destroy(struct function_names *names)
{
	if (!names)
		return;
	hook_list_drop(&names->hooks);
	data_pointers_drop(&names->data);
	map_drop(&names->by_start);
	arena_drop(&names->arena);
	free(names);
}

static bool read_data(void *data, uint64_t address, bool in_kernel, void *out, size_t size)
{
	return !in_kernel && data_pointers_read(data, address, out, size);
}

static uint64_t find_pointer(void *data, uint64_t value, uint64_t after)
{
	return data_pointers_find(data, value, after);
}

static const char *run_names_block(struct function_names *names, const struct hook *hook,
				   uint64_t start)
{
	AUTO(buffer) struct buffer out = {0};
	struct fetch_frame frame = {.pc = start};
	unsigned pc = object_arch(names->data.object)->pc;
	frame.registers.value[pc] = start;
	frame.registers.known = REGISTER_BIT(pc);
	struct fetch_run run = {.host = &(struct fetch_host){.context = &names->data,
							     .read = read_data,
							     .find_pointer = find_pointer},
				.thread = &(struct fetch_thread){0},
				.frames = &frame,
				.frame_count = 1,
				.steps_left = MAX_STEPS,
				.out = &out,
				.out_limit = MAX_OUTPUT};
	enum fetch_outcome outcome =
		fetch_interpret(&hook->program, &(struct interpreter_state){0}, &run);
	AUTO(script_frames) struct script_frames decoded = {0};
	script_frames_decode(&decoded, &hook->program, out.data, out.size, outcome,
			     &(struct yield_context){0});
	return decoded.frames.count ? arena_strdup(&names->arena, decoded.frames.items->name)
				    : NULL;
}

static const char *builtin_name(struct roles *roles, struct module *module,
				const struct module_recipes *recipes, uint64_t start)
{
	union map_value *slot = map_slot(&roles->namers, module->number, NULL);
	struct function_names *names = slot->pointer;
	if (!names) {
		names = slot->pointer = NEW(struct function_names);
		notice_error(recipe_set_bind_blocks(roles->bindings->recipes, &recipes->numbers,
						    "names", module->object,
						    (struct live_process){0}, &names->hooks));
		if (names->hooks.count)
			names->data = data_pointers_of(module->object);
	}
	names->data.object = module->object; // it may have been opened again
	bool is_new;
	union map_value *known = map_slot(&names->by_start, start, &is_new);
	vec_for_each(hook, &names->hooks)
		if (is_new && !known->pointer)
			known->pointer = (char *)run_names_block(names, hook, start);
	return known->pointer;
}

static void apply(const struct frame_rules *rules, struct frame *frame)
{
	struct ruled_frame ruled = {.name = frame->name,
				    .alias = frame->alias ?: "",
				    .file = frame->file ?: "",
				    .module = frame->module ?: "",
				    .is_script = frame->kind >= FRAME_SCRIPT};
	const char *activity = frame_rules_find(rules, "activity", &ruled);
	frame->wait_cause = frame_rules_find(rules, "waits", &ruled);
	if (activity) {
		frame->role = ROLE_ACTIVITY;
		frame->alias = activity;
	} else if (!*ruled.alias && frame_rules_find(rules, "plumbing", &ruled)) {
		frame->role = ROLE_PLUMBING;
	} else if (frame_rules_find(rules, "library", &ruled)) {
		frame->role = ROLE_LIBRARY;
	}
}

void roles_mark_native(struct roles *roles, struct module *module, uint64_t start,
		       struct frame *frame)
{
	const struct module_recipes *recipes =
		map_pointer(&roles->bindings->recipes_of, module->number);
	if (!recipes)
		return;
	if (module->object && start && frame->kind == FRAME_NATIVE)
		frame->alias = builtin_name(roles, module, recipes, start);
	apply(&recipes->rules, frame);
}

void roles_mark_named(const struct roles *roles, struct frame *frame)
{
	apply(&roles->bindings->all_rules, frame);
}

void roles_forget(struct roles *roles, const struct module *module)
{
	function_names_destroy(map_pointer(&roles->namers, module->number));
	map_remove(&roles->namers, module->number);
}

void roles_drop(struct roles *roles)
{
	map_for_each(entry, &roles->namers)
		function_names_destroy(entry->value.pointer);
	map_drop(&roles->namers);
}
