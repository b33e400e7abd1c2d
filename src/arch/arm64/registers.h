// arch/arm64/registers.h: the registers of arm64, by DWARF number. Compiled for BPF too.
#pragma once

enum arm64_register { ARM64_FP = 29, ARM64_LR, ARM64_SP, ARM64_PC };

#define ARM64_CALLEE_SAVED 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, ARM64_FP
#define ARM64_UNSIGNED_BITS ((1ULL << 48) - 1)
