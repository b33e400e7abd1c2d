// lang/syntax/lexer.h: splits a recipe or an expression into tokens, one at a time.
#pragma once

#include "base/alloc.h"
#include "lang/syntax/source.h"

#include <stdbool.h>

enum token_kind {
	TOKEN_END,
	TOKEN_NAME,   // with any leading $, and C++ scopes
	TOKEN_NUMBER, // character constants too
	TOKEN_STRING,
	TOKEN_PUNCTUATION,
	TOKEN_BAD,
};

struct token {
	enum token_kind kind;
	struct span span;
	uint64_t number;
	bool is_unsigned, is_decimal; // of a number, as is `longs`: how many L follow it
	uint8_t longs;
	const char *problem; // what is wrong with a TOKEN_BAD
};

// The first token at or after `position`, within `text`.
struct token token_at(struct span text, uint32_t position);
bool token_is(const struct token *token, const char *spelling);
// A name as written, or a string without its quotes and escapes.
const char *token_text(const struct token *token, struct arena *arena);
