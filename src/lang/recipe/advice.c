// Before sampling: where an expression cannot be read, and what could be.
#include "base/notice.h"
#include "binary/symbols/symbolize.h"
#include "lang/codegen/location.h"
#include "lang/recipe/frames.h"

enum { MAX_PLACES_SHOWN = 4, MAX_NAMES_SHOWN = 8, PLACES_TRIED = 256 };

struct call_context {
	const struct arch *arch;
	uint64_t address;
	bool is_caller;
};

static bool is_inside(struct range_list ranges, uint64_t address)
{
	for (size_t i = 0; i < ranges.count; i++)
		if (address >= ranges.items[i].start && address < ranges.items[i].end)
			return true;
	return false;
}

static enum location_odds odds_of(const struct term *term, struct call_context call)
{
	if (!term)
		return LOCATION_ALWAYS;
	if (term->kind == TERM_CHOICE && term->a->kind == TERM_IN_RANGES)
		return odds_of(is_inside(term->a->ranges, call.address) ? term->b : term->c, call);
	enum location_odds a = odds_of(term->a, call), b = odds_of(term->b, call);
	enum location_odds c = odds_of(term->c, call);
	switch (term->kind) {
	case TERM_FAIL:
		return LOCATION_NEVER;
	case TERM_VARIABLE:
	case TERM_VARIABLE_ADDRESS:
		return location_odds(term->variable, call.address, call.is_caller,
				     term->kind == TERM_VARIABLE_ADDRESS && term->detail);
	case TERM_INPUT:
		return !call.is_caller || term->op != FETCH_REGISTER ||
				       term->value == call.arch->sp ||
				       term->value == call.arch->pc ||
				       arch_is_callee_saved(call.arch, term->value)
			       ? LOCATION_ALWAYS
			       : LOCATION_NEVER;
	case TERM_YIELD:
		return odds_of(term->yield->name, call);
	case TERM_FALLBACK:
		return MAX(a, b);
	case TERM_CHOICE:
		return MIN(a, MAX(b, c));
	case TERM_READABLE:
	case TERM_CALL:
		return LOCATION_ALWAYS;
	default:
		return MIN(a, b);
	}
}

static void put_alternatives(struct buffer *out, const struct function *function, uint64_t address)
{
	AUTO(vec) struct variable_list variables = {0};
	size_t count = 0;
	function_variables(function, address, &variables);
	vec_for_each(variable, &variables)
		if ((*variable)->name && count < MAX_NAMES_SHOWN &&
		    location_odds(*variable, address, true, false) == LOCATION_ALWAYS)
			buffer_printf(out, "%s%s", count++ ? ", " : "", (*variable)->name);
	buffer_puts(out, count ? " would work" : "no variable would work");
}

static void put_place(struct buffer *out, struct object *object, const struct instance *instance,
		      uint64_t address)
{
	AUTO(source_frames) struct source_frames found = {0};
	object_symbolize(object, address, &found);
	const struct source_frame *frame =
		&found.frames.items[MIN(instance->inline_depth, found.frames.count - 1)];
	if (frame->file)
		buffer_printf(out, "\n  at %s:%u, ", path_basename(frame->file), frame->line);
	else
		buffer_printf(out, "\n  at %#jx, ", (uintmax_t)address);
	put_alternatives(out, instance->function, address);
}

struct call_survey {
	size_t calls, unreadable, doubtful, shown;
	struct buffer places;
};

static void survey_call(struct call_survey *survey, struct binder *b, const struct term *body,
			const struct instance *instance, uint64_t address)
{
	enum location_odds odds = odds_of(body, (struct call_context){b->site.arch, address, true});
	survey->calls++;
	survey->unreadable += odds != LOCATION_ALWAYS;
	survey->doubtful += odds == LOCATION_SOMETIMES;
	if (odds == LOCATION_ALWAYS || survey->shown == MAX_PLACES_SHOWN)
		return;
	AUTO(buffer) struct buffer line = {0};
	put_place(&line, b->site.object, instance, address);
	if (!strstr(buffer_text(&survey->places), line.data)) {
		buffer_puts(&survey->places, line.data);
		survey->shown++;
	}
}

// Tries some places spread over each range.
static bool is_ever_readable(const struct binder *b, const struct term *body)
{
	vec_for_each(instance, b->instances) {
		for (size_t i = 0; i < instance->ranges.count; i++) {
			struct code_range range = instance->ranges.items[i];
			uint64_t stride = (range.end - range.start) / PLACES_TRIED + 1;
			for (uint64_t at = range.start; at < range.end;
			     at += MIN(stride, range.end - at))
				if (odds_of(body, (struct call_context){b->site.arch, at}) !=
				    LOCATION_NEVER)
					return true;
		}
	}
	return false;
}

void advise_on_calls(struct binder *b, const struct term *body, const char *flag)
{
	struct call_survey survey = {0};
	vec_for_each(instance, b->instances) {
		AUTO(vec) struct code_points calls = {0};
		if (instance->function)
			function_calls(instance->function, &calls);
		vec_for_each(call, &calls)
			survey_call(&survey, b, body, instance, call->address);
	}
	if (survey.unreadable && survey.doubtful == survey.unreadable)
		notice(NOTICE_INFO,
		       "--frame '%s' depends on what the caller's debuginfo says that it passed, "
		       "at %zu "
		       "of the %zu call sites in %s. Frames for which it says nothing stay "
		       "native:%s\n"
		       "  fall back with 'a ?? b', or read an argument with --capture entry",
		       flag, survey.unreadable, survey.calls, b->instances->items->name,
		       survey.places.data);
	else if (survey.unreadable)
		notice(NOTICE_WARNING,
		       "--frame '%s' is unreadable at %zu of the %zu call sites in %s, so those "
		       "frames stay native:%s\n  fall back with 'a ?? b', or read an argument with "
		       "--capture entry",
		       flag, survey.unreadable - survey.doubtful, survey.calls,
		       b->instances->items->name, survey.places.data);
	else if (!survey.calls && !is_ever_readable(b, body))
		notice(NOTICE_WARNING,
		       "--frame '%s' is unreadable all through %s, where it has been optimised out",
		       flag, b->instances->items->name);
	buffer_drop(&survey.places);
}

void advise_on_entry(const struct term *body, const struct instance *instance, const char *flag)
{
	if (odds_of(body, (struct call_context){.address = instance->entry}) == LOCATION_NEVER)
		notice(NOTICE_WARNING,
		       "--frame '%s' is unreadable at the entry of %s%s, so those frames stay "
		       "native\n  --capture entry can use only arguments and globals",
		       flag, instance->follows_convention ? "" : "a clone of ", instance->name);
}

// Whether the condition has that value only beyond the outermost frame.
static bool implies_beyond(const struct term *condition, bool value)
{
	if (condition->kind == TERM_NOT)
		return implies_beyond(condition->a, !value);
	if (condition->kind == (value ? TERM_AND : TERM_OR))
		return implies_beyond(condition->a, value) || implies_beyond(condition->b, value);
	return value && condition->kind == TERM_ARITHMETIC && condition->op == FETCH_AND &&
	       condition->a->kind == TERM_INPUT && condition->a->op == FETCH_INPUT &&
	       condition->a->value == FETCH_INPUT_FLAGS && condition->b->kind == TERM_CONSTANT &&
	       condition->b->value == FETCH_FRAME_BEYOND;
}

static bool may_break(const struct term *term)
{
	return term && term->kind != TERM_LOOP &&
	       (term->kind == TERM_BREAK || may_break(term->a) || may_break(term->b) ||
		may_break(term->c));
}

static bool goes_on_only_beyond(const struct term *statement)
{
	if (statement->kind == TERM_BLOCK || statement->kind == TERM_THEN)
		return (statement->a && goes_on_only_beyond(statement->a)) ||
		       (statement->b && goes_on_only_beyond(statement->b));
	if (statement->kind == TERM_LOOP)
		return implies_beyond(statement->a, false) && !may_break(statement->c);
	return statement->kind == TERM_IF && implies_beyond(statement->a, false) &&
	       term_exit(statement->b);
}

static const struct term *read_beyond(const struct term *term, bool is_beyond)
{
	if (!term)
		return NULL;
	switch (term->kind) {
	case TERM_VARIABLE:
	case TERM_VARIABLE_ADDRESS:
		return is_beyond ? term : NULL;
	case TERM_READABLE:
		return NULL;
	case TERM_FALLBACK:
		return read_beyond(term->b, is_beyond);
	case TERM_YIELD:
		return read_beyond(term->yield->name, is_beyond);
	case TERM_THEN:
		return read_beyond(term->a, is_beyond)
			       ?: read_beyond(term->b, is_beyond || goes_on_only_beyond(term->a));
	case TERM_IF:
	case TERM_CHOICE:
	case TERM_AND:
	case TERM_LOOP:
		break;
	default:
		return read_beyond(term->a, is_beyond)
			       ?: read_beyond(term->b, is_beyond)
					  ?: read_beyond(term->c, is_beyond);
	}
	bool if_true = implies_beyond(term->a, true), if_false = implies_beyond(term->a, false);
	bool is_loop = term->kind == TERM_LOOP;
	return read_beyond(term->a, is_beyond)
		       ?: read_beyond(term->b, if_true || (is_beyond && !if_false))
				  ?: read_beyond(term->c, is_loop ? if_true || (is_beyond && !if_false)
								  : if_false || (is_beyond && !if_true));
}

void advise_on_beyond(const struct term *body, const char *runtime)
{
	const struct term *read = read_beyond(body, false);
	if (read)
		notice(NOTICE_WARNING,
		       "the recipe '%s' reads %s under $beyond, where there is no frame, so such "
		       "stacks "
		       "will be incomplete\n  keep the value in a variable before the pause, or "
		       "fall "
		       "back with 'a ?? b'",
		       runtime, read->origin ?: read->variable->name);
}
