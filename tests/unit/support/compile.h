// Builds the programs of tests/programs for unit tests.
#pragma once

#include "base/cleanup.h"

// Runs a shell command in the scratch folder, with $PROGRAMS set. It has to succeed.
PRINTF_LIKE(1, 2) void unit_shell(const char *format, ...);
