// cache/open.c: where the cache is, how large it may grow, and whether root can trust it.
#include "cache/internal.h"

#include "base/notice.h"
#include "base/text.h"
#include "base/trust.h"
#include "cache/download.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>

#define DEFAULT_SIZE_LIMIT (512ULL << 20)
// Reading units that this run did not need spares later runs from unpacking the DWARF again.
#define SPARE_TIME_NS (100 * NS_PER_MS)

static char *home_cache_folder(const char *home)
{
	const struct passwd *user = home && *home == '/' ? NULL : getpwuid(geteuid());
	home = user ? user->pw_dir : home;
	return home && *home == '/' ? xasprintf("%s/.cache/truestack", home) : NULL;
}

static char *default_folder(void)
{
	const char *base = getenv("XDG_CACHE_HOME");
	AUTO(heap)
	char *folder = base && *base == '/' ? xasprintf("%s/truestack", base)
					    : home_cache_folder(getenv("HOME"));
	// sudo can leave HOME as it was.
	if (!folder || geteuid() != 0 || succeeded(path_check_trusted(folder)))
		return TAKE(folder);
	char *own = home_cache_folder(NULL);
	if (own && !streq(own, folder))
		notice(NOTICE_INFO, "another user can write to %s, so the cache is %s", folder,
		       own);
	return own;
}

static struct error *check_trusted(const char *folder)
{
	struct stat status;
	TRY(path_check_trusted(folder));
	if (stat(folder, &status) == 0 && !status_is_trusted(&status))
		return error_create(ERROR_PERMISSION, "another user can write to %s", folder);
	return NULL;
}

static struct error *find_dirs(struct cache *cache)
{
	const char *chosen = getenv("TRUESTACK_CACHE_DIR");
	AUTO(heap) char *folder = chosen && *chosen ? xstrdup(chosen) : default_folder();
	if (!folder)
		return error_create(ERROR_FAILED, "there is no home folder for the cache");
	cache->added = (struct cache_dir){xasprintf("%s/added", folder), true};
	cache->automatic = (struct cache_dir){xasprintf("%s/automatic", folder)};
	if (faccessat(AT_FDCWD, folder, X_OK, AT_EACCESS) < 0 && errno == EACCES)
		return error_from_errno(errno, "cannot use the cache in %s", folder);
	const char *paths[] = {folder, cache->added.path, cache->automatic.path};
	for (size_t i = 0; geteuid() == 0 && i < ARRAY_SIZE(paths); i++) {
		struct error *err = check_trusted(paths[i]);
		if (err)
			return error_wrap(err, "root does not use the cache in %s", folder);
	}
	return NULL;
}

static uint64_t size_limit(void)
{
	static const char units[] = "KMG";
	const char *text = getenv("TRUESTACK_CACHE_SIZE");
	if (!text || !*text)
		return DEFAULT_SIZE_LIMIT;
	const char *unit = strchr(units, text[strlen(text) - 1]);
	unsigned shift = unit ? 10 * (unit - units + 1) : 0;
	AUTO(heap) char *digits = xstrndup(text, strlen(text) - (unit != NULL));
	uint64_t number;
	if (text_to_number(digits, INT64_MAX >> shift, &number))
		return number << shift;
	notice(NOTICE_WARNING, "ignoring TRUESTACK_CACHE_SIZE=%s: it is not a size like 200M",
	       text);
	return DEFAULT_SIZE_LIMIT;
}

struct cache *cache_open(void)
{
	struct cache *cache = NEW(struct cache);
	cache->size_limit = size_limit();
	cache->spare_ns = SPARE_TIME_NS;
	cache->downloads = downloads_create();
	cache->unusable = find_dirs(cache);
	if (cache->unusable)
		cache->unusable = error_hint(
			cache->unusable, "set TRUESTACK_CACHE_DIR to a folder that is yours alone");
	return cache;
}

void cache_destroy(struct cache *cache)
{
	if (!cache)
		return;
	downloads_destroy(cache->downloads);
	error_destroy(cache->unusable);
	free(cache->added.path);
	free(cache->automatic.path);
	free(cache);
}
