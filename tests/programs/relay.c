// A process whose threads come and go. For each line of input it calls tick(), and echoes the line.
// Before that, "pass" hands the work to a new thread and ends this one, and "exec" starts anew.
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static char line[16], **arguments;
static pthread_t previous;

__attribute__((noipa)) void tick(void)
{
	fputs(line, stdout);
	fflush(stdout);
}

static void *serve(void *has_previous)
{
	if (has_previous) {
		pthread_join(previous, NULL);
		tick();
	}
	while (fgets(line, sizeof(line), stdin)) {
		if (strcmp(line, "exec\n") == 0)
			execv(arguments[0], arguments);
		if (strcmp(line, "pass\n") == 0) {
			pthread_t next;
			previous = pthread_self();
			pthread_create(&next, NULL, serve, line);
			pthread_exit(NULL);
		}
		tick();
	}
	_exit(0);
}

int main(int argc, char **argv)
{
	(void)argc;
	arguments = argv;
	serve(NULL);
}
