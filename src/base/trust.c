#include "base/trust.h"

#include "base/alloc.h"
#include "base/path_walk.h"

#include <errno.h>

static bool has_trusted_owner(const struct stat *status)
{
	return status->st_uid == 0 || status->st_uid == geteuid();
}

bool status_is_trusted(const struct stat *status)
{
	return has_trusted_owner(status) && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

static struct error *check_step(void *unused, const char *path, const struct stat *status)
{
	(void)unused;
	bool is_sticky = S_ISDIR(status->st_mode) && (status->st_mode & S_ISVTX);
	if (S_ISLNK(status->st_mode) || is_sticky ? has_trusted_owner(status)
						  : status_is_trusted(status))
		return NULL;
	return error_create(ERROR_PERMISSION, "another user can write to %s", path);
}

struct error *path_check_trusted(const char *path)
{
	AUTO(heap) char *here = *path == '/' ? xstrdup("") : getcwd(NULL, 0);
	if (!here)
		return error_from_errno(errno, "cannot find the current folder");
	AUTO(heap) char *whole = xasprintf("%s/%s", here, path);
	AUTO(path_place) struct path_place place = {0};
	return path_walk(whole, check_step, NULL, &place);
}
