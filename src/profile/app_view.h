// profile/app_view.h: the stack that the programmer means.
//
//	mixed				app
//	_start
//	__libc_start_main
//	Py_RunMain
//	save (app.py)			save (app.py)
//	PyObject_Vectorcall
//	python3.11+0x4a1b4f		zlib.compress
//	deflate				deflate
//	libz.so.1+0x5d80		[libz.so.1]
//	libz.so.1+0x4f20
//	asm_exc_page_fault		[page fault]
//	handle_mm_fault
//
// Recipes have said which frames are plumbing and what builtins are called: see struct frame. A
// call of the C library is one frame, and so is one of the kernel, and a thread that waits gets a
// last frame that says for what.
#pragma once

#include "profile/profile.h"

#define WAITING_PREFIX "[waiting"

// The same samples, with those stacks. If `new_ids` is not NULL, it is filled by the old id.
NEVER_NULL struct profile *profile_in_app_view(const struct profile *profile, uint32_t *new_ids);
// Replaces *frames with those of one stack in `into`, leaf first.
void stack_in_app_view(const struct profile *profile, struct profile_entry stack,
		       struct profile *into, struct id_vec *frames);

// Whether it is in neither a library, nor a runtime, nor the system.
bool frame_is_own_code(const struct frame *frame);
