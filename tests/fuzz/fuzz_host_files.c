// Any bytes as a cgroup's path, as each file of a container runtime, as PHP's settings, and as a
// script that is to be launched.
//
// The folder "root" stands in for every process's root. Each file in it is a link to "/input".
#include "base/util.h"
#include "process/launch/php_settings.h"
#include "process/launch/predict_modules.h"
#include "process/workload/workload.h"

#include <fcntl.h>

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

typeof(procfs_open_root) __wrap_procfs_open_root;
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int __wrap_procfs_open_root(pid_t pid)
{
	(void)pid;
	return open("root", O_PATH | O_DIRECTORY);
}

static bool is_wanted(const char *word, void *context)
{
	(void)context;
	return starts_with(word, "p");
}

static void identify(const char *cgroup)
{
	AUTO(workload) struct workload workload = workload_identify(cgroup, getpid());
	for (size_t i = 0; i < WORKLOAD_NAMES; i++)
		if (workload.cgroup_lengths[i] > strlen(cgroup))
			abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int fd = open("root/input", O_WRONLY);
	if (write(fd, data, size) < 0 || ftruncate(fd, (off_t)size) < 0)
		abort();
	close(fd);
	AUTO(heap) char *text = xstrndup((const char *)data, size);
	identify(text);
	identify("/system.slice/docker-" ID ".scope");
	identify("/bare/inner");
	php_setting_may_be_on("opcache.huge_code_pages", getpid(), "/usr/bin/php",
			      &(struct buffer){0}, &(struct buffer){0});
	AUTO(path_list) struct path_list programs = {0};
	predict_programs("root/input", (char *[]){text, NULL}, is_wanted, NULL, &programs);
	return 0;
}
