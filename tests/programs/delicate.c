// Does what a ptrace stop would spoil: delicate MODE. It says "ready", goes on until a line of
// input comes, and then says "unharmed" or what went wrong.
#define _GNU_SOURCE 1
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <pty.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SEPARATE __attribute__((noipa))
enum { WANTED = 2 };

static const char *mode;
static int ends[2];
static volatile int is_over;

static int is(const char *name)
{
	return strcmp(mode, name) == 0;
}

static void forbid_restart(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_restart_syscall, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter});
}

// Gives what the call did, which is WANTED if all went well.
SEPARATE long delicate_call(void)
{
	static char bytes[16 << 20];
	struct iovec one = {bytes, 1};
	struct mmsghdr messages[WANTED] = {{{.msg_iov = &one, .msg_iovlen = 1}},
					   {{.msg_iov = &one, .msg_iovlen = 1}}};
	if (is("recvmmsg"))
		return recvmmsg(ends[0], messages, WANTED, 0, NULL);
	if (is("seccomp"))
		forbid_restart();
	while (is("seccomp") && !is_over) {
		for (volatile int i = 0; i < 3000000; i++)
			;
		poll(NULL, 0, 1);
	}
	while (is("zero") && !is_over)
		if (read(ends[0], bytes, sizeof(bytes)) != sizeof(bytes))
			return 0;
	if (is("epoll")) {
		struct epoll_event event = {EPOLLIN};
		int fd = epoll_create1(0);
		epoll_ctl(fd, EPOLL_CTL_ADD, ends[0], &event);
		return WANTED * epoll_wait(fd, &event, 1, 1000000);
	}
	return is_over ? WANTED : read(ends[0], bytes, WANTED);
}

static void *call_and_report(void *unused)
{
	long result = delicate_call();
	printf(result == WANTED ? "unharmed\n" : "the call gave %ld\n", result);
	exit(0);
	return unused;
}

int main(int argc, char **argv)
{
	mode = argc > 1 ? argv[1] : "";
	if (is("terminal")) {
		struct termios raw = {0};
		cfmakeraw(&raw);
		raw.c_cc[VMIN] = WANTED;
		openpty(&ends[1], &ends[0], NULL, &raw, NULL);
	} else if (is("zero")) {
		ends[0] = ends[1] = open("/dev/zero", O_RDWR);
	} else {
		socketpair(AF_UNIX, is("recvmmsg") ? SOCK_DGRAM : SOCK_STREAM, 0, ends);
		setsockopt(ends[0], SOL_SOCKET, SO_RCVLOWAT, &(int){WANTED}, sizeof(int));
	}
	if (!is("epoll") && write(ends[1], "a", 1) != 1)
		return 1;
	pthread_t thread;
	pthread_create(&thread, NULL, call_and_report, NULL);
	puts("ready");
	fflush(stdout);
	getchar();
	is_over = 1;
	if (write(ends[1], "b", 1) == 1)
		pthread_join(thread, NULL);
	return 1;
}
