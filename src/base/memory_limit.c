#include "base/memory_limit.h"

#include "base/file.h"
#include "base/util.h"

#include <malloc.h>
#include <mntent.h>

enum { MAX_FILE_SIZE = 64 << 10, NOTABLE_GROWTH = 2 << 20 };
#define NO_LIMIT (1ULL << 60) // for no limit, version 1 writes a number above this

static const struct cgroup_version {
	const char *type, *mount_option, *line; // the last is in /proc/self/cgroup
	const char *limit, *usage, *cached, *unreclaimable;
} versions[] = {
	{"cgroup", "memory", ":memory:", "memory.limit_in_bytes", "memory.usage_in_bytes",
	 "\ntotal_cache ", "\ntotal_shmem "},
	{"cgroup2", NULL, "0::", "memory.max", "memory.current", "\nfile ", "\nshmem "},
};

static struct {
	const struct cgroup_version *version;
	char *folder;
	uint64_t bytes, own_after_giving;
} limit = {.bytes = NO_LIMIT};

// The number after `key` in a file, or 0.
static uint64_t read_number(const char *folder, const char *name, const char *key)
{
	AUTO(heap) char *path = xasprintf("%s/%s", folder, name);
	AUTO(buffer) struct buffer text = {0};
	error_destroy(file_read(path, MAX_FILE_SIZE, &text));
	const char *at = strstr(buffer_text(&text), key);
	return at ? strtoull(at + strlen(key), NULL, 10) : 0;
}

// In a container, the mount may show only the last part of the path. Folders that are not there
// have no limit.
static void find_under(const struct cgroup_version *version, const char *mount, const char *own)
{
	AUTO(heap) char *folder = xasprintf("%s%.*s/", mount, (int)strcspn(own, "\n"), own);
	for (char *last; (last = strrchr(folder + strlen(mount), '/'));) {
		*last = '\0';
		uint64_t bytes = read_number(folder, version->limit, "");
		if (!bytes || bytes >= limit.bytes)
			continue;
		free(limit.folder);
		limit.folder = xstrdup(folder);
		limit.version = version;
		limit.bytes = bytes;
	}
}

void memory_limit_find(void)
{
	AUTO(buffer) struct buffer own = {0};
	error_destroy(file_read("/proc/self/cgroup", MAX_FILE_SIZE, &own));
	AUTO(stdio) FILE *mounts = fopen("/proc/self/mounts", "re");
	for (struct mntent *mount; mounts && (mount = getmntent(mounts));) {
		for (size_t i = 0; i < ARRAY_SIZE(versions); i++) {
			const struct cgroup_version *version = &versions[i];
			const char *line = strstr(buffer_text(&own), version->line);
			if (line && streq(mount->mnt_type, version->type) &&
			    (!version->mount_option || hasmntopt(mount, version->mount_option)))
				find_under(version, mount->mnt_dir, line + strlen(version->line));
		}
	}
}

bool memory_is_limited(void)
{
	return limit.folder;
}

uint64_t memory_headroom(void)
{
	if (!limit.folder)
		return NO_LIMIT;
	uint64_t used = read_number(limit.folder, limit.version->usage, "") +
			read_number(limit.folder, "memory.stat", limit.version->unreclaimable);
	uint64_t allowed =
		limit.bytes + read_number(limit.folder, "memory.stat", limit.version->cached);
	return allowed - MIN(used, allowed);
}

static uint64_t own_bytes(void)
{
	return read_number("/proc/self", "status", "\nRssAnon:") << 10;
}

bool memory_is_short(void)
{
	if (!limit.folder)
		return false;
	uint64_t own = own_bytes();
	limit.own_after_giving = MIN(limit.own_after_giving, own);
	return own > limit.own_after_giving + NOTABLE_GROWTH && memory_headroom() < limit.bytes / 2;
}

void memory_give_back(void)
{
	malloc_trim(0);
	limit.own_after_giving = limit.folder ? own_bytes() : 0;
}
