#include "lang/fetch/fetch_codec.h"

static void put_strings(struct buffer *out, char *const *texts, size_t count)
{
	buffer_put_uleb(out, count);
	for (size_t i = 0; i < count; i++)
		buffer_append(out, texts[i], strlen(texts[i]) + 1);
}

void fetch_program_encode(const struct fetch_program *program, struct buffer *out)
{
	buffer_put_uleb(out, program->slot_count);
	buffer_put_uleb(out, program->insns.count);
	vec_for_each(insn, &program->insns) {
		const uint32_t numbers[] = {insn->op,	     insn->size,  insn->is_signed,
					    insn->in_kernel, insn->field, insn->form,
					    insn->dst,	     insn->a,	  insn->b,
					    insn->detail,    insn->target};
		for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
			buffer_put_uleb(out, numbers[i]);
		buffer_put_sleb(out, insn->value);
	}
	put_strings(out, program->strings.items, program->strings.count);
	put_strings(out, program->modules.items, program->modules.count);
}

static struct fetch_insn take_insn(struct cursor *c)
{
	struct fetch_insn insn;
	insn.op = cursor_uleb(c);
	insn.size = cursor_uleb(c);
	insn.is_signed = cursor_uleb(c);
	insn.in_kernel = cursor_uleb(c);
	insn.field = cursor_uleb(c);
	insn.form = cursor_uleb(c);
	insn.dst = cursor_uleb(c);
	insn.a = cursor_uleb(c);
	insn.b = cursor_uleb(c);
	insn.detail = cursor_uleb(c);
	insn.target = cursor_uleb(c);
	insn.value = cursor_sleb(c);
	return insn;
}

struct error *fetch_program_decode(struct cursor *c, struct fetch_program *ret)
{
	ret->slot_count = cursor_uleb(c);
	for (uint64_t left = cursor_uleb(c); left && !c->overrun; left--)
		vec_push(&ret->insns, take_insn(c));
	for (uint64_t left = cursor_uleb(c); left && !c->overrun; left--)
		vec_push(&ret->strings, xstrdup(cursor_string(c)));
	for (uint64_t left = cursor_uleb(c); left && !c->overrun; left--)
		vec_push(&ret->modules, xstrdup(cursor_string(c)));
	TRY(cursor_error(c, "a fetch program"));
	return fetch_program_check(ret);
}
