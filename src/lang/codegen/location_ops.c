#include "lang/codegen/location_ops.h"

#include "base/util.h"

// The call sites are tested one after another, in a program that the kernel has to verify.
enum { MAX_DEPTH = 16, MAX_CALL_SITES = 256 };

// Each value is kept extended to 64 bits, as its type says. The machine's word counts as unsigned.
struct stack {
	unsigned depth;
	int8_t types[MAX_DEPTH]; // as for LOCATION_CONVERT
};

struct location_machine {
	struct emitter *emitter;
	const struct location_frame *frame;
	fetch_label fail;
	fetch_slot slots[MAX_DEPTH]; // the first is the caller's
	unsigned slots_taken;
	struct stack stack;
	uint64_t offset; // not yet added to the top value
	bool is_reached;
	struct join {
		bool is_target, has_stack;
		fetch_label label;
		struct stack stack;
	} * joins; // one for each operation, and one for the end
};

void location_emit_load(struct emitter *emitter, const struct location_frame *frame, fetch_slot dst,
			int64_t offset, unsigned size, bool is_signed, fetch_label fail)
{
	unsigned whole = size > 4 ? 8 : size == 3 ? 4 : size;
	emit(emitter, (struct fetch_insn){FETCH_LOAD, whole, is_signed, frame->in_kernel,
					  .dst = dst, .a = dst, .value = offset, .target = fail});
	if (whole != size)
		emit_extend(emitter, dst, size * 8, is_signed);
}

static fetch_slot slot_at(const struct location_machine *m, unsigned below_top)
{
	return m->slots[m->stack.depth - 1 - below_top];
}

static int8_t *top_type(struct location_machine *m)
{
	return &m->stack.types[m->stack.depth - 1];
}

static unsigned top_bits(struct location_machine *m)
{
	return abs(*top_type(m)) ?: m->frame->arch->word_size * 8U;
}

static void wrap_top(struct location_machine *m)
{
	emit_extend(m->emitter, slot_at(m, 0), top_bits(m), *top_type(m) < 0);
}

static void add_offset(struct location_machine *m)
{
	if (!m->offset)
		return;
	emit_binary_constant(m->emitter, FETCH_ADD, slot_at(m, 0), slot_at(m, 0),
			     (int64_t)m->offset);
	m->offset = 0;
	wrap_top(m);
}

static fetch_slot push(struct location_machine *m, int8_t type)
{
	if (m->stack.depth == m->slots_taken)
		m->slots[m->slots_taken++] = emit_take_slot(m->emitter);
	m->stack.types[m->stack.depth++] = type;
	return slot_at(m, 0);
}

static bool read_register(struct location_machine *m, uint64_t number, fetch_slot dst)
{
	const struct location_frame *frame = m->frame;
	if (number >= frame->arch->register_count ||
	    (frame->is_caller && number != frame->arch->sp &&
	     !arch_is_callee_saved(frame->arch, number)))
		return false;
	emit_register(m->emitter, dst, number, frame->calls_out, m->fail);
	return true;
}

static bool read_passed_value(struct location_machine *m, const struct passed_value *passed,
			      fetch_slot dst, fetch_label done)
{
	struct location_frame caller = *m->frame;
	caller.function = passed->caller;
	caller.calls_out++;
	caller.is_caller = true;
	size_t position = emit_position(m->emitter);
	fetch_label other = emit_new_label(m->emitter);
	emit_jump_if(m->emitter, FETCH_JUMP_NOT_EQUAL, dst, (int64_t)passed->pc, other);
	int64_t offset;
	if (!location_emit_ops(m->emitter, &caller, &passed->value, dst, m->fail, &offset)) {
		emit_rewind(m->emitter, position);
		return false;
	}
	emit_binary_constant(m->emitter, FETCH_ADD, dst, dst, offset);
	emit_jump(m->emitter, done);
	emit_bind(m->emitter, other);
	return true;
}

static bool read_entry_value(struct location_machine *m, struct location_op op, fetch_slot dst)
{
	const struct location_frame *frame = m->frame;
	if (frame->is_at_entry && op.code == LOCATION_ENTRY_REGISTER)
		return read_register(m, op.value, dst);
	if (!frame->sees_callers || !frame->function || frame->calls_out == FETCH_MAX_CALLERS ||
	    frame->usage->call_sites >= MAX_CALL_SITES)
		return false;
	AUTO(vec) struct passed_values calls = {0};
	function_passed_values(frame->function, op, &calls);
	emit_input(m->emitter, dst, FETCH_INPUT_PC, frame->calls_out + 1, m->fail);
	fetch_label done = emit_new_label(m->emitter);
	bool is_possible = false;
	vec_for_each(passed, &calls)
		if (frame->usage->call_sites++ < MAX_CALL_SITES)
			is_possible |= read_passed_value(m, passed, dst, done);
	emit_jump(m->emitter, m->fail);
	emit_bind(m->emitter, done);
	return is_possible;
}

static bool run_push(struct location_machine *m, struct location_op op)
{
	if (m->stack.depth == MAX_DEPTH ||
	    (op.code == LOCATION_PICK && (uint64_t)op.value >= m->stack.depth))
		return false;
	fetch_slot dst = push(m, 0);
	switch (op.code) {
	case LOCATION_CONSTANT:
		emit_constant(m->emitter, dst, op.value);
		return true;
	case LOCATION_ADDRESS:
		emit_input(m->emitter, dst, FETCH_INPUT_BIAS, m->frame->calls_out, m->fail);
		m->offset = op.value;
		return true;
	case LOCATION_REGISTER:
		return read_register(m, op.value, dst);
	case LOCATION_EXIT_REGISTER:
		emit_register(m->emitter, dst, op.value, LOCATION_EXIT_FRAME, m->fail);
		return true;
	case LOCATION_CFA:
		emit_input(m->emitter, dst, FETCH_INPUT_CFA, m->frame->calls_out, m->fail);
		return true;
	case LOCATION_ENTRY_REGISTER:
	case LOCATION_ENTRY_PARAMETER:
		return read_entry_value(m, op, dst);
	case LOCATION_PICK:
		emit_move(m->emitter, dst, slot_at(m, op.value + 1));
		*top_type(m) = m->stack.types[m->stack.depth - 2 - op.value];
		return true;
	default:
		return false; // a thread-local variable has a variable_fixed_address()
	}
}

static bool run_unary(struct location_machine *m, struct location_op op)
{
	fetch_slot top = slot_at(m, 0);
	fetch_label done = emit_new_label(m->emitter);
	switch (op.code) {
	case LOCATION_OFFSET:
		m->offset += op.value;
		return true;
	case LOCATION_LOAD:
		if (op.value < 1 || op.value > 8)
			return false;
		location_emit_load(m->emitter, m->frame, top, (int64_t)m->offset, op.value, false,
				   m->fail);
		m->offset = 0;
		*top_type(m) = 0;
		return true;
	case LOCATION_CONVERT:
		if (op.value < -64 || op.value > 64)
			return false;
		*top_type(m) = (int8_t)op.value;
		break;
	case LOCATION_ABSOLUTE:
		emit_extend(m->emitter, top, top_bits(m), true);
		emit_jump_if(m->emitter, FETCH_JUMP_LESS_EQUAL, top, INT64_MAX, done);
		__attribute__((fallthrough));
	case LOCATION_NEGATE:
		emit_binary_constant(m->emitter, FETCH_MULTIPLY, top, top, -1);
		break;
	default:
		emit_binary_constant(m->emitter, FETCH_XOR, top, top, -1);
	}
	emit_bind(m->emitter, done);
	wrap_top(m);
	return true;
}

static void run_comparison(struct location_machine *m, struct fetch_insn jump)
{
	fetch_label done = emit_new_label(m->emitter);
	jump.target = emit_new_label(m->emitter);
	emit(m->emitter, jump);
	emit_constant(m->emitter, jump.a, 0);
	emit_jump(m->emitter, done);
	emit_bind(m->emitter, jump.target);
	emit_constant(m->emitter, jump.a, 1);
	emit_bind(m->emitter, done);
	*top_type(m) = 0;
}

static bool run_binary(struct location_machine *m, enum location_opcode code)
{
	static const uint8_t opcodes[LOCATION_OPCODE_COUNT] = {[LOCATION_ADD] = FETCH_ADD,
							       FETCH_SUBTRACT,
							       FETCH_MULTIPLY,
							       FETCH_AND,
							       FETCH_OR,
							       FETCH_XOR,
							       FETCH_SHIFT_LEFT,
							       FETCH_SHIFT_RIGHT,
							       FETCH_SHIFT_RIGHT,
							       FETCH_DIVIDE,
							       FETCH_MODULO,
							       FETCH_JUMP_EQUAL,
							       FETCH_JUMP_NOT_EQUAL,
							       FETCH_JUMP_LESS,
							       FETCH_JUMP_LESS_EQUAL,
							       FETCH_JUMP_GREATER,
							       FETCH_JUMP_GREATER_EQUAL};
	fetch_slot a = slot_at(m, 1), b = slot_at(m, 0);
	m->stack.depth--;
	// DWARF divides and compares plain words as signed, but takes their remainder unsigned.
	bool is_signed = code == LOCATION_SHIFT_RIGHT_SIGNED ||
			 (code >= LOCATION_DIVIDE &&
			  (*top_type(m) < 0 || (*top_type(m) == 0 && code != LOCATION_MODULO)));
	if (code >= LOCATION_SHIFT_RIGHT) {
		emit_extend(m->emitter, a, top_bits(m), is_signed);
		emit_extend(m->emitter, b, top_bits(m), is_signed);
	}
	if (code >= LOCATION_SHIFT_LEFT && code <= LOCATION_SHIFT_RIGHT_SIGNED)
		emit_jump_if(m->emitter, FETCH_JUMP_GREATER, b, 63, m->fail);
	struct fetch_insn insn = {opcodes[code], .is_signed = is_signed, .dst = a, .a = a,
				  .b = b,	 .target = m->fail};
	if (code >= LOCATION_EQUAL) {
		run_comparison(m, insn);
	} else {
		emit(m->emitter, insn);
		wrap_top(m);
	}
	return true;
}

// Exchanges a value with the one below it.
static bool exchange(struct location_machine *m, unsigned below_top)
{
	fetch_slot spare = emit_take_slot(m->emitter);
	emit_move(m->emitter, spare, slot_at(m, below_top));
	emit_move(m->emitter, slot_at(m, below_top), slot_at(m, below_top + 1));
	emit_move(m->emitter, slot_at(m, below_top + 1), spare);
	emit_release_slot(m->emitter, spare);
	int8_t *type = top_type(m) - below_top, kept = *type;
	type[0] = type[-1];
	type[-1] = kept;
	return true;
}

// Every way to an operation has to bring as many values.
static bool arrive(struct location_machine *m, struct join *join)
{
	if (!join->has_stack)
		join->stack = m->stack;
	join->has_stack = true;
	return join->stack.depth == m->stack.depth;
}

static bool run_op(struct location_machine *m, struct location_op op)
{
	unsigned depth = m->stack.depth;
	if (op.code != LOCATION_OFFSET && op.code != LOCATION_LOAD)
		add_offset(m);
	switch (op.code) {
	case LOCATION_CONSTANT ... LOCATION_PICK:
	case LOCATION_EXIT_REGISTER:
		return run_push(m, op);
	case LOCATION_OFFSET ... LOCATION_NOT:
		return depth >= 1 && run_unary(m, op);
	case LOCATION_ADD ... LOCATION_GREATER_EQUAL:
		return depth >= 2 && run_binary(m, op.code);
	case LOCATION_DROP:
		return depth >= 1 && m->stack.depth--;
	case LOCATION_SWAP:
		return depth >= 2 && exchange(m, 0);
	case LOCATION_ROTATE:
		return depth >= 3 && exchange(m, 0) && exchange(m, 1);
	case LOCATION_JUMP:
		emit_jump(m->emitter, m->joins[op.value].label);
		m->is_reached = false;
		return arrive(m, &m->joins[op.value]);
	case LOCATION_BRANCH:
		if (depth < 1)
			return false;
		emit_jump_if(m->emitter, FETCH_JUMP_NOT_EQUAL, m->slots[--m->stack.depth], 0,
			     m->joins[op.value].label);
		return arrive(m, &m->joins[op.value]);
	default:
		return false;
	}
}

static bool pass_join(struct location_machine *m, struct join *join)
{
	if (!join->is_target)
		return m->is_reached;
	add_offset(m);
	emit_bind(m->emitter, join->label);
	if (m->is_reached)
		return arrive(m, join);
	m->stack = join->stack;
	m->is_reached = true;
	return join->has_stack;
}

static bool run(struct location_machine *m, const struct location_piece *piece)
{
	for (const struct location_op *op = piece->ops; op < piece->ops + piece->op_count; op++) {
		if (op->code != LOCATION_JUMP && op->code != LOCATION_BRANCH)
			continue;
		if ((uint64_t)op->value > piece->op_count)
			return false;
		m->joins[op->value] =
			(struct join){.is_target = true, .label = emit_new_label(m->emitter)};
	}
	for (size_t i = 0; i < piece->op_count; i++)
		if (!pass_join(m, &m->joins[i]) || !run_op(m, piece->ops[i]))
			return false;
	if (!pass_join(m, &m->joins[piece->op_count]) || !m->stack.depth)
		return false;
	emit_move(m->emitter, m->slots[0], slot_at(m, 0));
	return true;
}

bool location_emit_ops(struct emitter *emitter, const struct location_frame *frame,
		       const struct location_piece *piece, fetch_slot dst, fetch_label fail,
		       int64_t *offset)
{
	AUTO(heap) struct join *joins = xcalloc(piece->op_count + 1, sizeof(*joins));
	struct location_machine m = {emitter,	    frame, fail, {dst}, 1, .is_reached = true,
				     .joins = joins};
	bool is_possible = run(&m, piece);
	while (m.slots_taken > 1)
		emit_release_slot(emitter, m.slots[--m.slots_taken]);
	*offset = (int64_t)m.offset;
	return is_possible;
}
