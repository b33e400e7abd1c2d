#include "lang/syntax/lexer.h"

#include "base/util.h"

#include <ctype.h>

struct scanner {
	const char *text;
	uint32_t pos, end;
};

// Longer ones first.
static const char *const long_punctuation[] = {
	"<<=", ">>=", "->", "++", "--", "<<", ">>", "<=", ">=", "==", "!=",
	"&&",  "||",  "??", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=",
};

static int peek(const struct scanner *s, uint32_t ahead)
{
	return ahead < s->end - s->pos ? (unsigned char)s->text[s->pos + ahead] : -1;
}

static bool skip(struct scanner *s, const char *text)
{
	if (peek(s, 0) != (unsigned char)text[0])
		return false;
	size_t length = strlen(text);
	if (length > s->end - s->pos || memcmp(s->text + s->pos, text, length) != 0)
		return false;
	s->pos += length;
	return true;
}

// False at a comment that does not end.
static bool skip_blanks(struct scanner *s)
{
	for (;;) {
		int c = peek(s, 0);
		if (isspace(c)) {
			s->pos++;
		} else if (c == '/' && skip(s, "//")) {
			while (s->pos < s->end && peek(s, 0) != '\n' && peek(s, 0) != '\r')
				s->pos++;
		} else if (c == '/' && peek(s, 1) == '*') {
			const char *close =
				memmem(s->text + s->pos + 2, s->end - s->pos - 2, "*/", 2);
			if (!close)
				return false;
			s->pos = close + 2 - s->text;
		} else if (c < 0x80 || !skip(s, "\xef\xbb\xbf")) {
			return true;
		}
	}
}

static bool starts_name(int c)
{
	return isalpha(c) || c == '_' || c == '$' || c >= 0x80;
}

static void scan_name(struct scanner *s)
{
	for (;;) {
		while (starts_name(peek(s, 0)) || isdigit(peek(s, 0)))
			s->pos++;
		if (!starts_name(peek(s, 2)) || !skip(s, "::"))
			return;
	}
}

static unsigned digit_value(int c)
{
	return isdigit(c) ? c - '0' : isxdigit(c) ? tolower(c) - 'a' + 10 : 16;
}

static const char *scan_number(struct scanner *s, struct token *token)
{
	unsigned base = skip(s, "0x") || skip(s, "0X") ? 16 : skip(s, "0b") ? 2 : 10;
	if (base == 10 && peek(s, 0) == '0')
		base = 8;
	uint32_t first = s->pos;
	bool overflow = false;
	for (; digit_value(peek(s, 0)) < base; s->pos++) {
		overflow |= __builtin_mul_overflow(token->number, base, &token->number);
		overflow |= __builtin_add_overflow(token->number, digit_value(peek(s, 0)),
						   &token->number);
	}
	bool is_malformed = s->pos == first;
	token->is_decimal = base == 10;
	for (; isalnum(peek(s, 0)) || peek(s, 0) == '_'; s->pos++) {
		int c = tolower(peek(s, 0));
		if (c == 'u' && !token->is_unsigned)
			token->is_unsigned = true;
		else if (c == 'l' && token->longs < 2)
			token->longs++;
		else
			is_malformed = true;
	}
	return is_malformed ? "this is not a number"
	       : overflow   ? "this number does not fit in 64 bits"
			    : NULL;
}

// One character of a string, or -1 for a bad escape.
static int scan_character(struct scanner *s)
{
	static const char letters[] = "abfnrtv\\'\"?", meanings[] = "\a\b\f\n\r\t\v\\'\"?";
	if (!skip(s, "\\"))
		return (unsigned char)s->text[s->pos++];
	const char *letter = peek(s, 0) > 0 ? strchr(letters, peek(s, 0)) : NULL;
	if (letter) {
		s->pos++;
		return meanings[letter - letters];
	}
	unsigned base = skip(s, "x") ? 16 : 8, value = 0, digits = 0;
	for (; digits < (base == 16 ? 2 : 3) && digit_value(peek(s, 0)) < base; digits++, s->pos++)
		value = value * base + digit_value(peek(s, 0));
	return digits && value <= UINT8_MAX ? (int)value : -1;
}

static const char *scan_quoted(struct scanner *s, struct token *token)
{
	int quote = (unsigned char)s->text[s->pos++];
	size_t length = 0;
	for (; peek(s, 0) != quote; length++) {
		if (peek(s, 0) < 0 || peek(s, 0) == '\n')
			return "this quote is never closed";
		int c = scan_character(s);
		if (c < 0)
			return "this has an unknown escape";
		if (!c && quote == '"')
			return "a string cannot hold a NUL";
		token->number = extend_bits(c, 8, true);
	}
	s->pos++;
	return quote == '\'' && length != 1 ? "single quotes hold one character; text needs \""
					    : NULL;
}

static const char *scan_punctuation(struct scanner *s)
{
	bool may_be_long = peek(s, 1) > 0 && strchr("<>=+-&|?", peek(s, 1));
	for (size_t i = 0; may_be_long && i < ARRAY_SIZE(long_punctuation); i++)
		if (skip(s, long_punctuation[i]))
			return NULL;
	char c = s->text[s->pos++];
	if (c == '#')
		return "there is no preprocessor; comments start with //";
	return c && strchr("(){}[],;:.?@+-*/%&|^~!<>=", c) ? NULL : "this character has no meaning";
}

struct token token_at(struct span text, uint32_t position)
{
	struct scanner s = {text.source->text, position, text.end};
	bool comments_end = skip_blanks(&s);
	struct token token = {TOKEN_END, {text.source, s.pos}};
	int c = peek(&s, 0);
	if (!comments_end) {
		token.problem = "this comment is never closed";
		s.pos += 2;
	} else if (starts_name(c)) {
		token.kind = TOKEN_NAME;
		scan_name(&s);
	} else if (isdigit(c)) {
		token.kind = TOKEN_NUMBER;
		token.problem = scan_number(&s, &token);
	} else if (c == '"' || c == '\'') {
		token.kind = c == '"' ? TOKEN_STRING : TOKEN_NUMBER;
		token.problem = scan_quoted(&s, &token);
	} else if (c >= 0) {
		token.kind = TOKEN_PUNCTUATION;
		token.problem = scan_punctuation(&s);
	}
	if (token.problem)
		token.kind = TOKEN_BAD;
	token.span.end = s.pos;
	return token;
}

bool token_is(const struct token *token, const char *spelling)
{
	const char *text = token->span.source->text + token->span.start;
	size_t length = token->span.end - token->span.start;
	return (token->kind == TOKEN_NAME || token->kind == TOKEN_PUNCTUATION) &&
	       text[0] == spelling[0] && strlen(spelling) == length &&
	       !memcmp(text, spelling, length);
}

const char *token_text(const struct token *token, struct arena *arena)
{
	struct span span = token->span;
	if (token->kind != TOKEN_STRING)
		return arena_strndup(arena, span.source->text + span.start, span.end - span.start);
	struct scanner s = {span.source->text, span.start + 1, span.end - 1};
	char *text = arena_alloc(arena, span.end - span.start);
	for (char *next = text; s.pos < s.end;)
		*next++ = (char)scan_character(&s);
	return text;
}
