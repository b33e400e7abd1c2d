// profile/formats/readers.h: the reader of each format. Others use read.h.
#pragma once

#include "base/buffer.h"
#include "profile/formats/read.h"
#include "profile/formats/text_lines.h"

enum { READ_MAX_PATHS = 50000000 }; // nodes of the call tree, and so frames of one stack

// Each reader fills an empty profile of plain counts. One of text may replace it instead.
MUST_USE struct error *pprof_read(const void *data, size_t size, const char *sample_type,
				  struct profile *profile);

typedef bool text_recogniser(struct line_reader lines);
typedef struct error *text_reader(struct line_reader *lines, const struct read_options *options,
				  struct profile **profile);

text_recogniser bpftrace_recognises, folded_recognises, go_profile_recognises,
	go_traceback_recognises, perf_script_recognises, systemtap_recognises;
text_reader bpftrace_read, folded_read, go_profile_read, go_traceback_read, perf_script_read,
	systemtap_read;
