// SDT notes, and their operands in each architecture's syntax, down to fetch programs.
#include "probe/bind/values/sdt_bind.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void lower(const struct arch *arch, const char *text)
{
	AUTO(arena) struct arena arena = {0};
	struct sdt_arguments arguments;
	sdt_arguments_parse(arch, text, &arena, &arguments);
	for (size_t i = 0; i < arguments.count; i++) {
		const struct sdt_argument *argument = &arguments.items[i];
		if (argument->problem)
			continue;
		AUTO(emitter) struct emitter emitter = {0};
		AUTO(fetch_program) struct fetch_program program = {0};
		fetch_label end = emit_new_label(&emitter);
		operand_emit(&emitter, &argument->operand,
			     (struct operand_read){arch, 0, argument->size, argument->is_signed},
			     emit_take_slot(&emitter), end);
		emit_bind(&emitter, end);
		emit_end(&emitter, FETCH_DONE);
		AUTO(error) struct error *err = emit_finish(&emitter, &program);
		assert(!err);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(heap) char *text = xstrndup((const char *)data, size);
	lower(&arch_x86_64, text);
	lower(&arch_i386, text);
	lower(&arch_arm64, text);
	for (unsigned word_size = 4; word_size <= 8; word_size += 4) {
		AUTO(vec) struct sdt_notes notes = {0};
		sdt_notes_parse(&(struct sdt_section){data, size, word_size, 0x2000, "input"},
				&notes);
		vec_for_each(note, &notes)
			lower(word_size == 4 ? &arch_i386 : &arch_x86_64, note->arguments);
	}
	return 0;
}
