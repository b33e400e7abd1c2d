// arch/x86/host.h: the constants of arch/host.h on x86-64.
#pragma once

#include "arch/x86/registers.h"

#define HOST_MACHINE "x86_64"
#define HOST_SYSTEM_CALL_PREFIX "__x64_sys_"
#define ARCH_HOST (&arch_x86_64)
#define ARCH_HOST_COMPAT (&arch_i386)
#define HOST_WALKS_COMPAT 1
#define HOST_RESTARTS_CALLS 1
#define HOST_REGISTER_COUNT (X86_64_IP + 1)
#define HOST_PC X86_64_IP
#define HOST_SP X86_64_SP
#define HOST_FP X86_64_BP
#define HOST_LINK NO_REGISTER
#define HOST_RETURN_ADDRESS_SIZE 8
#define HOST_CALLEE_SAVED X86_64_CALLEE_SAVED
#define HOST_UNSIGNED_BITS (~0ULL)
#define HOST_PT_REGS_WORDS 21
#define HOST_RED_ZONE 128

#define HOST_COMPAT_CS 0x23
