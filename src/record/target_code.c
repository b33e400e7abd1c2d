#include "record/target_code.h"

#include "base/notice.h"
#include "base/util.h"
#include "cache/cache.h"
#include "process/files/live_file.h"

static void list_modules(const struct address_space *space, struct module_list *out)
{
	vec_for_each(mapping, space)
		if (mapping->module && !(out->count && *vec_last(out) == mapping->module))
			vec_push(out, mapping->module);
}

static void note_failure(struct target_code *code, struct error *err)
{
	if (!err)
		return;
	if (code->recording->started_ns || !code->recording->options.has_own_recipes)
		notice(NOTICE_WARNING, "%s", err->message);
	if (code->failure || !code->recording->options.has_own_recipes)
		error_destroy(err);
	else
		code->failure = err;
}

static void use_code(struct target_code *code, struct process *process, struct mapped_file mapped,
		     const struct module_list *group)
{
	struct module *module = mapped.module;
	struct recording *recording = code->recording;
	bool is_new = module->number > code->newest_module;
	code->newest_module = MAX(code->newest_module, module->number);
	if (bindings_are_due(&recording->bindings, module)) {
		// Once sampling is under way, nothing may wait for a download.
		if (recording->options.has_own_recipes && !recording->started_ns)
			cache_await_debuginfo(recording->modules.cache, module->object);
		note_failure(code, bindings_bind(&recording->bindings, module, group, process));
	}
	note_failure(code, code->engine->ops->code_in_use(code->engine, process, mapped));
	if (is_new && process)
		sweeper_mind_memory(code->sweeper);
}

static void use_predicted(struct target_code *code, struct process *process,
			  const struct module_list *group)
{
	vec_for_each(module, group)
		use_code(code, process, (struct mapped_file){*module, (*module)->source}, group);
}

void recording_bind_waiting(struct recording *recording, struct process *process)
{
	AUTO(vec) struct module_list group = {0};
	for (size_t i = 0; recording->bindings.waiting.count && i < process->space.count; i++) {
		const struct mapping *mapping = &process->space.items[i];
		if (!mapping->module ||
		    !map_find(&recording->bindings.waiting, mapping->module->number))
			continue;
		if (!group.count)
			list_modules(&process->space, &group);
		use_code(recording->code, process,
			 (struct mapped_file){mapping->module, mapping->file}, &group);
	}
}

static void on_generated_code(struct target_code *code, struct process *process)
{
	jits_of(&code->recording->pipeline.jits, process);
	recording_bind_waiting(code->recording, process);
	if (code->engine->ops->code_generated)
		code->engine->ops->code_generated(code->engine, process);
}

static void on_mapped(void *context, struct process *process, const struct mapping *mapping)
{
	struct target_code *code = context;
	if (!mapping->module) {
		if (mapping->start <= INT64_MAX) // not [vsyscall]
			on_generated_code(code, process);
		return;
	}
	const struct bindings *bindings = &code->recording->bindings;
	AUTO(vec) struct module_list group = {0};
	if (bindings_are_due(bindings, mapping->module))
		list_modules(&process->space, &group);
	use_code(code, process, (struct mapped_file){mapping->module, mapping->file}, &group);
	recording_bind_waiting(code->recording, process);
	const struct process_listener *listener = &code->recording->listener.processes;
	if (listener->mapped)
		listener->mapped(listener->context, process, mapping);
}

static void on_started(void *context, struct process *process)
{
	struct target_code *code = context;
	const struct process_listener *listener = &code->recording->listener.processes;
	if (listener->started)
		listener->started(listener->context, process);
}

static void on_ended(void *context, struct process *process)
{
	struct target_code *code = context;
	const struct process_listener *listener = &code->recording->listener.processes;
	jits_end(&code->recording->pipeline.jits, process);
	if (code->engine->ops->process_ended)
		code->engine->ops->process_ended(code->engine, process);
	if (listener->ended)
		listener->ended(listener->context, process);
}

struct process_listener target_code_listener(struct target_code *code)
{
	return (struct process_listener){
		.started = on_started, .mapped = on_mapped, .ended = on_ended, .context = code};
}

static bool names_a_runtime(const char *word, void *recipes)
{
	struct recipe_summary summary;
	for (size_t i = 0; recipe_set_summary(recipes, i, &summary); i++)
		if (starts_with(path_basename(word), summary.name))
			return true;
	return false;
}

static bool is_a_path(const char *word, void *recipes)
{
	return strchr(word, '/') || names_a_runtime(word, recipes);
}

// Binding takes some milliseconds, in which a new interpreter would go without script frames.
static void prepare_likely_interpreters(struct target_code *code)
{
	struct recording *recording = code->recording;
	const struct session_options *options = &recording->options;
	AUTO(path_list) struct path_list paths = {0};
	predict_programs(recording->launch.path, options->target->command + 1,
			 options->has_own_recipes ? is_a_path : names_a_runtime, options->recipes,
			 &paths);
	vec_for_each(path, &paths) {
		AUTO(vec) struct module_list group = {0};
		predict_modules(&recording->modules, *path, &group);
		bool has_hooks = false;
		vec_for_each(module, &group)
			has_hooks |= recipe_set_matches(options->recipes, (*module)->object);
		if (has_hooks)
			use_predicted(code, NULL, &group);
	}
}

void target_code_prepare_launch(struct target_code *code)
{
	struct recording *recording = code->recording;
	struct process *process =
		processes_add(&recording->processes, recording->launch.pid, getpid());
	predict_modules(&recording->modules, recording->launch.path, &code->predicted);
	use_predicted(code, process, &code->predicted);
	struct module *vdso = live_vdso(&recording->modules);
	if (vdso)
		use_code(code, NULL, (struct mapped_file){vdso}, &code->predicted);
	if (recording->options.recipes)
		prepare_likely_interpreters(code);
}

// What matches nothing now is an error, unless the target could still load it.
struct error *target_code_check_recipes(struct target_code *code)
{
	if (code->failure || !code->recording->options.has_own_recipes)
		return TAKE(code->failure);
	const struct target *target = code->recording->options.target;
	AUTO(vec) struct module_list modules = {0};
	target_code_modules(code, &modules);
	vec_for_each(module, &modules)
		if (bindings_await_process(&code->recording->bindings, *module))
			return NULL;
	AUTO(error) struct error *err = bindings_check_used(&code->recording->bindings, &modules);
	if (!err || err->kind != ERROR_NOT_FOUND ||
	    !(target->all || target->cgroup || predict_may_load_more(&modules)))
		return TAKE(err);
	notice_error(error_hint(TAKE(err), "going on, in case it is in code that is loaded later"));
	return NULL;
}

void target_code_listen(struct target_code *code, const struct session_listener *listener)
{
	code->recording->listener = *listener;
	const struct process_listener *processes = &listener->processes;
	map_for_each(entry, &code->recording->processes.by_pid) {
		struct process *process = entry->value.pointer;
		on_started(code, process);
		vec_for_each(mapping, &process->space)
			if (mapping->module && processes->mapped)
				processes->mapped(processes->context, process, mapping);
	}
}

void target_code_modules(const struct target_code *code, struct module_list *out)
{
	vec_append(out, code->predicted.items, code->predicted.count);
	const struct modules *modules = &code->recording->modules;
	for (uint32_t number = 1; !code->predicted.count && number <= modules->last_number;
	     number++) {
		struct module *module = modules_at(modules, number);
		if (module)
			vec_push(out, module);
	}
}

struct error *target_code_finish(struct target_code *code)
{
	AUTO(vec) struct module_list modules = {0};
	target_code_modules(code, &modules);
	vec_for_each(module, &modules)
		if ((*module)->object)
			cache_store(code->recording->modules.cache, (*module)->object);
	if (code->failure || !code->recording->options.has_own_recipes)
		return TAKE(code->failure);
	return bindings_check_used(&code->recording->bindings, &modules);
}

void target_code_drop(struct target_code *code)
{
	vec_drop(&code->predicted);
	error_destroy(code->failure);
}
