// probe/bind/values/argument.h: from the text of a probe's argument to a typed term.
//
// An argument is an expression in C, or one of tracefs's ways to name memory, which perf probe
// passes on. Those are rewritten to C first:
//
//	+8(%di):u32	*(unsigned int *)((unsigned long)(%di) + 8)
#pragma once

#include "probe/bind/values/scope.h"

// An argument, and the spec whose text holds it.
struct written {
	const struct spec *spec;
	struct spec_argument argument;
	// The probe whose named arguments it may use, as an option such as --if can. May be NULL.
	const struct spec *aliases;
};

// The tree is in the scope's arena, and has each alias replaced by what it stands for.
MUST_USE struct error *argument_parse(struct probe_scope *scope, const struct written *written,
				      struct node **ret);
// Binds that tree or a part of it. The debuginfo is opened only if that needs it.
MUST_USE struct error *argument_bind(struct probe_scope *scope, const struct node *node,
				     const struct term **ret);
