#include "probe/bind/spec.h"

#include "base/buffer.h"
#include "base/near.h"
#include "base/text.h"
#include "base/util.h"

#include <ctype.h>
#include <fnmatch.h>

#define BLANKS " \t\n"

struct error *spec_underline(const struct spec *spec, struct spec_span span, struct error *err)
{
	AUTO(buffer) struct buffer marks = {0};
	for (size_t i = 0; i < span.start + MAX(span.length, 1); i++)
		if ((spec->text[MIN(i, strlen(spec->text))] & 0xc0) != 0x80) // one for a character
			buffer_putc(&marks, i < span.start ? ' ' : i == span.start ? '^' : '~');
	return error_hint(error_hint(err, "%s", spec->text), "%s", buffer_text(&marks));
}

static struct error *bad(const struct spec *spec, size_t start, size_t end, const char *message)
{
	return spec_underline(spec, (struct spec_span){start, end - start},
			      error_create(ERROR_USAGE, "%s", message));
}

bool spec_is_glob(const char *name)
{
	return strpbrk(name, "*?[");
}

bool spec_name_matches(const char *pattern, const char *name)
{
	return streq(pattern, name) || fnmatch(pattern, name, 0) == 0;
}

static size_t identifier_length(const char *text)
{
	size_t length = 0;
	while (text[length] == '_' || isalpha((unsigned char)text[length]) ||
	       (length && isdigit((unsigned char)text[length])))
		length++;
	return length;
}

bool spec_is_identifier(const char *name)
{
	return *name && !name[identifier_length(name)];
}

static const char *copy(struct spec *spec, size_t start, size_t end)
{
	return arena_strndup(&spec->arena, spec->text + start, end - start);
}

// The length of `operator<<` or the like at text, whose symbols are part of a name.
static size_t operator_length(const char *text)
{
	if (!starts_with(text, "operator"))
		return 0;
	size_t word = strlen("operator"), symbols = strspn(text + word, "+-*/%^&|~!=<>,");
	if (starts_with(text + word, " new") || starts_with(text + word, " delete"))
		return word + 1;
	return word + symbols - (symbols && starts_with(text + word + symbols - 1, "%return"));
}

// Reads a name up to a blank or one of `stops`. C++ names hold all of those within brackets.
static const char *take_name(struct spec *spec, size_t *position, const char *stops)
{
	AUTO(buffer) struct buffer name = {0};
	const char *at = spec->text + *position;
	for (int depth = 0; *at;) {
		size_t whole = starts_with(at, "::") ? 2 : operator_length(at);
		if (*at == '\\' && at[1] && strchr("=@+:;% ", at[1])) {
			whole = 1;
			at++;
		} else if (!whole) {
			if (!depth && (strchr(stops, *at) || strchr(BLANKS, *at)))
				break;
			depth += (*at == '(' || *at == '<') - (depth && (*at == ')' || *at == '>'));
			whole = 1;
		}
		buffer_append(&name, at, whole);
		at += whole;
	}
	*position = at - spec->text;
	return arena_strdup(&spec->arena, buffer_text(&name));
}

// event = [ [ GROUP ":" ] EVENT "=" ]
static void parse_event(struct spec *spec, size_t *position)
{
	const char *text = spec->text;
	size_t start = *position, end = start + identifier_length(text + start), group_end = start;
	if (end > start && text[end] == ':') {
		group_end = end;
		start = end + 1;
		end = start + identifier_length(text + start);
	}
	if (end == start || text[end] != '=' || streq(copy(spec, start, end), "operator"))
		return;
	if (group_end > *position)
		spec->group = copy(spec, *position, group_end);
	spec->event = copy(spec, start, end);
	*position = end + 1;
}

static struct error *parse_number(struct spec *spec, size_t *position, uint64_t most,
				  const char *message)
{
	size_t start = *position;
	if (!text_to_number(take_name(spec, position, "@+:;%"), most, &spec->number))
		return bad(spec, start, *position, message);
	return NULL;
}

static struct error *parse_file(struct spec *spec, size_t *position)
{
	if (spec->file || spec->text[*position] != '@')
		return NULL;
	*position += 1 + (spec->text[*position + 1] == '@'); // as nm shows a symbol's version
	spec->file = take_name(spec, position, "@+:;%");
	return *spec->file ? NULL : bad(spec, *position, *position, "a file's name must follow @");
}

// suffix = [ ":" LINE | "+" OFFSET | "%return" | ";" PATTERN ]
static struct error *parse_suffix(struct spec *spec, size_t *position)
{
	size_t start = *position;
	char sign = spec->text[start];
	if (!sign || !strchr(":+;%", sign))
		return NULL;
	++*position;
	if (sign == ':') {
		spec->kind = SPEC_LINE;
		return parse_number(spec, position, UINT32_MAX, "a line's number must follow ':'");
	}
	if (sign == '+') {
		spec->kind = SPEC_OFFSET;
		return parse_number(spec, position, UINT32_MAX, "an offset must follow '+'");
	}
	if (sign == ';') {
		spec->kind = SPEC_PATTERN;
		*position += strcspn(spec->text + *position, BLANKS);
		spec->pattern = copy(spec, start + 1, *position);
		return *spec->pattern ? NULL : bad(spec, start, start, "a pattern must follow ';'");
	}
	spec->kind = SPEC_RETURN;
	if (!streq(take_name(spec, position, "@+:;%"), "return"))
		return bad(spec, start, *position, "only %return can follow a function's name");
	return NULL;
}

static struct error *parse_name(struct spec *spec, size_t *position, const char *missing)
{
	size_t start = *position;
	// A source file's name may hold a plus sign, as in c++/vector:12.
	const char *colon = spec->text + start + strcspn(spec->text + start, ":@" BLANKS);
	bool has_line = colon[0] == ':' && isdigit((unsigned char)colon[1]) &&
			memchr(spec->text + start, '/', colon - spec->text - start);
	spec->name = take_name(spec, position, has_line ? ":" : "@+:;%");
	spec->name_span = (struct spec_span){start, *position - start};
	return *spec->name ? NULL : bad(spec, start, start, missing);
}

// place = [ "%" ] [ PROVIDER ":" ] NAME | ADDRESS | NAME [ "@" FILE ] suffix [ "@" FILE ]
static struct error *parse_place(struct spec *spec, size_t *position)
{
	const char *text = spec->text;
	if (text[*position] == '%') {
		spec->kind = SPEC_EVENT;
		++*position;
	}
	TRY(parse_name(spec, position, "a function, a line or a marker must be named here"));
	if (text[*position] == ':' && !isdigit((unsigned char)text[*position + 1]) &&
	    !strchr(spec->name, '.')) {
		spec->kind = SPEC_EVENT;
		spec->provider =
			spec->name + (starts_with(spec->name, "sdt_") ? strlen("sdt_") : 0);
		++*position;
		TRY(parse_name(spec, position,
			       "a line's number or a marker's name must follow ':'"));
	}
	if (spec->kind == SPEC_EVENT)
		return NULL;
	if (starts_with(spec->name, "0x") &&
	    text_to_number(spec->name, UINT64_MAX, &spec->number)) {
		spec->kind = SPEC_ADDRESS;
		return NULL;
	}
	TRY(parse_file(spec, position));
	TRY(parse_suffix(spec, position));
	return parse_file(spec, position);
}

static bool take_decimal(const char **at, unsigned most, uint8_t *ret)
{
	char *end;
	unsigned long number = strtoul(*at, &end, 10);
	if (!isdigit((unsigned char)**at) || number > most)
		return false;
	*at = end;
	*ret = (uint8_t)number;
	return true;
}

static bool take_width(const char **at, uint8_t *ret)
{
	return take_decimal(at, 64, ret) && *ret >= 8 && __builtin_popcount(*ret) == 1;
}

// scalar = ( "u" | "s" | "x" ) [ WIDTH ] | "f32" | "f64" | "char" | "string" | "ustring"
//        | "b" BITS "@" SHIFT "/" WIDTH
static bool parse_scalar_type(const char **at, struct spec_type *ret)
{
	static const char letters[] = "usxf"; // in the order of enum spec_format
	static const struct {
		const char *word;
		struct spec_type type;
	} named[] = {{"string", {SPEC_STRING}},
		     {"ustring", {SPEC_STRING, .in_user = true}},
		     {"char", {SPEC_CHAR, 8}}};
	for (size_t i = 0; i < ARRAY_SIZE(named); i++) {
		if (starts_with(*at, named[i].word)) {
			*ret = named[i].type;
			*at += strlen(named[i].word);
			return true;
		}
	}
	char letter = *(*at)++;
	if (letter == 'b') {
		ret->format = SPEC_BIT_FIELD;
		return take_decimal(at, 64, &ret->bit_width) && *(*at)++ == '@' &&
		       take_decimal(at, 63, &ret->bit_shift) && *(*at)++ == '/' &&
		       take_width(at, &ret->bits) && ret->bit_width &&
		       ret->bit_width + ret->bit_shift <= ret->bits;
	}
	if (!letter || !strchr(letters, letter))
		return false;
	ret->format = SPEC_UNSIGNED + (strchr(letters, letter) - letters);
	return (!isdigit((unsigned char)**at) || take_width(at, &ret->bits)) &&
	       (letter != 'f' || ret->bits >= 32);
}

// type = scalar [ "[" COUNT "]" ]
static struct error *parse_type(struct spec *spec, size_t start, size_t end, struct spec_type *ret)
{
	static const char *const known[] = {"string", "ustring", "char", "u8",	"u16", "u32",
					    "u64",    "s8",	 "s16",	 "s32", "s64", "x8",
					    "x16",    "x32",	 "x64",	 "f32", "f64"};
	const char *name = copy(spec, start, end), *at = name;
	if (parse_scalar_type(&at, ret) && (!*at || *at == '[')) {
		if (!*at++ || (take_decimal(&at, SPEC_MAX_ELEMENTS, &ret->elements) &&
			       ret->elements && streq(at, "]")))
			return NULL;
		return bad(spec, start, end, "an array has 1 to 64 elements, as in u8[16]");
	}
	AUTO(near) struct near near = {.wanted = name};
	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		near_offer(&near, known[i]);
	return near_hint(&near, bad(spec, start, end,
				    "unknown type: use u, s or x with 8, 16, 32 or 64, f32, f64, "
				    "char, string, or bBITS@SHIFT/WIDTH"));
}

// The position of the quote that closes the one at start, or of the text's end.
static size_t closing_quote(const char *text, size_t start)
{
	size_t i = start + 1;
	while (text[i] && text[i] != text[start])
		i += text[i] == '\\' && text[i + 1] ? 2 : 1;
	return i;
}

// Whether the blanks at text lie within one expression, as in `a ?? b`.
static bool blanks_are_inside(const char *text)
{
	static const char operators[] = "+-*/%&|^<>=!?:";
	const char *next = text + strspn(text, BLANKS);
	size_t length = strspn(next, operators);
	return *next && (strchr("+-*/%&|^<>!?:", text[-1]) || (length && next[length] == ' '));
}

// Finds where an argument ends, and its last colon that belongs to no `?` and no scope.
static struct error *scan_argument(const struct spec *spec, size_t start, size_t *end,
				   size_t *colon)
{
	const char *text = spec->text;
	size_t depth = 0, questions = 0, opened = start, i = start;
	for (; text[i] && (depth || !strchr(BLANKS, text[i]) || blanks_are_inside(text + i)); i++) {
		if (text[i] == '"' || text[i] == '\'') {
			size_t quote = i;
			i = closing_quote(text, quote);
			if (!text[i])
				return bad(spec, quote, quote, "this quote is never closed");
		} else if (text[i] == '(' || text[i] == '[') {
			opened = depth++ ? opened : i;
		} else if (text[i] == ')' || text[i] == ']') {
			if (!depth--)
				return bad(spec, i, i, "this bracket closes nothing");
		} else if (starts_with(text + i, "::") || starts_with(text + i, "??")) {
			i++;
		} else if (!depth && text[i] == '?') {
			questions++;
		} else if (!depth && text[i] == ':') {
			*colon = questions ? *colon : i;
			questions -= questions > 0;
		}
	}
	*end = i;
	return depth ? bad(spec, opened, opened, "this bracket is never closed") : NULL;
}

// argument = [ NAME "=" ] EXPRESSION [ ":" type ] [ "@user" ]
static struct error *parse_argument(struct spec *spec, size_t *position)
{
	const char *text = spec->text;
	struct spec_argument argument = {0};
	size_t start = *position, colon = 0;
	TRY(scan_argument(spec, start, position, &colon));
	size_t end = *position, name_end = start + identifier_length(text + start);
	if (spec->arguments.count == SPEC_MAX_ARGUMENTS)
		return bad(spec, start, end, "a probe has at most 128 arguments");
	if (name_end > start && text[name_end] == '=' && text[name_end + 1] != '=') {
		argument.name = copy(spec, start, name_end);
		start = name_end + 1;
	}
	bool in_user = ends_with(copy(spec, start, end), "@user");
	end -= in_user ? strlen("@user") : 0;
	if (colon) {
		TRY(parse_type(spec, colon + 1, end, &argument.type));
		end = colon;
	}
	argument.type.in_user |= in_user;
	if (start == end)
		return bad(spec, start, end, "an expression is missing here");
	argument.expression = copy(spec, start, end);
	argument.span = (struct spec_span){start, end - start};
	vec_push(&spec->arguments, argument);
	return NULL;
}

static struct error *spec_init(const char *text, struct spec *ret)
{
	*ret = (struct spec){0};
	if (strlen(text) > SPEC_MAX_LENGTH)
		return error_create(ERROR_USAGE, "a probe is at most %d characters long",
				    SPEC_MAX_LENGTH);
	ret->text = arena_strdup(&ret->arena, text);
	return NULL;
}

static struct error *parse_arguments(struct spec *spec, size_t position)
{
	while (spec->text[position += strspn(spec->text + position, BLANKS)])
		TRY(parse_argument(spec, &position));
	return NULL;
}

struct error *spec_parse_arguments(const char *text, struct spec *ret)
{
	TRY(spec_init(text, ret));
	TRY(parse_arguments(ret, 0));
	return ret->arguments.count ? NULL : bad(ret, 0, 0, "an expression is missing here");
}

struct error *spec_parse(const char *text, struct spec *ret)
{
	TRY(spec_init(text, ret));
	size_t position = strspn(text, BLANKS);
	parse_event(ret, &position);
	size_t start = position;
	TRY(parse_place(ret, &position));
	ret->place_span = (struct spec_span){start, position - start};
	if (text[position] && !strchr(BLANKS, text[position]))
		return bad(ret, position, position + strcspn(text + position, BLANKS),
			   ret->kind == SPEC_EVENT
				   ? "a marker or tracepoint is one place, and takes no suffix"
				   : "only one of :LINE, +OFFSET, %return and ;PATTERN can follow");
	return parse_arguments(ret, position);
}

void spec_drop(struct spec *spec)
{
	vec_drop(&spec->arguments);
	arena_drop(&spec->arena);
}
