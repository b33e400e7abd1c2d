#include "record/bpf/engine.h"

#include "base/notice.h"
#include "base/util.h"
#include "bpf/translate.h"

#include <bpf/bpf.h>
#include <sys/sysinfo.h>

#define DRAIN_INTERVAL_NS (500 * NS_PER_MS)
#define PROMPT_DRAIN_INTERVAL_NS (50 * NS_PER_MS) // for probes' lines, and names of JIT code
#define NOVELTY_NS (100 * NS_PER_MS) // a runtime that has just made new code will make more
#define MAX_QUIET_NS (20 * NS_PER_MS)
#define QUIET_STEP_NS (20 * NS_PER_US)
#define HOST_QUIET_STEP_NS NS_PER_MS
enum { SMALLEST_RING = 4 << 20, MAX_RING_SIZE = 64 << 20, RING_FOR_EVENTS = 16 << 20 };
enum { RING_BYTES_PER_HZ = 1024 };

static struct bpf_engine *as_bpf(struct engine *engine)
{
	return (struct bpf_engine *)engine;
}

static bool is_host_wide(const struct recording *recording)
{
	return recording->options.target->all || recording->options.target->cgroup;
}

static bool walks_in_kernel(const struct bpf_engine *engine)
{
	const struct session_options *options = &engine->recording->options;
	return options->kind != PROFILE_EVENTS || options->probe_prog_types || engine->snapshot;
}

// Only /proc can say what has happened meanwhile, and it shows the processes as they are now.
static void recover_from_loss(struct bpf_engine *engine, uint64_t since_ns)
{
	if (since_ns > engine->lost_until_ns)
		engine->lost_since_ns = since_ns;
	notice_error(bpf_find_processes(engine));
	engine->lost_until_ns = monotonic_ns();
}

// Events that /proc has already shown are applied all the same, as in order they end up there
// again. That fails if some between them were lost.
static bool is_superseded(const struct bpf_engine *engine, const struct process *process,
			  const struct event *event)
{
	return event->time < process->read_ns && event->kind != EVENT_EXIT &&
	       (event->kind == EVENT_FORK || event->time <= engine->lost_until_ns);
}

static bool joins_target(const struct recording *recording, const struct event *event)
{
	const struct target *target = recording->options.target;
	return event->kind == EVENT_EXEC &&
	       (target->all || (target->cgroup && cgroup_contains(&recording->cgroup, event->pid)));
}

static void apply_event(struct bpf_engine *engine, const struct event *event)
{
	struct processes *all = &engine->recording->processes;
	struct process *process = processes_find(all, event->pid);
	if (event->kind == EVENT_LOST)
		recover_from_loss(engine, event->time);
	else if (process && is_superseded(engine, process, event))
		return;
	else if (event->kind == EVENT_FORK ? processes_find(all, event->parent.pid) != NULL
					   : process || joins_target(engine->recording, event))
		process_probes_apply(&engine->probes, event);
	else if (process)
		processes_remove(all, process); // a stranger's child has its pid now
}

void bpf_engine_catch_up(struct bpf_engine *engine, uint64_t time_ns)
{
	for (const struct event *event; (event = sideband_next(&engine->sideband, time_ns));)
		apply_event(engine, event);
}

static void send_biases(struct bpf_engine *engine, const struct process *process)
{
	const struct interner *homes = &engine->recording->bindings.global_homes;
	vec_for_each(mapping, &process->space) {
		struct object *object = mapping->module ? mapping->module->object : NULL;
		const char *id = object ? object_id(object) : "";
		uint32_t index;
		uint64_t key = translate_bias_key((uint32_t)process->pid, id);
		if (interner_find(homes, id, strlen(id), &index))
			bpf_map_update_elem(engine->engine.maps->biases, &key, &mapping->bias,
					    BPF_ANY);
	}
}

static void update_biases(struct bpf_engine *engine, const struct process *process)
{
	size_t homes = engine->recording->bindings.global_homes.values.count;
	if (homes != engine->global_homes_sent) {
		map_for_each(entry, &engine->recording->processes.by_pid)
			send_biases(engine, entry->value.pointer);
	} else if (homes && process) {
		send_biases(engine, process);
	}
	engine->global_homes_sent = homes;
}

static struct error *publish(struct bpf_engine *engine, struct mapped_file code)
{
	struct error *err = publish_module(&engine->publisher, code.module,
					   bindings_of(&engine->recording->bindings, code.module));
	if (code.file)
		publish_file(&engine->publisher, code.file);
	return err;
}

void bpf_engine_publish(struct bpf_engine *engine, const struct mapping *mapping)
{
	if (mapping && mapping->module)
		notice_error(publish(engine, (struct mapped_file){mapping->module, mapping->file}));
}

static bool has_hooks(const struct bpf_engine *engine, const struct process *process)
{
	vec_for_each(mapping, &process->space)
		if (bindings_of(&engine->recording->bindings, mapping->module))
			return true;
	return false;
}

void bpf_engine_list_runtimes(struct bpf_engine *engine, const struct process *process)
{
	const struct bindings *bindings = &engine->recording->bindings;
	const struct jit *jit =
		map_pointer(&engine->recording->pipeline.jits.by_space, process->space_number);
	struct process_runtimes listed = {.is_settled = !jit || !jit->has_frameless_code ||
							jit->needs_live_walk};
	const struct module_hooks *previous = NULL;
	size_t count = 0;
	vec_for_each(mapping, &process->space) {
		const struct module_hooks *hooks = bindings_of(bindings, mapping->module);
		listed.is_settled &= !bindings_await_process(bindings, mapping->module) &&
				     !mapping->is_moved_library;
		if (!hooks || hooks == previous || !module_flags_of(hooks))
			continue;
		previous = hooks;
		if (count == MAX_RUNTIMES) {
			listed.is_settled = false;
			break;
		}
		listed.code[count] = mapping->start;
		listed.flags[count++] = module_flags_of(hooks);
	}
	bpf_map_update_elem(engine->engine.maps->runtimes, &process->pid, &listed, BPF_ANY);
}

static void code_generated(struct engine *base, struct process *process)
{
	struct process_runtimes listed;
	if (walks_in_kernel(as_bpf(base)) &&
	    bpf_map_lookup_elem(base->maps->runtimes, &process->pid, &listed) < 0)
		bpf_engine_list_runtimes(as_bpf(base), process);
}

// On a whole host most files never show up in a sample, so a table waits for the first one, which
// user space finishes. But script frames cannot be read afterwards.
static struct error *code_in_use(struct engine *base, struct process *process,
				 struct mapped_file code)
{
	struct module *module = code.module;
	struct bpf_engine *engine = as_bpf(base);
	const struct recording *recording = engine->recording;
	if (recording->modules.last_number != engine->modules_seen)
		engine->has_found_new_code = true;
	engine->modules_seen = recording->modules.last_number;
	if (!walks_in_kernel(engine))
		return NULL;
	update_biases(engine, process);
	const struct module_hooks *hooks = bindings_of(&recording->bindings, module);
	bool is_lazy = is_host_wide(recording) || engine->snapshot;
	if (!process || !is_lazy || has_hooks(engine, process) ||
	    publisher_has(&engine->publisher, module))
		TRY(publish(engine, code));
	if (process && process->space.count &&
	    (hooks || module->has_moved_code ||
	     bindings_await_process(&recording->bindings, module)))
		bpf_engine_list_runtimes(engine, process);
	if (hooks && process && is_lazy)
		vec_for_each(mapping, &process->space)
			bpf_engine_publish(engine, mapping);
	if (hooks && process && code.file && recording->options.capture_entry &&
	    !engine->stopped_ns)
		return entry_probes_attach(&engine->entry_probes, process->pid, code.file, hooks);
	return NULL;
}

void bpf_engine_prepare(struct bpf_engine *engine, struct process *process)
{
	vec_for_each(mapping, &process->space)
		if (mapping->module)
			notice_error(
				code_in_use(&engine->engine, process,
					    (struct mapped_file){mapping->module, mapping->file}));
	code_generated(&engine->engine, process);
}

static void module_unused(struct engine *base, struct module *module)
{
	publisher_withdraw(&as_bpf(base)->publisher, module);
}

static void file_closing(struct engine *base, const struct open_file *file)
{
	struct bpf_engine *engine = as_bpf(base);
	publisher_withdraw_file(&engine->publisher, file);
	process_probes_remove_file(&engine->probes, file);
}

static void process_ended(struct engine *base, struct process *process)
{
	struct bpf_engine *engine = as_bpf(base);
	vec_for_each(home, &engine->recording->bindings.global_homes.values) {
		uint64_t key = translate_bias_key((uint32_t)process->pid, home->data);
		bpf_map_delete_elem(base->maps->biases, &key);
	}
	bpf_map_delete_elem(base->maps->runtimes, &process->pid);
	if (process->is_gone) // a uprobe outlives an exec
		process_probes_remove_process(&as_bpf(base)->probes, process->pid);
}

static struct error *attach(struct engine *base)
{
	return bpf_find_processes(as_bpf(base));
}

static struct error *start(struct engine *base, uint64_t *since_ns)
{
	struct bpf_engine *engine = as_bpf(base);
	const struct recording *recording = engine->recording;
	if (recording_counts_waits(recording))
		TRY(kernel_follow_switches(engine->kernel));
	TRY(bpf_start_timers(engine, recording_timer_rate(recording)));
	*since_ns = monotonic_ns();
	if (recording->options.duration_ns)
		process_probes_set_deadline(&engine->probes,
					    *since_ns + recording->options.duration_ns);
	if (recording_counts_waits(recording) && !recording->launch.pid)
		return bpf_find_sleepers(engine, *since_ns);
	return NULL;
}

static uint64_t prepare_wait(struct engine *base, struct pollfd_list *fds)
{
	struct bpf_engine *engine = as_bpf(base);
	uint64_t now = monotonic_ns();
	ring_reader_set_busy(&engine->reader, false);
	if (ring_reader_has_records(&engine->reader))
		return now;
	vec_push(fds, (struct pollfd){base->maps->ring, POLLIN, 0});
	if (now < engine->quiet_until_ns)
		return engine->quiet_until_ns;
	if (sideband_has_news(&engine->sideband))
		return now;
	vec_for_each(fd, &engine->sideband.events.fds)
		vec_push(fds, (struct pollfd){*fd, POLLIN, 0});
	const struct recording *recording = engine->recording;
	bool is_prompt = recording->options.kind == PROFILE_EVENTS || engine->probes.guard ||
			 recording->pipeline.jits.by_number.count;
	return now + (is_prompt ? PROMPT_DRAIN_INTERVAL_NS : DRAIN_INTERVAL_NS);
}

// New code is wanted in the kernel at once. But where processes come and go all the time and bring
// none, waking for each would cost more than all the sampling. Probes cannot wait, though.
static void pace_wakeups(struct bpf_engine *engine, bool had_changes, uint64_t now)
{
	const struct session_options *options = &engine->recording->options;
	if (!had_changes || engine->has_found_new_code || options->capture_entry ||
	    options->kind == PROFILE_EVENTS)
		engine->quiet_ns = 0;
	else if (options->target->all) // which runs for long, so a moment's delay matters little
		engine->quiet_ns = MIN(engine->quiet_ns * 2 + HOST_QUIET_STEP_NS, MAX_QUIET_NS);
	else
		engine->quiet_ns = MIN(engine->quiet_ns * 5 / 4 + QUIET_STEP_NS, MAX_QUIET_NS);
	engine->quiet_until_ns = now + engine->quiet_ns;
	engine->has_found_new_code = false;
}

static void collect(struct engine *base)
{
	struct bpf_engine *engine = as_bpf(base);
	uint64_t now = monotonic_ns(), changes_before = engine->sideband.total;
	ring_reader_set_busy(&engine->reader, true);
	if (bpf_drain_records(engine))
		bpf_engine_catch_up(engine, now);
	kernel_controls(engine->kernel)->wakes_for_hooks =
		monotonic_ns() - engine->ran_later_ns < NOVELTY_NS;
	process_probes_check(&engine->probes);
	bpf_check_timers(engine, false);
	pace_wakeups(engine, engine->sideband.total != changes_before, now);
}

static void stop(struct engine *base)
{
	struct bpf_engine *engine = as_bpf(base);
	enum { MAX_DRAINS = 4 }; // probes may go on filling the ring
	bpf_find_passed_waits(engine);
	engine->stopped_ns = monotonic_ns();
	kernel_stop(engine->kernel);
	for (int i = 0; i < MAX_DRAINS && !bpf_drain_records(engine); i++)
		;
	bpf_engine_catch_up(engine, engine->stopped_ns);
	bpf_check_timers(engine, true);
	ring_reader_set_busy(&engine->reader, false);
	process_probes_stop(&engine->probes);
}

static struct error *snapshot(struct engine *base)
{
	return bpf_snapshot(as_bpf(base));
}

static void settle(struct engine *base, struct stack_ids *held)
{
	struct bpf_engine *engine = as_bpf(base);
	if (!engine->stopped_ns)
		bpf_find_passed_waits(engine);
	uint64_t now = engine->stopped_ns ?: monotonic_ns();
	if (engine->waits.by_tid.count)
		bpf_drain_records(engine);
	waits_settle(&engine->waits, now, held);
	map_drop(&engine->known_records);
}

static uint64_t lost(const struct engine *base)
{
	const struct bpf_engine *engine = (const struct bpf_engine *)base;
	return kernel_stacks_lost(engine->kernel) + bpf_samples_throttled(engine);
}

static void destroy(struct engine *base)
{
	struct bpf_engine *engine = as_bpf(base);
	ring_reader_drop(&engine->reader);
	process_probes_stop(&engine->probes);
	entry_probes_drop(&engine->entry_probes);
	publisher_drop(&engine->publisher);
	kernel_destroy(engine->kernel);
	sideband_drop(&engine->sideband);
	waits_drop(&engine->waits);
	map_drop(&engine->known_records);
	stack_record_storage_drop(&engine->decoded);
	finish_storage_drop(&engine->finished);
	free(engine);
}

static const struct engine_ops bpf_ops = {
	.attach = attach,
	.start = start,
	.prepare_wait = prepare_wait,
	.collect = collect,
	.stop = stop,
	.snapshot = snapshot,
	.settle = settle,
	.lost = lost,
	.destroy = destroy,
	.code_in_use = code_in_use,
	.module_unused = module_unused,
	.code_generated = code_generated,
	.file_closing = file_closing,
	.process_ended = process_ended,
};

static uint32_t ring_size_for(const struct recording *recording)
{
	if (recording->options.ring_size)
		return recording->options.ring_size;
	uint64_t wanted = (uint64_t)recording_timer_rate(recording) * (uint64_t)get_nprocs() *
			  RING_BYTES_PER_HZ;
	bool has_events = recording_counts_waits(recording) || recording->options.probe_prog_types;
	uint32_t size = has_events ? RING_FOR_EVENTS : SMALLEST_RING;
	while (size < wanted && size < MAX_RING_SIZE)
		size *= 2;
	return size;
}

struct error *bpf_engine_create(struct recording *recording, struct engine **ret)
{
	const struct session_options *chosen = &recording->options;
	struct bpf_engine *engine = NEW(struct bpf_engine);
	bool has_timers = recording_timer_rate(recording) || chosen->is_snapshot;
	bool has_switches = recording_counts_waits(recording) || chosen->is_snapshot;
	struct kernel_options options = {
		.prog_types = chosen->probe_prog_types |
			      (has_timers ? PROG_TYPE_BIT(PROG_TYPE_TIMER) : 0) |
			      (has_switches ? PROG_TYPE_BIT(PROG_TYPE_RAW_TRACEPOINT) : 0),
		.ring_size = ring_size_for(recording),
		.off_cpu = has_switches,
		.counts_runnable = chosen->kind == PROFILE_WALL,
		.budget_percent = chosen->budget_percent,
		.event = chosen->event ? &recording->event : NULL,
		.takes_one = chosen->is_snapshot,
		.at_uprobes = chosen->probe_prog_types && !chosen->probes_kernel,
		.at_allocators = chosen->probes_allocators,
		.at_probes = chosen->probe_prog_types,
		.capture_entry = chosen->capture_entry,
		.takes_all = is_host_wide(recording),
		.cgroup_fd = chosen->target->cgroup ? recording->cgroup.fd : -1,
		.seeds = &chosen->target->pids,
		.launched = recording->launch.pid,
		.receive = ring_reader_queue,
		.context = &engine->reader};
	struct error *err =
		kernel_create(&options, &engine->kernel) ?: sideband_open(&engine->sideband);
	err = err
		      ?: ring_reader_start(&engine->reader, engine->kernel, &engine->sideband,
					   options.ring_size);
	if (err) {
		destroy(&engine->engine);
		return err;
	}
	engine->engine = (struct engine){.ops = &bpf_ops,
					 .kernel = engine->kernel,
					 .maps = kernel_maps(engine->kernel),
					 .probes = &engine->probes};
	engine->recording = recording;
	engine->publisher.kernel = engine->kernel;
	engine->probes.recording = recording;
	engine->entry_probes = (struct entry_probes){engine->engine.maps, &engine->probes};
	engine->waits.pipeline = &recording->pipeline;
	*ret = &engine->engine;
	return NULL;
}
