// lang/fetch/fetch_abi.h: what a running fetch program is given and what it puts out. Compiled for
// BPF too. The program itself is described in lang/fetch/fetch.h.
#pragma once

#include "arch/registers.h"

// One native frame. Programs get an array of them, innermost first.
struct fetch_frame {
	struct registers registers; // a caller's pc is its return address
	__u64 cfa;		    // 0 if unknown
	__u64 bias;		    // run-time minus link-time addresses of the frame's module
	__u64 pc;		    // link-time pc; in a caller, the return address minus 1
	__u32 module;		    // frames in the same module have the same number
	__u32 depth;		    // in the native stack; the innermost frame is 0
	__u32 site;		    // which programs run here; 0 for none
	__u32 flags;
};

enum fetch_frame_flag {
	// The pc is the next instruction to run, not a return address: the innermost frame, a
	// probe's, or one that a signal interrupted.
	FETCH_FRAME_INTERRUPTED = 1 << 0,
	// Not a frame: it follows the outermost one walked. Programs that are still paused resume
	// here until they end. No register is known, and the CFA is all ones.
	FETCH_FRAME_BEYOND = 1 << 1,
	// Its code is in no file. The bias and the module are those of the program that is asked.
	FETCH_FRAME_GENERATED = 1 << 2,
	// The stack is a copy, and the thread has run on since, so its other memory may have
	// changed.
	FETCH_FRAME_LATE = 1 << 3,
};

struct fetch_thread {
	__u64 pointer;		// the thread pointer: the FS base, or GS in i386 code
	__u64 space;		// differs between address spaces
	__u32 pid, tid;		// in truestack's PID namespace
	__u32 own_pid, own_tid; // as the thread itself knows them
};

// Output is a run of items. Each is followed by its `size` bytes, and by zeros up to a multiple
// of 8.
struct fetch_item {
	__u8 field; // what the value is for: enum fetch_field, or a probe argument's position
	__u8 form;
	__u16 size;
	__u32 detail;
};

enum fetch_form {
	// 8 bytes follow. detail is the compiler's own, such as a float's size or an enum's number.
	FETCH_FORM_UNSIGNED,
	FETCH_FORM_SIGNED,
	FETCH_FORM_HEX,
	FETCH_FORM_FLOAT,
	FETCH_FORM_ENUM,
	FETCH_FORM_UNREAD_TEXT, // the address of a C string whose page was not in memory
	// Nothing follows.
	FETCH_FORM_MARK,    // only the field and detail matter
	FETCH_FORM_LITERAL, // detail indexes the program's strings
	FETCH_FORM_UNAVAILABLE,
	// Text follows, with no terminator. detail is 1 if it was cut at FETCH_MAX_TEXT.
	FETCH_FORM_UTF8,
	FETCH_FORM_LATIN1,
	FETCH_FORM_UCS2,
	FETCH_FORM_UCS4,
	FETCH_FORM_BYTES,
	// An 8-byte key follows. If detail is 1, this is its first sight and the table's bytes come
	// next.
	FETCH_FORM_TABLE,
	FETCH_FORM_DIGITS, // bytes follow, as text does, and are shown in hex
};

// Fields that the code around a program writes. The compiler's own are below these.
enum fetch_host_field {
	// Starts the output of one run. It is an UNSIGNED whose value is the frame's depth, or
	// FETCH_BEYOND_DEPTH, and whose detail is the number that the host gave the program.
	FETCH_FIELD_RUN = 254,
	// Ends the output of a run, unless its outcome is FETCH_DONE: a MARK whose detail is the
	// outcome.
	FETCH_FIELD_OUTCOME = 255,
};
#define FETCH_BEYOND_DEPTH 0xffffffffU

enum fetch_outcome {
	FETCH_DONE,	// at the next frame, start again
	FETCH_PAUSED,	// at the next frame, go on from here
	FETCH_FINISHED, // do not run again in this stack
	FETCH_REJECTED, // a probe's filter said no
	FETCH_FAILED,	// this and those below also finish the program for this stack
	FETCH_OUT_OF_STEPS,
	FETCH_OUT_OF_ROOM,
	// How a step block ends, unless it declines with FETCH_DONE.
	FETCH_STEPPED,
	FETCH_STEPPED_TO_INTERRUPTED, // the caller's pc is no return address
	FETCH_AT_ROOT,
};

#define FETCH_MAX_SLOTS 256
#define FETCH_MAX_TEXT 1024   // bytes in one text item
#define FETCH_MAX_TABLE 32768 // bytes in one table
#define FETCH_MAX_STEPS 32768 // backward jumps, in one stack or probe hit
#define FETCH_MAX_CALLERS 3   // how far out a program may look from its own frame
#define FETCH_MAX_LATER_ARGUMENTS 12
#define FETCH_MAX_REMEMBERED 248 // bytes of items that a function's entry leaves for its frame
