// A launched command, which the ptrace engine may be tracing.
#include "process/launch/launch.h"
#include "unit.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

// Waits for nothing if `flags` has WNOHANG. Gives 0 if there is nothing to report.
static int peek(pid_t pid, int flags)
{
	siginfo_t info = {0};
	assert_int_equal(waitid(P_PID, (id_t)pid, &info, WEXITED | WSTOPPED | WNOWAIT | flags), 0);
	return info.si_code;
}

// The engine lets a thread go only once it has seen it stop.
TEST(asking_for_the_end_leaves_a_ptrace_stop_to_be_seen)
{
	AUTO(launch) struct launch launch = {0};
	assert_ok(launch_hold((char *[]){"sleep", "10", NULL}, &launch));
	assert_ok(launch_release(&launch));
	assert_int_equal(ptrace(PTRACE_SEIZE, launch.pid, 0, 0), 0);
	assert_int_equal(ptrace(PTRACE_INTERRUPT, launch.pid, 0, 0), 0);
	assert_int_equal(peek(launch.pid, 0), CLD_TRAPPED);
	assert_false(launch_has_ended(&launch));
	int seen = peek(launch.pid, WNOHANG);
	kill(launch.pid, SIGKILL);
	assert_int_equal(seen, CLD_TRAPPED);

	assert_int_equal(peek(launch.pid, 0), CLD_KILLED);
	assert_true(launch_has_ended(&launch));
	assert_int_equal(WTERMSIG(launch.status), SIGKILL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(asking_for_the_end_leaves_a_ptrace_stop_to_be_seen),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
