#include "lang/fetch/interpret.h"

#include "arch/arch.h"
#include "arch/instruction.h"
#include "base/map.h"
#include "base/util.h"

enum { STRING_CHUNK = 256, DIGEST_HEAD = 32, DIGEST_TAIL = 8 };

enum step { STEP_NEXT, STEP_TO_TARGET, STEP_NO_ROOM };

struct fetch_machine {
	const struct fetch_program *program;
	struct fetch_run *run;
	uint64_t *slots;
	size_t out_start; // positions in the output count from here
};

static uint64_t divide(enum fetch_opcode op, bool is_signed, uint64_t a, uint64_t b)
{
	bool a_negative = is_signed && (int64_t)a < 0, b_negative = is_signed && (int64_t)b < 0;
	uint64_t x = a_negative ? -a : a, y = b_negative ? -b : b;
	if (op == FETCH_MODULO)
		return a_negative ? -(x % y) : x % y;
	return a_negative != b_negative ? -(x / y) : x / y;
}

bool fetch_compute(enum fetch_opcode op, bool is_signed, uint64_t a, uint64_t b, uint64_t *ret)
{
	switch (op) {
	case FETCH_ADD:
		*ret = a + b;
		return true;
	case FETCH_SUBTRACT:
		*ret = a - b;
		return true;
	case FETCH_MULTIPLY:
		*ret = a * b;
		return true;
	case FETCH_AND:
		*ret = a & b;
		return true;
	case FETCH_OR:
		*ret = a | b;
		return true;
	case FETCH_XOR:
		*ret = a ^ b;
		return true;
	case FETCH_SHIFT_LEFT:
		*ret = a << (b & 63);
		return true;
	case FETCH_SHIFT_RIGHT:
		*ret = is_signed ? (uint64_t)((int64_t)a >> (b & 63)) : a >> (b & 63);
		return true;
	default:
		if (b)
			*ret = divide(op, is_signed, a, b);
		return b != 0;
	}
}

bool fetch_compare(enum fetch_opcode op, bool is_signed, uint64_t a, uint64_t b)
{
	int order = is_signed ? COMPARE((int64_t)a, (int64_t)b) : COMPARE(a, b);
	switch (op) {
	case FETCH_JUMP_EQUAL:
		return order == 0;
	case FETCH_JUMP_NOT_EQUAL:
		return order != 0;
	case FETCH_JUMP_LESS:
		return order < 0;
	case FETCH_JUMP_LESS_EQUAL:
		return order <= 0;
	case FETCH_JUMP_GREATER:
		return order > 0;
	default:
		return order >= 0;
	}
}

static bool read_target(const struct fetch_machine *m, const struct fetch_insn *insn,
			uint64_t address, void *out, size_t size)
{
	const struct fetch_host *host = m->run->host;
	return !size || host->read(host->context, address, insn->in_kernel, out, size);
}

static bool load(const struct fetch_machine *m, const struct fetch_insn *insn)
{
	uint64_t value = 0;
	if (!read_target(m, insn, m->slots[insn->a] + (uint64_t)insn->value, &value, insn->size))
		return false;
	m->slots[insn->dst] = extend_bits(value, insn->size * 8, insn->is_signed);
	return true;
}

static bool measure_instruction(const struct fetch_machine *m, const struct fetch_insn *insn,
				uint64_t machine)
{
	uint8_t bytes[16];
	struct code code = {arch_of_machine((uint16_t)machine), bytes, sizeof(bytes),
			    m->slots[insn->a]};
	// The last instructions of a mapping have fewer bytes after them.
	while (code.size && !read_target(m, insn, code.address, bytes, code.size))
		code.size--;
	struct instruction decoded;
	if (!code.arch || !instruction_decode(&code, code.address, &decoded))
		return false;
	m->slots[insn->dst] = decoded.length;
	return true;
}

static const struct fetch_frame *frame_of(const struct fetch_run *run, unsigned calls_out)
{
	if (run->index + calls_out >= run->frame_count)
		return NULL;
	const struct fetch_frame *own = &run->frames[run->index], *frame = own + calls_out;
	bool is_caller =
		frame->depth == own->depth + calls_out && !(frame->flags & FETCH_FRAME_BEYOND);
	return !calls_out || is_caller ? frame : NULL;
}

static bool read_register(const struct fetch_machine *m, const struct fetch_insn *insn)
{
	const struct fetch_frame *frame = frame_of(m->run, insn->detail);
	if (!frame || insn->value >= MAX_REGISTERS ||
	    !(frame->registers.known & REGISTER_BIT(insn->value)))
		return false;
	m->slots[insn->dst] = frame->registers.value[insn->value];
	return true;
}

static bool read_frame_input(const struct fetch_run *run, const struct fetch_insn *insn,
			     uint64_t *ret)
{
	const struct fetch_frame *frame = frame_of(run, insn->detail);
	if (!frame)
		return false;
	switch (insn->value) {
	case FETCH_INPUT_CFA:
		*ret = frame->cfa;
		return frame->cfa != 0;
	case FETCH_INPUT_FLAGS:
		*ret = frame->flags;
		return true;
	default:
		*ret = insn->value == FETCH_INPUT_BIAS ? frame->bias : frame->pc;
		return frame->module == run->frames[run->index].module;
	}
}

static bool read_input(const struct fetch_machine *m, const struct fetch_insn *insn)
{
	if (insn->value < FETCH_INPUT_THREAD_POINTER)
		return read_frame_input(m->run, insn, &m->slots[insn->dst]);
	const struct fetch_thread *thread = m->run->thread;
	const uint64_t inputs[FETCH_INPUT_COUNT] = {
		[FETCH_INPUT_THREAD_POINTER] = thread->pointer,
		[FETCH_INPUT_SPACE] = thread->space,
		[FETCH_INPUT_PID] = thread->pid,
		[FETCH_INPUT_TID] = thread->tid,
		[FETCH_INPUT_OWN_PID] = thread->own_pid,
		[FETCH_INPUT_OWN_TID] = thread->own_tid,
	};
	m->slots[insn->dst] = inputs[insn->value];
	return insn->value != FETCH_INPUT_THREAD_POINTER || thread->pointer;
}

static bool read_module_bias(const struct fetch_machine *m, const struct fetch_insn *insn)
{
	const struct fetch_host *host = m->run->host;
	const char *id = m->program->modules.items[insn->value];
	return host->module_bias && host->module_bias(host->context, id, &m->slots[insn->dst]);
}

static bool has_room(const struct fetch_run *run, size_t size)
{
	return run->out->size + size <= run->out_limit;
}

static enum step emit(const struct fetch_machine *m, const struct fetch_insn *insn, uint32_t detail,
		      const void *payload, size_t size)
{
	static const char zeros[8];
	struct fetch_item item = {insn->field, insn->form, size, detail};
	size_t padded = align_up(size, 8);
	if (!has_room(m->run, sizeof(item) + padded))
		return STEP_NO_ROOM;
	buffer_append(m->run->out, &item, sizeof(item));
	if (size) {
		buffer_append(m->run->out, payload, size);
		buffer_append(m->run->out, zeros, padded - size);
	}
	return STEP_NEXT;
}

static enum step emit_string(const struct fetch_machine *m, const struct fetch_insn *insn,
			     uint64_t most)
{
	char text[FETCH_MAX_TEXT];
	uint64_t address = m->slots[insn->a];
	size_t limit = MIN(most, sizeof(text)), size = 0;
	while (size < limit) {
		size_t chunk = MIN(limit - size, STRING_CHUNK - (address + size) % STRING_CHUNK);
		if (!read_target(m, insn, address + size, text + size, chunk))
			return STEP_TO_TARGET;
		size_t length = strnlen(text + size, chunk);
		size += length;
		if (length < chunk)
			return emit(m, insn, 0, text, size);
	}
	return emit(m, insn, size == FETCH_MAX_TEXT, text, size);
}

static enum step emit_text(const struct fetch_machine *m, const struct fetch_insn *insn,
			   uint64_t whole)
{
	char text[FETCH_MAX_TEXT];
	size_t size = MIN(whole, sizeof(text));
	if (!read_target(m, insn, m->slots[insn->a], text, size))
		return STEP_TO_TARGET;
	return emit(m, insn, size < whole, text, size);
}

// In a recursion the host has not yet been given what was sent a frame ago.
static bool was_just_sent(const struct fetch_machine *m, uint64_t key)
{
	const struct buffer *out = m->run->out;
	struct fetch_output output = {(const uint8_t *)out->data, out->size};
	struct fetch_item item;
	for (const uint8_t *payload; fetch_output_next(&output, &item, &payload);)
		if (item.form == FETCH_FORM_TABLE && item.size >= sizeof(key) &&
		    !memcmp(payload, &key, sizeof(key)))
			return true;
	return false;
}

static enum step emit_table(const struct fetch_machine *m, const struct fetch_insn *insn,
			    uint64_t size)
{
	const struct fetch_host *host = m->run->host;
	uint64_t key = m->slots[insn->dst];
	if (size > FETCH_MAX_TABLE)
		return STEP_TO_TARGET;
	if (host->has_table && (host->has_table(host->context, key) || was_just_sent(m, key)))
		return emit(m, insn, 0, &key, sizeof(key));
	AUTO(heap) char *payload = xmalloc(sizeof(key) + size);
	memcpy(payload, &key, sizeof(key));
	if (!read_target(m, insn, m->slots[insn->a], payload + sizeof(key), size))
		return STEP_TO_TARGET;
	return emit(m, insn, 1, payload, sizeof(key) + size);
}

static enum step emit_remembered(const struct fetch_machine *m)
{
	const struct fetch_host *host = m->run->host;
	const struct fetch_frame *frame = frame_of(m->run, 0);
	const void *items;
	size_t size;
	if (!frame || !host->remembered || !host->remembered(host->context, frame, &items, &size))
		return STEP_TO_TARGET;
	if (!has_room(m->run, size))
		return STEP_NO_ROOM;
	buffer_append(m->run->out, items, size);
	return STEP_NEXT;
}

static size_t emitted(const struct fetch_machine *m)
{
	return m->run->out->size - m->out_start;
}

static uint64_t digest(const struct fetch_machine *m, uint64_t position)
{
	if (position >= emitted(m))
		return 0;
	struct fetch_output output = {(const uint8_t *)m->run->out->data + m->out_start, emitted(m),
				      position};
	struct fetch_item item;
	const uint8_t *payload;
	if (!fetch_output_next(&output, &item, &payload))
		return 0;
	size_t tail = MIN(item.size, DIGEST_TAIL);
	uint64_t head =
		hash_bytes(payload - sizeof(item), sizeof(item) + MIN(item.size, DIGEST_HEAD), 0);
	return hash_bytes(payload + item.size - tail, tail, head);
}

static enum step unless_failed(bool ok)
{
	return ok ? STEP_NEXT : STEP_TO_TARGET;
}

static enum step execute(const struct fetch_machine *m, const struct fetch_insn *insn)
{
	const struct fetch_host *host = m->run->host;
	uint64_t *slots = m->slots, b = (uint64_t)insn->value;
	if (insn->b < m->program->slot_count) // which does no harm where B is not used
		b = slots[insn->b];
	switch (insn->op) {
	case FETCH_MOVE:
		slots[insn->dst] = b;
		return STEP_NEXT;
	case FETCH_ADD ... FETCH_MODULO:
		return unless_failed(fetch_compute(insn->op, insn->is_signed, slots[insn->a], b,
						   &slots[insn->dst]));
	case FETCH_EXTEND:
		slots[insn->dst] = extend_bits(slots[insn->a], insn->size, insn->is_signed);
		return STEP_NEXT;
	case FETCH_JUMP_EQUAL ... FETCH_JUMP_GREATER_EQUAL:
		return unless_failed(!fetch_compare(insn->op, insn->is_signed, slots[insn->a], b));
	case FETCH_LOAD:
		return unless_failed(load(m, insn));
	case FETCH_INSTRUCTION_LENGTH:
		return unless_failed(measure_instruction(m, insn, b));
	case FETCH_REGISTER:
		return unless_failed(read_register(m, insn));
	case FETCH_INPUT:
		return unless_failed(read_input(m, insn));
	case FETCH_MODULE_BIAS:
		return unless_failed(read_module_bias(m, insn));
	case FETCH_EMIT_NUMBER:
		return emit(m, insn, insn->detail, &slots[insn->a], sizeof(*slots));
	case FETCH_EMIT_MARK:
		return emit(m, insn, insn->detail, NULL, 0);
	case FETCH_EMIT_STRING:
		return emit_string(m, insn, b);
	case FETCH_EMIT_TEXT:
		return emit_text(m, insn, b);
	case FETCH_EMIT_TABLE:
		return emit_table(m, insn, b);
	case FETCH_EMIT_REMEMBERED:
		return emit_remembered(m);
	case FETCH_TELL:
		slots[insn->dst] = emitted(m);
		return STEP_NEXT;
	case FETCH_REWIND:
		if (slots[insn->a] < emitted(m) && slots[insn->a] % 8 == 0)
			buffer_truncate(m->run->out, m->out_start + slots[insn->a]);
		return STEP_NEXT;
	case FETCH_DIGEST:
		slots[insn->dst] = digest(m, slots[insn->a]);
		return STEP_NEXT;
	case FETCH_SET_CALLER:
		m->run->caller.value[insn->value] = slots[insn->a];
		m->run->caller.known |= REGISTER_BIT(insn->value);
		return STEP_NEXT;
	case FETCH_COUNT_LINES:
		return unless_failed(host->count_lines &&
				     host->count_lines(host->context, insn->form, slots[insn->a], b,
						       slots[insn->dst], &slots[insn->dst]));
	case FETCH_FIND_POINTER:
		if (host->find_pointer)
			slots[insn->dst] = host->find_pointer(host->context, slots[insn->a], b);
		return unless_failed(host->find_pointer);
	case FETCH_IS_IN_FILE:
		if (host->is_in_file)
			slots[insn->dst] = host->is_in_file(host->context, slots[insn->a]);
		return unless_failed(host->is_in_file);
	default: // FETCH_JUMP
		return STEP_TO_TARGET;
	}
}

enum fetch_outcome fetch_interpret(const struct fetch_program *program,
				   struct interpreter_state *state, struct fetch_run *run)
{
	struct fetch_machine m = {program, run, state->slots, run->out->size};
	uint32_t next = state->resume;
	state->resume = 0;
	for (;;) {
		const struct fetch_insn *insn = &program->insns.items[next++];
		if (insn->op == FETCH_END) {
			if (insn->value == FETCH_PAUSED)
				state->resume = next;
			return insn->value;
		}
		enum step step = execute(&m, insn);
		if (step == STEP_NO_ROOM)
			return FETCH_OUT_OF_ROOM;
		if (step == STEP_NEXT)
			continue;
		if (insn->target < next && !run->steps_left)
			return FETCH_OUT_OF_STEPS;
		run->steps_left -= insn->target < next;
		next = insn->target;
	}
}
