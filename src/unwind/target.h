// unwind/target.h: all that the walker needs from where it runs, in BPF or in user space.
//
//	target_read()	any of the thread's memory
//	target_stack()	up to STACK_PEEK_MOST bytes of its stack, in place
//	target_page()	a page of the table of the code at hand
#pragma once

#include "unwind/rule.h"
#include "unwind/status.h"

#include <stdbool.h>

#define STACK_PEEK_MOST (RULE_MOST_SLOTS * 8)

#ifdef __bpf__
#include "unwind/target_bpf.h"
#else
#include "unwind/target_user.h"
#endif
