// The instructions that emit text, numbers and script frames.
#include "base/util.h"
#include "binary/elf/object.h"
#include "lang/codegen/generate.h"
#include "lang/recipe/script_frames.h"

#define LOWEST_ADDRESS 4096
#define USER_ADDRESS_END (1LL << 56)
#define KEY_MULTIPLIER 0x9e3779b97f4a7c15

void generate_mark(struct generator *g, uint8_t field, const char *literal)
{
	emit(g->emitter,
	     (struct fetch_insn){FETCH_EMIT_MARK, .field = field,
				 .form = literal ? FETCH_FORM_LITERAL : FETCH_FORM_MARK,
				 .detail = literal ? emit_string(g->emitter, literal) : 0});
}

static void generate_number(struct generator *g, const struct term *term, struct item_sink sink)
{
	const struct type *type = type_resolve(term->type);
	struct fetch_insn insn = {FETCH_EMIT_NUMBER, .field = sink.field};
	if (type->kind == TYPE_FLOAT) {
		insn.form = FETCH_FORM_FLOAT;
		insn.detail = type->size;
	} else if (type->kind == TYPE_ENUM) {
		insn.form = FETCH_FORM_ENUM;
		insn.detail = sink.enum_detail;
	} else if (type->kind == TYPE_INTEGER) {
		insn.form = type->is_signed ? FETCH_FORM_SIGNED : FETCH_FORM_UNSIGNED;
	} else {
		insn.form = FETCH_FORM_HEX;
	}
	struct fetch_operand value = generate_slot(g, term);
	insn.a = value.slot;
	emit(g->emitter, insn);
	operand_release(g, value);
}

// Falls through if the address is in a part of this module that its file can supply.
static void require_read_only(struct generator *g, fetch_slot address)
{
	const struct object_layout *layout = g->object ? object_layout(g->object) : NULL;
	fetch_label found = emit_new_label(g->emitter);
	fetch_slot linked = emit_take_slot(g->emitter);
	if (layout) {
		emit_input(g->emitter, linked, FETCH_INPUT_BIAS, 0, g->fail);
		emit_binary(g->emitter, FETCH_SUBTRACT, linked, address, linked);
	}
	for (size_t i = 0; layout && i < layout->segment_count; i++) {
		const struct object_segment *segment = &layout->segments[i];
		if (segment->flags & PF_W)
			continue;
		emit_jump_if(g->emitter, FETCH_JUMP_LESS, linked,
			     MAX(segment->address, LOWEST_ADDRESS), g->fail);
		emit_jump_if(g->emitter, FETCH_JUMP_LESS, linked,
			     segment->address + segment->file_size, found);
	}
	emit_jump(g->emitter, g->fail);
	emit_bind(g->emitter, found);
	emit_release_slot(g->emitter, linked);
}

// A timer cannot bring a page in, so it passes on the address, to be read from the file.
static void generate_unread(struct generator *g, const struct term *term, fetch_slot address,
			    struct item_sink sink)
{
	const struct term *read = term->kind == TERM_RETYPED ? term->a : term;
	if (sink.has_fallback) {
		require_read_only(g, address);
	} else {
		fetch_label fail = explain_failure(g, read, address, 0);
		emit_jump_if(g->emitter, FETCH_JUMP_LESS, address, LOWEST_ADDRESS, fail);
		emit_jump_if(g->emitter, FETCH_JUMP_GREATER_EQUAL, address, USER_ADDRESS_END, fail);
	}
	emit(g->emitter,
	     (struct fetch_insn){FETCH_EMIT_NUMBER, .field = sink.field,
				 .form = FETCH_FORM_UNREAD_TEXT, .a = address,
				 .detail = read->origin ? emit_string(g->emitter, read->origin) + 1
							: 0});
}

static void generate_string(struct generator *g, const struct term *term, struct item_sink sink)
{
	uint64_t most = sink.most_text ?: FETCH_MAX_TEXT;
	// An array of one element is the old way to write one of any length.
	uint64_t count = term_is(term, TYPE_ARRAY) ? type_size(term->type) : 0;
	bool is_bounded = count > 1 && count <= most;
	fetch_label unread = emit_new_label(g->emitter), end = emit_new_label(g->emitter);
	struct fetch_operand address = generate_slot(g, term);
	if (sink.has_fallback || sink.may_be_null) // a read that faults is slow
		emit_jump_if(g->emitter, FETCH_JUMP_EQUAL, address.slot, 0,
			     sink.has_fallback ? g->fail : end);
	emit(g->emitter,
	     (struct fetch_insn){FETCH_EMIT_STRING, .in_kernel = g->in_kernel && !sink.is_user_text,
				 .field = sink.field,
				 .form = is_bounded ? FETCH_FORM_BYTES : FETCH_FORM_UTF8,
				 .a = address.slot, .b = FETCH_CONSTANT, .target = unread,
				 .value = is_bounded ? count : most});
	emit_jump(g->emitter, end);
	emit_bind(g->emitter, unread);
	generate_unread(g, term, address.slot, sink);
	emit_bind(g->emitter, end);
	operand_release(g, address);
}

static void generate_counted(struct generator *g, const struct term *term, struct item_sink sink)
{
	struct fetch_operand address = generate_slot(g, term->a),
			     size = generate_operand(g, term->b);
	emit(g->emitter,
	     (struct fetch_insn){FETCH_EMIT_TEXT, .in_kernel = g->in_kernel, .field = sink.field,
				 .form = term->detail, .a = address.slot, .b = size.slot,
				 .target = explain_failure(g, term, address.slot, 0),
				 .value = size.value});
	operand_release(g, address);
	operand_release(g, size);
}

static fetch_slot generate_tell(struct generator *g)
{
	fetch_slot mark = emit_take_slot(g->emitter);
	emit(g->emitter, (struct fetch_insn){FETCH_TELL, .dst = mark});
	return mark;
}

// Skips to `end`, and starts the code that follows a failure by forgetting what was emitted.
static void generate_recovery(struct generator *g, fetch_label failed, fetch_slot mark,
			      fetch_label end)
{
	emit_jump(g->emitter, end);
	emit_bind(g->emitter, failed);
	emit(g->emitter, (struct fetch_insn){FETCH_REWIND, .a = mark});
	emit_release_slot(g->emitter, mark);
}

static void generate_fallback(struct generator *g, const struct term *term, struct item_sink sink)
{
	fetch_label second = emit_new_label(g->emitter), end = emit_new_label(g->emitter);
	struct item_sink first_sink = sink;
	first_sink.has_fallback = true;
	fetch_slot mark = generate_tell(g);
	struct catch catch = catch_begin(g, second);
	generate_items(g, term->a, first_sink);
	catch_end(g, catch);
	generate_recovery(g, second, mark, end);
	generate_items(g, term->b, sink);
	emit_bind(g->emitter, end);
}

static void generate_choice(struct generator *g, const struct term *term, struct item_sink sink)
{
	fetch_label second = emit_new_label(g->emitter), end = emit_new_label(g->emitter);
	generate_branch(g, term->a, false, second);
	generate_items(g, term->b, sink);
	emit_jump(g->emitter, end);
	emit_bind(g->emitter, second);
	generate_items(g, term->c, sink);
	emit_bind(g->emitter, end);
}

static void generate_text(struct generator *g, const struct term *term, struct item_sink sink)
{
	switch (term->kind) {
	case TERM_LITERAL:
		generate_mark(g, sink.field, term->text);
		break;
	case TERM_COUNTED:
		generate_counted(g, term, sink);
		break;
	case TERM_CONCAT:
		sink.may_be_null = false;
		generate_items(g, term->a, sink);
		generate_items(g, term->b, sink);
		break;
	case TERM_CHOICE:
		generate_choice(g, term, sink);
		break;
	case TERM_FALLBACK:
		generate_fallback(g, term, sink);
		break;
	case TERM_CALL:
		generate_call(g, term, (struct call_exit){.sink = &sink});
		break;
	default:
		generate_string(g, term, sink);
	}
}

void generate_items(struct generator *g, const struct term *term, struct item_sink sink)
{
	if (!generator_enter(g))
		return;
	if (term->kind == TERM_FAIL)
		emit_jump(g->emitter, g->fail);
	else if (term_is_text(term))
		generate_text(g, term, sink);
	else
		generate_number(g, term, sink);
	g->depth--;
}

static void mix_into(struct generator *g, fetch_slot key, fetch_slot word)
{
	emit_binary(g->emitter, FETCH_XOR, key, key, word);
	emit_binary_constant(g->emitter, FETCH_MULTIPLY, key, key, (int64_t)KEY_MULTIPLIER);
}

static void mix_keys(struct generator *g, fetch_slot key, const struct term *keys)
{
	for (const struct term *step = keys; step; step = step->b) {
		struct fetch_operand word = generate_slot(g, step->a);
		mix_into(g, key, word.slot);
		operand_release(g, word);
	}
}

// One part of a frame. With a line table, that part goes into the table's key.
static void generate_part(struct generator *g, const struct term *term, struct item_sink sink,
			  fetch_slot key)
{
	if (!term)
		return;
	if (key == FETCH_CONSTANT) {
		generate_items(g, term, sink);
		return;
	}
	fetch_slot mark = generate_tell(g);
	generate_items(g, term, sink);
	emit(g->emitter, (struct fetch_insn){FETCH_DIGEST, .dst = mark, .a = mark});
	mix_into(g, key, mark);
	emit_release_slot(g->emitter, mark);
}

// In whole words. The bytes of the last that pass the end are shifted out.
static void mix_table_bytes(struct generator *g, fetch_slot key, fetch_slot data, fetch_slot size,
			    uint32_t count)
{
	fetch_label last = emit_new_label(g->emitter), end = emit_new_label(g->emitter);
	fetch_slot word = emit_take_slot(g->emitter), excess = emit_take_slot(g->emitter);
	emit_jump_if(g->emitter, FETCH_JUMP_EQUAL, size, 0, end);
	for (uint32_t done = 0; done < count; done += 8) {
		emit(g->emitter, (struct fetch_insn){FETCH_LOAD, .size = 8, .dst = word, .a = data,
						     .target = g->fail, .value = done});
		emit_jump_if(g->emitter, FETCH_JUMP_LESS_EQUAL, size, done + 8, last);
		mix_into(g, key, word);
	}
	emit_jump(g->emitter, end);
	emit_bind(g->emitter, last);
	emit_binary_constant(g->emitter, FETCH_MULTIPLY, excess, size, -8); // taken modulo 64
	emit_binary(g->emitter, FETCH_SHIFT_LEFT, word, word, excess);
	mix_into(g, key, word);
	emit_bind(g->emitter, end);
	emit_release_slot(g->emitter, word);
	emit_release_slot(g->emitter, excess);
}

static void generate_table(struct generator *g, const struct yield *yield, fetch_slot key)
{
	fetch_label no_line = emit_new_label(g->emitter), fits = emit_new_label(g->emitter);
	struct catch catch = catch_begin(g, no_line);
	mix_keys(g, key, yield->keys);
	generate_items(g, yield->offset, (struct item_sink){YIELD_TABLE_OFFSET});
	struct fetch_operand data = generate_slot(g, yield->data);
	fetch_slot size = emit_take_slot(g->emitter);
	generate_value(g, yield->size, size);
	mix_into(g, key, data.slot);
	mix_into(g, key, size);
	emit_jump_if(g->emitter, FETCH_JUMP_LESS_EQUAL, size, FETCH_MAX_TABLE, fits);
	emit_constant(g->emitter, size, FETCH_MAX_TABLE);
	emit_bind(g->emitter, fits);
	if (yield->compared)
		mix_table_bytes(g, key, data.slot, size, yield->compared);
	emit(g->emitter,
	     (struct fetch_insn){FETCH_EMIT_TABLE, .field = YIELD_TABLE, .form = FETCH_FORM_TABLE,
				 .dst = key, .a = data.slot, .b = size, .target = no_line});
	operand_release(g, data);
	emit_release_slot(g->emitter, size);
	catch_end(g, catch);
	emit_bind(g->emitter, no_line);
}

// Goes to `known` unless the key is new. One byte of the object is sent as a table, because the
// size of that item is how a program can tell.
static void generate_cache_key(struct generator *g, const struct yield *yield, fetch_slot key,
			       fetch_label known)
{
	mix_keys(g, key, yield->cached_keys);
	struct fetch_operand object = generate_slot(g, yield->cached_of);
	mix_into(g, key, object.slot);
	fetch_slot size = emit_take_slot(g->emitter), before = generate_tell(g);
	emit_constant(g->emitter, size, 1);
	emit(g->emitter,
	     (struct fetch_insn){FETCH_EMIT_TABLE, .field = YIELD_CACHED, .form = FETCH_FORM_TABLE,
				 .dst = key, .a = object.slot, .b = size, .target = known});
	emit(g->emitter, (struct fetch_insn){FETCH_TELL, .dst = size});
	emit_binary(g->emitter, FETCH_SUBTRACT, size, size, before);
	emit_jump_if(g->emitter, FETCH_JUMP_EQUAL, size,
		     sizeof(struct fetch_item) + sizeof(uint64_t), known);
	emit_release_slot(g->emitter, before);
	emit_release_slot(g->emitter, size);
	operand_release(g, object);
}

static void generate_cached_name(struct generator *g, const struct yield *yield)
{
	struct item_sink sink = {YIELD_NAME, g->most_text};
	fetch_label failed = emit_new_label(g->emitter), end = emit_new_label(g->emitter);
	fetch_slot key = emit_take_slot(g->emitter);
	emit_input(g->emitter, key, FETCH_INPUT_SPACE, 0, g->fail);
	generate_part(g, yield->name, sink, key);
	generate_cache_key(g, yield, key, end);
	emit_release_slot(g->emitter, key);

	sink.has_fallback = true;
	fetch_slot mark = generate_tell(g);
	struct catch catch = catch_begin(g, failed);
	generate_items(g, yield->cached, sink);
	if (yield->cached_file) {
		generate_mark(g, YIELD_CACHED_FILE, NULL);
		generate_items(g, yield->cached_file, sink);
	}
	catch_end(g, catch);
	generate_recovery(g, failed, mark, end);
	if (yield->retries_cached)
		generate_mark(g, YIELD_CACHED_FAILED, NULL);
	emit_bind(g->emitter, end);
}

static void generate_later(struct generator *g, const struct yield *yield)
{
	for (const struct term *step = yield->later_arguments; step; step = step->b)
		generate_number(g, step->a, (struct item_sink){YIELD_LATER_ARGUMENT});
	struct fetch_program later = {0};
	if (!g->later_error)
		g->later_error =
			generate_program((struct generator){.object = g->object}, yield->later_body,
					 FETCH_DONE, FETCH_FAILED, &later);
	emit(g->emitter,
	     (struct fetch_insn){FETCH_EMIT_MARK, .field = YIELD_LATER, .form = FETCH_FORM_MARK,
				 .detail = (uint32_t)g->emitter->program.later.count});
	vec_push(&g->emitter->program.later, later);
}

static void generate_frame(struct generator *g, const struct yield *yield)
{
	fetch_slot key = FETCH_CONSTANT;
	if (yield->decoder) {
		key = emit_take_slot(g->emitter);
		emit_input(g->emitter, key, FETCH_INPUT_SPACE, 0, g->fail);
	}
	if (yield->cached)
		generate_cached_name(g, yield);
	else
		generate_part(g, yield->name, (struct item_sink){YIELD_NAME, g->most_text}, key);
	generate_part(g, yield->file, (struct item_sink){YIELD_FILE, .may_be_null = true}, key);
	generate_part(g, yield->start, (struct item_sink){YIELD_START}, FETCH_CONSTANT);
	generate_part(g, yield->line, (struct item_sink){YIELD_LINE}, FETCH_CONSTANT);
	if (yield->decoder)
		generate_table(g, yield, key);
	if (yield->is_native)
		generate_mark(g, YIELD_NATIVE, NULL);
	if (yield->is_builtin)
		generate_mark(g, YIELD_BUILTIN, NULL);
	if (yield->is_frameless)
		generate_mark(g, YIELD_FRAMELESS, NULL);
	if (yield->pc)
		generate_number(g, yield->pc, (struct item_sink){YIELD_PC});
	if (yield->later_body)
		generate_later(g, yield);
	if (yield->later_loss)
		generate_mark(g, YIELD_LATER_LOSS, yield->later_loss);
	generate_mark(g, YIELD_END, yield->decoder);
	emit_release_slot(g->emitter, key);
}

void generate_yield(struct generator *g, const struct yield *yield)
{
	if (!g->is_catching) {
		generate_frame(g, yield);
		return;
	}
	// Half a frame must not be joined to the next one.
	fetch_label failed = emit_new_label(g->emitter), end = emit_new_label(g->emitter);
	fetch_slot mark = generate_tell(g);
	struct catch catch = catch_begin(g, failed);
	generate_frame(g, yield);
	catch_end(g, catch);
	generate_recovery(g, failed, mark, end);
	emit_jump(g->emitter, g->fail);
	emit_bind(g->emitter, end);
}

// Text is in pieces, so a mark ends it. Half of it must not be joined to what comes next.
void generate_labelled(struct generator *g, const struct term *items)
{
	if (items->value == YIELD_NATIVE_PC) {
		generate_number(g, items->a, (struct item_sink){YIELD_NATIVE_PC});
		return;
	}
	fetch_label failed = emit_new_label(g->emitter), end = emit_new_label(g->emitter);
	fetch_slot mark = generate_tell(g);
	struct catch catch = catch_begin(g, failed);
	generate_items(g, items->a, (struct item_sink){(uint8_t)items->value});
	if (items->b)
		generate_items(g, items->b,
			       (struct item_sink){YIELD_LABEL_VALUE, .may_be_null = true});
	generate_mark(g, YIELD_END_OF_TEXT, NULL);
	catch_end(g, catch);
	generate_recovery(g, failed, mark, end);
	emit_bind(g->emitter, end);
}
