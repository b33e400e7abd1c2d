#include "bpf/translate.h"

#include "arch/host.h"
#include "base/map.h"
#include "base/util.h"
#include "bpf/translator.h"

static bool jumps_back(const struct fetch_program *program, size_t index)
{
	const struct fetch_insn *insn = &program->insns.items[index];
	return (fetch_traits(insn->op) & FETCH_HAS_TARGET) && insn->target <= index;
}

static bool b_is_small(const struct fetch_insn *insn)
{
	return insn->b == FETCH_CONSTANT && insn->value == (int32_t)insn->value;
}

static void extend(struct bpf_asm *a, int reg, unsigned bits, bool is_signed)
{
	if (bits < 64) {
		asm_alu_constant(a, BPF_LSH, reg, 64 - (int)bits);
		asm_alu_constant(a, is_signed ? BPF_ARSH : BPF_RSH, reg, 64 - (int)bits);
	}
}

static void arithmetic(struct translator *x, const struct fetch_insn *insn)
{
	static const int codes[] = {
		[FETCH_ADD] = BPF_ADD,	      [FETCH_SUBTRACT] = BPF_SUB,
		[FETCH_MULTIPLY] = BPF_MUL,   [FETCH_AND] = BPF_AND,
		[FETCH_OR] = BPF_OR,	      [FETCH_XOR] = BPF_XOR,
		[FETCH_SHIFT_LEFT] = BPF_LSH, [FETCH_SHIFT_RIGHT] = BPF_RSH,
	};
	int code = insn->op == FETCH_SHIFT_RIGHT && insn->is_signed ? BPF_ARSH : codes[insn->op];
	bool shifts = insn->op >= FETCH_SHIFT_LEFT;
	get_slot(x, R0, insn->a);
	if (b_is_small(insn)) {
		asm_alu_constant(x->a, code, R0,
				 (int32_t)(shifts ? insn->value & 63 : insn->value));
	} else {
		get_b(x, R1, insn);
		if (shifts)
			asm_alu_constant(x->a, BPF_AND, R1, 63);
		asm_alu(x->a, code, R0, R1);
	}
	set_slot(x, insn->dst);
}

// Negates reg if sign is all ones.
static void apply_sign(struct bpf_asm *a, int reg, int sign)
{
	asm_alu(a, BPF_XOR, reg, sign);
	asm_alu(a, BPF_SUB, reg, sign);
}

static void split_sign(struct bpf_asm *a, int reg, int sign)
{
	asm_move(a, sign, reg);
	asm_alu_constant(a, BPF_ARSH, sign, 63);
	apply_sign(a, reg, sign);
}

// Older kernels divide only unsigned numbers.
static void divide(struct translator *x, const struct fetch_insn *insn)
{
	get_slot(x, R0, insn->a);
	get_b(x, R1, insn);
	asm_jump_if_constant(x->a, R1, BPF_JEQ, 0, target_of(x, insn));
	if (insn->is_signed) {
		split_sign(x->a, R0, R2);
		split_sign(x->a, R1, R3);
		if (insn->op == FETCH_DIVIDE)
			asm_alu(x->a, BPF_XOR, R2, R3);
	}
	asm_alu(x->a, insn->op == FETCH_DIVIDE ? BPF_DIV : BPF_MOD, R0, R1);
	if (insn->is_signed)
		apply_sign(x->a, R0, R2);
	set_slot(x, insn->dst);
}

static void compare_and_jump(struct translator *x, const struct fetch_insn *insn)
{
	static const int codes[][2] = {
		{BPF_JEQ, BPF_JEQ},  {BPF_JNE, BPF_JNE},  {BPF_JLT, BPF_JSLT},
		{BPF_JLE, BPF_JSLE}, {BPF_JGT, BPF_JSGT}, {BPF_JGE, BPF_JSGE},
	};
	int code = codes[insn->op - FETCH_JUMP_EQUAL][insn->is_signed];
	get_slot(x, R0, insn->a);
	if (b_is_small(insn)) {
		asm_jump_if_constant(x->a, R0, code, (int32_t)insn->value, target_of(x, insn));
	} else {
		get_b(x, R1, insn);
		asm_jump_if(x->a, R0, code, R1, target_of(x, insn));
	}
}

static void load(struct translator *x, const struct fetch_insn *insn)
{
	if (insn->in_kernel) {
		asm_set(x->a, R2, insn->size);
		copy_in(x, insn, insn->value, STATE, IN_STATE(value));
		asm_jump_if_constant(x->a, R0, BPF_JNE, 0, target_of(x, insn));
		asm_load(x->a, insn->size, R0, STATE, IN_STATE(value));
	} else {
		get_address(x, insn, insn->value);
		cached_load(&x->reads, insn->size, target_of(x, insn));
	}
	if (insn->is_signed)
		extend(x->a, R0, insn->size * 8U, true);
	set_slot(x, insn->dst);
}

// Fails unless the caller's member is the frame's own plus `difference`.
static void require_of_caller(struct translator *x, const struct fetch_insn *insn, int member,
			      uint32_t difference)
{
	asm_load(x->a, 4, R0, FRAMES, member);
	asm_alu_constant(x->a, BPF_ADD, R0, (int32_t)difference);
	asm_load(x->a, 4, R1, FRAMES, (int)(insn->detail * sizeof(struct fetch_frame)) + member);
	asm_jump_if(x->a, R0, BPF_JNE, R1, target_of(x, insn));
}

static void frame_value(struct translator *x, const struct fetch_insn *insn)
{
	static const int members[] = {IN_FRAME(cfa), IN_FRAME(bias), IN_FRAME(pc), IN_FRAME(flags)};
	int frame = (int)(insn->detail * sizeof(struct fetch_frame));
	if (insn->detail >= x->t->frames || insn->value >= HOST_REGISTER_COUNT) {
		asm_jump(x->a, target_of(x, insn));
		return;
	}
	if (insn->detail)
		require_of_caller(x, insn, IN_FRAME(depth), insn->detail);
	if (insn->op == FETCH_REGISTER) {
		asm_load(x->a, 1, R0, FRAMES,
			 frame + IN_FRAME(registers.known) + (int)insn->value / 8);
		asm_alu_constant(x->a, BPF_AND, R0, 1 << insn->value % 8);
		asm_jump_if_constant(x->a, R0, BPF_JEQ, 0, target_of(x, insn));
		asm_load(x->a, WORD, R0, FRAMES,
			 frame + IN_FRAME(registers.value) + (int)insn->value * WORD);
	} else {
		if (insn->detail &&
		    (insn->value == FETCH_INPUT_BIAS || insn->value == FETCH_INPUT_PC))
			require_of_caller(x, insn, IN_FRAME(module), 0);
		asm_load(x->a, insn->value == FETCH_INPUT_FLAGS ? 4 : WORD, R0, FRAMES,
			 frame + members[insn->value]);
		if (insn->value == FETCH_INPUT_CFA)
			asm_jump_if_constant(x->a, R0, BPF_JEQ, 0, target_of(x, insn));
	}
	set_slot(x, insn->dst);
}

static void set_caller(struct translator *x, const struct fetch_insn *insn)
{
	int caller = (int)sizeof(struct fetch_frame),
	    known = caller + IN_FRAME(registers.known) + (int)insn->value / 8;
	if (!x->t->sets_caller || insn->value >= HOST_REGISTER_COUNT)
		return;
	get_slot(x, R0, insn->a);
	asm_store(x->a, WORD, FRAMES, caller + IN_FRAME(registers.value) + (int)insn->value * WORD,
		  R0);
	asm_load(x->a, 1, R0, FRAMES, known);
	asm_alu_constant(x->a, BPF_OR, R0, 1 << insn->value % 8);
	asm_store(x->a, 1, FRAMES, known, R0);
}

static void thread_value(struct translator *x, const struct fetch_insn *insn)
{
	static const int members[] = {IN_STATE(thread.pointer), IN_STATE(thread.space),
				      IN_STATE(thread.pid),	IN_STATE(thread.tid),
				      IN_STATE(thread.own_pid), IN_STATE(thread.own_tid)};
	asm_load(x->a, insn->value < FETCH_INPUT_PID ? WORD : 4, R0, STATE,
		 members[insn->value - FETCH_INPUT_THREAD_POINTER]);
	if (insn->value == FETCH_INPUT_THREAD_POINTER)
		asm_jump_if_constant(x->a, R0, BPF_JEQ, 0, target_of(x, insn));
	set_slot(x, insn->dst);
}

uint64_t translate_bias_key(uint32_t pid, const char *module_id)
{
	return hash_string(module_id) + pid;
}

static void module_bias(struct translator *x, const struct fetch_insn *insn)
{
	asm_set(x->a, R0,
		(int64_t)translate_bias_key(0, x->t->program->modules.items[insn->value]));
	asm_load(x->a, 4, R1, STATE, IN_STATE(thread.pid));
	asm_alu(x->a, BPF_ADD, R0, R1);
	asm_store(x->a, WORD, STATE, IN_STATE(key), R0);
	look_up_or_fail(x, insn, x->t->biases_fd);
	asm_load(x->a, WORD, R0, R0, 0);
	set_slot(x, insn->dst);
}

static void leave(struct translator *x, enum fetch_outcome outcome, size_t resume)
{
	asm_store_constant(x->a, WORD, STATE, IN_STATE(outcome), outcome);
	asm_store_constant(x->a, WORD, STATE, translate_resume_offset(x->t), (int32_t)resume);
	asm_return(x->a, 1);
}

static void translate_insn(struct translator *x, const struct fetch_insn *insn)
{
	switch ((enum fetch_opcode)insn->op) {
	case FETCH_MOVE:
		if (b_is_small(insn))
			return asm_store_constant(x->a, WORD, STATE, slot_offset(x, insn->dst),
						  (int32_t)insn->value);
		get_b(x, R0, insn);
		return set_slot(x, insn->dst);
	case FETCH_ADD ... FETCH_SHIFT_RIGHT:
		return arithmetic(x, insn);
	case FETCH_DIVIDE:
	case FETCH_MODULO:
		return divide(x, insn);
	case FETCH_EXTEND:
		get_slot(x, R0, insn->a);
		extend(x->a, R0, insn->size, insn->is_signed);
		return set_slot(x, insn->dst);
	case FETCH_JUMP:
	case FETCH_COUNT_LINES:
	case FETCH_IS_IN_FILE:
	case FETCH_INSTRUCTION_LENGTH:
	case FETCH_FIND_POINTER:
		return asm_jump(x->a, target_of(x, insn));
	case FETCH_JUMP_EQUAL ... FETCH_JUMP_GREATER_EQUAL:
		return compare_and_jump(x, insn);
	case FETCH_LOAD:
		return load(x, insn);
	case FETCH_REGISTER:
		return frame_value(x, insn);
	case FETCH_INPUT:
		return insn->value < FETCH_INPUT_THREAD_POINTER ? frame_value(x, insn)
								: thread_value(x, insn);
	case FETCH_MODULE_BIAS:
		return module_bias(x, insn);
	case FETCH_EMIT_NUMBER:
	case FETCH_EMIT_MARK:
	case FETCH_EMIT_STRING:
	case FETCH_EMIT_TEXT:
	case FETCH_EMIT_TABLE:
	case FETCH_EMIT_REMEMBERED:
	case FETCH_TELL:
	case FETCH_REWIND:
	case FETCH_DIGEST:
		return translate_item(x, insn);
	case FETCH_SET_CALLER:
		return set_caller(x, insn);
	case FETCH_END:
	case FETCH_OPCODE_COUNT:
		return leave(x, (enum fetch_outcome)insn->value,
			     insn->value == FETCH_PAUSED ? x->index + 1 : 0);
	}
}

// A binary search for r0, since every lap of a loop comes this way.
static void jump_to_one_of(struct translator *x, const uint32_t *points, size_t count)
{
	if (count == 1)
		return asm_jump(x->a, x->at[points[0]]);
	bpf_label upper = asm_label(x->a);
	asm_jump_if_constant(x->a, R0, BPF_JGE, (int32_t)points[count / 2], upper);
	jump_to_one_of(x, points, count / 2);
	asm_bind(x->a, upper);
	jump_to_one_of(x, points + count / 2, count - count / 2);
}

enum { IS_JUMPED_TO = 1, IS_RESUMED_AT = 2 };

// For each instruction, how it is reached besides from the one before. The caller frees it.
static uint8_t *find_ways_in(const struct fetch_program *program)
{
	uint8_t *ways = xcalloc(program->insns.count + 1, sizeof(*ways));
	ways[0] = IS_RESUMED_AT;
	for (size_t i = 0; i < program->insns.count; i++) {
		const struct fetch_insn *insn = &program->insns.items[i];
		if (fetch_traits(insn->op) & FETCH_HAS_TARGET)
			ways[insn->target] |= insn->target <= i ? IS_RESUMED_AT : IS_JUMPED_TO;
		if (insn->op == FETCH_END && insn->value == FETCH_PAUSED)
			ways[i + 1] |= IS_RESUMED_AT;
	}
	return ways;
}

static void resume(struct translator *x, const uint8_t *ways_in)
{
	AUTO(vec) VEC(uint32_t) points = {0};
	for (uint32_t i = 0; i < x->t->program->insns.count; i++)
		if (ways_in[i] & IS_RESUMED_AT)
			vec_push(&points, i);
	if (points.count > 1) {
		asm_load(x->a, WORD, R0, STATE, translate_resume_offset(x->t));
		jump_to_one_of(x, points.items, points.count);
	}
}

// The assembler drops the ones that no jump uses.
static void backward_jumps(struct translator *x)
{
	bpf_label count_step = asm_label(x->a), out_of_steps = asm_label(x->a);
	for (size_t i = 0; i < x->t->program->insns.count; i++) {
		asm_bind(x->a, x->again_at[i]);
		asm_store_constant(x->a, WORD, STATE, translate_resume_offset(x->t), (int32_t)i);
		asm_jump(x->a, count_step);
	}
	asm_bind(x->a, count_step);
	asm_load(x->a, WORD, R0, STATE, IN_STATE(steps_left));
	asm_jump_if_constant(x->a, R0, BPF_JEQ, 0, out_of_steps);
	asm_alu_constant(x->a, BPF_SUB, R0, 1);
	asm_store(x->a, WORD, STATE, IN_STATE(steps_left), R0);
	asm_return(x->a, 0);
	asm_bind(x->a, out_of_steps);
	leave(x, FETCH_OUT_OF_STEPS, 0);
}

static struct read_cache cache_of(const struct translation *t)
{
	return t->cache.blocks ? t->cache
			       : (struct read_cache){IN_STATE(probe_cache), PROBE_CACHE_BLOCKS,
						     PROBE_BLOCK_SIZE};
}

void translate_body(struct bpf_asm *a, const struct translation *t)
{
	size_t count = t->program->insns.count;
	AUTO(heap) bpf_label *labels = xcalloc(2 * count, sizeof(*labels));
	for (size_t i = 0; i < 2 * count; i++)
		labels[i] = asm_label(a);
	struct translator x = {a,
			       t,
			       .at = labels,
			       .again_at = labels + count,
			       .reads = {a, cache_of(t), t->sleepable},
			       .out_of_room = asm_label(a)};
	cached_reads_begin(&x.reads);

	asm_function(a, t->entry);
	for (int reg = STATE; reg <= OUTPUT; reg++)
		asm_load(a, WORD, reg, R2, (reg - STATE) * WORD);
	AUTO(heap) uint8_t *ways_in = find_ways_in(t->program);
	resume(&x, ways_in);
	for (; x.index < count; x.index++) {
		x.stored_at = ways_in[x.index] ? 0 : x.stored_at;
		asm_bind(a, x.at[x.index]);
		translate_insn(&x, &t->program->insns.items[x.index]);
	}
	backward_jumps(&x);
	asm_bind(a, x.out_of_room);
	leave(&x, FETCH_OUT_OF_ROOM, 0);
	cached_reads_end(&x.reads);
}

void translate_call(struct bpf_asm *a, const struct translation *t, int stack_offset)
{
	if (!t->cache.blocks && fetch_program_uses(t->program, FETCH_LOAD))
		read_cache_empty(a, cache_of(t));
	for (int reg = STATE; reg <= OUTPUT; reg++)
		asm_store(a, WORD, BPF_REG_10, stack_offset + (reg - STATE) * WORD, reg);

	bool loops = false;
	for (size_t i = 0; i < t->program->insns.count; i++)
		loops |= jumps_back(t->program, i);
	asm_address(a, loops ? R3 : R2, BPF_REG_10, stack_offset);
	if (loops) {
		asm_loop(a, FETCH_MAX_STEPS + 1, t->entry);
	} else {
		asm_set(a, R1, 0);
		asm_call_function(a, t->entry);
	}
	asm_load(a, WORD, R0, STATE, IN_STATE(outcome));
}
