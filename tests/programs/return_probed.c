// Sets the kernel's return probe on one of its own functions, for itself alone, and calls that.
//
//	return_probed SECONDS
#include "spin.h"

#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

extern char __executable_start[];

__attribute__((noipa)) void probed(int depth, double seconds)
{
	if (depth)
		probed(depth - 1, seconds);
	else
		spin(seconds);
	STAY();
}

int main(int argc, char **argv)
{
	struct perf_event_attr probe = {.size = sizeof(probe),
					.config = 1, // at the return
					.uprobe_path = (__u64) "/proc/self/exe",
					.probe_offset =
						(__u64)((char *)probed - __executable_start)};
	FILE *type = fopen("/sys/bus/event_source/devices/uprobe/type", "r");
	if (argc < 2 || !type || fscanf(type, "%u", &probe.type) != 1)
		return 1;
	int fd = (int)syscall(SYS_perf_event_open, &probe, 0, -1, -1, 0);
	for (int i = 0; i < 100; i++)
		probed(2, atof(argv[1]) / 100);
	long returns = 0;
	return read(fd, &returns, sizeof(returns)) < 0 || returns != 300;
}
