// caller() and root(), with which a step block takes the walker's step, and registers by number.
#include "lang/check/binder.h"

static const struct term *end_step(struct binder *b, const struct node *call, struct sequence steps,
				   enum fetch_outcome outcome)
{
	if (b->block != BLOCK_STEP && (b->block != BLOCK_TASK || outcome == FETCH_AT_ROOT))
		return binder_fail(b, call->span, "%s belongs in a step block", call->name);
	b->outputs++;
	sequence_add(b, &steps, TERM(b, TERM_END, &type_void, .value = outcome));
	return term_block(b, steps, NULL);
}

const struct term *check_root(struct binder *b, const struct node *call)
{
	return end_step(b, call, (struct sequence){0}, FETCH_AT_ROOT);
}

static bool find_register(const struct arch *arch, const char *label, unsigned *ret)
{
	struct register_part part = {0};
	bool is_named = arch_find_register(arch, label, &part) && part.bits == arch->word_size * 8U;
	*ret = streq(label, "pc")   ? arch->pc
	       : streq(label, "sp") ? arch->sp
	       : streq(label, "fp") ? arch->fp
	       : is_named	    ? part.number
				    : NO_REGISTER;
	return *ret != NO_REGISTER;
}

static void set_register(struct binder *b, unsigned number, const struct term *value,
			 struct sequence *steps)
{
	bool is_needed = number == b->site.arch->pc || number == b->site.arch->sp;
	sequence_add(b, steps,
		     TERM(b, TERM_SET_CALLER, &type_void, .a = value, .value = number,
			  .detail = !is_needed));
}

const struct term *check_caller(struct binder *b, const struct node *call)
{
	const struct arch *arch = b->site.arch;
	struct sequence steps = {0};
	uint64_t given = 0, needed = REGISTER_BIT(arch->pc) | REGISTER_BIT(arch->sp);
	bool keeps_others = false, is_interrupted = false;
	node_for_each(argument, call->list) {
		const char *label = argument->label ?: "";
		unsigned number;
		if (streq(label, "same_others")) {
			keeps_others = evaluate_integer(b, argument);
		} else if (streq(label, "interrupted")) {
			is_interrupted = evaluate_integer(b, argument);
		} else if (!find_register(arch, label, &number)) {
			binder_fail(b, argument->span,
				    "this needs one of the labels pc: sp: fp: same_others: "
				    "interrupted:, or the name of a register of %s",
				    arch->name);
		} else if (given & REGISTER_BIT(number)) {
			binder_fail(b, argument->span, "%s: is given twice", label);
		} else {
			given |= REGISTER_BIT(number);
			set_register(b, number, check_scalar(b, argument), &steps);
		}
	}
	if ((given & needed) != needed)
		return binder_fail(b, call->span, "caller needs pc: and sp:");
	for (unsigned i = 0; keeps_others && i < arch->callee_saved.count; i++) {
		unsigned number = arch->callee_saved.numbers[i];
		if (!(given & REGISTER_BIT(number)))
			set_register(b, number, term_input(b, FETCH_REGISTER, number), &steps);
	}
	return end_step(b, call, steps,
			is_interrupted ? FETCH_STEPPED_TO_INTERRUPTED : FETCH_STEPPED);
}

// Checks register(i) and callee_saved(i).
const struct term *check_register_number(struct binder *b, const struct node *call)
{
	const struct arch *arch = b->site.arch;
	bool is_any = streq(call->name, "register");
	struct sequence choices = {0};
	for (unsigned i = 0; i < (is_any ? arch->register_count : arch->callee_saved.count); i++)
		sequence_add(
			b, &choices,
			term_input(b, FETCH_REGISTER, is_any ? i : arch->callee_saved.numbers[i]));
	return term_select(b, choices.first,
			   as_integer(b, check_expression(b, call->list), call->list->span));
}
