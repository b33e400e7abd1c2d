// process/launch/launch.h: starts a command, held just before its exec until everything is ready
// for it. It keeps its standard streams, signal dispositions and limits.
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <sys/types.h>

struct launch {
	pid_t pid;
	char *path; // of the program, found as a shell would
	int gate;   // the child goes on when a byte comes here, and gives up if none can
	bool has_ended;
	int status; // as from waitpid
};

// The caller frees *ret.
MUST_USE struct error *launch_find_program(const char *name, char **ret);

MUST_USE struct error *launch_hold(char *const *argv, struct launch *ret);
// Returns once the exec has happened.
MUST_USE struct error *launch_release(struct launch *launch);
bool launch_has_ended(struct launch *launch); // does not wait
// A command that was released runs on.
void launch_drop(struct launch *launch);
