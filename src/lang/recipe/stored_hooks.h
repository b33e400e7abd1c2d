// lang/recipe/stored_hooks.h: hooks as bytes, for a cache entry. The form is the same on every
// host.
#pragma once

#include "base/buffer.h"
#include "lang/recipe/hook.h"

struct object;

void stored_hooks_write(const struct hook *hooks, size_t count, struct buffer *out);
// The bytes are not trusted. With an object, the hooks have to lie in its code.
// The caller drops *out even after a failure.
MUST_USE struct error *stored_hooks_read(const struct object *object, const void *data, size_t size,
					 struct hook_list *out);
MUST_USE struct error *stored_hooks_check(const struct object *object, const void *data,
					  size_t size);
