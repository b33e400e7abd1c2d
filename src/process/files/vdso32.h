// process/files/vdso32.h: the running kernel's vDSO for i386, through which all their system calls
// go.
//
// Only a 32-bit process has it, and any process can overwrite its own copy. So it is never taken
// from a target, but from a tiny program that is started for the purpose.
#pragma once

#include "base/buffer.h"

#include <stdbool.h>

// Fills an empty buffer. False if no 32-bit program can be started.
bool vdso32_read(struct buffer *image);
