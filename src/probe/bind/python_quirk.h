// probe/bind/python_quirk.h: CPython 3.11 fires function__entry only while the semaphore of its
// `line` marker is raised as well.
#pragma once

#include "probe/bind/probe.h"
#include "probe/bind/probe_binary.h"

// The semaphore of `line` if the probe needs it, or else 0.
uint64_t python_quirk_semaphore(struct probe_binary *binary, const struct probe *probe);
// If so, adds a point that raises it and shows nothing. It is in a function that is hardly ever
// called, so lines are not trapped.
void python_quirk_apply(struct probe_binary *binary, struct probe *probe);
