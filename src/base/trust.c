#include "base/trust.h"

#include "base/alloc.h"
#include "base/util.h"

#include <errno.h>
#include <libgen.h>

static bool has_trusted_owner(const struct stat *status)
{
	return status->st_uid == 0 || status->st_uid == geteuid();
}

bool status_is_trusted(const struct stat *status)
{
	return has_trusted_owner(status) && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

static struct error *check_step(const char *path)
{
	struct stat status;
	if (lstat(path, &status) < 0)
		return errno == ENOENT ? NULL : error_from_errno(errno, "cannot look at %s", path);
	bool is_sticky = S_ISDIR(status.st_mode) && (status.st_mode & S_ISVTX);
	if (S_ISLNK(status.st_mode) || is_sticky ? !has_trusted_owner(&status)
						 : !status_is_trusted(&status))
		return error_create(ERROR_PERMISSION, "another user can write to %s", path);
	if (!S_ISLNK(status.st_mode))
		return NULL;
	AUTO(heap) char *real = realpath(path, NULL);
	return real ? path_check_trusted(real) : error_from_errno(errno, "cannot follow %s", path);
}

struct error *path_check_trusted(const char *path)
{
	AUTO(heap) char *here = *path == '/' ? xstrdup("") : getcwd(NULL, 0);
	if (!here)
		return error_from_errno(errno, "cannot find the current folder");
	AUTO(heap) char *whole = xasprintf("%s/%s", here, path + strspn(path, "/"));
	for (char *step = whole;; step = dirname(step)) {
		TRY(check_step(step));
		if (!step[strspn(step, "/")])
			return NULL;
	}
}
