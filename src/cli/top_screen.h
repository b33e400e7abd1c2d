// cli/top_screen.h: the terminal while `top` runs: a table of a profile's functions, and its keys.
//
// While it is open, notices show on its last line. They are given again once it is closed.
#pragma once

#include "profile/formats/format.h"

struct top_screen;

// Standard input and output have to be a terminal.
MUST_USE struct error *top_screen_open(const struct write_options *options,
				       struct top_screen **ret);
void top_screen_destroy(struct top_screen *screen); // NULL is fine
DEFINE_DROP(top_screen)

// Takes the profile, and shows it unless the screen is paused.
void top_screen_show(struct top_screen *screen, struct profile *profile);
// Acts on the keys that have been pressed. Returns false to quit.
bool top_screen_take_keys(struct top_screen *screen);
