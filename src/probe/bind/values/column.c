#include "probe/bind/values/column.h"

#include "base/util.h"
#include "lang/fetch/splice.h"
#include "lang/syntax/syntax.h"
#include "probe/bind/values/value.h"

struct column_builder {
	struct probe_scope *scope;
	const struct written *written;
	struct probe *probe;
	struct emitter emitter;
	uint8_t bits;
};

static void builder_drop(struct column_builder *b)
{
	emitter_drop(&b->emitter);
}

static const char *name_of(const struct node *node, const char *text)
{
	while (node->kind == NODE_CAST || (node->kind == NODE_UNARY && streq(node->name, "*")))
		node = node->kind == NODE_CAST ? node->b : node->a;
	const char *name = node->kind == NODE_REGISTER ? node->name : expression_last_name(node);
	return name && !strchr("+-", *text) ? name + strspn(name, "$%") : text;
}

static struct error *begin(struct column_builder *b, struct column *column, struct node **ret)
{
	const struct spec_argument *argument = &b->written->argument;
	struct error *err = argument_parse(b->scope, b->written, ret);
	const char *name = err || b->written->aliases ? argument->expression
						      : name_of(*ret, argument->expression);
	*column = (struct column){arena_strdup(&b->probe->arena, argument->name ?: name)};
	b->scope->gave_warning = false;
	return err;
}

static struct error *finish(struct column_builder *b, struct column *column)
{
	struct spec_type type = b->written->argument.type;
	column->bits = b->bits;
	column->is_excused = b->scope->gave_warning;
	return probe_scope_finish(b->scope, &b->emitter, type.in_user && type.format != SPEC_STRING,
				  &column->program);
}

// An argument from the cache that is asked for just as it is, whatever its type.
static const struct column *find_bound(const struct probe_scope *scope,
				       const struct spec_argument *argument)
{
	for (size_t i = 0; scope->bound && !argument->type.format && i < scope->bound->count; i++)
		if (streq(scope->bound->items[i].name, argument->expression))
			return &scope->bound->items[i];
	return NULL;
}

struct error *column_of_value(struct probe_scope *scope, const struct written *written,
			      struct probe *probe, struct column *ret)
{
	AUTO(builder) struct column_builder b = {scope, written, probe};
	struct node *node;
	TRY(begin(&b, ret, &node));
	const struct column *bound = find_bound(scope, &written->argument);
	if (bound) {
		splice_program(&b.emitter, &bound->program, NULL, NULL);
		emit_end(&b.emitter, FETCH_DONE);
		return emit_finish(&b.emitter, &ret->program);
	}
	TRY(value_emit(scope, written, probe, node, &b.emitter, &b.bits));
	return finish(&b, ret);
}

// bucket = the histogram's bucket for value, which is destroyed.
static void emit_bucket(struct emitter *e, fetch_slot bucket, fetch_slot value, bool is_signed)
{
	fetch_label done = emit_new_label(e);
	emit_constant(e, bucket, BUCKET_NEGATIVE);
	if (is_signed)
		emit(e, (struct fetch_insn){FETCH_JUMP_LESS, .is_signed = true, .a = value,
					    .b = FETCH_CONSTANT, .target = done});
	emit_constant(e, bucket, BUCKET_ZERO);
	emit_jump_if(e, FETCH_JUMP_EQUAL, value, 0, done);
	emit_constant(e, bucket, BUCKET_ONE);
	for (int bits = 32; bits; bits /= 2) {
		fetch_label is_less = emit_new_label(e);
		emit_jump_if(e, FETCH_JUMP_LESS, value, 1LL << bits, is_less);
		emit_binary_constant(e, FETCH_SHIFT_RIGHT, value, value, bits);
		emit_binary_constant(e, FETCH_ADD, bucket, bucket, bits);
		emit_bind(e, is_less);
	}
	emit_bind(e, done);
}

// The same, with 32 buckets to a power of two. The lowest bit is the sign.
static void emit_fine_bucket(struct emitter *e, fetch_slot bucket, fetch_slot value)
{
	fetch_slot size = emit_take_slot(e);
	fetch_label is_positive = emit_new_label(e);
	emit_binary_constant(e, FETCH_SHIFT_RIGHT, bucket, value, 63);
	emit_move(e, size, value);
	emit_jump_if(e, FETCH_JUMP_EQUAL, bucket, 0, is_positive);
	emit_binary_constant(e, FETCH_MULTIPLY, size, size, -1);
	emit_bind(e, is_positive);
	for (int bits = 32; bits; bits /= 2) {
		fetch_label is_less = emit_new_label(e);
		emit_jump_if(e, FETCH_JUMP_LESS, size, 32LL << bits, is_less);
		emit_binary_constant(e, FETCH_SHIFT_RIGHT, size, size, bits);
		emit_binary_constant(e, FETCH_ADD, bucket, bucket, 64LL * bits);
		emit_bind(e, is_less);
	}
	emit_binary(e, FETCH_ADD, bucket, bucket, size);
	emit_binary(e, FETCH_ADD, bucket, bucket, size);
}

static struct error *column_of_number(struct probe_scope *scope, const struct written *written,
				      struct probe *probe, bool keeps_value, struct column *ret)
{
	AUTO(builder) struct column_builder b = {scope, written, probe};
	struct emitter *e = &b.emitter;
	struct node *node;
	const struct term *term;
	TRY(begin(&b, ret, &node));
	TRY(argument_bind(scope, node, &term));
	fetch_slot value = emit_take_slot(e), bucket = emit_take_slot(e);
	fetch_label fail = emit_new_label(e);
	TRY(expression_emit_value(e, term, value, fail));
	struct spec_type wanted = written->argument.type;
	bool is_signed = wanted.format
				 ? wanted.format == SPEC_SIGNED
				 : type_resolve(expression_type(term) ?: &type_void)->is_signed;
	emit_extend(e, value, wanted.bits ?: 64, is_signed);
	struct fetch_insn put_value = {FETCH_EMIT_NUMBER, .form = FETCH_FORM_SIGNED, .a = value};
	if (keeps_value && !is_signed) // it would pass for a negative one
		emit(e, (struct fetch_insn){FETCH_JUMP_LESS, .is_signed = true, .a = value,
					    .b = FETCH_CONSTANT, .target = fail});
	if (keeps_value)
		emit_fine_bucket(e, bucket, value);
	else
		emit_bucket(e, bucket, value, is_signed);
	emit(e, (struct fetch_insn){FETCH_EMIT_NUMBER, .form = FETCH_FORM_UNSIGNED, .a = bucket});
	if (keeps_value)
		emit(e, put_value);
	emit_end(e, FETCH_DONE);
	emit_bind(e, fail);
	emit(e, (struct fetch_insn){FETCH_EMIT_MARK, .form = FETCH_FORM_UNAVAILABLE});
	if (keeps_value) {
		emit_constant(e, value, 0);
		emit(e, put_value);
	}
	return finish(&b, ret);
}

struct error *column_of_bucket(struct probe_scope *scope, const struct written *written,
			       struct probe *probe, struct column *ret)
{
	return column_of_number(scope, written, probe, false, ret);
}

struct error *column_of_measure(struct probe_scope *scope, const struct written *written,
				struct probe *probe, struct column *ret)
{
	return column_of_number(scope, written, probe, true, ret);
}

struct error *column_of_condition(struct probe_scope *scope, const struct written *written,
				  struct probe *probe, struct column *ret)
{
	AUTO(builder) struct column_builder b = {scope, written, probe};
	struct node *node;
	const struct term *term;
	TRY(begin(&b, ret, &node));
	TRY(argument_bind(scope, node, &term));
	fetch_label is_false = emit_new_label(&b.emitter), fail = emit_new_label(&b.emitter);
	TRY(expression_emit_condition(&b.emitter, term, is_false, fail));
	emit_end(&b.emitter, FETCH_DONE);
	emit_bind(&b.emitter, is_false);
	emit_end(&b.emitter, FETCH_REJECTED);
	emit_bind(&b.emitter, fail);
	emit_end(&b.emitter, FETCH_FAILED);
	return finish(&b, ret);
}

void column_of_nothing(bool is_condition, struct column *column)
{
	struct fetch_program *program = &column->program;
	if (!is_condition)
		vec_push(&program->insns,
			 (struct fetch_insn){FETCH_EMIT_MARK, .form = FETCH_FORM_UNAVAILABLE});
	vec_push(&program->insns,
		 (struct fetch_insn){FETCH_END,
				     .value = is_condition ? FETCH_REJECTED : FETCH_DONE});
	column->is_excused = true;
}
