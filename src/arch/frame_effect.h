// arch/frame_effect.h: one x86 instruction, reduced to what arch/frame_flow.h follows.
#pragma once

#include "arch/frame_flow.h"

#define NO_REGISTER 0xff

enum frame_action {
	ACTION_OTHER,
	ACTION_COPY,	  // destination = source + constant
	ACTION_COPY_PART, // destination = the low part of source
	ACTION_LOAD,	  // destination = memory
	ACTION_STORE,	  // memory = source
	ACTION_PUSH,	  // of source, if there is one
	ACTION_POP,	  // to destination, if there is one
	ACTION_LEAVE,
};

struct frame_effect {
	enum frame_action action;
	uint8_t destination, source;
	uint8_t source_size; // in bytes
	uint8_t base;	     // of its memory operand
	int64_t constant;    // or that operand's displacement
	uint16_t written;    // registers
	uint64_t target;     // of a direct jump or call
};

// Also fills in the step's address, length, kind, and how much memory it reaches.
bool frame_effect_decode(const struct arch *arch, const struct frame_code *code, size_t offset,
			 struct frame_step *step, struct frame_effect *ret);
