// probe/bind/values/nulls.h: tells the user, once for a probe, which of its values will always be
// null.
#pragma once

#include "probe/bind/probe.h"

// With `counts` it looks at the points' keys, and otherwise at their arguments.
void probe_warn_of_nulls(const struct probe *probe, bool counts);
