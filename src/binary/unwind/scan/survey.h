// binary/unwind/scan/survey.h: what is known of each byte of the code that has no CFI.
//
// One sweep from end to end finds the places that instructions name. Data among the code adds a few
// false marks, so a mark suggests a guess and proves nothing.
#pragma once

#include "binary/unwind/scan.h"

enum code_mark {
	CODE_JUMPED_TO = 1 << 0,
	CODE_ENTRY = 1 << 1,	 // it is called, or is a function's symbol
	CODE_MENTIONED = 1 << 2, // its address is taken, or it has a label
	CODE_SETTLED = 1 << 3,	 // it has its rule
	CODE_BLOCK = 1 << 4,	 // a settled block starts here
	CODE_CALLED = 1 << 5,
	CODE_NAMED = CODE_JUMPED_TO | CODE_ENTRY | CODE_MENTIONED,
};

struct code_byte {
	uint8_t marks;
	uint8_t inert_length; // of the instruction here, if it does nothing to the frame; else 0
};

struct survey {
	struct code_list gaps;
	VEC(struct code_byte *) bytes; // for each gap
	struct map never_return;       // its keys are callees
	size_t size;		       // of them all
};

// Leaves out what lies beyond its limit.
void survey_init(struct survey *survey, const struct code_list *gaps,
		 const struct scan_hints *hints);
void survey_drop(struct survey *survey);

// The address is in the gap, which is one of the survey's.
static inline struct code_byte *survey_byte(const struct survey *survey, const struct code *gap,
					    uint64_t address)
{
	return survey->bytes.items[gap - survey->gaps.items] + (address - gap->address);
}

// The first address from this one on that is named or is no padding. It may be the gap's end.
uint64_t survey_skip_padding(const struct survey *survey, const struct code *gap, uint64_t address);
