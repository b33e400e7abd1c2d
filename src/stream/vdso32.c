#include "stream/vdso32.h"

#include "arch/host.h"
#include "base/util.h"
#include "process/live_file.h"

#include <errno.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

struct vdso_search {
	struct modules *modules;
	pid_t pid;
	struct module *found;
};

static void visit(void *context, const struct mapped_code *code)
{
	struct vdso_search *search = context;
	if (streq(code->path, VDSO_NAME))
		search->found = live_file_find(search->modules, search->pid, 0, code).module;
}

static bool start_program(int channel, pid_t *ret)
{
	AUTO(fd) int file = memfd_create("vdso32", 0);
	size_t size;
	const void *program = host_compat_program(&size);
	if (file < 0 || !file_write_all(file, program, size))
		return false;
	AUTO(heap) char *path = xasprintf("/proc/self/fd/%d", file);
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, channel, STDIN_FILENO);
	int failure =
		posix_spawn(ret, path, &actions, NULL, (char *[]){path, NULL}, (char *[]){NULL});
	posix_spawn_file_actions_destroy(&actions);
	return !failure;
}

struct module *vdso32_module(struct modules *modules)
{
	struct vdso_search search = {modules};
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return NULL;
	bool is_started = start_program(ends[1], &search.pid);
	close(ends[1]);
	char byte;
	if (is_started && TEMP_FAILURE_RETRY(read(ends[0], &byte, 1)) == 1)
		error_destroy(procfs_read_code(search.pid, visit, &search));
	close(ends[0]);
	if (is_started)
		TEMP_FAILURE_RETRY(waitpid(search.pid, NULL, 0));
	return search.found;
}
