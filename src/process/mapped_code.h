// process/mapped_code.h: an executable mapping, as /proc, the kernel's events or a recording tell
// it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { BUILD_ID_MAX_BYTES = 32 };
#define VDSO_NAME "[vdso]"
#define KERNEL_MAPPING "[kernel.kallsyms]" // the start of its path, in a recording

// What is unknown is 0 or empty.
struct mapped_code {
	uint64_t start, end, offset;
	uint64_t device, inode, generation;
	const char *path;
	uint64_t mapped_ns;			   // by the monotonic clock
	char build_id[BUILD_ID_MAX_BYTES * 2 + 1]; // in hex
};

bool mapped_code_is_anonymous(const struct mapped_code *code); // by its path
char *mapped_code_path(const struct mapped_code *code); // without " (deleted)"; the caller frees it
// A file that is built again often gets its old inode number, but not its generation.
bool mapped_code_has_inode(const struct mapped_code *code, int fd);
