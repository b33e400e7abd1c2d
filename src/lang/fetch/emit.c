#include "lang/fetch/emit.h"

#include "base/util.h"

#define UNBOUND UINT32_MAX

fetch_slot emit_take_slot(struct emitter *emitter)
{
	for (fetch_slot slot = 0; slot < FETCH_MAX_SLOTS; slot++) {
		if (emitter->slot_is_taken[slot])
			continue;
		emitter->slot_is_taken[slot] = true;
		emitter->program.slot_count = MAX(emitter->program.slot_count, slot + 1U);
		return slot;
	}
	emitter->out_of_slots = true;
	return 0;
}

void emit_release_slot(struct emitter *emitter, fetch_slot slot)
{
	if (slot < FETCH_MAX_SLOTS)
		emitter->slot_is_taken[slot] = false;
}

fetch_label emit_new_label(struct emitter *emitter)
{
	vec_push(&emitter->labels, UNBOUND);
	return emitter->labels.count - 1;
}

void emit_bind(struct emitter *emitter, fetch_label label)
{
	emitter->labels.items[label] = emitter->program.insns.count;
}

void emit(struct emitter *emitter, struct fetch_insn insn)
{
	vec_push(&emitter->program.insns, insn);
}

void emit_constant(struct emitter *emitter, fetch_slot dst, int64_t value)
{
	emit(emitter,
	     (struct fetch_insn){FETCH_MOVE, .dst = dst, .b = FETCH_CONSTANT, .value = value});
}

void emit_move(struct emitter *emitter, fetch_slot dst, fetch_slot source)
{
	if (dst != source)
		emit(emitter, (struct fetch_insn){FETCH_MOVE, .dst = dst, .b = source});
}

void emit_binary(struct emitter *emitter, enum fetch_opcode op, fetch_slot dst, fetch_slot a,
		 fetch_slot b)
{
	emit(emitter, (struct fetch_insn){op, .dst = dst, .a = a, .b = b});
}

void emit_binary_constant(struct emitter *emitter, enum fetch_opcode op, fetch_slot dst,
			  fetch_slot a, int64_t value)
{
	bool zero_is_neutral = op != FETCH_MULTIPLY && op != FETCH_AND;
	if (value == 0 && zero_is_neutral)
		emit_move(emitter, dst, a);
	else
		emit(emitter, (struct fetch_insn){op, .dst = dst, .a = a, .b = FETCH_CONSTANT,
						  .value = value});
}

void emit_extend(struct emitter *emitter, fetch_slot slot, unsigned bits, bool is_signed)
{
	if (bits < 64)
		emit(emitter, (struct fetch_insn){FETCH_EXTEND, .size = bits,
						  .is_signed = is_signed, .dst = slot, .a = slot});
}

void emit_jump(struct emitter *emitter, fetch_label target)
{
	emit(emitter, (struct fetch_insn){FETCH_JUMP, .target = target});
}

void emit_jump_if(struct emitter *emitter, enum fetch_opcode op, fetch_slot a, int64_t value,
		  fetch_label target)
{
	emit(emitter, (struct fetch_insn){op, .a = a, .b = FETCH_CONSTANT, .value = value,
					  .target = target});
}

void emit_register(struct emitter *emitter, fetch_slot dst, unsigned number, unsigned calls_out,
		   fetch_label fail)
{
	emit(emitter, (struct fetch_insn){FETCH_REGISTER, .dst = dst, .value = number,
					  .detail = calls_out, .target = fail});
}

void emit_input(struct emitter *emitter, fetch_slot dst, enum fetch_input input, unsigned calls_out,
		fetch_label fail)
{
	emit(emitter, (struct fetch_insn){FETCH_INPUT, .dst = dst, .value = input,
					  .detail = calls_out, .target = fail});
}

void emit_end(struct emitter *emitter, enum fetch_outcome outcome)
{
	emit(emitter, (struct fetch_insn){FETCH_END, .value = outcome});
}

static size_t position_of(char *const *texts, size_t count, const char *text)
{
	size_t i = 0;
	while (i < count && !streq(texts[i], text))
		i++;
	return i;
}

uint32_t emit_string(struct emitter *emitter, const char *text)
{
	struct fetch_program *program = &emitter->program;
	size_t index = position_of(program->strings.items, program->strings.count, text);
	if (index == program->strings.count)
		vec_push(&program->strings, xstrdup(text));
	return index;
}

uint32_t emit_module(struct emitter *emitter, const char *id)
{
	struct fetch_program *program = &emitter->program;
	size_t index = position_of(program->modules.items, program->modules.count, id);
	if (index == program->modules.count)
		vec_push(&program->modules, xstrdup(id));
	return index;
}

size_t emit_position(const struct emitter *emitter)
{
	return emitter->program.insns.count;
}

void emit_rewind(struct emitter *emitter, size_t position)
{
	emitter->program.insns.count = position;
}

static bool has_target(const struct fetch_insn *insn)
{
	return fetch_traits(insn->op) & FETCH_HAS_TARGET;
}

static bool falls_through(const struct fetch_insn *insn)
{
	return insn->op == FETCH_END ? insn->value == FETCH_PAUSED : insn->op != FETCH_JUMP;
}

static void mark_reachable(const struct fetch_program *program, bool *kept)
{
	AUTO(vec) VEC(uint32_t) starts = {0};
	vec_push(&starts, 0);
	while (starts.count) {
		for (size_t i = starts.items[--starts.count]; i < program->insns.count && !kept[i];
		     i++) {
			const struct fetch_insn *insn = &program->insns.items[i];
			kept[i] = true;
			if (has_target(insn))
				vec_push(&starts, insn->target);
			if (!falls_through(insn))
				break;
		}
	}
}

static void unmark_idle_jumps(const struct fetch_program *program, bool *kept)
{
	size_t next_kept = program->insns.count;
	for (size_t i = program->insns.count; i-- > 0;) {
		const struct fetch_insn *insn = &program->insns.items[i];
		if (insn->op == FETCH_JUMP && insn->target > i && insn->target <= next_kept)
			kept[i] = false;
		if (kept[i])
			next_kept = i;
	}
}

static void drop_useless_code(struct fetch_program *program)
{
	size_t count = program->insns.count;
	AUTO(heap) bool *kept = xcalloc(count + 1, sizeof(*kept));
	mark_reachable(program, kept);
	unmark_idle_jumps(program, kept);

	AUTO(heap) uint32_t *moved_to = xcalloc(count + 1, sizeof(*moved_to));
	program->insns.count = 0;
	for (size_t i = 0; i < count; i++) {
		moved_to[i] = program->insns.count;
		if (kept[i])
			program->insns.items[program->insns.count++] = program->insns.items[i];
	}
	vec_for_each(insn, &program->insns)
		if (has_target(insn))
			insn->target = insn->target < count ? moved_to[insn->target] : UNBOUND;
}

struct error *emit_finish(struct emitter *emitter, struct fetch_program *ret)
{
	struct fetch_program *program = &emitter->program;
	if (emitter->out_of_slots)
		return error_create(ERROR_UNSUPPORTED,
				    "too complex: it needs more than %d values at once",
				    FETCH_MAX_SLOTS);
	vec_for_each(insn, &program->insns)
		if (has_target(insn))
			insn->target = insn->target < emitter->labels.count
					       ? emitter->labels.items[insn->target]
					       : UNBOUND;
	drop_useless_code(program);
	if (program->insns.count > FETCH_MAX_INSNS)
		return error_create(ERROR_UNSUPPORTED,
				    "too complex: it needs %zu instructions, and the limit is %d",
				    program->insns.count, FETCH_MAX_INSNS);
	TRY(fetch_program_check(program));
	*ret = *program;
	*program = (struct fetch_program){0};
	return NULL;
}

void emitter_drop(struct emitter *emitter)
{
	fetch_program_drop(&emitter->program);
	vec_drop(&emitter->labels);
}
