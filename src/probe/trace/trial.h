// probe/trace/trial.h: finds out whether probes work, by setting one as `trace` would and hitting
// it.
#pragma once

#include "base/error.h"

MUST_USE struct error *trial_of_uprobe(void);
MUST_USE struct error *trial_of_kprobe(void);
