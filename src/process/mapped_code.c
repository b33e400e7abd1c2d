#include "process/mapped_code.h"

#include "base/alloc.h"
#include "base/util.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#define DELETED " (deleted)"

bool mapped_code_is_anonymous(const struct mapped_code *code)
{
	static const char *const starts[] = {"//anon", "/dev/zero", "/anon_hugepage", "/SYSV"};
	for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
		if (starts_with(code->path, starts[i]))
			return true;
	return code->path[0] != '/' && !streq(code->path, VDSO_NAME);
}

char *mapped_code_path(const struct mapped_code *code)
{
	return xstrndup(code->path, strlen(code->path) -
					    (ends_with(code->path, DELETED) ? strlen(DELETED) : 0));
}

bool mapped_code_has_inode(const struct mapped_code *code, int fd)
{
	struct stat status;
	long generation = 0;
	// An overlay can put the number of a layer in the upper half.
	if (fstat(fd, &status) < 0 || (uint32_t)status.st_ino != (uint32_t)code->inode)
		return false;
	return !code->generation || ioctl(fd, FS_IOC_GETVERSION, &generation) < 0 ||
	       (uint32_t)generation == (uint32_t)code->generation;
}
