// process/files/moved_code.h: a file's code that a process has copied to anonymous pages at the
// same address, mostly to have it on huge pages. Node.js, PHP's opcache and BOLT's -hugify do so.
//
// The kernel then no longer says which file it is. The address suggests one, and the bytes confirm
// it.
#pragma once

#include "process/address_space.h"

// Gives the anonymous mapping at `start` to the file whose code it holds, if that is the process's
// program or still has other code mapped. Returns the new mapping, or NULL.
const struct mapping *moved_code_adopt(struct modules *modules, pid_t pid,
				       struct address_space *space, uint64_t start);
// The same for every anonymous mapping.
void moved_code_adopt_all(struct modules *modules, pid_t pid, struct address_space *space);
