// stream/recorded_kernel.h: the names of the kernel that a recording is of.
//
// A Sysprof capture carries a copy of /proc/kallsyms. perf.data does not, so its kernel has names
// only if it is still running: the same build lies elsewhere after each boot.
#pragma once

#include "binary/symbols/kallsyms.h"
#include "stream/recorded_files.h"

#define KALLSYMS_PATH "/proc/kallsyms"

// A zeroed one knows nothing.
struct recorded_kernel {
	uint64_t text; // where it began; 0 unless it may be the running one
	bool is_checked;
	struct buffer copy; // as far as it has come
	struct kallsyms *symbols;
};

void recorded_kernel_note_mapping(struct recorded_kernel *kernel,
				  const struct recorded_files *files,
				  const struct mapped_code *mapping);
// Takes a piece of any file that the recording carries.
void recorded_kernel_note_file(struct recorded_kernel *kernel, const char *path,
			       struct cursor piece, bool is_last);
// NULL, with one warning, if they are not to be had.
const struct kallsyms *recorded_kernel_symbols(struct recorded_kernel *kernel);
void recorded_kernel_drop(struct recorded_kernel *kernel);
