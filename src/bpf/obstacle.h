// bpf/obstacle.h: finds out why the kernel has refused a BPF program or a perf event. It gives the
// same errno for a missing capability, a sysctl, its lockdown and a container's seccomp filter.
#pragma once

#include "base/error.h"

#include <linux/capability.h>
#include <stdbool.h>

bool has_capability(unsigned number); // truestack itself
// If err is about permission, adds what is in the way and how to move it. Consumes err.
NEW_ERROR struct error *obstacle_explain(struct error *err);
// NULL, unless the kernel's lockdown forbids reading its memory. The verifier then only says that
// it knows no such helper.
MUST_USE struct error *obstacle_lockdown(void);
