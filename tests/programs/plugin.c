// A library whose frames differ with -DNAME and -DPADDING, so that one build's unwind table or
// symbols give wrong stacks for another.
#include "spin.h"

#ifndef PADDING
#define PADDING 8
#endif

SEPARATE void NAME(const char *label, double seconds)
{
	volatile char padding[PADDING];
	padding[0] = 0;
	spin(seconds);
	padding[0] = *label;
}

void plugin_run(const char *label, double seconds)
{
	NAME(label, seconds);
	STAY();
}
