#include "process/files/vdso32.h"

#include "arch/host.h"
#include "base/file.h"
#include "base/util.h"
#include "process/procfs.h"

#include <errno.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { MAX_VDSO_SIZE = 1 << 20 };

struct vdso_search {
	struct buffer *image;
	pid_t pid;
};

static void visit(void *context, const struct mapped_code *code)
{
	struct vdso_search *search = context;
	size_t size = MIN(code->end - code->start, MAX_VDSO_SIZE);
	if (streq(code->path, VDSO_NAME) &&
	    !procfs_read_memory(search->pid, code->start, buffer_extend(search->image, size), size))
		buffer_truncate(search->image, 0);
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

bool vdso32_read(struct buffer *image)
{
	struct vdso_search search = {image};
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return false;
	bool is_started = start_program(ends[1], &search.pid);
	close(ends[1]);
	char byte;
	if (is_started && TEMP_FAILURE_RETRY(read(ends[0], &byte, 1)) == 1)
		error_destroy(procfs_read_code(search.pid, visit, &search));
	close(ends[0]);
	if (is_started)
		TEMP_FAILURE_RETRY(waitpid(search.pid, NULL, 0));
	return image->size;
}
