// stream/vdso32.h: the running kernel's vDSO for i386, through which all their system calls go.
#pragma once

#include "process/module.h"

// Only a 32-bit process has it, so this starts a tiny one. NULL if the kernel runs none.
struct module *vdso32_module(struct modules *modules);
