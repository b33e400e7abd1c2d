#include "probe/bind/column.h"

#include "base/util.h"
#include "binary/debuginfo/sequence.h"
#include "lang/fetch/splice.h"
#include "lang/syntax/syntax.h"

#include <ctype.h>

// A struct or an array is shown with its parts, as far as these allow.
enum { MAX_NESTING = 3, MAX_PARTS = 64, MAX_ELEMENTS_UNASKED = 16, MAX_FETCH_NESTING = 16 };
// Only one variant of an enum shows at a time, but the program has the code for all.
enum { MAX_PARTS_COMPILED = 512, MAX_VARIANTS = 256 };
enum { MAX_INNER_ELEMENTS = 4 }; // of a slice within a slice
enum { SMALL_PROGRAM = 32 };	 // instructions, which any column may have

struct column_builder {
	struct probe_scope *scope;
	const struct written *written;
	struct probe *probe;
	struct emitter emitter;
	unsigned parts, parts_compiled, most_compiled, slices_open;
	uint8_t bits;
	bool is_register; // and nothing more
};

static void builder_drop(struct column_builder *b)
{
	emitter_drop(&b->emitter);
}

// Parsing

static const char *unsigned_type(unsigned bits)
{
	return bits == 8    ? "unsigned char"
	       : bits == 16 ? "unsigned short"
	       : bits == 32 ? "unsigned int"
	       : bits == 64 ? "unsigned long long"
			    : "unsigned long";
}

// tracefs's own ways to name memory, which perf probe passes on: the address in C, or NULL.
static const char *address_in_c(const struct probe_scope *scope, const char *text, unsigned depth);

static const char *fetch_in_c(const struct probe_scope *scope, const char *text,
			      struct spec_type type, unsigned depth)
{
	const char *address = address_in_c(scope, text, depth);
	if (!address)
		return streq(text, "$stack") ? "%sp" : *text == '\\' ? text + 1 : text;
	if (type.format == SPEC_STRING && !type.elements)
		return arena_printf(scope->arena, "(char *)(%s)", address);
	return arena_printf(scope->arena, "%s(%s *)(%s)", type.elements ? "" : "*",
			    unsigned_type(type.bits), address);
}

static const char *address_in_c(const struct probe_scope *scope, const char *text, unsigned depth)
{
	struct arena *arena = scope->arena;
	if (starts_with(text, "$stack") && isdigit((unsigned char)text[6]))
		return arena_printf(arena, "%%sp + %d * %s", scope->context.arch->word_size,
				    text + 6);
	if (*text == '@' && !strchr(text, '('))
		return isdigit((unsigned char)text[1])
			       ? text + 1
			       : arena_printf(arena, "(char *)&%s", text + 1);
	if (*text != '+' && *text != '-')
		return NULL;
	const char *digits = text + 1 + (text[1] == 'u');
	char *open;
	unsigned long offset = strtoul(digits, &open, 0);
	if (open == digits || *open != '(' || !ends_with(text, ")") || depth > MAX_FETCH_NESTING)
		return NULL;
	const char *inner = arena_strndup(arena, open + 1, strlen(open) - 2);
	return arena_printf(arena, "(unsigned long)(%s) %c %lu",
			    fetch_in_c(scope, inner, (struct spec_type){0}, depth + 1), *text,
			    offset);
}

static const struct spec_argument *find_alias(const struct spec *aliases, const char *name)
{
	for (size_t i = 0; aliases && i < aliases->arguments.count; i++) {
		const struct spec_argument *argument = &aliases->arguments.items[i];
		if (streq(argument->name ?: argument->expression, name) &&
		    (argument->name || argument->type.format == SPEC_STRING))
			return argument;
	}
	return NULL;
}

static struct error *parse(struct probe_scope *scope, const struct written *written,
			   struct node **ret);

static struct error *bind(struct probe_scope *scope, const struct node *node,
			  const struct term **ret);

// Whether it is a string that has a length, or points at one. A cast would lose that.
static bool is_counted_text(struct probe_scope *scope, const struct written *written)
{
	struct node *node;
	const struct term *term;
	struct sequence_layout layout;
	if (!succeeded(parse(scope, written, &node)) || !succeeded(bind(scope, node, &term)))
		return false;
	const struct type *type = type_resolve(expression_type(term));
	return type_sequence_layout(type->kind == TYPE_POINTER ? type->target : type,
				    scope->context.arch->word_size, &layout);
}

static struct error *substitute(struct probe_scope *scope, const struct spec *aliases,
				const struct spec_argument *alias, struct node *node)
{
	struct written meant = {aliases, *alias};
	struct spec_type type = alias->type;
	const char *cast = type.format == SPEC_STRING && !is_counted_text(scope, &meant)
				   ? "const char *"
				   : NULL;
	if (type.bits && type.format <= SPEC_HEX)
		cast = unsigned_type(type.bits) + (type.format == SPEC_SIGNED ? strlen("un") : 0);
	if (cast && !type.elements) {
		meant.argument.expression =
			arena_printf(scope->arena, "(%s)(%s)", cast,
				     fetch_in_c(scope, alias->expression, type, 0));
		meant.argument.span.length = 0;
	}
	struct node *replacement, *next = node->next;
	TRY(parse(scope, &meant, &replacement));
	*node = *replacement;
	node->next = next;
	return NULL;
}

static struct error *adapt(struct probe_scope *scope, const struct spec *aliases, struct node *node)
{
	for (; node; node = node->next) {
		const struct spec_argument *alias =
			node->kind == NODE_NAME ? find_alias(aliases, node->name) : NULL;
		if (alias) {
			TRY(substitute(scope, aliases, alias, node));
			continue;
		}
		// At a return, variables are as at the entry, but a register is as it is now.
		if (node->kind == NODE_REGISTER && scope->is_return) {
			node->kind = NODE_NAME;
			node->name = arena_printf(scope->arena, "%%%s",
						  node->name + (*node->name == '%'));
		}
		struct node *children[] = {node->a, node->b, node->c, node->list};
		for (size_t i = 0; i < sizeof(children) / sizeof(void *); i++)
			TRY(adapt(scope, aliases, children[i]));
	}
	return NULL;
}

static struct error *parse(struct probe_scope *scope, const struct written *written,
			   struct node **ret)
{
	const struct spec_argument *argument = &written->argument;
	const char *text = fetch_in_c(scope, argument->expression, argument->type, 0);
	bool is_as_typed = text == argument->expression && argument->span.length;
	struct source *source = ARENA_NEW(scope->arena, struct source);
	source->text = is_as_typed ? written->spec->text : text;
	source->size = strlen(source->text);
	uint32_t start = is_as_typed ? argument->span.start : 0;
	const struct node *node;
	TRY(expression_parse(scope->arena, (struct span){source, start, start + strlen(text)},
			     &node));
	*ret = (struct node *)node; // it was just made, in our arena
	return adapt(scope, written->aliases, *ret);
}

// Only casts and members need types, so a marker's plain arguments never open the debuginfo.
static bool needs_debuginfo(const struct node *node)
{
	if (!node)
		return false;
	if (node->kind == NODE_NAME)
		return *node->name != '$' && !starts_with(node->name, "arg");
	return node->kind > NODE_CHOICE || node->kind == NODE_CALL || needs_debuginfo(node->a) ||
	       needs_debuginfo(node->b) || needs_debuginfo(node->c);
}

static struct error *bind(struct probe_scope *scope, const struct node *node,
			  const struct term **ret)
{
	struct expression_site *context = &scope->context;
	if (!context->info && needs_debuginfo(node) &&
	    (context->info = probe_binary_debuginfo(scope->binary)) && scope->site->note)
		context->function = probe_binary_function_at(scope->binary, context->pc, true);
	return expression_bind(scope->arena, context, node, ret);
}

// Values

static void emit_mark(struct column_builder *b, enum column_field field, enum fetch_form form,
		      uint32_t detail)
{
	emit(&b->emitter,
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

static struct error *emit_scalar(struct column_builder *b, const struct term *term,
				 const struct type *type)
{
	struct spec_type wanted = b->written->argument.type;
	if (!wanted.format && b->is_register)
		wanted.format = SPEC_HEX;
	struct item_format format = item_format_of(wanted);
	if (type->kind == TYPE_ENUM)
		format.enum_detail = number_enum(b->probe, type);
	b->bits = wanted.bits ?: MIN(type_size(type), sizeof(uint64_t)) * 8;
	size_t start = emit_position(&b->emitter);
	TRY(expression_emit_item(&b->emitter, term, COLUMN_VALUE, format));
	for (size_t i = start; wanted.format == SPEC_FLOAT && i < emit_position(&b->emitter); i++) {
		struct fetch_insn *insn = &b->emitter.program.insns.items[i];
		if (insn->op == FETCH_EMIT_NUMBER) {
			insn->form = FETCH_FORM_FLOAT;
			insn->detail = wanted.bits / 8;
		}
	}
	return NULL;
}

static struct node *new_node(struct column_builder *b, struct node node)
{
	return arena_memdup(b->scope->arena, &node, sizeof(node));
}

static struct error *emit_value(struct column_builder *b, struct node *node, unsigned depth);

// A part that cannot be compiled is unavailable, and the others still show.
static void emit_part(struct column_builder *b, struct node part, unsigned depth)
{
	size_t start = emit_position(&b->emitter);
	b->parts++;
	b->parts_compiled++;
	if (succeeded(emit_value(b, new_node(b, part), depth + 1)))
		return;
	emit_rewind(&b->emitter, start);
	emit_mark(b, COLUMN_VALUE, FETCH_FORM_UNAVAILABLE, 0);
}

static bool is_full(const struct column_builder *b)
{
	return b->parts >= MAX_PARTS || b->parts_compiled >= b->most_compiled;
}

static struct node member_node(struct node *whole, const char *name)
{
	return (struct node){NODE_MEMBER, .span = whole->span, .name = name, .a = whole};
}

static void emit_elements(struct column_builder *b, struct node *array, uint64_t count,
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
static bool emit_members(struct column_builder *b, struct node *whole, const struct type *type,
			 unsigned depth, unsigned levels_left)
{
	for (size_t i = 0; i < type->count; i++) {
		const struct type_member *member = &type->members[i];
		const struct type *inner = type_resolve(member->type);
		if (is_full(b) || !levels_left)
			return true;
		if (member->name) {
			emit_mark(b, COLUMN_MEMBER_NAME, FETCH_FORM_LITERAL,
				  emit_string(&b->emitter, member->name));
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

static void emit_struct(struct column_builder *b, struct node *whole, const struct type *type,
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
static void emit_null_at(struct column_builder *b, fetch_label fail, fetch_label end)
{
	emit_jump(&b->emitter, end);
	emit_bind(&b->emitter, fail);
	emit_mark(b, COLUMN_VALUE, FETCH_FORM_UNAVAILABLE, 0);
	emit_bind(&b->emitter, end);
}

static struct error *emit_slice(struct column_builder *b, struct node *slice,
				const struct sequence_layout *layout, unsigned depth)
{
	struct emitter *e = &b->emitter;
	const struct term *term;
	TRY(bind(b->scope, new_node(b, member_node(slice, layout->length_name)), &term));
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
static void emit_variant(struct column_builder *b, struct node *whole,
			 const struct type_member *variant, unsigned depth)
{
	const struct type *type = type_resolve(variant->type);
	struct node *node = new_node(b, member_node(whole, variant->name));
	uint64_t count = type_is_aggregate(type) ? type->count : 0, shown = 0;
	emit_mark(b, count ? COLUMN_VARIANT : COLUMN_WORD, FETCH_FORM_LITERAL,
		  emit_string(&b->emitter, variant->name));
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

static struct error *emit_variants(struct column_builder *b, struct node *whole,
				   const struct type *type, unsigned depth)
{
	struct emitter *e = &b->emitter;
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
		TRY(bind(b->scope, &test, &term));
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

static struct error *emit_value(struct column_builder *b, struct node *node, unsigned depth)
{
	struct spec_type wanted = b->written->argument.type;
	const struct term *term;
	TRY(bind(b->scope, node, &term));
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

// Columns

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
	struct error *err = parse(b->scope, b->written, ret);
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
	b.is_register =
		node->kind == NODE_REGISTER || (node->kind == NODE_NAME && *node->name == '%');
	// A value shows fewer of its parts if it would take over half the room that the point has
	// left.
	for (b.most_compiled = MAX_PARTS_COMPILED;; b.most_compiled = b.parts_compiled / 2) {
		b.parts = b.parts_compiled = 0;
		emit_rewind(&b.emitter, 0);
		TRY(emit_value(&b, node, 0));
		if (b.parts_compiled <= 1 || written->argument.type.elements ||
		    emit_position(&b.emitter) <= MAX(scope->room / 2, SMALL_PROGRAM))
			break;
	}
	scope->room -= MIN(scope->room, emit_position(&b.emitter));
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
	TRY(bind(scope, node, &term));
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
	emit_mark(&b, COLUMN_VALUE, FETCH_FORM_UNAVAILABLE, 0);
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
	TRY(bind(scope, node, &term));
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
