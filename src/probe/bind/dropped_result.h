// probe/bind/dropped_result.h: functions that no longer compute the result that their source has.
//
// An optimiser that sees all callers of a function drops a result that none of them uses. The
// debuginfo still gives its type, and the register then holds something else.
#pragma once

#include "probe/bind/probe_binary.h"

bool result_was_dropped(struct probe_binary *binary, uint64_t entry);
