#include "bpf/kernel.h"

#include "base/file.h"
#include "base/notice.h"
#include "base/util.h"
#include "bpf/assembler.h"
#include "bpf/obstacle.h"
#include "bpf/uprobe.h"

#pragma GCC diagnostic ignored "-Wshadow"
#include "sampler.skel.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/utsname.h>

enum {
	FIRST_PID_NAMESPACE = (int)0xeffffffc, // its inode
	MAX_BIASES = 1 << 16,
	MAX_TABLES = 1 << 14,
	MAX_REMEMBERED = 1 << 14,
	LOG_TAIL = 1500,
};

struct kernel {
	struct kernel_options options;
	struct sampler *bpf;
	struct kernel_maps maps;
	struct fd_list own_maps;
	struct cpu_events timers;
	struct ring_buffer *ring;
};

// libbpf's complaints, kept for an error message. Its callback has no context.
static struct buffer libbpf_log;

static PRINTF_LIKE(2, 0) int keep_libbpf_message(enum libbpf_print_level level, const char *format,
						 va_list args)
{
	if (level == LIBBPF_WARN) {
		AUTO(heap) char *message = xvasprintf(format, args);
		buffer_puts(&libbpf_log, message);
	}
	return 0;
}

// The maple tree (Linux 6.1) is the newest thing that the programs need.
static bool lacks_maple_tree(void)
{
	struct btf *types = btf__load_vmlinux_btf();
	bool lacks = types && btf__find_by_name_kind(types, "maple_tree", BTF_KIND_STRUCT) < 0;
	btf__free(types);
	return lacks;
}

static struct error *explain_refusal(int errno_value, const char *what)
{
	struct error *err = error_from_errno(errno_value, "cannot %s", what);
	if (errno_value == EMFILE || errno_value == ENFILE)
		return err;
	if (!succeeded(obstacle_lockdown()))
		err->kind = ERROR_PERMISSION;
	else if (errno_value != EPERM) // the verifier says EACCES
		err->kind = ERROR_UNSUPPORTED;
	if (err->kind == ERROR_PERMISSION)
		return obstacle_explain(err);
	if (access("/sys/kernel/btf/vmlinux", F_OK) < 0)
		return error_hint(err, "this kernel has no BTF (CONFIG_DEBUG_INFO_BTF)");
	if (lacks_maple_tree()) {
		struct utsname system;
		uname(&system);
		error_destroy(err);
		return error_hint(error_create(ERROR_UNSUPPORTED,
					       "BPF needs Linux 6.1 or later, and this is %s",
					       system.release),
				  "record, top and dump work here with --engine ptrace");
	}
	size_t shown = MIN(libbpf_log.size, LOG_TAIL);
	return shown ? error_hint(err, "...%s", libbpf_log.data + libbpf_log.size - shown) : err;
}

enum bpf_prog_type prog_type_for_kernel(enum prog_type prog_type)
{
	static const enum bpf_prog_type types[PROG_TYPE_COUNT] = {
		BPF_PROG_TYPE_PERF_EVENT, BPF_PROG_TYPE_RAW_TRACEPOINT, BPF_PROG_TYPE_KPROBE,
		BPF_PROG_TYPE_TRACEPOINT};
	return types[prog_type];
}

struct prog_type_parts {
	struct bpf_program *walk, *go_on;
	struct bpf_map *programs;
};

static struct prog_type_parts parts_of(const struct sampler *bpf, enum prog_type prog_type)
{
	return (struct prog_type_parts[]){
		{bpf->progs.timer_walk, bpf->progs.timer_continue, bpf->maps.timer_programs},
		{NULL, bpf->progs.raw_continue, bpf->maps.raw_programs}, // only the scheduler's own
		{bpf->progs.probe_walk, bpf->progs.probe_continue, bpf->maps.probe_programs},
		{bpf->progs.tracepoint_walk, bpf->progs.tracepoint_continue,
		 bpf->maps.tracepoint_programs},
	}[prog_type];
}

// The kernel's times would not be those of truestack's own clock.
static struct error *refuse_shifted_clock(void)
{
	AUTO(buffer) struct buffer offsets = {0};
	error_destroy(file_read("/proc/self/timens_offsets", 1024, &offsets));
	if (strcspn(buffer_text(&offsets), "123456789") >= strcspn(buffer_text(&offsets), "\n"))
		return NULL;
	return error_create(ERROR_UNSUPPORTED, "BPF cannot be used from inside a time namespace");
}

static void choose_resume_hook(struct kernel *kernel)
{
	struct kernel_options *options = &kernel->options;
	bool has_budget = options->off_cpu && options->budget_percent % 100;
	bool has_tracepoint =
		has_budget && libbpf_find_vmlinux_btf_id("sched_exit_tp", BPF_TRACE_RAW_TP) > 0;
	if (has_budget && !has_tracepoint)
		options->prog_types |= PROG_TYPE_BIT(PROG_TYPE_PROBE);
	bpf_program__set_autoload(kernel->bpf->progs.on_resume, has_tracepoint);
	bpf_program__set_autoload(kernel->bpf->progs.on_resume_probe,
				  has_budget && !has_tracepoint);
}

static struct error *configure(struct kernel *kernel)
{
	TRY(refuse_shifted_clock());
	choose_resume_hook(kernel);
	const struct kernel_options *options = &kernel->options;
	struct sampler *bpf = kernel->bpf;
	struct stat namespace;
	if (stat("/proc/self/ns/pid", &namespace) < 0)
		return error_from_errno(errno, "cannot find truestack's PID namespace in /proc");
	kernel->maps.scratches_per_cpu = options->at_probes ? MAX_SCRATCHES_PER_CPU : 1;
	kernel->maps.has_cgroup = options->cgroup_fd >= 0;
	bpf->rodata->page_shift = (uint32_t)__builtin_ctz((unsigned)getpagesize());
	bpf->rodata->settings = (struct sampler_settings){
		.pid_namespace = namespace.st_ino,
		.scratches_per_cpu = kernel->maps.scratches_per_cpu,
		.ring_size = options->ring_size,
		.budget_percent = options->budget_percent ?: 100,
		.counts_runnable = options->counts_runnable,
		.weighs_by_period = options->event != NULL,
		.in_first_namespace = namespace.st_ino == (uint32_t)FIRST_PID_NAMESPACE,
		.takes_all = options->takes_all,
		.takes_one = options->takes_one,
		.has_cgroup = kernel->maps.has_cgroup,
		.capture_entry = options->capture_entry};
	bpf->bss->launched_pid = (uint32_t)options->launched;

	uint32_t scratches = (uint32_t)libbpf_num_possible_cpus() * kernel->maps.scratches_per_cpu;
	bpf_map__set_max_entries(bpf->maps.scratches, options->prog_types ? scratches : 1);
	bpf_map__set_max_entries(bpf->maps.ring, options->ring_size);
	bpf_map__set_max_entries(bpf->maps.seeds, (uint32_t)options->seeds->count + 1);
	for (enum prog_type prog_type = 0; prog_type < PROG_TYPE_COUNT; prog_type++) {
		struct prog_type_parts parts = parts_of(bpf, prog_type);
		bool is_needed = options->prog_types & PROG_TYPE_BIT(prog_type);
		if (parts.walk)
			bpf_program__set_autoload(
				parts.walk,
				is_needed && (prog_type == PROG_TYPE_TIMER || options->at_probes));
		bpf_program__set_autoload(parts.go_on, is_needed);
	}
	kernel->maps.probe_attach_type = options->at_uprobes ? uprobe_attach_type() : 0;
	struct prog_type_parts probe = parts_of(bpf, PROG_TYPE_PROBE);
	bpf_program__set_expected_attach_type(probe.walk, kernel->maps.probe_attach_type);
	bpf_program__set_expected_attach_type(probe.go_on, kernel->maps.probe_attach_type);
	bpf_program__set_expected_attach_type(bpf->progs.on_allocator,
					      kernel->maps.probe_attach_type);
	bpf_program__set_autoload(bpf->progs.on_allocator, options->at_allocators);
	bpf_map__set_max_entries(bpf->maps.live_blocks,
				 options->at_allocators ? MAX_LIVE_BLOCKS : 1);
	bpf_program__set_autoload(bpf->progs.on_switch, options->off_cpu);
	bpf_program__set_autoload(bpf->progs.on_wakeup, options->counts_runnable);
	return NULL;
}

static struct error *set_element(int map_fd, uint32_t key, int value)
{
	return bpf_map_update_elem(map_fd, &key, &value, BPF_ANY) < 0
		       ? error_from_errno(errno, "cannot fill a BPF map")
		       : NULL;
}

static struct error *fill_maps(struct kernel *kernel)
{
	const struct kernel_options *options = &kernel->options;
	for (enum prog_type prog_type = 0; prog_type < PROG_TYPE_COUNT; prog_type++) {
		struct prog_type_parts parts = parts_of(kernel->bpf, prog_type);
		int programs = options->prog_types & PROG_TYPE_BIT(prog_type)
				       ? bpf_map__fd(parts.programs)
				       : -1;
		kernel->maps.programs[prog_type] = programs;
		if (parts.walk && bpf_program__autoload(parts.walk))
			TRY(set_element(programs, PROGRAM_WALK, bpf_program__fd(parts.walk)));
		if (programs >= 0)
			TRY(set_element(programs, PROGRAM_CONTINUE, bpf_program__fd(parts.go_on)));
	}
	vec_for_each(pid, options->seeds)
		TRY(set_element(bpf_map__fd(kernel->bpf->maps.seeds), (uint32_t)*pid, 0));
	return kernel->maps.has_cgroup ? set_element(kernel->maps.cgroup, 0, options->cgroup_fd)
				       : NULL;
}

static struct error *create_map(struct kernel *kernel, enum bpf_map_type type, const char *name,
				uint32_t key_size, uint32_t value_size, uint32_t entries, int *ret)
{
	LIBBPF_OPTS(bpf_map_create_opts, options,
		    .map_flags = type == BPF_MAP_TYPE_HASH ? BPF_F_NO_PREALLOC : 0);
	*ret = bpf_map_create(type, name, key_size, value_size, entries, &options);
	if (*ret < 0)
		return error_from_errno(errno, "cannot create the BPF map %s", name);
	vec_push(&kernel->own_maps, *ret);
	return NULL;
}

static struct error *find_maps(struct kernel *kernel)
{
	struct kernel_maps *maps = &kernel->maps;
	const struct sampler *bpf = kernel->bpf;
	maps->ring = bpf_map__fd(bpf->maps.ring);
	maps->threads = bpf_map__fd(bpf->maps.threads);
	maps->cgroup = bpf_map__fd(bpf->maps.cgroup);
	maps->scratches = bpf_map__fd(bpf->maps.scratches);
	maps->entry_scratches = bpf_map__fd(bpf->maps.entry_scratches);
	maps->runtimes = bpf_map__fd(bpf->maps.runtimes);
	maps->files = bpf_map__fd(bpf->maps.files);
	maps->table_pages = bpf_map__fd(bpf->maps.table_pages);
	LIBBPF_OPTS(bpf_test_run_opts, run);
	if (bpf_prog_test_run_opts(bpf_program__fd(bpf->progs.find_offsets), &run) < 0)
		return explain_refusal(errno, "run a BPF program");
	maps->offsets = bpf->bss->task_offsets;
	TRY(create_map(kernel, BPF_MAP_TYPE_HASH, "biases", sizeof(uint64_t), sizeof(uint64_t),
		       MAX_BIASES, &maps->biases));
	TRY(create_map(kernel, BPF_MAP_TYPE_LRU_HASH, "tables_sent", sizeof(uint64_t),
		       sizeof(uint64_t), MAX_TABLES, &maps->tables));
	if (!kernel->options.capture_entry)
		return NULL;
	return create_map(kernel, BPF_MAP_TYPE_LRU_HASH, "remembered",
			  sizeof(struct remembered_key), sizeof(struct remembered), MAX_REMEMBERED,
			  &maps->remembered);
}

static struct error *attach(struct bpf_program *program, struct bpf_link **link)
{
	*link = bpf_program__attach(program);
	return *link ? NULL : explain_refusal(errno, "attach a BPF program to the scheduler");
}

static int receive(void *context, void *record, size_t size)
{
	struct kernel *kernel = context;
	return kernel->options.receive(kernel->options.context, record, size) ? 0 : -EAGAIN;
}

struct error *kernel_create(const struct kernel_options *options, struct kernel **ret)
{
	libbpf_set_print(keep_libbpf_message);
	AUTO(kernel) struct kernel *kernel = NEW(struct kernel);
	kernel->options = *options;
	struct sampler *bpf = kernel->bpf = sampler__open();
	if (!bpf)
		return explain_refusal(errno, "open the BPF programs");
	TRY(configure(kernel));
	int result = sampler__load(bpf);
	if (result < 0)
		return explain_refusal(-result, "load the BPF programs");
	struct bpf_program *program;
	bpf_object__for_each_program(program, bpf->obj)
	{
		if (bpf_program__autoload(program))
			bpf_note_verified(bpf_program__fd(program));
	}
	TRY(find_maps(kernel));
	TRY(fill_maps(kernel));
	TRY(attach(bpf->progs.on_free, &bpf->links.on_free));
	TRY(attach(bpf->progs.on_exec, &bpf->links.on_exec));
	TRY(attach(bpf->progs.on_fork, &bpf->links.on_fork));
	kernel->ring = ring_buffer__new(kernel->maps.ring, receive, kernel, NULL);
	if (!kernel->ring)
		return explain_refusal(errno, "map the BPF ring buffer");
	*ret = TAKE(kernel);
	return NULL;
}

void kernel_destroy(struct kernel *kernel)
{
	if (!kernel)
		return;
	kernel_stop(kernel);
	ring_buffer__free(kernel->ring);
	sampler__destroy(kernel->bpf);
	fd_list_drop(&kernel->own_maps);
	buffer_drop(&libbpf_log);
	free(kernel);
}

const struct kernel_maps *kernel_maps(const struct kernel *kernel)
{
	return &kernel->maps;
}

struct error *kernel_list_tasks(struct kernel *kernel, struct buffer *out)
{
	struct sampler *bpf = kernel->bpf;
	if (!bpf->links.list_tasks)
		TRY(attach(bpf->progs.list_tasks, &bpf->links.list_tasks));
	AUTO(fd) int tasks = bpf_iter_create(bpf_link__fd(bpf->links.list_tasks));
	if (tasks < 0)
		return error_from_errno(errno, "cannot list the target's threads");
	buffer_truncate(out, 0);
	return file_read_fd(tasks, "the list of threads", SIZE_MAX, out);
}

// False if no hook can be set where a thread resumes. Every wait is then walked as it begins.
static bool follow_resumes(struct sampler *bpf)
{
	static const char *const names[] = {"finish_task_switch.isra.0", "finish_task_switch"};
	if (bpf_program__autoload(bpf->progs.on_resume))
		bpf->links.on_resume = bpf_program__attach(bpf->progs.on_resume);
	for (size_t i = 0; i < ARRAY_SIZE(names) && !bpf->links.on_resume &&
			   bpf_program__autoload(bpf->progs.on_resume_probe);
	     i++)
		bpf->links.on_resume =
			bpf_program__attach_kprobe(bpf->progs.on_resume_probe, false, names[i]);
	return bpf->links.on_resume;
}

struct error *kernel_follow_switches(struct kernel *kernel)
{
	struct sampler *bpf = kernel->bpf;
	bpf->bss->controls.walks_at_resume = follow_resumes(bpf);
	if (kernel->options.counts_runnable)
		TRY(attach(bpf->progs.on_wakeup, &bpf->links.on_wakeup));
	return attach(bpf->progs.on_switch, &bpf->links.on_switch);
}

uint64_t kernel_waits_over_budget(const struct kernel *kernel)
{
	return kernel->bpf->bss->waits_over_budget;
}

static void use_event(struct cpu_events *timers, const struct perf_event_attr *event,
		      unsigned rate_hz)
{
	timers->what = "that event";
	timers->attr.type = event->type;
	timers->attr.config = event->config;
	timers->attr.exclude_user = event->exclude_user;
	timers->attr.exclude_kernel = event->exclude_kernel;
	timers->attr.exclude_idle = false; // few counters can
	timers->attr.freq = true;
	timers->attr.sample_freq = rate_hz;
}

struct error *kernel_start_timer(struct kernel *kernel, unsigned rate_hz, int cpu, int output_fd)
{
	kernel->timers.what = "the sampling timer";
	kernel->timers.attr =
		(struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
					 .config = PERF_COUNT_SW_CPU_CLOCK,
					 .sample_period = NS_PER_SECOND / rate_hz,
					 .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
					 .sample_id_all = true,
					 .use_clockid = true,
					 .clockid = CLOCK_MONOTONIC,
					 .exclude_idle = true};
	if (kernel->options.event)
		use_event(&kernel->timers, kernel->options.event, rate_hz);
	struct error *err = cpu_events_open(&kernel->timers, cpu);
	if (err && kernel->options.event && err->kind != ERROR_PERMISSION)
		return error_hint(err,
				  "this machine cannot sample on it: most virtual ones have no "
				  "counters, but page-faults works everywhere");
	TRY(err);
	int timer = kernel->timers.fds.items[cpu];
	if (timer >= 0 && (ioctl(timer, PERF_EVENT_IOC_SET_BPF,
				 bpf_program__fd(kernel->bpf->progs.timer_walk)) < 0 ||
			   ioctl(timer, PERF_EVENT_IOC_SET_OUTPUT, output_fd) < 0))
		return error_from_errno(errno, "cannot attach the sampler to its timer");
	return NULL;
}

void kernel_stop(struct kernel *kernel)
{
	vec_for_each(timer, &kernel->timers.fds)
		if (*timer >= 0)
			ioctl(*timer, PERF_EVENT_IOC_DISABLE, 0);
	fd_list_drop(&kernel->timers.fds);
	if (!kernel->bpf)
		return;
	bpf_link__destroy(TAKE(kernel->bpf->links.on_switch));
	bpf_link__destroy(TAKE(kernel->bpf->links.on_wakeup));
	bpf_link__destroy(TAKE(kernel->bpf->links.on_resume));
}

bool kernel_drain(struct kernel *kernel)
{
	int result = ring_buffer__consume(kernel->ring);
	if (kernel->bpf->bss->threads_missed)
		notice(NOTICE_WARNING, "some threads are left out: the target has over %u",
		       bpf_map__max_entries(kernel->bpf->maps.threads));
	return result >= 0;
}

uint64_t kernel_stacks_lost(const struct kernel *kernel)
{
	return kernel->bpf->bss->stacks_lost;
}

uint64_t kernel_time_walking_ns(const struct kernel *kernel)
{
	return kernel->bpf->bss->time_walking_ns;
}

int kernel_allocator_program(const struct kernel *kernel)
{
	return bpf_program__fd(kernel->bpf->progs.on_allocator);
}

struct allocation_counters kernel_allocation_counters(const struct kernel *kernel)
{
	return kernel->bpf->bss->allocations;
}

void kernel_forget_block(const struct kernel *kernel, struct block_key key)
{
	if (bpf_map_delete_elem(bpf_map__fd(kernel->bpf->maps.live_blocks), &key) == 0)
		__atomic_sub_fetch(&kernel->bpf->bss->allocations.live_blocks, 1, __ATOMIC_RELAXED);
}

struct sampler_controls *kernel_controls(struct kernel *kernel)
{
	return &kernel->bpf->bss->controls;
}

bool kernel_identify(const struct kernel *kernel, int fd, struct file_key *ret)
{
	void *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
	if (page == MAP_FAILED)
		return false;
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &page, .ctx_size_in = sizeof(uint64_t));
	int result = bpf_prog_test_run_opts(bpf_program__fd(kernel->bpf->progs.identify), &run);
	munmap(page, 1);
	*ret = kernel->bpf->bss->identified;
	return result == 0 && run.retval == 0;
}

void kernel_files_changed(struct kernel *kernel)
{
	__atomic_add_fetch(&kernel->bpf->bss->files_version, 1, __ATOMIC_RELEASE);
}
