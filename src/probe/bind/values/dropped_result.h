// probe/bind/values/dropped_result.h: functions that no longer compute the result that their source
// has.
//
// An optimiser that sees all callers of a function drops a result, or the half of a pair, that none
// of them uses. The debuginfo still gives its type, and the register then holds something else.
#pragma once

#include "probe/bind/probe_binary.h"

// `registers` has the REGISTER_BIT of each that should hold a part of the result.
bool result_was_dropped(struct probe_binary *binary, uint64_t entry, uint64_t registers);
// Whether each of them is read after some direct call of the function.
bool result_is_read(struct probe_binary *binary, uint64_t entry, uint64_t registers);
// LLVM spares such a function from handing back the address of a result in memory.
bool function_is_private_to_llvm(struct probe_binary *binary, uint64_t entry);
