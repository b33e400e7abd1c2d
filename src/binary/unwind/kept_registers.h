// binary/unwind/kept_registers.h: lets a walk through a helper keep the scratch register in which
// its caller has the CFA.
//
//	aesni_gcm_encrypt:	mov  %rsp,%rax		the CFA is rax + 8 from here on
//				and  $-128,%rsp
//				call _aesni_ctr32_ghash_6x
//
// The ABI lets a callee change rax, and its CFI says nothing of it. To suppose that it is unchanged
// would often give a false caller, so the callee's instructions are read to be sure.
#pragma once

#include "binary/unwind/table_builder.h"

struct row_list VEC_OF(struct range_row);

// Gives the rows of such helpers rules that pass the register on.
void keep_registers_for_callers(struct table_builder *builder, struct row_list *rows);
