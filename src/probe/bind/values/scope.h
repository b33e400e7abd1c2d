// probe/bind/values/scope.h: what names mean at one site of a probe.
//
// Beside the variables there, these are SDT arguments, a tracepoint's fields, $retval, $duration
// and $comm.
#pragma once

#include "lang/expression.h"
#include "probe/bind/probe.h"
#include "probe/bind/probe_site.h"
#include "probe/bind/values/sdt_argument.h"

// With a number after it, the name of that slot. No user can write it.
#define SCOPE_SLOT_NAME "$slot "

// It points into itself, so it cannot be moved.
struct probe_scope {
	struct probe_binary *binary;
	const struct probe_site *site;
	struct arena *arena;
	bool is_return, is_go, ends_span;
	struct sdt_arguments marker;
	struct expression_site context;
	const struct columns *bound; // if set, arguments from the cache, which can be used by name
	const struct call_result *result; // found on first use
	size_t room; // for instructions, before the columns make a BPF program that is too long
	bool gave_warning; // since this was last cleared, a name was used that cannot be read
};

void probe_scope_init(struct probe_scope *scope, struct probe_binary *binary,
		      const struct probe_site *site, bool is_return, struct arena *arena);

// The registers in which a call's arguments arrive.
size_t probe_scope_argument_registers(const struct probe_scope *scope, const uint8_t **ret);

// Ends the program, and makes it depend on nothing but registers, memory, the load bias and the
// thread pointer. in_user makes its last read one of the process's memory.
MUST_USE struct error *probe_scope_finish(struct probe_scope *scope, struct emitter *emitter,
					  bool in_user, struct fetch_program *ret);
