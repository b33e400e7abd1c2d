// binary/unwind/cfi_repair.h: mends slips that CFI often has. The first two are in glibc.
//
// An FDE that describes nothing says that its function never moves sp, though __mpn_addmul_1 begins
// with a push. And the FDE of __memset_chk ends before the padding through which it runs on into
// memset. On arm64, some compilers leave out prologues and epilogues.
#pragma once

#include "binary/unwind/table_builder.h"

// The claims so far are those of .eh_frame.
void repair_cfi(struct table_builder *builder);
