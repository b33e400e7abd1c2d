#include "process/launch/launch.h"

#include "base/alloc.h"
#include "base/util.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { EXIT_NOT_RUN = 127 };

static int why_not_runnable(const char *path)
{
	struct stat status;
	if (stat(path, &status) < 0 || access(path, X_OK) < 0)
		return errno;
	return S_ISREG(status.st_mode) ? 0 : EISDIR;
}

struct error *launch_find_program(const char *name, char **ret)
{
	if (strchr(name, '/')) {
		int reason = why_not_runnable(name);
		if (reason)
			return error_from_errno(reason, "cannot run %s", name);
		*ret = xstrdup(name);
		return NULL;
	}
	AUTO(heap) char *folders = xstrdup(getenv("PATH") ?: "/usr/local/bin:/usr/bin:/bin");
	for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
		AUTO(heap) char *path = xasprintf("%s/%s", *folder ? folder : ".", name);
		if (!why_not_runnable(path)) {
			*ret = TAKE(path);
			return NULL;
		}
	}
	struct error *err = error_create(ERROR_NOT_FOUND, "cannot run %s: command not found", name);
	return why_not_runnable(name) ? err : error_hint(err, "did you mean ./%s?", name);
}

static _Noreturn void wait_and_exec(int gate, const char *path, char *const *argv)
{
	char go;
	ssize_t got;
	do
		got = read(gate, &go, sizeof(go));
	while (got < 0 && errno == EINTR);
	if (got == sizeof(go)) {
		execvp(path, argv);
		int reason = errno;
		send(gate, &reason, sizeof(reason), MSG_NOSIGNAL);
	}
	_exit(EXIT_NOT_RUN);
}

struct error *launch_hold(char *const *argv, struct launch *ret)
{
	AUTO(heap) char *path = NULL;
	TRY(launch_find_program(argv[0], &path));
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_from_errno(errno, "cannot run %s", path);
	AUTO(fd) int ours = ends[0], theirs = ends[1];
	pid_t pid = fork();
	if (pid < 0)
		return error_from_errno(errno, "cannot run %s", path);
	if (pid == 0) {
		close(ours);
		wait_and_exec(theirs, path, argv);
	}
	*ret = (struct launch){.pid = pid, .path = TAKE(path), .gate = TAKE_FD(ours)};
	return NULL;
}

struct error *launch_release(struct launch *launch)
{
	AUTO(fd) int gate = TAKE_FD(launch->gate);
	int reason = 0;
	if (send(gate, "", 1, MSG_NOSIGNAL) == 1 &&
	    TEMP_FAILURE_RETRY(read(gate, &reason, sizeof(reason))) == sizeof(reason)) {
		launch->has_ended = waitpid(launch->pid, &launch->status, 0) > 0;
		return error_from_errno(reason, "cannot run %s", launch->path);
	}
	return NULL;
}

// A tracer is told of stops whatever it waits for. One that was consumed here would never be seen
// by the ptrace engine, which would leave the command stopped.
bool launch_has_ended(struct launch *launch)
{
	if (launch->has_ended)
		return true;
	siginfo_t info = {0};
	if (waitid(P_PID, (id_t)launch->pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
	    (!info.si_pid || info.si_code == CLD_TRAPPED || info.si_code == CLD_STOPPED))
		return false;
	waitpid(launch->pid, &launch->status, WNOHANG);
	launch->has_ended = true;
	return true;
}

void launch_drop(struct launch *launch)
{
	if (launch->pid && launch->gate >= 0) {
		close(launch->gate);
		waitpid(launch->pid, NULL, 0);
	}
	free(launch->path);
	*launch = (struct launch){0};
}
