// symbolize [--root FOLDER] FILE: names the addresses on standard input, for tests.
//
// Each answer is a line of tab-separated fields: function, file and line for each frame, outermost
// first. The words `id`, `store` and `find NAME` stand for other questions. It uses the cache.
#include "binary/symbols/symbolize.h"
#include "base/notice.h"
#include "base/util.h"
#include "binary/symbols/symbols.h"
#include "cache/cache.h"

#include <fcntl.h>
#include <inttypes.h>

static void show_notice(enum notice_level level, const char *message)
{
	if (level != NOTICE_PROGRESS)
		fprintf(stderr, "%s\n", message);
}

static void print_frames(struct object *object, uint64_t address)
{
	AUTO(source_frames) struct source_frames found = {0};
	object_symbolize(object, address, &found);
	vec_for_each(frame, &found.frames)
		printf("%s\t%s\t%u\t", frame->function ?: "??", frame->file ?: "??", frame->line);
}

static void print_parts(struct object *object, const char *name)
{
	AUTO(vec) struct symbol_list parts = {0};
	object_find_function(object, name, &parts);
	vec_for_each(part, &parts)
		printf("%s\t", part->name);
}

static struct error *store(struct cache *cache, struct object *object)
{
	AUTO(unwind_table) struct unwind_table *table = NULL;
	TRY(cache_unwind_table(cache, object, &table));
	cache_store(cache, object);
	return NULL;
}

static struct error *answer_all(int root_fd, const char *path)
{
	AUTO(cache) struct cache *cache = cache_open();
	AUTO(object) struct object *object = NULL;
	TRY(object_open(root_fd, path, &object));
	cache_attach(cache, object);
	cache_await_debuginfo(cache, object);
	AUTO(heap) char *line = NULL;
	for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;) {
		line[strcspn(line, "\n")] = '\0';
		if (streq(line, "id"))
			fputs(object_id(object), stdout);
		else if (streq(line, "store"))
			TRY(store(cache, object));
		else if (starts_with(line, "find "))
			print_parts(object, line + strlen("find "));
		else
			print_frames(object, strtoull(line, NULL, 16));
		putchar('\n');
		fflush(stdout);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	notice_set_sink(show_notice);
	AUTO(fd) int root_fd = argc == 4 ? open(argv[2], O_PATH | O_CLOEXEC) : HOST_ROOT;
	AUTO(error) struct error *err = answer_all(root_fd, argv[argc - 1]);
	if (err)
		fprintf(stderr, "%s\n", err->message);
	return err != NULL;
}
