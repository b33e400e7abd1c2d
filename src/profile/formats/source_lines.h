// profile/formats/source_lines.h: the source around a profile's lines, for the page.
//
// A profile's paths come from its target, which can name any file. So a file is read only if
// everyone may read it, or it belongs to the person who asks.
#pragma once

#include "profile/profile.h"

#include <stdio.h>

// Writes JSON: {"app.py": {"12": "def main():", ...}, ...}
void source_lines_write(const struct profile *profile, FILE *out);
