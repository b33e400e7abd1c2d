#include "process/procfs.h"

#include "base/file.h"
#include "base/map.h"
#include "base/text.h"
#include "base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <mntent.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/vfs.h>

enum { MAX_FILE_SIZE = 256 << 20 };

static struct error *read_entry(pid_t pid, const char *name, struct buffer *out)
{
	AUTO(heap) char *path = xasprintf("/proc/%d/%s", pid, name);
	return file_read(path, MAX_FILE_SIZE, out);
}

// A process whose first thread has ended shows its mappings only through the others.
static struct error *read_maps(pid_t pid, struct buffer *out)
{
	TRY(read_entry(pid, "maps", out));
	AUTO(vec) struct pid_list threads = {0};
	if (!out->size)
		procfs_threads(pid, &threads);
	vec_for_each(tid, &threads)
		if (!out->size)
			error_destroy(read_entry(*tid, "maps", out));
	return NULL;
}

struct error *procfs_read_code(pid_t pid, void (*visit)(void *context, const struct mapped_code *),
			       void *context)
{
	AUTO(buffer) struct buffer text = {0};
	TRY(read_maps(pid, &text));
	for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
		const char *protection = strchr(line, ' ');
		if (!protection || strnlen(protection, 4) < 4 || protection[3] != 'x')
			continue;
		struct mapped_code code = {0};
		unsigned major, minor;
		int path_start = 0;
		if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %x:%x %" SCNu64 " %n",
			   &code.start, &code.end, &code.offset, &major, &minor, &code.inode,
			   &path_start) != 6)
			continue;
		code.device = makedev(major, minor);
		code.path = line + path_start;
		visit(context, &code);
	}
	return NULL;
}

uint64_t procfs_find_mapping(pid_t pid, const char *name)
{
	AUTO(buffer) struct buffer text = {0};
	error_destroy(read_maps(pid, &text));
	for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));)
		if (strstr(line, name) && (strstr(line, " [anon") || strstr(line, " /memfd:")))
			return strtoull(line, NULL, 16);
	return 0;
}

// The number in a given column of a line of /proc/PID/status, or in its last.
static long status_number(const char *text, const char *label, int column)
{
	const char *line = strstr(text, label);
	long number = 0;
	for (char *at = line ? (char *)line + strlen(label) : NULL; at && *at == '\t' && column--;)
		number = strtol(at, &at, 10);
	return number;
}

struct error *procfs_status(pid_t tid, struct task_status *ret)
{
	enum { LAST = -1 };
	AUTO(buffer) struct buffer text = {0}, name = {0};
	struct error *err = read_entry(tid, "status", &text);
	if (err && err->kind == ERROR_NOT_FOUND) {
		error_destroy(err);
		return error_create(ERROR_NOT_FOUND, "no such process: %d", tid);
	}
	TRY(err);
	TRY(read_entry(tid, "comm", &name));
	const char *status = buffer_text(&text), *state = strstr(status, "\nState:\t");
	*ret = (struct task_status){.state = state ? state[strlen("\nState:\t")] : '?',
				    .pid = (pid_t)status_number(status, "\nTgid:", 1),
				    .parent = (pid_t)status_number(status, "\nPPid:", 1),
				    .own_pid = (pid_t)status_number(status, "\nNStgid:", LAST),
				    .own_tid = (pid_t)status_number(status, "\nNSpid:", LAST),
				    .tracer = (pid_t)status_number(status, "\nTracerPid:", 1),
				    .uid = (uid_t)status_number(status, "\nUid:", 2)};
	ret->switches = (uint64_t)(status_number(status, "\nvoluntary_ctxt_switches:", 1) +
				   status_number(status, "\nnonvoluntary_ctxt_switches:", 1));
	ret->has_seccomp = status_number(status, "\nSeccomp:", 1);
	ret->seccomp_filters = (unsigned)status_number(status, "\nSeccomp_filters:", 1);
	if (name.size)
		memcpy(ret->name, name.data, MIN(name.size - 1, sizeof(ret->name) - 1));
	return NULL;
}

static void list_numbers(const char *path, struct pid_list *out)
{
	AUTO(dir) DIR *folder = opendir(path);
	uint64_t number;
	for (struct dirent *entry; folder && (entry = readdir(folder));)
		if (text_to_number(entry->d_name, INT32_MAX, &number))
			vec_push(out, (pid_t)number);
}

void procfs_processes(struct pid_list *out)
{
	list_numbers("/proc", out);
}

void procfs_threads(pid_t pid, struct pid_list *out)
{
	AUTO(heap) char *path = xasprintf("/proc/%d/task", pid);
	list_numbers(path, out);
}

void procfs_processes_named(const char *name, struct pid_list *out)
{
	AUTO(vec) struct pid_list all = {0};
	procfs_processes(&all);
	vec_for_each(pid, &all) {
		AUTO(buffer) struct buffer words = {0};
		struct task_status status;
		// A kernel thread and a zombie have no words.
		if (*pid != getpid() && procfs_command_line(*pid, &words) && words.size &&
		    succeeded(procfs_status(*pid, &status)) &&
		    (streq(status.name, name) || streq(path_basename(words.data), name)))
			vec_push(out, *pid);
	}
}

void procfs_add_descendants(struct pid_list *pids)
{
	AUTO(vec) struct pid_list all = {0};
	AUTO(map) struct map parents = {0};
	procfs_processes(&all);
	struct task_status status;
	vec_for_each(pid, &all)
		if (succeeded(procfs_status(*pid, &status)))
			map_slot(&parents, (uint64_t)*pid, NULL)->number = (uint64_t)status.parent;
	vec_for_each(pid, pids)
		map_remove(&parents, (uint64_t)*pid);
	for (size_t i = 0; i < pids->count; i++)
		map_for_each(entry, &parents)
			if (entry->value.number == (uint64_t)pids->items[i])
				vec_push(pids, (pid_t)entry->key);
}

// The sum of two fields of /proc/PID/stat, counting from 1. The second may be 0 for none.
static uint64_t stat_fields(pid_t pid, int first, int second)
{
	enum { NAME_FIELD = 2 };
	AUTO(buffer) struct buffer text = {0};
	error_destroy(read_entry(pid, "stat", &text));
	const char *at = strrchr(buffer_text(&text), ')');
	uint64_t sum = 0;
	for (int field = NAME_FIELD + 1;
	     at && (at = strchr(at + 1, ' ')) && field <= MAX(first, second); field++)
		sum += field == first || field == second ? strtoull(at, NULL, 10) : 0;
	return sum;
}

bool procfs_has_ended(pid_t pid)
{
	AUTO(fd) int fd = (int)syscall(SYS_pidfd_open, pid, 0);
	return fd < 0 ? errno == ESRCH || errno == EINVAL
		      : poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0) > 0;
}

uint64_t procfs_page_faults(pid_t pid)
{
	enum { MINOR_FAULTS_FIELD = 10, MAJOR_FAULTS_FIELD = 12 };
	return stat_fields(pid, MINOR_FAULTS_FIELD, MAJOR_FAULTS_FIELD);
}

void procfs_program_code(pid_t pid, uint64_t *start, uint64_t *end)
{
	enum { START_CODE_FIELD = 26, END_CODE_FIELD };
	*start = stat_fields(pid, START_CODE_FIELD, 0);
	*end = stat_fields(pid, END_CODE_FIELD, 0);
}

uint64_t procfs_start_time(pid_t pid)
{
	enum { START_TIME_FIELD = 22 };
	uint64_t since_boot = stat_fields(pid, START_TIME_FIELD, 0) *
			      (NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
	return since_boot ? clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME) + since_boot : 0;
}

bool procfs_command_line(pid_t pid, struct buffer *out)
{
	return succeeded(read_entry(pid, "cmdline", out));
}

void procfs_environment(pid_t pid, struct buffer *out)
{
	error_destroy(read_entry(pid, "environ", out));
}

const char *environment_find(const struct buffer *environment, const char *name)
{
	for (size_t at = 0; at < environment->size; at += strlen(environment->data + at) + 1)
		if (starts_with(environment->data + at, name) &&
		    environment->data[at + strlen(name)] == '=')
			return environment->data + at + strlen(name) + 1;
	return NULL;
}

long procfs_sysctl(const char *name, long otherwise)
{
	AUTO(heap) char *path = xasprintf("/proc/sys/%s", name);
	AUTO(buffer) struct buffer text = {0};
	return succeeded(file_read(path, 64, &text)) ? strtol(buffer_text(&text), NULL, 10)
						     : otherwise;
}

char *procfs_cgroup(pid_t pid)
{
	AUTO(buffer) struct buffer text = {0};
	error_destroy(read_entry(pid, "cgroup", &text));
	for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));)
		if (starts_with(line, "0::"))
			return xstrdup(line + strlen("0::"));
	return NULL;
}

char *procfs_cgroup_mount(void)
{
	AUTO(stdio) FILE *mounts = fopen("/proc/self/mounts", "re");
	struct statfs seen; // another mount may cover it
	for (struct mntent *mount; mounts && (mount = getmntent(mounts));)
		if (streq(mount->mnt_type, "cgroup2") && statfs(mount->mnt_dir, &seen) == 0 &&
		    seen.f_type == CGROUP2_SUPER_MAGIC)
			return xstrdup(mount->mnt_dir);
	return NULL;
}

int procfs_open_root(pid_t pid)
{
	AUTO(heap) char *path = xasprintf("/proc/%d/root", pid);
	return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

bool procfs_read_memory(pid_t pid, uint64_t address, void *out, size_t size)
{
	struct iovec here = {out, size}, there = {(void *)(uintptr_t)address, size};
	return process_vm_readv(pid, &here, 1, &there, 1, 0) == (ssize_t)size;
}

bool blocked_call_read(pid_t tid, struct blocked_call *ret)
{
	AUTO(buffer) struct buffer text = {0};
	if (!succeeded(read_entry(tid, "syscall", &text)))
		return false;
	char *at;
	*ret = (struct blocked_call){.number = strtoll(buffer_text(&text), &at, 10)};
	if (at == buffer_text(&text))
		return false;
	for (size_t i = 0; ret->number >= 0 && i < ARRAY_SIZE(ret->arguments); i++)
		ret->arguments[i] = strtoull(at, &at, 16);
	ret->sp = strtoull(at, &at, 16);
	ret->pc = strtoull(at, &at, 16);
	struct task_status status;
	if (!succeeded(procfs_status(tid, &status)))
		return false;
	ret->switches = status.switches;
	return status.state != 'R'; // one that is being woken still shows its call
}
