#include "probe/bind/values/nulls.h"

#include "base/buffer.h"
#include "base/notice.h"
#include "base/util.h"

enum { MAX_NAMED = 4 };

static bool is_null(const struct fetch_insn *insn)
{
	return insn->op == FETCH_EMIT_MARK && insn->form == FETCH_FORM_UNAVAILABLE;
}

// Whether it puts out a null even though no read fails and no test leads to that.
static bool has_certain_null(const struct fetch_program *program)
{
	AUTO(heap) bool *is_reached = xcalloc(program->insns.count + 1, sizeof(bool));
	is_reached[0] = true;
	for (size_t i = 0; i < program->insns.count; i++) {
		const struct fetch_insn *insn = &program->insns.items[i];
		if (!is_reached[i])
			continue;
		if (is_null(insn) && insn->detail != COLUMN_NO_SUCH_VARIANT)
			return true;
		bool is_branch = insn->op > FETCH_JUMP && insn->op <= FETCH_JUMP_GREATER_EQUAL;
		const struct fetch_insn *target =
			&program->insns.items[is_branch ? insn->target : 0];
		if (insn->op == FETCH_JUMP ||
		    (is_branch && !is_null(target) && target->op != FETCH_JUMP))
			is_reached[insn->target] = true;
		is_reached[i + 1] |= insn->op != FETCH_JUMP && insn->op != FETCH_END;
	}
	return false;
}

void probe_warn_of_nulls(const struct probe *probe, bool counts)
{
	AUTO(buffer) struct buffer names = {0};
	size_t count = 0;
	vec_for_each(point, &probe->points)
		vec_for_each(column, counts ? &point->keys : &point->arguments)
			if (!column->is_excused && has_certain_null(&column->program) &&
			    count++ < MAX_NAMED)
				buffer_printf(&names, "%s%s of %s", names.size ? ", " : "",
					      column->name, point->label);
	if (count > MAX_NAMED)
		buffer_printf(&names, " and %zu more", count - MAX_NAMED);
	if (count)
		notice(NOTICE_WARNING,
		       "%s will be null, or have a null part: a probe cannot show what is in a "
		       "floating-point register, optimised out, wider than 64 bits or nested too "
		       "deeply",
		       buffer_text(&names));
}
