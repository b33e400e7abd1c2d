// base/memory_limit.h: how much more truestack may take before a cgroup's limit has it killed.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Looks for the tightest limit on this process, in either version of cgroups. Until then, and
// without one, memory is never short.
void memory_limit_find(void);
bool memory_is_limited(void);
// In bytes. What the kernel can drop by itself, such as the pages of files, counts as free.
uint64_t memory_headroom(void);
// Whether half of the limit is used, and truestack has grown since memory_give_back(). Without the
// second, what others in the cgroup hold would make it drop its caches all the time.
bool memory_is_short(void);
// Returns freed memory to the kernel.
void memory_give_back(void);
