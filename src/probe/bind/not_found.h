// probe/bind/not_found.h: what to tell the user when a spec names nothing.
#pragma once

#include "probe/bind/probe_binary.h"
#include "probe/bind/spec.h"

// Names that the spec might have meant.
void probe_sites_offer(struct probe_binary *binary, const struct spec *spec, struct near *near);
// "no function ... in WHERE", with a caret and the near matches.
NEW_ERROR struct error *probe_sites_not_found(const struct spec *spec, const char *where,
					      const struct near *near);
