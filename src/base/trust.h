// base/trust.h: whether another user could have put something in a file, or in its place.
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <sys/stat.h>

// Owned by root or by this user, and writable by no one else.
bool status_is_trusted(const struct stat *status);

// The same for each step of a path that exists, before and after following symlinks. A sticky
// folder such as /tmp may be on the way. The error names the step.
MUST_USE struct error *path_check_trusted(const char *path);
