// probe/bind/probe_site.h: the sites in a file or the kernel that a spec means.
#pragma once

#include "probe/bind/probe_binary.h"
#include "probe/bind/spec.h"

#define MAX_PLACES 20000

struct probe_site {
	const char *name; // of its function or event
	uint64_t address;
	const struct function *function; // the innermost there; NULL without debuginfo
	bool is_entry; // calls arrive here, with their arguments by the convention
	const struct sdt_note *note;
	const struct tracepoint *tracepoint;
	const char *symbol; // in the kernel
	uint64_t symbol_offset;
};

struct probe_sites {
	VEC(struct probe_site) list;
	struct arena arena;
};
void probe_sites_drop(struct probe_sites *sites);

// Gives at least one site, each of them safe to probe. ERROR_NOT_FOUND if the name matches
// nothing.
MUST_USE struct error *probe_sites_find(struct probe_binary *binary, const struct spec *spec,
					struct probe_sites *out);

// By symbols and notes alone, which is cheap enough to ask of every library of a process.
bool probe_sites_seem_present(struct probe_binary *binary, const struct spec *spec);
