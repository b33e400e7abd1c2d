// cli/interrupts.h: counts Ctrl-C, SIGTERM and SIGHUP, so that a command can finish its output.
#pragma once

// From now on they are counted, and interrupt system calls.
void interrupts_catch(void);
int interrupts_seen(void);
// For other threads: readable from the first of them on. 0 if it could not be made.
int interrupts_fd(void);
