#include "probe/trace/program_writer.h"

void writer_copy_word(struct bpf_asm *a, int to, int to_offset, int from, int from_offset)
{
	asm_load(a, WORD, R1, from, from_offset);
	asm_store(a, WORD, to, to_offset, R1);
}

void writer_count_trouble(struct program_writer *w, size_t counter)
{
	asm_map_value(w->a, R1, w->counters, counter);
	asm_set(w->a, R2, 1);
	asm_atomic(w->a, BPF_ADD, R1, 0, R2);
}

void writer_get_register(struct program_writer *w, int dst, unsigned number)
{
	const struct arch *arch = w->options->arch;
	asm_load(w->a, WORD, dst, CONTEXT, (int)arch->pt_regs_words[number] * WORD);
	if (arch->word_size < WORD)
		asm_raw(w->a, (struct bpf_insn){BPF_ALU | BPF_MOV | BPF_X, dst, dst});
}

void writer_get_from_cookie(struct program_writer *w, int dst, unsigned shift, unsigned bits,
			    uint64_t whole)
{
	asm_load(w->a, WORD, dst, STACK, LOCAL(cookie));
	asm_alu_constant(w->a, BPF_RSH, dst, (int32_t)shift);
	asm_alu_constant(w->a, BPF_AND, dst, (1 << bits) - 1);
	asm_set(w->a, R5, (int64_t)(whole >> bits << bits));
	asm_alu(w->a, BPF_OR, dst, R5);
}

void writer_get_point_number(struct program_writer *w, int dst)
{
	if (w->live == w->first->live)
		writer_get_from_cookie(w, dst, ADDRESS_BITS, POINT_BITS, w->live->number);
	else
		asm_set(w->a, dst, w->live->number);
}
