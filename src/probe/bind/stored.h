// probe/bind/stored.h: a bound probe as bytes, which the cache carries to hosts that lack the
// debuginfo.
//
// The bytes may come from a bundle, so all of them are checked before any is used.
#pragma once

#include "probe/bind/probe.h"
#include "probe/bind/probe_binary.h"
#include "probe/bind/spec.h"

// Binds the spec, and gives the result to the object as an attachment.
MUST_USE struct error *stored_probe_add(struct object *object, const char *spec);
// For an object that may have no bytes: all but the check for instruction boundaries.
MUST_USE struct error *stored_probe_check(const struct object *object, const void *data,
					  size_t size);

bool stored_probe_exists(struct object *object, const struct spec *spec);
// Drop *ret even if this fails.
MUST_USE struct error *stored_probe_load(struct probe_binary *binary, const struct spec *spec,
					 struct probe *ret);

// Whether a 16-bit counter can be there, in the file's writable data.
bool semaphore_is_valid(const struct object *object, uint64_t address);
