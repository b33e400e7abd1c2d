// process/files/code_move.h: programs that replace their own code with a copy, mostly to have it on
// huge pages.
//
// A uprobe's breakpoint is copied with the code. The kernel knows it only in the file's own pages,
// so in the copy it kills the program with SIGTRAP. No event comes in time to prevent that. So
// such programs have to be known beforehand, by the calls that they make.
#pragma once

#include "binary/elf/object.h"

#include <sys/types.h>

// Whether the file has code that maps memory over existing addresses and makes it executable.
bool code_move_is_possible(struct object *object);
// Some do that only on request. `words` is a command line, with a NUL after each word, and
// `environment` the same.
bool code_move_is_declined(struct object *object, pid_t pid, const struct buffer *words,
			   const struct buffer *environment);

// Whether the process has a copy of the file's instruction at that address. If it may have been
// made while that was probed, a breakpoint in it is taken out.
bool code_move_clean_copy(pid_t tid, struct object *object, uint64_t address, uint64_t bias,
			  bool was_probed);
