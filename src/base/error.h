// base/error.h: errors carry a message, and NULL means success.
//
// Each layer adds what only it knows. Only the command line prints.
#pragma once

#include "base/cleanup.h"

enum error_kind {
	ERROR_FAILED,
	ERROR_USAGE, // the command line itself is wrong: exit status 2
	ERROR_NOT_FOUND,
	ERROR_PERMISSION,
	ERROR_UNSUPPORTED,
	ERROR_CORRUPT,
};

struct error {
	enum error_kind kind; // for code
	int errno_value;      // 0 unless a system call failed
	char *message;	      // for people; may have several lines
};

#define NEW_ERROR MUST_USE __attribute__((returns_nonnull))

NEW_ERROR PRINTF_LIKE(2, 3) struct error *error_create(enum error_kind kind, const char *format,
						       ...);
// "MESSAGE: strerror".
NEW_ERROR PRINTF_LIKE(2, 3) struct error *error_from_errno(int errno_value, const char *format,
							   ...);
// "CONTEXT: message". Consumes err.
NEW_ERROR PRINTF_LIKE(2, 3) struct error *error_wrap(struct error *err, const char *format, ...);
// Adds the way out, as a line of its own. Consumes err.
NEW_ERROR PRINTF_LIKE(2, 3) struct error *error_hint(struct error *err, const char *format, ...);
void error_destroy(struct error *err); // NULL is fine
DEFINE_DROP(error)

// Passes a failure on to the caller.
#define TRY(call)                              \
	do {                                   \
		struct error *tried_ = (call); \
		if (tried_)                    \
			return tried_;         \
	} while (0)

// For a call whose failure has a fallback: drops the error.
static inline _Bool succeeded(struct error *err)
{
	_Bool ok = !err;
	error_destroy(err);
	return ok;
}
