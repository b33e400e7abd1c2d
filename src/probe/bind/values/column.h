// probe/bind/values/column.h: compiles one argument of a probe, at one place.
#pragma once

#include "probe/bind/probe.h"
#include "probe/bind/values/argument.h"

// Each leaves ret->name set even if it fails. The strings and enums go in `probe`.
MUST_USE struct error *column_of_value(struct probe_scope *scope, const struct written *written,
				       struct probe *probe, struct column *ret);
MUST_USE struct error *column_of_bucket(struct probe_scope *scope, const struct written *written,
					struct probe *probe, struct column *ret);
// Puts out a fine bucket, or the mark of what cannot be read; and then the value, or 0.
MUST_USE struct error *column_of_measure(struct probe_scope *scope, const struct written *written,
					 struct probe *probe, struct column *ret);
MUST_USE struct error *column_of_condition(struct probe_scope *scope, const struct written *written,
					   struct probe *probe, struct column *ret);

// What stands in where those fail: a value that is unavailable, or a condition that is false.
void column_of_nothing(bool is_condition, struct column *column);
