#include "probe/trace/tracer.h"

#include "arch/host.h"
#include "base/notice.h"
#include "base/util.h"
#include "probe/bind/not_found.h"
#include "probe/bind/probe_site.h"
#include "probe/bind/python_quirk.h"
#include "probe/bind/stored.h"
#include "probe/trace/probed_files.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/mman.h>

struct tracer {
	struct tracer_options options;
	struct cache *cache;
	struct trap_loader loader;
	struct hit_counters *counters; // shared with the kernel
	VEC(struct probe *) probes;
	struct live_points points;
	bool *is_found;	  // for each spec
	struct map traps; // by the hash of a content; NULL if it has none
	struct probed_files files;
	struct process_probes *uprobes;
	bool has_seen_file;    // a process has mapped one that has traps
	bool is_running;       // so trouble is a warning, and no longer the end
	struct error *trouble; // before that
};

static void note_trouble(struct tracer *t, struct error *err)
{
	if (t->is_running || t->trouble)
		notice_error(err);
	else
		t->trouble = err;
}

// Binding

// Of the many functions that a glob matches, some never return or cannot be decoded.
static struct error *add_points(struct tracer *t, struct probe_binary *binary,
				const struct probe *probe, struct live_points *added)
{
	AUTO(error) struct error *first = NULL;
	size_t refused = 0;
	vec_for_each(point, &probe->points) {
		struct live_point *live = NEW(struct live_point);
		AUTO(error)
		struct error *err = live_point_init(binary, probe, point, t->options.counts, live);
		if (!err) {
			live->number = t->points.count;
			vec_push(&t->points, live);
			vec_push(added, live);
			continue;
		}
		if (!refused++)
			first = error_wrap(TAKE(err), "cannot probe %s", point->label);
		live_point_drop(live);
		free(live);
	}
	if (refused && refused < probe->points.count)
		notice_error(error_wrap(TAKE(first), "leaving out %zu of %zu places", refused,
					probe->points.count));
	return TAKE(first);
}

static bool names_line(const struct spec *spec)
{
	return spec->kind == SPEC_LINE || spec->kind == SPEC_PATTERN;
}

// Debuginfo is slow to open, so a library's is searched only for a source file. The program's is
// also searched for a function that has no symbol.
static bool may_hold(struct probe_binary *binary, const struct spec *spec)
{
	if (probe_sites_seem_present(binary, spec) || stored_probe_exists(binary->object, spec))
		return true;
	probe_binary_prefer_index(binary, !names_line(spec));
	if (names_line(spec) && strchr(spec->name, '.'))
		return probe_binary_debuginfo(binary);
	return spec->kind != SPEC_EVENT && object_linkage(binary->object)->is_program &&
	       (spec->kind == SPEC_ADDRESS || probe_binary_debuginfo(binary));
}

static struct error *bind_spec(struct tracer *t, struct probe_binary *binary,
			       const struct spec *spec, struct live_points *added)
{
	bool is_searching = !t->options.binary;
	// Why a line is not in the program itself is worth saying, if it is nowhere else.
	bool wants_reason = names_line(spec) && !t->is_running && is_searching &&
			    object_linkage(binary->object)->is_program;
	if (is_searching && !wants_reason && !may_hold(binary, spec))
		return NULL;
	struct probe *probe = *vec_push(&t->probes, NEW(struct probe));
	AUTO(error) struct error *err = probe_bind(binary, spec, t->options.query, probe);
	if (err && is_searching && !wants_reason && err->kind == ERROR_NOT_FOUND &&
	    !probe->points.count)
		return NULL;
	TRY(TAKE(err));
	python_quirk_apply(binary, probe);
	TRY(add_points(t, binary, probe, added));
	t->is_found[spec - t->options.specs->items] = true;
	return NULL;
}

// With `failures`, a spec that does not bind here leaves its error there, as it may bind elsewhere.
static struct error *bind_file(struct tracer *t, struct probe_binary *binary,
			       struct error **failures)
{
	AUTO(vec) struct live_points added = {0};
	uint64_t content = object_content_hash(binary->object);
	map_slot(&t->traps, content, NULL);
	if (!host_runs(object_arch(binary->object)))
		return error_hint(error_create(ERROR_UNSUPPORTED, "this machine cannot run %s",
					       object_path(binary->object)),
				  "`truestack probe -D` works on the files of any CPU");
	for (size_t i = 0; i < t->options.specs->count; i++) {
		struct error *err = bind_spec(t, binary, &t->options.specs->items[i], &added);
		if (err && !failures)
			return err;
		if (err && failures[i])
			error_destroy(err);
		else if (err)
			failures[i] = error_wrap(err, "in %s", object_name(binary->object));
	}
	if (!added.count)
		return NULL;
	AUTO(heap) struct traps *traps = NEW(struct traps);
	struct error *err = traps_load(&t->loader, binary, &added, traps);
	AUTO(fd_list) struct fd_list links = {0};
	if (!err && binary->in_kernel)
		err = traps_attach_to_kernel(traps, &links)
			      ?: process_probes_add_kernel(t->uprobes, &links);
	if (err || binary->in_kernel)
		traps_drop(traps);
	else
		map_slot(&t->traps, content, NULL)->pointer = TAKE(traps);
	return err;
}

// Notes a file whose content is bound, and sets its probes in that process unless pid is 0.
static struct error *add_file(struct tracer *t, struct open_file *file, pid_t pid)
{
	const struct traps *traps = map_pointer(&t->traps, file->module->content_hash);
	if (!traps)
		return NULL;
	return t->options.file_wide ? probed_files_add_everywhere(&t->files, file, &traps->uprobes)
				    : probed_files_add(&t->files, file, &traps->uprobes, pid);
}

// libc, libc.so.6 and /usr/lib/libc.so.6 all name the last.
static bool is_named_file(const struct tracer *t, const struct module *module)
{
	const char *name = t->options.file_name, *own = path_basename(module->path);
	if (!t->options.binary)
		return true;
	if (t->options.binary->in_kernel)
		return false;
	return streq(module->path, object_path(t->options.binary->object)) ||
	       (starts_with(own, name) &&
		(!own[strlen(name)] || starts_with(own + strlen(name), ".so")));
}

static struct error *bind_module(struct tracer *t, const struct module *module,
				 struct error **failures)
{
	if (!module->source || map_find(&t->traps, module->content_hash) ||
	    !is_named_file(t, module))
		return NULL;
	AUTO(probe_binary) struct probe_binary binary = {module->object, t->cache};
	return bind_file(t, &binary, failures);
}

// Another copy of a named file is probed only if it has the name too.
static bool is_wanted(const struct tracer *t, const struct open_file *file)
{
	return map_pointer(&t->traps, file->module->content_hash) &&
	       (is_named_file(t, file->module) || probed_files_have(&t->files, file));
}

static struct error *not_found(const struct tracer *t, const struct module_list *modules,
			       const struct spec *spec)
{
	AUTO(near) struct near near = {.wanted = spec->name};
	vec_for_each(module, modules) {
		AUTO(probe_binary) struct probe_binary binary = {(*module)->object, t->cache};
		if (binary.object)
			probe_sites_offer(&binary, spec, &near);
	}
	return error_hint(
		probe_sites_not_found(spec, "the target's program and libraries", &near),
		"name a file that is loaded or run later with -x, and the kernel with -k");
}

static struct error *search_modules(struct tracer *t, const struct module_list *modules)
{
	const struct target *target = t->options.target;
	size_t count = t->options.specs->count;
	AUTO(heap) struct error **failures = xcalloc(count, sizeof(void *));
	vec_for_each(module, modules) {
		note_trouble(t, bind_module(t, *module, failures));
		if ((*module)->source && is_wanted(t, (*module)->source))
			note_trouble(t, add_file(t, (*module)->source, 0));
	}
	for (size_t i = 0; i < count; i++) {
		if (t->is_found[i] && names_line(&t->options.specs->items[i]))
			error_destroy(failures[i]);
		else if (t->is_found[i])
			notice_error(failures[i]);
		else if (failures[i] || target->command || target->pids.count)
			note_trouble(t,
				     failures[i]
					     ?: not_found(t, modules, &t->options.specs->items[i]));
		else
			notice(NOTICE_WARNING, "no process has '%s' yet",
			       t->options.specs->items[i].name);
	}
	return TAKE(t->trouble);
}

// Processes

static void on_started(void *context, struct process *process)
{
	struct tracer *t = context;
	note_trouble(t, probed_files_start(&t->files, process->pid));
}

static void on_mapped(void *context, struct process *process, const struct mapping *mapping)
{
	struct tracer *t = context;
	struct error *err = bind_module(t, mapping->module, NULL);
	if (err) {
		notice_error(error_wrap(err, "%s is not probed", mapping->module->path));
	} else if (mapping->file && is_wanted(t, mapping->file)) {
		t->has_seen_file = true;
		note_trouble(t, add_file(t, mapping->file, process->pid));
	}
}

static void on_closing(void *context, struct open_file *file)
{
	probed_files_close(&((struct tracer *)context)->files, file);
}

struct process_listener tracer_listener(struct tracer *tracer)
{
	return (struct process_listener){.started = on_started,
					 .mapped = on_mapped,
					 .closing = on_closing,
					 .context = tracer};
}

struct error *tracer_check(struct tracer *tracer)
{
	tracer->is_running = true;
	return TAKE(tracer->trouble);
}

// The run

static struct error *map_counters(struct tracer *t)
{
	int fd;
	TRY(hit_maps_counters(&t->loader.maps, &fd));
	void *shared = mmap(NULL, sizeof(*t->counters), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (shared == MAP_FAILED)
		return error_from_errno(errno, "cannot map the probes' counters");
	t->counters = shared;
	return NULL;
}

static struct error *bind_named_file(struct tracer *t, struct session *session)
{
	struct probe_binary *binary = t->options.binary;
	TRY(bind_file(t, binary, NULL));
	if (binary->in_kernel)
		return NULL;
	struct open_file *file;
	TRY(session_hold_file(session, binary->object, &file));
	return add_file(t, file, 0);
}

struct error *tracer_create(const struct tracer_options *options, struct session *session,
			    struct tracer **ret)
{
	AUTO(tracer) struct tracer *t = NEW(struct tracer);
	t->options = *options;
	t->cache = session_cache(session);
	t->is_found = xcalloc(options->specs->count, sizeof(*t->is_found));
	t->files.session = session;
	t->uprobes = session_probes(session);
	t->loader = (struct trap_loader){.maps = {kernel_maps(session_kernel(session)),
						  options->ring_size, monotonic_ns(),
						  options->has_stats},
					 .task = options->task};
	TRY(map_counters(t));
	if (options->binary)
		TRY(bind_named_file(t, session));
	AUTO(vec) struct module_list modules = {0};
	session_modules(session, &modules);
	TRY(search_modules(t, &modules));
	*ret = TAKE(t);
	return NULL;
}

void tracer_destroy(struct tracer *t)
{
	if (!t)
		return;
	process_probes_stop(t->uprobes);
	map_for_each(entry, &t->traps) {
		if (entry->value.pointer)
			traps_drop(entry->value.pointer);
		free(entry->value.pointer);
	}
	vec_for_each(live, &t->points) {
		live_point_drop(*live);
		free(*live);
	}
	vec_for_each(probe, &t->probes) {
		probe_drop(*probe);
		free(*probe);
	}
	if (t->counters)
		munmap(t->counters, sizeof(*t->counters));
	trap_loader_drop(&t->loader);
	map_drop(&t->traps);
	probed_files_drop(&t->files);
	vec_drop(&t->points);
	vec_drop(&t->probes);
	error_destroy(t->trouble);
	free(t->is_found);
	free(t);
}

const struct live_points *tracer_points(const struct tracer *tracer)
{
	return &tracer->points;
}

void tracer_stop(struct tracer *tracer)
{
	tracer->counters->is_over = true;
}

void tracer_report_unused(const struct tracer *tracer)
{
	const struct probe_binary *binary = tracer->options.binary;
	if (binary && !binary->in_kernel && !tracer->has_seen_file)
		notice(NOTICE_WARNING, "no probe could fire: no process of the target has run %s",
		       object_path(binary->object));
}

struct hit_counters tracer_counters(const struct tracer *tracer)
{
	return *tracer->counters;
}

void tracer_require_duration(struct tracer *tracer, uint64_t least_ns)
{
	tracer->counters->least_ns = least_ns;
}

struct tally tracer_count(struct tracer *tracer, uint64_t key)
{
	int fd;
	struct tally count = {0};
	if (succeeded(hit_maps_counts(&tracer->loader.maps, &fd)))
		bpf_map_lookup_elem(fd, &key, &count);
	return count;
}
