#include "process/launch/php_settings.h"

#include "base/file.h"
#include "base/util.h"
#include "process/procfs.h"

#include <dirent.h>
#include <libgen.h>

// The deepest is /etc/php/8.2/fpm/conf.d/10-opcache.ini.
enum { MAX_DEPTH = 4, MAX_ENTRIES = 20000, MAX_FILE_SIZE = 1 << 20 };

struct ini_search {
	const char *setting;
	int root, entries;
};

static bool has_word(const struct buffer *words, const char *start)
{
	for (size_t at = 0; at < words->size; at += strlen(words->data + at) + 1)
		if (starts_with(words->data + at, start))
			return true;
	return false;
}

static bool file_turns_on(const struct ini_search *search, const char *path)
{
	AUTO(fd) int fd = -1;
	AUTO(buffer) struct buffer text = {0};
	AUTO(error)
	struct error *err = file_open_regular(search->root, path, &fd)
				    ?: file_read_fd(fd, path, MAX_FILE_SIZE, &text);
	if (err)
		return err->kind != ERROR_NOT_FOUND;
	for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
		line += strspn(line, " \t");
		if (!starts_with(line, search->setting))
			continue;
		const char *value = line + strlen(search->setting);
		value += strspn(value, " \t=\"'");
		if (!strchr("0fFnN", *value) && strncasecmp(value, "off", strlen("off")) != 0)
			return true;
	}
	return false;
}

static bool folder_turns_on(struct ini_search *search, const char *path, int depth)
{
	AUTO(dir) DIR *folder = file_open_folder(search->root, path);
	bool is_on = false;
	for (struct dirent *entry; folder && !is_on && (entry = readdir(folder));) {
		if (*entry->d_name == '.' || (!depth && !starts_with(entry->d_name, "php")))
			continue;
		AUTO(heap) char *inner = xasprintf("%s/%s", path, entry->d_name);
		if (++search->entries > MAX_ENTRIES)
			is_on = true;
		else if (ends_with(inner, ".ini"))
			is_on = file_turns_on(search, inner);
		else if (depth < MAX_DEPTH && entry->d_type != DT_REG)
			is_on = folder_turns_on(search, inner, depth + 1);
	}
	return is_on;
}

bool php_setting_may_be_on(const char *setting, pid_t pid, const char *program,
			   const struct buffer *words, const struct buffer *environment)
{
	AUTO(fd) int root = procfs_open_root(pid);
	if (root < 0 || has_word(words, "-c") || has_word(words, "--php-ini") ||
	    has_word(environment, "PHPRC=") || has_word(environment, "PHP_INI_SCAN_DIR="))
		return true;
	struct ini_search search = {setting, root};
	AUTO(heap) char *copy = xstrdup(program);
	const char *prefixes[] = {"", "/usr/local", dirname(dirname(copy))};
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		AUTO(heap) char *etc = xasprintf("%s/etc", prefixes[i]);
		AUTO(heap) char *lib = xasprintf("%s/lib", prefixes[i]);
		if (folder_turns_on(&search, etc, 0) || folder_turns_on(&search, lib, 0))
			return true;
	}
	return false;
}
