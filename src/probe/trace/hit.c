#include "probe/trace/hit.h"

#include "base/notice.h"
#include "base/util.h"
#include "lang/fetch/splice.h"
#include "probe/bind/values/nulls.h"
#include "probe/bind/values/sdt_bind.h"

enum { MAX_OUTPUT = 48 << 10, MAX_STACK_ARGUMENT_BYTES = 4096 };

void live_point_drop(struct live_point *live)
{
	fetch_program_drop(&live->program);
	function_exits_drop(&live->exits);
}

static bool is_same_value(struct kept_value a, struct kept_value b)
{
	return a.number == b.number && a.size == b.size && a.is_signed == b.is_signed &&
	       a.offset == b.offset;
}

static void read_kept(struct live_point *live, struct kept_value value, struct fetch_insn *insn)
{
	size_t i = 0;
	while (i < live->kept_count && !is_same_value(live->kept[i], value))
		i++;
	if (i == ARRAY_SIZE(live->kept)) {
		notice(NOTICE_WARNING,
		       "%s: only %zu values are kept from the entry; the rest are null",
		       live->point->label, i);
		insn->op = FETCH_JUMP;
		return;
	}
	live->kept[i] = value;
	live->kept_count = MAX(live->kept_count, i + 1);
	*insn = (struct fetch_insn){FETCH_REGISTER, .dst = insn->dst, .target = insn->target,
				    .value = (int64_t)i};
}

// By the time that a function returns, its registers and its arguments on the stack have been used
// for other things. So each read of one becomes a read of what the entry kept.
static void keep_entry_values(struct live_point *live, const struct arch *arch)
{
	struct {
		bool is_known;
		int64_t offset;
	} from_sp[FETCH_MAX_SLOTS] = {0};
	vec_for_each(insn, &live->program.insns) {
		__typeof__(*from_sp) a = from_sp[insn->a % FETCH_MAX_SLOTS], result = {0};
		uint64_t offset = (uint64_t)a.offset + (uint64_t)insn->value;
		bool writes = fetch_traits(insn->op) & FETCH_WRITES_DST;
		if (insn->op == FETCH_REGISTER && insn->detail == HIT_OWN) {
			result.is_known = insn->value == arch->sp;
			read_kept(live, (struct kept_value){insn->value}, insn);
		} else if (insn->op == FETCH_LOAD && a.is_known &&
			   offset < MAX_STACK_ARGUMENT_BYTES) {
			read_kept(live,
				  (struct kept_value){arch->sp, insn->size, insn->is_signed,
						      (int32_t)offset},
				  insn);
		} else if (insn->op == FETCH_ADD && insn->b == FETCH_CONSTANT) {
			result = (__typeof__(result)){a.is_known, (int64_t)offset};
		} else if (insn->op == FETCH_MOVE && insn->b != FETCH_CONSTANT) {
			result = from_sp[insn->b];
		} else if (insn->op == FETCH_EXTEND && insn->size >= arch->word_size * 8) {
			result = a;
		}
		if (writes)
			from_sp[insn->dst] = result;
	}
}

struct stack_follower {
	unsigned kept_sp;
	const struct arch *arch;
	bool is_from_entry[FETCH_MAX_SLOTS]; // a value that the entry kept, or that plus an offset
	fetch_slot address, spare;
};

// An address in what was the goroutine's stack at the entry moves as the stack pointer has.
static void follow_stack(void *context, struct emitter *to, struct fetch_insn insn)
{
	struct stack_follower *f = context;
	unsigned traits = fetch_traits(insn.op);
	bool is_read =
		insn.op == FETCH_LOAD || insn.op == FETCH_EMIT_STRING || insn.op == FETCH_EMIT_TEXT;
	bool is_from_entry =
		(traits & FETCH_READS_A && f->is_from_entry[insn.a]) ||
		(traits & FETCH_READS_B && insn.b != FETCH_CONSTANT && f->is_from_entry[insn.b]);
	if (is_read && f->is_from_entry[insn.a]) {
		fetch_label stays = emit_new_label(to), done = emit_new_label(to);
		emit_register(to, f->spare, f->kept_sp, HIT_OWN, insn.target);
		emit_binary(to, FETCH_SUBTRACT, f->address, insn.a, f->spare);
		emit_register(to, f->spare, f->arch->sp, HIT_EXIT, insn.target);
		emit_binary(to, FETCH_ADD, f->address, f->address, f->spare);
		emit(to, (struct fetch_insn){FETCH_JUMP_LESS, .a = f->address, .b = f->spare,
					     .target = stays});
		emit_register(to, f->spare, f->arch->go->goroutine, HIT_EXIT, insn.target);
		emit(to, (struct fetch_insn){FETCH_LOAD, f->arch->word_size, .dst = f->spare,
					     .a = f->spare, .value = GO_STACK_TOP,
					     .target = insn.target});
		emit(to, (struct fetch_insn){FETCH_JUMP_LESS, .a = f->address, .b = f->spare,
					     .target = done});
		emit_bind(to, stays);
		emit_move(to, f->address, insn.a);
		emit_bind(to, done);
		insn.a = f->address;
	}
	if (traits & FETCH_WRITES_DST)
		f->is_from_entry[insn.dst] = insn.op == FETCH_REGISTER ? insn.detail == HIT_OWN
								       : !is_read && is_from_entry;
	emit(to, insn);
}

// Go moves a stack that grows, and what the entry kept still points at the old one.
static struct error *follow_moved_stack(struct live_point *live, const struct arch *arch)
{
	struct fetch_insn sp = {0};
	if (!live->kept_count || live->program.slot_count + 2 > FETCH_MAX_SLOTS)
		return NULL;
	read_kept(live, (struct kept_value){arch->sp}, &sp);
	AUTO(emitter) struct emitter emitter = {0};
	struct stack_follower follower = {sp.op == FETCH_REGISTER ? sp.value : live->kept_count,
					  arch, .address = live->program.slot_count,
					  .spare = live->program.slot_count + 1};
	emitter.program.slot_count = live->program.slot_count + 2;
	splice_program(&emitter, &live->program, follow_stack, &follower);
	emit_end(&emitter, FETCH_DONE);
	fetch_program_drop(&live->program);
	live->program = (struct fetch_program){0};
	return emit_finish(&emitter, &live->program);
}

static uint32_t most_output(const struct fetch_program *program)
{
	uint32_t size = 0;
	vec_for_each(insn, &program->insns) {
		if (insn->op == FETCH_JUMP && insn->target <= insn - program->insns.items)
			return MAX_OUTPUT; // it loops over a slice
		bool is_text = insn->op == FETCH_EMIT_STRING || insn->op == FETCH_EMIT_TEXT;
		if (insn->op >= FETCH_EMIT_NUMBER && insn->op <= FETCH_EMIT_TEXT)
			size += sizeof(struct fetch_item) + sizeof(uint64_t) +
				is_text * FETCH_MAX_TEXT;
	}
	return MIN(size, MAX_OUTPUT);
}

struct error *live_point_init(struct probe_binary *binary, const struct probe *probe,
			      const struct probe_point *point, bool counts, struct live_point *ret)
{
	*ret = (struct live_point){.probe = probe,
				   .point = point,
				   .columns = counts ? &point->keys : &point->arguments};
	if (point == probe->points.items)
		probe_warn_of_nulls(probe, counts);
	AUTO(emitter) struct emitter emitter = {0};
	splice_program(&emitter, &point->filter, NULL, NULL);
	vec_for_each(column, ret->columns)
		splice_program(&emitter, &column->program, NULL, NULL);
	emit_end(&emitter, FETCH_DONE);
	TRY(emit_finish(&emitter, &ret->program));
	ret->most_output = most_output(&ret->program);
	if (!point->is_return)
		return NULL;
	keep_entry_values(ret, object_arch(binary->object));
	if (point->is_go && object_arch(binary->object)->go)
		TRY(follow_moved_stack(ret, object_arch(binary->object)));
	if (binary->in_kernel)
		return NULL;
	TRY(function_exits_find(binary, point->address, &ret->exits));
	return ret->exits.list.count ? NULL : error_create(ERROR_FAILED, "it never returns");
}

struct error *live_point_guard(const struct live_point *live, const struct arch *arch,
			       const struct function_exit *exit, struct fetch_program *ret)
{
	AUTO(emitter) struct emitter e = {0};
	fetch_slot target = emit_take_slot(&e), other = emit_take_slot(&e);
	fetch_label stays = emit_new_label(&e);
	operand_emit(&e, &exit->destination, (struct operand_read){arch, HIT_EXIT, arch->word_size},
		     target, stays);
	emit_input(&e, other, FETCH_INPUT_BIAS, HIT_OWN, stays);
	emit_binary(&e, FETCH_SUBTRACT, target, target, other);
	// A jump to a function's very start is a call, even if it is this function.
	vec_for_each(range, &live->exits.explored) {
		uint64_t start = range->start + (range->start == live->point->address);
		emit_binary_constant(&e, FETCH_SUBTRACT, other, target, (int64_t)start);
		emit_jump_if(&e, FETCH_JUMP_LESS, other, (int64_t)(range->end - start), stays);
	}
	emit_end(&e, FETCH_DONE);
	emit_bind(&e, stays);
	emit_end(&e, FETCH_REJECTED);
	return emit_finish(&e, ret);
}
