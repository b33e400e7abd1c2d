#include "bpf/perf_event.h"

#include "bpf/obstacle.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/syscall.h>

void fd_list_drop(struct fd_list *fds)
{
	vec_for_each(fd, fds)
		fd_drop(fd);
	vec_drop(fds);
}

int perf_event_open(struct perf_event_attr *attr, pid_t pid, int cpu)
{
	attr->size = sizeof(*attr);
	return (int)syscall(SYS_perf_event_open, attr, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

struct error *cpu_events_open(struct cpu_events *events, int cpu)
{
	while (events->fds.count <= (size_t)cpu)
		vec_push(&events->fds, -1);
	int *fd = &events->fds.items[cpu];
	fd_drop(fd);
	*fd = perf_event_open(&events->attr, -1, cpu);
	if (*fd >= 0 || errno == ENODEV)
		return NULL;
	return obstacle_explain(
		error_from_errno(errno, "cannot open %s on CPU %d", events->what, cpu));
}

int cpu_count(void)
{
	return libbpf_num_possible_cpus();
}
