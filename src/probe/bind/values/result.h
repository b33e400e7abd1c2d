// probe/bind/values/result.h: what $retval is, at the return of one function.
#pragma once

#include "probe/bind/probe_site.h"

struct call_result {
	struct variable variable; // it has no location if there is a problem
	const char *problem;	  // why it cannot be read, or NULL
	const struct type *list;  // in Go, the struct of all results, even if there is only one
};

// Its type is void if the function returns nothing.
const struct call_result *call_result_find(struct probe_binary *binary,
					   const struct probe_site *site, bool is_go,
					   struct arena *arena);
// One of Go's named results, or NULL.
const struct variable *call_result_named(const struct call_result *result, const char *name,
					 struct arena *arena);
