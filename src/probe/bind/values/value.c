#include "probe/bind/values/value.h"

#include "base/util.h"
#include "binary/debuginfo/sequence.h"
#include "lang/syntax/syntax.h"

// A struct or an array is shown with its parts, as far as these allow.
enum { MAX_NESTING = 3, MAX_PARTS = 64, MAX_ELEMENTS_UNASKED = 16 };
// Only one variant of an enum shows at a time, but the program has the code for all.
enum { MAX_PARTS_COMPILED = 512, MAX_VARIANTS = 256 };
enum { MAX_INNER_ELEMENTS = 4 }; // of a slice within a slice
enum { SMALL_PROGRAM = 32 };	 // instructions, which any column may have

struct value_builder {
	struct probe_scope *scope;
	const struct written *written;
	struct probe *probe;
	struct emitter *emitter;
	unsigned parts, parts_compiled, most_compiled, slices_open;
	uint8_t bits;
	bool is_register; // the argument is a bare register, which is shown in hex
};

static void emit_mark(struct value_builder *b, enum column_field field, enum fetch_form form,
		      uint32_t detail)
{
	emit(b->emitter,
	     (struct fetch_insn){FETCH_EMIT_MARK, .field = field, .form = form, .detail = detail});
}

static uint32_t number_enum(struct probe *probe, const struct type *type)
{
	for (size_t i = 0; i < probe->enums.count; i++) {
		const struct probe_enum *known = &probe->enums.items[i];
		bool same = known->count == type->count;
		for (size_t j = 0; same && j < known->count; j++)
			same = known->items[j].value == type->enumerators[j].value &&
			       streq(known->items[j].name, type->enumerators[j].name ?: "");
		if (same)
			return i;
	}
	struct probe_enum *names = vec_push(&probe->enums, (struct probe_enum){0});
	for (size_t i = 0; i < type->count; i++)
		vec_push(names,
			 (struct type_enumerator){
				 arena_strdup(&probe->arena, type->enumerators[i].name ?: ""),
				 type->enumerators[i].value});
	return probe->enums.count - 1;
}

static struct item_format item_format_of(struct spec_type type)
{
	static const enum item_style styles[] = {
		[SPEC_AS_DECLARED] = ITEM_NATURAL, [SPEC_UNSIGNED] = ITEM_UNSIGNED,
		[SPEC_SIGNED] = ITEM_SIGNED,	   [SPEC_HEX] = ITEM_HEX,
		[SPEC_FLOAT] = ITEM_UNSIGNED,	   [SPEC_CHAR] = ITEM_SIGNED,
		[SPEC_STRING] = ITEM_STRING,	   [SPEC_BIT_FIELD] = ITEM_UNSIGNED,
	};
	return (struct item_format){
		.style = type.format == SPEC_STRING && type.in_user ? ITEM_USER_STRING
								    : styles[type.format],
		.bits = type.bit_width ?: type.bits,
		.shift = type.bit_shift,
		.read_size = type.bits / 8,
	};
}

static struct error *emit_scalar(struct value_builder *b, const struct term *term,
				 const struct type *type)
{
	struct spec_type wanted = b->written->argument.type;
	if (!wanted.format && b->is_register)
		wanted.format = SPEC_HEX;
	struct item_format format = item_format_of(wanted);
	if (type->kind == TYPE_ENUM)
		format.enum_detail = number_enum(b->probe, type);
	b->bits = wanted.bits ?: MIN(type_size(type), sizeof(uint64_t)) * 8;
	size_t start = emit_position(b->emitter);
	TRY(expression_emit_item(b->emitter, term, COLUMN_VALUE, format));
	for (size_t i = start; wanted.format == SPEC_FLOAT && i < emit_position(b->emitter); i++) {
		struct fetch_insn *insn = &b->emitter->program.insns.items[i];
		if (insn->op == FETCH_EMIT_NUMBER) {
			insn->form = FETCH_FORM_FLOAT;
			insn->detail = wanted.bits / 8;
		}
	}
	return NULL;
}

static struct node *new_node(struct value_builder *b, struct node node)
{
	return arena_memdup(b->scope->arena, &node, sizeof(node));
}

static struct error *emit_value(struct value_builder *b, struct node *node, unsigned depth);

// A part that cannot be compiled is unavailable, and the others still show.
static void emit_part(struct value_builder *b, struct node part, unsigned depth)
{
	size_t start = emit_position(b->emitter);
	b->parts++;
	b->parts_compiled++;
	if (succeeded(emit_value(b, new_node(b, part), depth + 1)))
		return;
	emit_rewind(b->emitter, start);
	emit_mark(b, COLUMN_VALUE, FETCH_FORM_UNAVAILABLE, 0);
}

static bool is_full(const struct value_builder *b)
{
	return b->parts >= MAX_PARTS || b->parts_compiled >= b->most_compiled;
}

static struct node member_node(struct node *whole, const char *name)
{
	return (struct node){NODE_MEMBER, .span = whole->span, .name = name, .a = whole};
}

static void emit_elements(struct value_builder *b, struct node *array, uint64_t count,
			  unsigned depth)
{
	emit_mark(b, COLUMN_OPEN_LIST, FETCH_FORM_MARK, 0);
	uint64_t shown = 0;
	for (; shown < count && !is_full(b); shown++) {
		if (shown == MAX_ELEMENTS_UNASKED && !b->written->argument.type.elements)
			break;
		struct node *index = new_node(
			b, (struct node){NODE_NUMBER, .span = array->span, .number = shown});
		emit_part(b, (struct node){NODE_INDEX, .span = array->span, .a = array, .b = index},
			  depth);
	}
	emit_mark(b, COLUMN_CLOSE, FETCH_FORM_MARK, shown < count);
}

// Returns whether some were left out.
static bool emit_members(struct value_builder *b, struct node *whole, const struct type *type,
			 unsigned depth, unsigned levels_left)
{
	for (size_t i = 0; i < type->count; i++) {
		const struct type_member *member = &type->members[i];
		const struct type *inner = type_resolve(member->type);
		if (is_full(b) || !levels_left)
			return true;
		if (member->name) {
			emit_mark(b, COLUMN_MEMBER_NAME, FETCH_FORM_LITERAL,
				  emit_string(b->emitter, member->name));
			emit_part(b, member_node(whole, member->name), depth);
			continue;
		}
		b->parts++;
		if (type_is_aggregate(inner) &&
		    emit_members(b, whole, inner, depth, levels_left - 1))
			return true;
	}
	return false;
}

static void emit_struct(struct value_builder *b, struct node *whole, const struct type *type,
			unsigned depth)
{
	emit_mark(b, COLUMN_OPEN_STRUCT, FETCH_FORM_MARK, 0);
	bool is_cut = emit_members(b, whole, type, depth, MAX_NESTING);
	emit_mark(b, COLUMN_CLOSE, FETCH_FORM_MARK, is_cut);
}

// An empty C++ class takes a byte. Anything larger has something in it that is not described.
static bool has_known_members(const struct type *type)
{
	return type_is_aggregate(type) && !type->is_incomplete && (type->count || type->size <= 1);
}

// Ends a value whose code goes to `fail`, before it has emitted anything, if it cannot be read.
static void emit_null_at(struct value_builder *b, fetch_label fail, fetch_label end)
{
	emit_jump(b->emitter, end);
	emit_bind(b->emitter, fail);
	emit_mark(b, COLUMN_VALUE, FETCH_FORM_UNAVAILABLE, 0);
	emit_bind(b->emitter, end);
}

static struct error *emit_slice(struct value_builder *b, struct node *slice,
				const struct sequence_layout *layout, unsigned depth)
{
	struct emitter *e = b->emitter;
	const struct term *term;
	TRY(argument_bind(b->scope, new_node(b, member_node(slice, layout->length_name)), &term));
	fetch_label fail = emit_new_label(e), whole = emit_new_label(e), end = emit_new_label(e);
	fetch_slot length = emit_take_slot(e), index = emit_take_slot(e);
	TRY(expression_emit_value(e, term, length, fail));
	emit_mark(b, COLUMN_OPEN_LIST, FETCH_FORM_MARK, 0);
	unsigned asked = depth ? 0 : b->written->argument.type.elements;
	unsigned most = b->slices_open ? MAX_INNER_ELEMENTS : asked ?: MAX_ELEMENTS_UNASKED;
	fetch_label again = emit_new_label(e), cut = emit_new_label(e);
	emit_constant(e, index, 0);
	emit_bind(e, again);
	emit(e, (struct fetch_insn){FETCH_JUMP_EQUAL, .a = index, .b = length, .target = whole});
	emit_jump_if(e, FETCH_JUMP_EQUAL, index, most, cut);
	struct node *number = new_node(
		b,
		(struct node){NODE_NAME, .span = slice->span,
			      .name = arena_printf(b->scope->arena, SCOPE_SLOT_NAME "%u", index)});
	b->slices_open++;
	emit_part(b, (struct node){NODE_INDEX, .span = slice->span, .a = slice, .b = number},
		  depth);
	b->slices_open--;
	emit_binary_constant(e, FETCH_ADD, index, index, 1);
	emit_jump(e, again);
	emit_release_slot(e, length);
	emit_release_slot(e, index);
	emit_bind(e, cut);
	emit_mark(b, COLUMN_CLOSE, FETCH_FORM_MARK, COLUMN_CUT_SLICE);
	emit_jump(e, end);
	emit_bind(e, whole);
	emit_mark(b, COLUMN_CLOSE, FETCH_FORM_MARK, COLUMN_WHOLE);
	emit_null_at(b, fail, end);
	return NULL;
}

// As in the source: None, Some(1) or Move{x=1, y=2}.
static void emit_variant(struct value_builder *b, struct node *whole,
			 const struct type_member *variant, unsigned depth)
{
	const struct type *type = type_resolve(variant->type);
	struct node *node = new_node(b, member_node(whole, variant->name));
	uint64_t count = type_is_aggregate(type) ? type->count : 0, shown = 0;
	emit_mark(b, count ? COLUMN_VARIANT : COLUMN_WORD, FETCH_FORM_LITERAL,
		  emit_string(b->emitter, variant->name));
	if (!count)
		return;
	if (!streq(type->members->name ?: "", "__0"))
		return emit_struct(b, node, type, depth);
	emit_mark(b, COLUMN_OPEN_LIST, FETCH_FORM_MARK, count);
	for (; shown < count && !is_full(b); shown++)
		emit_part(b, member_node(node, type->members[shown].name ?: ""), depth);
	emit_mark(b, COLUMN_CLOSE, FETCH_FORM_MARK,
		  shown < count ? COLUMN_CUT_SLICE : COLUMN_WHOLE);
}

static struct error *emit_variants(struct value_builder *b, struct node *whole,
				   const struct type *type, unsigned depth)
{
	struct emitter *e = b->emitter;
	fetch_label fail = emit_new_label(e), end = emit_new_label(e);
	unsigned before = b->parts, most = b->parts;
	for (uint64_t i = 0; i < MIN(type->count, MAX_VARIANTS); i++) {
		const struct type_member *variant = &type->members[i];
		if (variant->role < MEMBER_VARIANT || !variant->name)
			continue;
		struct node name = {NODE_STRING, .span = whole->span, .name = variant->name};
		struct node test = {NODE_BINARY, .span = whole->span, .name = "==", .a = whole,
				    .b = &name};
		const struct term *term;
		fetch_label next = emit_new_label(e);
		TRY(argument_bind(b->scope, &test, &term));
		TRY(expression_emit_condition(e, term, next, fail));
		b->parts = before;
		emit_variant(b, whole, variant, depth);
		most = MAX(most, b->parts);
		emit_jump(e, end);
		emit_bind(e, next);
	}
	b->parts = most;
	emit_mark(b, COLUMN_VALUE, FETCH_FORM_UNAVAILABLE, COLUMN_NO_SUCH_VARIANT);
	emit_null_at(b, fail, end);
	return NULL;
}

static struct error *emit_value(struct value_builder *b, struct node *node, unsigned depth)
{
	struct spec_type wanted = b->written->argument.type;
	const struct term *term;
	TRY(argument_bind(b->scope, node, &term));
	const struct type *type = type_resolve(expression_type(term) ?: &type_void);
	bool spreads = wanted.format == SPEC_AS_DECLARED && depth < MAX_NESTING;
	struct sequence_layout layout;
	bool is_sequence = type_sequence_layout(type_behind_rust_reference(type),
						b->scope->context.arch->word_size, &layout);
	if (is_sequence && layout.element && (spreads || (wanted.elements && !depth)))
		return emit_slice(b, node, &layout, depth);
	if (is_sequence && layout.element && !wanted.format) { // bytes are text only if asked to be
		emit_mark(b, COLUMN_VALUE, FETCH_FORM_UNAVAILABLE, 0);
	} else if (wanted.elements && !depth) {
		if (type->kind != TYPE_ARRAY && type->kind != TYPE_POINTER)
			return span_error(node->span, "only an array or a pointer has elements");
		emit_elements(b, node, wanted.elements, depth);
	} else if (spreads && type->kind == TYPE_ARRAY && type->count && !type_is_text(type)) {
		emit_elements(b, node, type->count, depth);
	} else if (spreads && type->has_variants) {
		return emit_variants(b, node, type, depth);
	} else if (spreads && !is_sequence && has_known_members(type)) {
		emit_struct(b, node, type, depth);
	} else {
		return emit_scalar(b, term, type);
	}
	return NULL;
}

struct error *value_emit(struct probe_scope *scope, const struct written *written,
			 struct probe *probe, struct node *node, struct emitter *emitter,
			 uint8_t *bits)
{
	struct value_builder b = {scope, written, probe, emitter};
	b.is_register =
		node->kind == NODE_REGISTER || (node->kind == NODE_NAME && *node->name == '%');
	// A value shows fewer of its parts if it would take over half the room that the point has
	// left.
	for (b.most_compiled = MAX_PARTS_COMPILED;; b.most_compiled = b.parts_compiled / 2) {
		b.parts = b.parts_compiled = 0;
		emit_rewind(emitter, 0);
		TRY(emit_value(&b, node, 0));
		if (b.parts_compiled <= 1 || written->argument.type.elements ||
		    emit_position(emitter) <= MAX(scope->room / 2, SMALL_PROGRAM))
			break;
	}
	scope->room -= MIN(scope->room, emit_position(emitter));
	*bits = b.bits;
	return NULL;
}
