// stacks/naming/v8_map_name.h: the form of the names that V8 writes in a perf map.
//
// A function is "JS:*name file:line:column", with a mark for the tier. All tiers are one function.
#pragma once

#include "profile/profile.h"

// If the text has that form, it is cut up, and the frame's name and file point into it.
void v8_map_name_split(char *text, struct frame *frame);
