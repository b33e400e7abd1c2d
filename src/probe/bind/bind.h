// probe/bind/bind.h: from a spec and a file to a probe.
#pragma once

#include "probe/bind/probe.h"
#include "probe/bind/probe_binary.h"
#include "probe/bind/spec.h"

// What `trace` asks of every probe, beside its arguments. A zeroed one asks nothing.
struct probe_query {
	const char *filter;	  // --if, or NULL
	struct spec keys;	  // the arguments of --count-by
	struct spec bucket;	  // the one argument of --hist, --stats or --weight, or none
	bool keeps_value;	  // for --stats and --weight, which need the exact value
	const struct spec *since; // the probe from which the others' $duration counts, or NULL
};

// An expression that means nothing at some of the spec's places is unavailable there, with a
// warning. One that means nothing at any is an error. Drop *ret in either case.
MUST_USE struct error *probe_bind(struct probe_binary *binary, const struct spec *spec,
				  const struct probe_query *query, struct probe *ret);
