#include "bpf/perf_event.h"

#include "base/file.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/syscall.h>

#define UPROBE_TYPE_PATH "/sys/bus/event_source/devices/uprobe/type"
enum { SEMAPHORE_SHIFT = 32 };

void fd_list_drop(struct fd_list *fds)
{
	vec_for_each(fd, fds)
		close(*fd);
	vec_drop(fds);
}

int perf_event_open(struct perf_event_attr *attr, pid_t pid, int cpu)
{
	attr->size = sizeof(*attr);
	return (int)syscall(SYS_perf_event_open, attr, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

struct error *perf_event_open_per_cpu(struct perf_event_attr *attr, const char *what,
				      struct fd_list *out)
{
	for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
		int fd = perf_event_open(attr, -1, cpu);
		if (fd >= 0)
			vec_push(out, fd);
		else if (errno != ENODEV)
			return error_from_errno(errno, "cannot open %s on CPU %d", what, cpu);
	}
	return NULL;
}

struct error *uprobe_attach(const struct uprobe *probe, int *ret)
{
	AUTO(buffer) struct buffer type = {0};
	struct error *err = file_read(UPROBE_TYPE_PATH, 64, &type);
	if (err)
		return error_wrap(err, "this kernel has no uprobes");
	// By descriptor, it is the file that was analysed, even if that has been deleted.
	AUTO(heap) char *path = xasprintf("/proc/self/fd/%d", probe->file_fd);
	struct perf_event_attr attr = {.type = (uint32_t)strtoul(buffer_text(&type), NULL, 10),
				       .config = probe->semaphore_offset << SEMAPHORE_SHIFT,
				       .uprobe_path = (uintptr_t)path,
				       .probe_offset = probe->offset};
	AUTO(fd) int event = perf_event_open(&attr, probe->pid, probe->pid < 0 ? 0 : -1);
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = probe->cookie);
	int link = event < 0 ? -1
			     : bpf_link_create(probe->program_fd, event, BPF_PERF_EVENT, &options);
	if (link < 0)
		return error_from_errno(errno, "cannot set a uprobe at file offset %#lx",
					probe->offset);
	*ret = link;
	return NULL;
}
