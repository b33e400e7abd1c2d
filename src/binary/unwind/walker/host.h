// binary/unwind/walker/host.h: all that the walker needs from where it runs, in BPF or in user
// space.
//
//	target_read()	any of the thread's memory
//	target_stack()	up to MAX_STACK_PEEK bytes of its stack, in place
//	target_page()	a page of the table of the current frame's code
#pragma once

#include "binary/unwind/rule.h"
#include "binary/unwind/status.h"

#include <stdbool.h>

#define MAX_STACK_PEEK (RULE_MAX_SLOTS * 8)

#ifdef __bpf__
#include "binary/unwind/walker/host_bpf.h"
#else
#include "binary/unwind/walker/host_user.h"
#endif
