// bpf/translate_items.c: the BPF code that writes a program's output, item by item.
#include "bpf/translator.h"

enum { DIGEST_WORDS = 4, HEADER = sizeof(struct fetch_item) };

#define IN_ITEM(member) ((int)offsetof(struct fetch_item, member))

// Points ITEM at the output position in r0, if `room` bytes lie after it.
static void point_at_item(struct translator *x, uint32_t room)
{
	if (room > x->t->output_room)
		asm_jump(x->a, x->out_of_room);
	asm_jump_if_constant(x->a, R0, BPF_JGT, (int32_t)(x->t->output_room - room),
			     x->out_of_room);
	asm_move(x->a, ITEM, OUTPUT);
	asm_alu(x->a, BPF_ADD, ITEM, R0);
}

static void begin_item(struct translator *x, const struct fetch_insn *insn, uint32_t most,
		       uint32_t size, uint32_t detail)
{
	asm_load(x->a, WORD, R0, STATE, IN_STATE(output_size));
	point_at_item(x, HEADER + most);
	asm_store_constant(x->a, 4, ITEM, 0, (int32_t)(insn->field | insn->form << 8 | size << 16));
	asm_store_constant(x->a, 4, ITEM, IN_ITEM(detail), (int32_t)detail);
}

// Counts r0 more bytes of output.
static void advance(struct translator *x)
{
	asm_load(x->a, WORD, R1, STATE, IN_STATE(output_size));
	asm_alu(x->a, BPF_ADD, R1, R0);
	asm_store(x->a, WORD, STATE, IN_STATE(output_size), R1);
}

// Pads an item whose size, up to `most`, is in its header.
static void end_sized_item(struct translator *x, uint32_t most)
{
	asm_load(x->a, 2, R0, ITEM, IN_ITEM(size));
	asm_jump_if_constant(x->a, R0, BPF_JGT, (int32_t)most, x->out_of_room);
	asm_alu(x->a, BPF_ADD, ITEM, R0);
	asm_store_constant(x->a, WORD, ITEM, HEADER, 0);
	asm_alu_constant(x->a, BPF_ADD, R0, HEADER + WORD - 1);
	asm_alu_constant(x->a, BPF_AND, R0, -WORD);
	advance(x);
}

static void emit_fixed(struct translator *x, const struct fetch_insn *insn)
{
	uint32_t size = insn->op == FETCH_EMIT_NUMBER ? WORD : 0;
	begin_item(x, insn, size, size, insn->detail);
	if (size) {
		get_slot(x, R0, insn->a);
		asm_store(x->a, WORD, ITEM, HEADER, R0);
	}
	asm_set(x->a, R0, HEADER + size);
	advance(x);
}

// r2 = B, or the limit on text if that is less.
static void get_text_size(struct translator *x, const struct fetch_insn *insn)
{
	bpf_label fits = asm_label(x->a);
	get_b(x, R2, insn);
	asm_jump_if_constant(x->a, R2, BPF_JLE, FETCH_MAX_TEXT, fits);
	asm_set(x->a, R2, FETCH_MAX_TEXT);
	asm_bind(x->a, fits);
}

// Text is seldom read twice in a probe's run, and is often longer than its cache's blocks.
static bool takes_text_from_cache(const struct translator *x, const struct fetch_insn *insn)
{
	return x->t->cache.blocks && !insn->in_kernel;
}

// The size is in r2.
static void set_text_arguments(struct translator *x, const struct fetch_insn *insn)
{
	asm_move(x->a, R4, R2);
	get_slot(x, R3, insn->a);
	asm_address(x->a, R2, ITEM, HEADER);
}

// r0 = the length of the string and its NUL, or an error.
static void copy_string(struct translator *x, const struct fetch_insn *insn)
{
	get_text_size(x, insn);
	if (takes_text_from_cache(x, insn)) {
		set_text_arguments(x, insn);
		return cached_copy_string(&x->reads);
	}
	asm_alu_constant(x->a, BPF_ADD, R2, 1);
	get_slot(x, R3, insn->a);
	asm_address(x->a, R1, ITEM, HEADER);
	asm_call(x->a,
		 insn->in_kernel ? BPF_FUNC_probe_read_kernel_str : BPF_FUNC_probe_read_user_str);
}

static void emit_string(struct translator *x, const struct fetch_insn *insn)
{
	bpf_label copied = asm_label(x->a);
	begin_item(x, insn, FETCH_MAX_TEXT + WORD, 0, 0);
	copy_string(x, insn);
	asm_jump_if_constant(x->a, R0, BPF_JSGT, 0, copied);
	// Bring in the string's first page, then the next, which it may run into.
	for (int page = 0; x->t->sleepable && !insn->in_kernel && page < 2; page++) {
		asm_set(x->a, R2, 1);
		copy_in(x, insn, page * FETCH_MAX_TEXT, ITEM, HEADER);
		copy_string(x, insn);
		asm_jump_if_constant(x->a, R0, BPF_JSGT, 0, copied);
	}
	asm_jump(x->a, target_of(x, insn));
	asm_bind(x->a, copied);
	asm_alu_constant(x->a, BPF_SUB, R0, 1);
	asm_store(x->a, 2, ITEM, IN_ITEM(size), R0);
	asm_alu_constant(x->a, BPF_RSH, R0, __builtin_ctz(FETCH_MAX_TEXT));
	asm_store(x->a, 4, ITEM, IN_ITEM(detail), R0);
	end_sized_item(x, FETCH_MAX_TEXT);
}

static void emit_text(struct translator *x, const struct fetch_insn *insn)
{
	bpf_label whole = asm_label(x->a);
	begin_item(x, insn, FETCH_MAX_TEXT + WORD, 0, 0);
	get_b(x, R2, insn);
	asm_jump_if_constant(x->a, R2, BPF_JLE, FETCH_MAX_TEXT, whole);
	asm_set(x->a, R2, FETCH_MAX_TEXT);
	asm_store_constant(x->a, 4, ITEM, IN_ITEM(detail), 1);
	asm_bind(x->a, whole);
	asm_store(x->a, 2, ITEM, IN_ITEM(size), R2);
	if (takes_text_from_cache(x, insn)) {
		set_text_arguments(x, insn);
		cached_copy_text(&x->reads);
	} else {
		copy_in(x, insn, 0, ITEM, HEADER);
	}
	asm_jump_if_constant(x->a, R0, BPF_JNE, 0, target_of(x, insn));
	end_sized_item(x, FETCH_MAX_TEXT);
}

static void emit_table(struct translator *x, const struct fetch_insn *insn)
{
	bpf_label known = asm_label(x->a);
	int key = slot_offset(x, insn->dst);
	if (!x->t->tables_fd)
		asm_jump(x->a, target_of(x, insn));
	begin_item(x, insn, FETCH_MAX_TABLE + 2 * WORD, WORD, 0);
	get_slot(x, R0, insn->dst);
	asm_store(x->a, WORD, ITEM, HEADER, R0);
	asm_lookup(x->a, x->t->tables_fd, STATE, key);
	asm_jump_if_constant(x->a, R0, BPF_JNE, 0, known);

	get_b(x, R2, insn);
	asm_jump_if_constant(x->a, R2, BPF_JGT, FETCH_MAX_TABLE, target_of(x, insn));
	asm_address(x->a, R0, R2, WORD);
	asm_store(x->a, 2, ITEM, IN_ITEM(size), R0);
	asm_store_constant(x->a, 4, ITEM, IN_ITEM(detail), 1);
	copy_in(x, insn, 0, ITEM, HEADER + WORD);
	asm_jump_if_constant(x->a, R0, BPF_JNE, 0, target_of(x, insn));
	asm_map(x->a, R1, x->t->tables_fd);
	asm_address(x->a, R2, STATE, key);
	asm_move(x->a, R3, R2);
	asm_set(x->a, R4, BPF_ANY);
	asm_call(x->a, BPF_FUNC_map_update_elem);

	asm_bind(x->a, known);
	end_sized_item(x, FETCH_MAX_TABLE + WORD);
}

static void emit_remembered(struct translator *x, const struct fetch_insn *insn)
{
	asm_load(x->a, WORD, R0, STATE, IN_STATE(output_size));
	point_at_item(x, FETCH_MAX_REMEMBERED);
	asm_load(x->a, WORD, R0, FRAMES, IN_FRAME(cfa));
	asm_store(x->a, WORD, STATE, IN_STATE(key) + (int)offsetof(struct remembered_key, cfa), R0);
	asm_load(x->a, 4, R0, STATE, IN_STATE(thread.tid));
	asm_store(x->a, 4, STATE, IN_STATE(key) + (int)offsetof(struct remembered_key, tid), R0);
	asm_store_constant(x->a, 4, STATE,
			   IN_STATE(key) + (int)offsetof(struct remembered_key, hook),
			   (int32_t)x->t->remembered_hook);
	look_up_or_fail(x, insn, x->t->remembered_fd);
	for (int i = 0; i < FETCH_MAX_REMEMBERED; i += WORD) {
		asm_load(x->a, WORD, R1, R0, (int)offsetof(struct remembered, items) + i);
		asm_store(x->a, WORD, ITEM, i, R1);
	}
	asm_load(x->a, WORD, R0, R0, offsetof(struct remembered, size));
	asm_jump_if_constant(x->a, R0, BPF_JEQ, 0, target_of(x, insn));
	advance(x);
}

static void rewind_output(struct translator *x, const struct fetch_insn *insn)
{
	get_slot(x, R0, insn->a);
	asm_load(x->a, WORD, R1, STATE, IN_STATE(output_size));
	asm_jump_if(x->a, R0, BPF_JGT, R1, x->out_of_room);
	asm_store(x->a, WORD, STATE, IN_STATE(output_size), R0);
}

// r0 takes in the word at ITEM + offset; r3 holds the multiplier.
static void mix_word(struct bpf_asm *a, int offset)
{
	asm_load(a, WORD, R1, ITEM, offset);
	asm_alu(a, BPF_XOR, R0, R1);
	asm_alu(a, BPF_MUL, R0, R3);
	asm_move(a, R1, R0);
	asm_alu_constant(a, BPF_RSH, R1, 29);
	asm_alu(a, BPF_XOR, R0, R1);
}

static void digest(struct translator *x, const struct fetch_insn *insn)
{
	bpf_label done = asm_label(x->a);
	get_slot(x, R0, insn->a);
	point_at_item(x, HEADER + FETCH_MAX_TEXT);
	asm_load(x->a, 2, R2, ITEM, IN_ITEM(size));
	asm_set(x->a, R3, (int64_t)0x9e3779b97f4a7c15);
	asm_set(x->a, R0, 0);
	mix_word(x->a, 0);
	for (int i = 0; i < DIGEST_WORDS; i++) {
		asm_jump_if_constant(x->a, R2, BPF_JLE, i * WORD, done);
		mix_word(x->a, HEADER + i * WORD);
	}
	asm_jump_if_constant(x->a, R2, BPF_JGT, FETCH_MAX_TEXT, done);
	asm_alu(x->a, BPF_ADD, ITEM, R2);
	mix_word(x->a, HEADER - WORD);
	asm_bind(x->a, done);
	set_slot(x, insn->dst);
}

void translate_item(struct translator *x, const struct fetch_insn *insn)
{
	switch (insn->op) {
	case FETCH_EMIT_NUMBER:
	case FETCH_EMIT_MARK:
		return emit_fixed(x, insn);
	case FETCH_EMIT_STRING:
		return emit_string(x, insn);
	case FETCH_EMIT_TEXT:
		return emit_text(x, insn);
	case FETCH_EMIT_TABLE:
		return emit_table(x, insn);
	case FETCH_EMIT_REMEMBERED:
		return emit_remembered(x, insn);
	case FETCH_TELL:
		asm_load(x->a, WORD, R0, STATE, IN_STATE(output_size));
		return set_slot(x, insn->dst);
	case FETCH_REWIND:
		return rewind_output(x, insn);
	case FETCH_DIGEST:
		return digest(x, insn);
	default:
		return;
	}
}
