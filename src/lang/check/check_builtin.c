// The functions that need no declaration.
#include "lang/check/base_types.h"
#include "lang/check/binder.h"
#include "lang/recipe/script_frames.h"

static const struct term *check_readable(struct binder *b, const struct node *call)
{
	const struct term *term = check_expression(b, call->list);
	if (term_is(term, TYPE_ARRAY) || (term->type && type_is_aggregate(term->type)))
		term = term_part(b, term, binder_base_type(b, "char"), 0);
	if (!term_is(term, TYPE_VOID) || term->type == &type_unknown)
		term = as_showable(b, term, call->list->span);
	return TERM(b, TERM_READABLE, integer_type(4, true), .a = term);
}

static const struct term *fail_in_kernel(struct binder *b, const struct node *call)
{
	if (b->block >= BLOCK_LATER && !b->is_constant)
		return NULL;
	return binder_fail(b, call->span,
			   "%s belongs in a function that later: calls, or in a tasks block",
			   call->name);
}

static const struct term *check_instruction_length(struct binder *b, const struct node *call)
{
	return fail_in_kernel(b, call)
		       ?: TERM(b, TERM_ARITHMETIC, integer_type(8, false),
			       .op = FETCH_INSTRUCTION_LENGTH, .a = check_scalar(b, call->list),
			       .b = term_word(b, b->site.arch->elf_machine));
}

static const struct term *check_fail(struct binder *b,
				     const struct node *call __attribute__((unused)))
{
	return term_fail(b);
}

static const struct term *check_counted(struct binder *b, const struct node *call)
{
	enum fetch_form form = streq(call->name, "utf8")     ? FETCH_FORM_UTF8
			       : streq(call->name, "latin1") ? FETCH_FORM_LATIN1
			       : streq(call->name, "hex")    ? FETCH_FORM_DIGITS
			       : streq(call->name, "ucs2")   ? FETCH_FORM_UCS2
							     : FETCH_FORM_UCS4;
	const struct term *address = check_scalar(b, call->list);
	const struct node *count = call->list->next;
	const struct term *size = term_arithmetic(
		b, FETCH_MULTIPLY, integer_type(8, false),
		as_integer(b, check_expression(b, count), count->span),
		term_word(b, form == FETCH_FORM_UCS4 ? 4 : 1 + (form == FETCH_FORM_UCS2)));
	return TERM(b, TERM_COUNTED, .a = address, .b = size, .detail = form);
}

static const struct term *check_count_lines(struct binder *b, const struct node *call)
{
	const struct term *text = check_expression(b, call->list);
	if (text->kind != TERM_COUNTED || text->detail == FETCH_FORM_DIGITS)
		return binder_fail(
			b, call->list->span,
			"this has to be utf8(p, n), latin1(p, n), ucs2(p, n) or ucs4(p, n)");
	return fail_in_kernel(b, call)
		       ?: TERM(b, TERM_LINE_COUNT, integer_type(8, false), .a = text,
			       .b = check_scalar(b, call->list->next));
}

static const struct term *check_is_in_file(struct binder *b, const struct node *call)
{
	return fail_in_kernel(b, call)
		       ?: TERM(b, TERM_IS_IN_FILE, integer_type(4, true),
			       .a = check_scalar(b, call->list));
}

static const struct term *check_find_pointer(struct binder *b, const struct node *call)
{
	if (b->block != BLOCK_NAMES || b->is_constant)
		return binder_fail(b, call->span, "%s belongs in a names block", call->name);
	const struct node *after = call->list->next;
	return TERM(b, TERM_ARITHMETIC, integer_type(8, false), .op = FETCH_FIND_POINTER,
		    .a = check_scalar(b, call->list),
		    .b = after ? check_scalar(b, after) : term_word(b, 0));
}

static const struct term *check_concat(struct binder *b, const struct node *call)
{
	const struct term *text = NULL;
	node_for_each(argument, call->list) {
		const struct term *piece = check_shown(b, argument);
		text = text ? TERM(b, TERM_CONCAT, .a = text, .b = piece) : piece;
	}
	return text;
}

static const struct term *check_starts_with(struct binder *b, const struct node *call)
{
	const struct term *text = check_expression(b, call->list);
	return compare_text(b, text, check_expression(b, call->list->next), true, call->span);
}

static const struct term *check_incomplete(struct binder *b, const struct node *call)
{
	struct sequence steps = {0};
	sequence_add(b, &steps,
		     TERM(b, TERM_MARK, &type_void, .value = YIELD_INCOMPLETE,
			  .text = evaluate_text(b, call->list)));
	sequence_add(b, &steps, TERM(b, TERM_END, &type_void, .value = FETCH_FINISHED));
	return term_block(b, steps, NULL);
}

static const struct term *check_unsupported(struct binder *b, const struct node *call)
{
	struct node joined = *call;
	joined.name = "concat";
	const char *message = call->list ? evaluate_text(b, &joined) : "";
	if (!b->error) {
		b->error = error_create(ERROR_UNSUPPORTED, "%s", message);
		b->is_unsupported = true;
	}
	return term_fail(b);
}

static const struct term *check_perf_map(struct binder *b, const struct node *call)
{
	b->perf_map_advice = evaluate_text(b, call->list);
	return term_block(b, (struct sequence){0}, NULL);
}

static const struct type *guessed_type(struct binder *b, const char *global)
{
	struct symbol symbol = {0};
	const struct type *character = binder_base_type(b, "char");
	uint64_t word = b->site.arch->word_size;
	uint64_t size = object_find_symbol(b->site.object, global, &symbol) ? symbol.size : word;
	return size > word ? type_create_array(b->arena, character, size)
	       : size == word || !size || size & (size - 1) ? binder_pointer_to(b, character)
							    : integer_type(size, true);
}

static const struct term *check_label(struct binder *b, const struct node *call)
{
	const struct term *key = check_shown(b, call->list);
	const struct term *value = check_expression(b, call->list->next);
	// A stripped program's globals have no types, and a label is nearly always text.
	if (b->is_flag && value->type == &type_unknown)
		value = term_memory(b, guessed_type(b, value->text),
				    address_of(b, value, call->span));
	value = as_showable(b, value, call->list->next->span);
	b->outputs++;
	return TERM(b, TERM_ITEMS, &type_void, .value = YIELD_LABEL_KEY, .a = key, .b = value);
}

static const struct term *check_print(struct binder *b, const struct node *call)
{
	const struct term *text = TERM(
		b, TERM_LITERAL,
		.text = arena_printf(b->arena,
				     "%s:%u:", path_basename(call->span.source->name ?: "--frame"),
				     span_line(call->span)));
	node_for_each(argument, call->list) {
		const struct term *value = TERM(b, TERM_FALLBACK, .a = check_shown(b, argument),
						.b = TERM(b, TERM_LITERAL, .text = "(unreadable)"));
		text = TERM(b, TERM_CONCAT,
			    .a = TERM(b, TERM_CONCAT, .a = text,
				      .b = TERM(b, TERM_LITERAL, .text = " ")),
			    .b = value);
	}
	b->outputs++;
	return TERM(b, TERM_ITEMS, &type_void, .value = YIELD_PRINT, .a = text);
}

static const struct term *check_hide(struct binder *b,
				     const struct node *call __attribute__((unused)))
{
	b->outputs++;
	return TERM(b, TERM_MARK, &type_void, .value = YIELD_HIDE);
}

static const struct term *check_reverse(struct binder *b, const struct node *call)
{
	const struct term *count = as_integer(b, check_expression(b, call->list), call->list->span);
	b->outputs++;
	return TERM(b, TERM_ITEMS, &type_void, .value = YIELD_REVERSE, .a = count);
}

static const struct term *check_append(struct binder *b, const struct node *call)
{
	if (!b->activation || !b->activation->function)
		return binder_fail(b, call->span,
				   "append belongs in a function, whose text it builds");
	b->activation->appends = true;
	return TERM(b, TERM_APPEND, &type_void, .a = check_concat(b, call));
}

// Follows a.b[2].c from the start of *type. With must_exist, a missing member is an error.
static bool follow(struct binder *b, const struct node *path, bool must_exist,
		   const struct type **type, uint64_t *offset)
{
	if (path->kind != NODE_NAME && path->kind != NODE_MEMBER && path->kind != NODE_INDEX) {
		binder_fail(b, path->span, "expected a member's name");
		return false;
	}
	if (path->kind != NODE_NAME && !follow(b, path->a, must_exist, type, offset))
		return false;
	const struct type *whole = complete_type(b, *type);
	if (path->kind == NODE_INDEX) {
		if (whole->kind != TYPE_ARRAY) {
			binder_fail(b, path->span, "%s is not an array", binder_spell(b, *type));
			return false;
		}
		*type = whole->target;
		*offset += evaluate_integer(b, path->b) * check_size(b, *type, path->span);
		return true;
	}
	struct type_member member;
	if (must_exist ? !check_find_member(b, *type, path, &member)
		       : !type_is_aggregate(whole) || !type_find_member(whole, path->name, &member))
		return false;
	*type = member.type;
	*offset += member.bit_offset / 8;
	return true;
}

static const struct term *check_offsetof(struct binder *b, const struct node *call)
{
	const struct type *type = check_type(b, call->list);
	uint64_t offset = 0;
	follow(b, call->list->next, true, &type, &offset);
	return term_constant(b, binder_base_type(b, "size_t"), offset);
}

// This also checks has_type().
static const struct term *check_has_member(struct binder *b, const struct node *call)
{
	const struct type *type = find_type(b, call->list);
	const struct node *path = call->list->next;
	uint64_t offset = 0;
	return term_truth(b, type && !complete_type(b, type)->is_incomplete &&
				     (!path || follow(b, path, false, &type, &offset)));
}

static const char *name_or_text(struct binder *b, const struct node *node)
{
	return node->kind == NODE_NAME ? node->name : evaluate_text(b, node);
}

static const struct term *check_has_name(struct binder *b, const struct node *call)
{
	const struct term *term = find_name(b, name_or_text(b, call->list), call->list->span);
	return term_truth(b, term && term->type != &type_unknown);
}

// This also checks has_symbol().
static const struct term *check_symbol_size(struct binder *b, const struct node *call)
{
	const char *name = evaluate_text(b, call->list);
	struct symbol symbol;
	bool found = b->site.object && object_find_symbol(b->site.object, name, &symbol);
	if (streq(call->name, "has_symbol"))
		return term_truth(b, found);
	return term_word(b, found ? symbol.size : 0);
}

static const struct term *check_find_text(struct binder *b, const struct node *call)
{
	const char *text = evaluate_text(b, call->list);
	const struct type *type = binder_pointer_to(b, binder_base_type(b, "char"));
	struct symbol unnamed = {.name = ""};
	if (!find_in_rodata(b->site.object, text, strlen(text), &unnamed.address))
		return term_constant(b, type, 0);
	return term_retyped(b, global_address(b, b->modules.items, &unnamed, call->span), type);
}

// This also checks called_from().
static const struct term *check_in_function(struct binder *b, const struct node *call)
{
	const struct node *first = call->list;
	uint64_t calls_out = streq(call->name, "called_from");
	if (calls_out && first->kind == NODE_NUMBER) {
		calls_out = first->number;
		if (calls_out > FETCH_MAX_CALLERS)
			return binder_fail(b, first->span, "a recipe can look at most %d calls out",
					   FETCH_MAX_CALLERS);
		first = first->next;
	}
	AUTO(vec) struct instance_list instances = {0};
	node_for_each(function, first)
		find_instances(b, name_or_text(b, function), &instances);
	struct term *test = term_create(b, *term_in_ranges(b, chosen_ranges(b, &instances)));
	if (test->kind == TERM_IN_RANGES)
		test->value = calls_out;
	return test;
}

static const struct term *check_thread_key(struct binder *b, const struct node *call)
{
	if (!b->site.arch->has_thread_keys)
		return binder_fail(b, call->span, "thread keys cannot be read in 32-bit code");
	return call_prelude(b, "thread_key_value", check_expression(b, call->list),
			    call->list->span);
}

static const struct term *check_own_thread(struct binder *b, const struct node *call)
{
	return call_prelude(b, "is_own_thread", check_expression(b, call->list), call->list->span);
}

static const struct term *check_misplaced_table(struct binder *b, const struct node *call)
{
	return binder_fail(b, call->span, "line_table() can only be the whole of a yield's line:");
}

static const struct term *check_misplaced_cache(struct binder *b, const struct node *call)
{
	return binder_fail(b, call->span, "cached() can only be the whole of a yield's name:");
}

enum { MANY = 1000 };

static const struct builtin {
	const char *name;
	const struct term *(*check)(struct binder *b, const struct node *call);
	unsigned fewest, most; // arguments
	bool is_statement;
} builtins[] = {
	{"yield", check_yield, 0, MANY, true},
	{"incomplete", check_incomplete, 1, 1, true},
	{"caller", check_caller, 0, MANY, true},
	{"root", check_root, 0, 0, true},
	{"hide", check_hide, 0, 0, true},
	{"label", check_label, 2, 2, true},
	{"later", check_later_statement, 1, 1, true},
	{"task", check_later_statement, 1, 1, true},
	{"reverse", check_reverse, 1, 1, true},
	{"print", check_print, 1, MANY, true},
	{"append", check_append, 1, MANY},
	{"unsupported", check_unsupported, 0, MANY},
	{"perf_map", check_perf_map, 1, 1},
	{"find_code", check_find_code, 1, 2},
	{"function_start", check_function_bound, 1, 1},
	{"function_end", check_function_bound, 1, 1},
	{"name_code", check_name_code, 3, 3},
	{"live", check_live, 1, 1},
	{"register", check_register_number, 1, 1},
	{"callee_saved", check_register_number, 1, 1},
	{"instruction_length", check_instruction_length, 1, 1},
	{"line_table", check_misplaced_table, 0, MANY},
	{"cached", check_misplaced_cache, 0, MANY},
	{"@var", check_var, 1, 2},
	{"readable", check_readable, 1, 1},
	{"fail", check_fail, 0, 0},
	{"utf8", check_counted, 2, 2},
	{"latin1", check_counted, 2, 2},
	{"ucs2", check_counted, 2, 2},
	{"ucs4", check_counted, 2, 2},
	{"hex", check_counted, 2, 2, true},
	{"find_pointer", check_find_pointer, 1, 2},
	{"count_lines", check_count_lines, 2, 2},
	{"is_in_file", check_is_in_file, 1, 1},
	{"concat", check_concat, 1, MANY},
	{"starts_with", check_starts_with, 2, 2},
	{"offsetof", check_offsetof, 2, 2},
	{"has_type", check_has_member, 1, 1},
	{"has_member", check_has_member, 2, 2},
	{"has_name", check_has_name, 1, 1},
	{"has_symbol", check_symbol_size, 1, 1},
	{"symbol_size", check_symbol_size, 1, 1},
	{"find_text", check_find_text, 1, 1},
	{"find_function", check_find_function, 1, 3},
	{"find_marked", check_find_marked, 2, 2},
	{"find_callee", check_find_callee, 2, 2},
	{"find_variable", check_find_variable, 1, 2},
	{"in_function", check_in_function, 1, MANY},
	{"called_from", check_in_function, 1, MANY},
	{"is_own_thread", check_own_thread, 1, 1},
	{"pthread_getspecific", check_thread_key, 1, 1},
};

const struct term *check_builtin(struct binder *b, const struct node *call)
{
	const struct builtin *builtin = builtins;
	while (!streq(builtin->name, call->name))
		if (++builtin == builtins + ARRAY_SIZE(builtins))
			return NULL;
	unsigned count = 0;
	node_for_each(argument, call->list)
		count++;
	if (count < builtin->fewest || count > builtin->most) {
		unsigned bound = count < builtin->fewest ? builtin->fewest : builtin->most;
		return binder_fail(b, call->span, "%s takes %s%u argument%s, not %u", call->name,
				   builtin->fewest == builtin->most ? ""
				   : count < bound		    ? "at least "
								    : "at most ",
				   bound, bound == 1 ? "" : "s", count);
	}
	if (builtin->is_statement && (!b->scope || b->is_constant))
		return binder_fail(b, call->span, "%s belongs in a frames block", call->name);
	return builtin->check(b, call);
}

void builtins_offer(struct near *near)
{
	for (size_t i = 0; i < ARRAY_SIZE(builtins); i++)
		near_offer(near, builtins[i].name);
}
