// base/text.h: names from a target stay text, wherever they are shown.
#pragma once

#include "base/buffer.h"

#include <stdbool.h>

// The length of the valid UTF-8 character at text, or 0 if there is none.
size_t utf8_decode(const char *text, size_t size, uint32_t *ret);
void utf8_put(struct buffer *out, uint32_t code_point); // U+FFFD if it is no character

// Appends valid UTF-8 that is safe on a terminal: control characters and invalid bytes
// become \xNN. Applying it twice changes nothing more.
void text_put_printable(struct buffer *out, const char *text, size_t size);

// The same, but in at most `width` characters. The middle is left out, as the ends say more.
void text_put_fitted(struct buffer *out, const char *text, size_t width);

// Appends a quoted JSON string that is also safe inside a <script> element.
// Invalid bytes become the four characters \xNN.
void text_put_json(struct buffer *out, const char *text, size_t size);

// Parses all of text as a number in C notation, up to max.
bool text_to_number(const char *text, uint64_t max, uint64_t *ret);
