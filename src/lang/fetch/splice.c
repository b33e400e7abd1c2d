#include "lang/fetch/splice.h"

#include "base/util.h"

void splice_program(struct emitter *to, const struct fetch_program *from, splice_rewrite *rewrite,
		    void *context)
{
	size_t count = from->insns.count;
	AUTO(heap) fetch_label *labels = xcalloc(count + 1, sizeof(*labels));
	for (size_t i = 0; i <= count; i++)
		labels[i] = emit_new_label(to);
	to->program.slot_count = MAX(to->program.slot_count, from->slot_count);
	for (size_t i = 0; i < count; i++) {
		struct fetch_insn insn = from->insns.items[i];
		emit_bind(to, labels[i]);
		if (fetch_traits(insn.op) & FETCH_HAS_TARGET)
			insn.target = labels[insn.target];
		if (insn.op == FETCH_EMIT_MARK && insn.form == FETCH_FORM_LITERAL)
			insn.detail = emit_string(to, from->strings.items[insn.detail]);
		if (insn.op == FETCH_MODULE_BIAS)
			insn.value = emit_module(to, from->modules.items[insn.value]);
		if (insn.op == FETCH_END && insn.value == FETCH_DONE)
			emit_jump(to, labels[count]);
		else if (rewrite)
			rewrite(context, to, insn);
		else
			emit(to, insn);
	}
	emit_bind(to, labels[count]);
}
