// arch/arm64/host.h: the constants of arch/host.h on arm64.
#pragma once

#include "arch/arm64/registers.h"

#define HOST_MACHINE "aarch64"
#define HOST_SYSTEM_CALL_PREFIX "__arm64_sys_"
#define ARCH_HOST (&arch_arm64)
#define ARCH_HOST_COMPAT ((const struct arch *)0)
#define HOST_WALKS_COMPAT 0
#define HOST_RESTARTS_CALLS 0 // the result has taken the place of the first argument
#define HOST_REGISTER_COUNT (ARM64_PC + 1)
#define HOST_PC ARM64_PC
#define HOST_SP ARM64_SP
#define HOST_FP ARM64_FP
#define HOST_LINK ARM64_LR
#define HOST_RETURN_ADDRESS_SIZE 0
#define HOST_CALLEE_SAVED ARM64_CALLEE_SAVED
#define HOST_UNSIGNED_BITS ARM64_UNSIGNED_BITS
#define HOST_PT_REGS_WORDS 34
#define HOST_RED_ZONE 0

#define HOST_PSTATE_32_BIT 0x10
