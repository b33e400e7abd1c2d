// lang/fetch/splice.h: copies one fetch program into another that is being built.
#pragma once

#include "lang/fetch/emit.h"

// Emits what should stand for one instruction, whose target is already a label.
typedef void splice_rewrite(void *context, struct emitter *to, struct fetch_insn insn);

// Where `from` would end with FETCH_DONE, the copy goes on to whatever is emitted next. It uses the
// same slots as `from`. rewrite may be NULL.
void splice_program(struct emitter *to, const struct fetch_program *from, splice_rewrite *rewrite,
		    void *context);
