// record/event_name.h: perf's names for events, as `record -e` takes them.
#pragma once

#include "base/error.h"

#include <linux/perf_event.h>

// Sets the type, the config and what is excluded. A name is one of the kernel's generic events,
// such as page-faults or LLC-load-misses, or rNNN for a raw one, and may end in :u or :k.
MUST_USE struct error *event_name_parse(const char *name, struct perf_event_attr *ret);
