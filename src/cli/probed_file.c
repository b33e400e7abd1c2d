#include "cli/probed_file.h"

#include "arch/host.h"
#include "base/util.h"

#include <glob.h>

#define LIBRARY_FOLDERS \
	"{/usr/local/lib,{/usr,}/lib/" HOST_MACHINE "-linux-gnu,{/usr,}/lib64,/usr/lib}"

static char *find_on_path(const char *name)
{
	AUTO(heap) char *folders = xstrdup(getenv("PATH") ?: "");
	for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
		AUTO(heap) char *path = xasprintf("%s/%s", folder, name);
		if (*folder && access(path, X_OK) == 0)
			return TAKE(path);
	}
	return NULL;
}

static char *find_library(const char *name)
{
	AUTO(heap) char *pattern = xasprintf(LIBRARY_FOLDERS "/%s{.so.[0-9]*,.[0-9]*,.so,}", name);
	glob_t found;
	char *path =
		glob(pattern, GLOB_BRACE, NULL, &found) == 0 ? xstrdup(found.gl_pathv[0]) : NULL;
	globfree(&found);
	return path;
}

static struct error *open_named(const char *name, struct object **ret)
{
	AUTO(heap) char *found = NULL;
	if (!strchr(name, '/') && access(name, F_OK) != 0)
		found = starts_with(name, "lib") ? find_library(name) : find_on_path(name);
	// Debug files are looked for beside the file itself, not beside a link to it.
	AUTO(heap) char *real = realpath(found ?: name, NULL);
	return object_open(HOST_ROOT, real ?: name, ret);
}

struct error *probed_file_open(struct probed_file *file)
{
	struct probe_binary *binary = &file->binary;
	TRY(file->name ? open_named(file->name, &binary->object)
		       : object_open_kernel(&binary->object));
	binary->cache = file->cache = cache_open();
	cache_attach(file->cache, binary->object);
	binary->in_kernel = file->in_kernel || object_is_kernel_image(binary->object);
	return NULL;
}

void probed_file_drop(struct probed_file *file)
{
	if (file->cache) {
		fflush(stdout); // the answer need not wait for the cache
		cache_store_debuginfo(file->cache, file->binary.object, file->binary.info);
		cache_store(file->cache, file->binary.object);
	}
	probe_binary_drop(&file->binary);
	object_destroy(file->binary.object);
	cache_destroy(file->cache);
}
