// probe/bind/values/sdt_bind.h: from an operand to the fetch instructions that read it.
#pragma once

#include "lang/fetch/emit.h"
#include "probe/bind/probe_binary.h"
#include "probe/bind/values/sdt_argument.h"

// Parses a note's arguments and adds in their symbols. One that cannot be found is a problem.
void sdt_arguments_bind(struct probe_binary *binary, const struct sdt_note *note,
			struct arena *arena, struct sdt_arguments *ret);

// What to read of an operand, and where its registers are.
struct operand_read {
	const struct arch *arch;
	unsigned frame, size;
	bool is_signed;
};

// dst = the operand, cut to its size and extended.
void operand_emit(struct emitter *emitter, const struct operand *operand, struct operand_read read,
		  fetch_slot dst, fetch_label fail);
