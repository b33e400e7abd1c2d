#include "base/error.h"

#include "base/alloc.h"

#include <errno.h>
#include <string.h>
#include <sys/resource.h>

static enum error_kind kind_of_errno(int errno_value)
{
	switch (errno_value) {
	case ENOENT:
	case ESRCH:
		return ERROR_NOT_FOUND;
	case EPERM:
	case EACCES:
		return ERROR_PERMISSION;
	case ENOSYS:
	case EOPNOTSUPP:
		return ERROR_UNSUPPORTED;
	default:
		return ERROR_FAILED;
	}
}

static struct error *with_message(struct error *err, char *message)
{
	free(err->message);
	err->message = message;
	return err;
}

struct error *error_create(enum error_kind kind, const char *format, ...)
{
	struct error *err = NEW(struct error);
	err->kind = kind;
	return with_message(err, FORMATTED(format));
}

struct error *error_from_errno(int errno_value, const char *format, ...)
{
	AUTO(heap) char *what = FORMATTED(format);
	struct error *err =
		error_create(kind_of_errno(errno_value), "%s: %s", what, strerror(errno_value));
	err->errno_value = errno_value;
	struct rlimit limit;
	if (errno_value == EMFILE && getrlimit(RLIMIT_NOFILE, &limit) == 0)
		return error_hint(
			err,
			"truestack may have only %llu descriptors: raise that with 'ulimit -n'",
			(unsigned long long)limit.rlim_cur);
	return err;
}

struct error *error_wrap(struct error *err, const char *format, ...)
{
	AUTO(heap) char *context = FORMATTED(format);
	return with_message(err, xasprintf("%s: %s", context, err->message));
}

struct error *error_hint(struct error *err, const char *format, ...)
{
	AUTO(heap) char *hint = FORMATTED(format);
	return with_message(err, xasprintf("%s\n  %s", err->message, hint));
}

void error_destroy(struct error *err)
{
	if (err)
		free(err->message);
	free(err);
}
