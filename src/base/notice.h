// base/notice.h: things the user should know that do not stop the work.
//
// The command line installs the sink that shows them. Without one they are dropped.
#pragma once

#include "base/error.h"

enum notice_level {
	NOTICE_PROGRESS, // passing: the next notice replaces it, and "" clears it
	NOTICE_INFO,
	NOTICE_WARNING,
};

typedef void notice_sink(enum notice_level level, const char *message);

// Returns the sink that was in place.
notice_sink *notice_set_sink(notice_sink *sink);

// Any thread may call this. A warning whose text was already given is not repeated.
PRINTF_LIKE(2, 3) void notice(enum notice_level level, const char *format, ...);

// Turns an error into a warning. Consumes err; NULL is fine.
void notice_error(struct error *err);
