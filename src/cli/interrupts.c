#include "cli/interrupts.h"

#include "base/util.h"
#include "cache/download.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>

static volatile sig_atomic_t interrupt_count;
static int interrupt_event;

int interrupts_fd(void)
{
	if (!interrupt_event)
		interrupt_event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return MAX(interrupt_event, 0);
}

static void count_interrupt(int number)
{
	(void)number;
	interrupt_count++;
	int saved = errno;
	if (interrupt_event > 0)
		eventfd_write(interrupt_event, 1);
	errno = saved;
}

static const int interrupt_signals[] = {SIGINT, SIGTERM, SIGHUP};
static struct sigaction inherited_actions[ARRAY_SIZE(interrupt_signals)];

// A launched command gets them as truestack did.
static void restore_inherited_actions(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(interrupt_signals); i++)
		sigaction(interrupt_signals[i], &inherited_actions[i], NULL);
}

void interrupts_catch(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(interrupt_signals); i++) {
		struct sigaction action = {.sa_handler = count_interrupt};
		sigaction(interrupt_signals[i], &action, &inherited_actions[i]);
		if (interrupt_signals[i] == SIGHUP && inherited_actions[i].sa_handler == SIG_IGN)
			signal(SIGHUP, SIG_IGN); // under nohup
	}
	pthread_atfork(NULL, NULL, restore_inherited_actions);
	downloads_watch_interrupts(interrupts_seen);
}

int interrupts_seen(void)
{
	return interrupt_count;
}
