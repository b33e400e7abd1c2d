#include "lang/expression.h"

#include "lang/check/base_types.h"
#include "lang/check/binder.h"
#include "lang/codegen/generate.h"

// Terms point into the debuginfo, so only that which the caller owns is used.
static void start(struct binder *b, struct arena *arena, const struct expression_site *site)
{
	binder_init(b, arena, site);
	vec_for_each(module, &b->modules)
		module->has_looked = true;
}

struct error *expression_bind(struct arena *arena, const struct expression_site *site,
			      const struct node *node, const struct term **ret)
{
	AUTO(binder) struct binder b = {0};
	start(&b, arena, site);
	struct term *term = term_create(&b, *check_expression(&b, node));
	TRY(TAKE(b.error));
	term->span = node->span;
	term->site = arena_memdup(arena, site, sizeof(*site));
	*ret = term;
	return NULL;
}

const struct type *expression_type(const struct term *term)
{
	return term->type;
}

static bool is_width(uint64_t bits)
{
	return bits == 8 || bits == 16 || bits == 32 || bits == 64;
}

// A term being emitted, with room for the conversions that it needs.
struct emission {
	struct arena arena;
	struct binder binder;
	struct generator generator;
};

static void emission_init(struct emission *e, struct emitter *emitter, const struct term *term,
			  fetch_label fail)
{
	const struct expression_site *site = term->site;
	start(&e->binder, &e->arena,
	      &(struct expression_site){site->arch, site->object, site->info});
	e->generator = (struct generator){emitter,	   site->object, site->pc,
					  site->in_kernel, .fail = fail, .is_catching = true};
}

static struct error *emission_error(struct emission *e)
{
	return TAKE(e->binder.error) ?: generator_error(&e->generator);
}

static void emission_drop(struct emission *e)
{
	binder_drop(&e->binder);
	arena_drop(&e->arena);
}

static const struct term *as_number(struct binder *b, const struct term *term,
				    struct item_format format)
{
	struct span span = term->span;
	bool is_stored = term->kind == TERM_MEMORY || term->kind == TERM_VARIABLE;
	bool is_opaque = term->type && !type_is_scalar(term->type);
	uint64_t own = term->type ? MIN(type_size(term->type), 8) : 0;
	unsigned size = format.read_size ?: is_width(own * 8) ? own : b->site.arch->word_size;
	// Bytes past a scalar's end would be its neighbour's.
	if (is_stored && (is_opaque || size <= own))
		term = term_part(b, term,
				 binder_base_type(b, arena_printf(b->arena, "u%u", size * 8)), 0);
	const struct type *type = integer_type(8, format.style == ITEM_SIGNED);
	term = term_is(term, TYPE_FLOAT) ? term_retyped(b, term, type) : as_scalar(b, term, span);
	term = term_arithmetic(b, FETCH_SHIFT_RIGHT, type, term, term_word(b, format.shift));
	term = term_extended(b, term, format.bits ?: size * 8, type);
	return format.style == ITEM_HEX ? term_retyped(b, term, binder_pointer_to(b, &type_void))
					: term;
}

static const struct term *formatted(struct binder *b, const struct term *term,
				    struct item_format format)
{
	if (format.style >= ITEM_UNSIGNED)
		return as_number(b, term, format);
	term = (format.style == ITEM_NATURAL ? unwrap_string : unwrap_string_pointer)(b, term);
	if (term->kind == TERM_CONCAT)
		return binder_fail(b, term->span, "joined text cannot be one argument");
	if (term_is_text(term))
		return term;
	if (format.style != ITEM_NATURAL) {
		const struct term *address =
			term->type == &type_unknown ? term : as_scalar(b, term, term->span);
		return as_type(b, address, binder_pointer_to(b, binder_base_type(b, "char")),
			       term->span);
	}
	if (term->type == &type_unknown)
		return as_scalar(b, term, term->span);
	bool fits = type_is_scalar(term->type) && is_width(type_size(term->type) * 8) &&
		    !type_resolve(term->type)->is_complex;
	return fits ? term : term_fail(b);
}

struct error *expression_emit_item(struct emitter *emitter, const struct term *term, uint8_t field,
				   struct item_format format)
{
	fetch_label failed = emit_new_label(emitter), end = emit_new_label(emitter);
	AUTO(emission) struct emission e = {0};
	emission_init(&e, emitter, term, failed);
	generate_items(&e.generator, formatted(&e.binder, term, format),
		       (struct item_sink){field, .enum_detail = format.enum_detail,
					  .is_user_text = format.style == ITEM_USER_STRING});
	emit_jump(emitter, end);
	emit_bind(emitter, failed);
	emit(emitter,
	     (struct fetch_insn){FETCH_EMIT_MARK, .field = field, .form = FETCH_FORM_UNAVAILABLE});
	emit_bind(emitter, end);
	return emission_error(&e);
}

struct error *expression_emit_condition(struct emitter *emitter, const struct term *term,
					fetch_label if_false, fetch_label fail)
{
	AUTO(emission) struct emission e = {0};
	emission_init(&e, emitter, term, fail);
	generate_branch(&e.generator, as_scalar(&e.binder, term, term->span), false, if_false);
	return emission_error(&e);
}

struct error *expression_emit_value(struct emitter *emitter, const struct term *term,
				    fetch_slot dst, fetch_label fail)
{
	AUTO(emission) struct emission e = {0};
	emission_init(&e, emitter, term, fail);
	generate_value(&e.generator, as_scalar(&e.binder, term, term->span), dst);
	return emission_error(&e);
}
