// profile/formats/perf_script_line.h: one line of `perf script`, under any list of fields.
//
// The fields come in a fixed order, and any may be missing:
//
//	comm  pid/tid  [cpu]  misc  time:  period  event:  trace  addr  ip sym+off (dso)
//
// A comm can hold spaces, digits and colons. So the line is read outwards from the time or the
// event, and where neither is there, numbers are told apart by the widths that perf pads them to.
#pragma once

#include "profile/formats/text_lines.h"

// "11b4 work+0x2c (/usr/bin/app)"
struct script_frame {
	uint64_t address;
	struct text_slice symbol, file; // either may be empty
	bool is_inlined;
};

struct script_sample {
	struct text_slice comm, event;
	uint32_t pid, tid;
	uint64_t time_ns, period;
	bool has_id, has_time, has_frame;
	struct script_frame frame; // of a sample without a call chain
};

// Both take a line with its indentation.
struct script_sample script_sample_parse(struct text_slice line);
// False unless it starts with an address. *is_indented is set if that is as in a call chain.
bool script_frame_parse(struct text_slice line, struct script_frame *ret, bool *is_indented);
