// probe/tracefs/definition.h: a bound probe as lines for uprobe_events or kprobe_events.
#pragma once

#include "probe/bind/probe.h"
#include "probe/bind/probe_binary.h"
#include "probe/tracefs/tracefs.h"

// Appends a line for each point. An argument that tracefs cannot express is left out with a
// warning; all have names, so the others do not shift. Points that the kernel can take as sites of
// one event share its name, and the others get _1, _2 and so on. With for_this_host, what only
// another machine's kernel would read rightly is left out too.
MUST_USE struct error *probe_define(struct probe_binary *binary, const struct probe *probe,
				    bool for_this_host, struct tracefs_probes *out);
