// profile/advice.h: what would make a profile tell more.
#pragma once

#include "base/buffer.h"
#include "profile/profile.h"

// Appends a line for each thing, the most useful first. The profile is in the app view.
void profile_put_advice(const struct profile *profile, struct buffer *out);
// The line for a target that hardly ran, if this is one.
bool profile_put_idle_advice(const struct profile *profile, struct buffer *out);
