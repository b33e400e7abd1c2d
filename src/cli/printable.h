// cli/printable.h: text from a target or a file, made safe for the terminal.
#pragma once

#include "base/buffer.h"

// Appends the lines of a text with `joint` between them, and nothing after the last.
void printable_put_lines(struct buffer *out, const char *text, const char *joint);
// Prints one line to standard output. A newline inside it is escaped.
void printable_print(const char *text, size_t size);
