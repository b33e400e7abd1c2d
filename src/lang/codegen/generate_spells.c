// lang/codegen/generate_spells.c: compares text in the target with a literal.
#include "base/util.h"
#include "lang/codegen/generate.h"

#include <limits.h>

static void load_part(struct generator *g, fetch_slot dst, fetch_slot address, int64_t offset,
		      uint8_t size, fetch_label fail)
{
	emit(g->emitter,
	     (struct fetch_insn){FETCH_LOAD, .size = size, .in_kernel = g->in_kernel, .dst = dst,
				 .a = address, .target = fail, .value = offset});
}

// The word at `address` runs into a page that cannot be read. A shorter text may end before that,
// so the bytes up to there can still show that it is not the one `wanted`.
static void compare_up_to_page_end(struct generator *g, fetch_slot address, fetch_slot wanted,
				   fetch_slot word, fetch_label differs)
{
	struct emitter *e = g->emitter;
	emit_binary_constant(e, FETCH_AND, word, address, -(int64_t)sizeof(uint64_t));
	load_part(g, word, word, 0, sizeof(uint64_t), g->fail);
	fetch_slot bits_before = address;
	emit_binary_constant(e, FETCH_AND, bits_before, address, sizeof(uint64_t) - 1);
	emit_binary_constant(e, FETCH_MULTIPLY, bits_before, bits_before, CHAR_BIT);
	emit_binary(e, FETCH_SHIFT_LEFT, wanted, wanted, bits_before);
	emit_binary(e, FETCH_XOR, word, word, wanted);
	emit_binary(e, FETCH_SHIFT_RIGHT, word, word, bits_before);
	emit_jump_if(e, FETCH_JUMP_NOT_EQUAL, word, 0, differs);
	emit_jump(e, g->fail);
}

// The last word overlaps the one before it.
static void compare_words(struct generator *g, const struct term *term, fetch_slot text,
			  fetch_slot word, fetch_label differs)
{
	struct emitter *e = g->emitter;
	fetch_slot address = emit_take_slot(e), wanted = emit_take_slot(e);
	fetch_label unreadable = emit_new_label(e), same = emit_new_label(e);
	for (int64_t at = 0, value; at < term->value; at += sizeof(value)) {
		at = MIN(at, term->value - (int64_t)sizeof(value));
		memcpy(&value, term->text + at, sizeof(value));
		emit_constant(e, wanted, value);
		emit_binary_constant(e, FETCH_ADD, address, text, at);
		load_part(g, word, address, 0, sizeof(value), unreadable);
		emit(e, (struct fetch_insn){FETCH_JUMP_NOT_EQUAL, .a = word, .b = wanted,
					    .target = differs});
	}
	emit_jump(e, same);
	emit_bind(e, unreadable);
	compare_up_to_page_end(g, address, wanted, word, differs);
	emit_bind(e, same);
	emit_release_slot(e, wanted);
	emit_release_slot(e, address);
}

void generate_spells(struct generator *g, const struct term *term, fetch_label differs)
{
	struct fetch_operand text = generate_slot(g, term->a);
	fetch_slot part = emit_take_slot(g->emitter);
	if (term->value >= (int64_t)sizeof(uint64_t)) {
		compare_words(g, term, text.slot, part, differs);
	} else {
		for (int64_t i = 0; i < term->value; i++) {
			load_part(g, part, text.slot, i, 1, g->fail);
			emit_jump_if(g->emitter, FETCH_JUMP_NOT_EQUAL, part, (uint8_t)term->text[i],
				     differs);
		}
	}
	emit_release_slot(g->emitter, part);
	operand_release(g, text);
}
