// lang/recipe/frames.h: binds one `frames` block, or one --frame flag, to a file.
#pragma once

#include "lang/check/binder.h"

// Appends its hooks, which are none if the file lacks its functions. Errors are left in the binder.
void bind_frames(struct binder *b, const struct node *frames, const char *runtime,
		 bool capture_entry, struct hook_list *out);

// advice.c
// Tells the user at which call sites of b->instances a flag's expression cannot be read.
// body is the flag's yield, checked with all of the instances chosen.
void advise_on_calls(struct binder *b, const struct term *body, const char *flag);
// The same for the entry of one instance.
void advise_on_entry(const struct term *body, const struct instance *instance, const char *flag);
// Warns of a parameter or a local that a pausing block reads where it knows that $beyond is true.
void advise_on_beyond(const struct term *body, const char *runtime);
