// bpf/read_windows.h: plans one read for the neighbouring members of a struct.
//
// A read of the target's memory costs about as much as copying 200 more bytes. A window holds a
// run of one struct's members and remembers whose they are, so the first load fetches them all.
// For `f->code`, `f->line` and `f->caller` at offsets 8, 24 and 48, that is one read of 48 bytes.
// When f changes, the next load finds that the window is another struct's, and fills it again.
// A window for nearby() holds an aligned stretch of memory instead, and remembers its address.
#pragma once

#include "bpf/fetch_state.h"
#include "lang/fetch/fetch.h"

struct read_windows {
	struct read_window {
		uint32_t type;	    // the loads' detail
		int64_t start, end; // offsets in the struct
		uint32_t at;	    // in the state's window bytes
	} items[FETCH_WINDOWS];
	size_t count;
};

void read_windows_plan(const struct fetch_program *program, struct read_windows *ret);
// NULL if the load is to be a read of its own.
const struct read_window *read_windows_find(const struct read_windows *windows,
					    const struct fetch_insn *load);
