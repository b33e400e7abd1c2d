// profile/stack_text.h: one stack as a list of texts, for dump and trace.
#pragma once

#include "profile/formats/format.h"

struct stack_text {
	struct string_list frames; // innermost first; last is the mark of an incomplete stack
	struct arena arena;
};

// With `script_lines`, script frames have their lines whatever options->lines says.
struct stack_text stack_text_of(const struct profile *profile, struct profile_entry stack,
				const struct write_options *options, bool script_lines);
void stack_text_drop(struct stack_text *text);
