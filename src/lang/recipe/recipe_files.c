#include "base/file.h"
#include "base/near.h"
#include "base/util.h"
#include "lang/recipe/recipe.h"

struct error *recipe_files_parse(struct recipe_files *files, struct source source, bool is_builtin,
				 const struct recipe_file **ret)
{
	struct recipe_file *file = ARENA_NEW(&files->arena, struct recipe_file);
	*file = (struct recipe_file){source, .is_builtin = is_builtin};
	TRY(parse_file(&files->arena, &file->source, &file->first));
	*ret = file;
	return NULL;
}

struct error *recipe_files_read(struct recipe_files *files, const char *path,
				const struct recipe_file **ret)
{
	AUTO(buffer) struct buffer text = {0};
	TRY(file_read(path, SYNTAX_MAX_BYTES, &text));
	struct source source = {arena_strdup(&files->arena, path),
				arena_memdup(&files->arena, buffer_text(&text), text.size + 1),
				text.size};
	return recipe_files_parse(files, source, false, ret);
}

static const struct source *builtin_file(const char *name)
{
	for (const struct source *file = builtin_recipe_files; file->name; file++)
		if (streq(file->name, name))
			return file;
	return NULL;
}

static char *path_beside(const char *neighbour, const char *name)
{
	int folder = name[0] == '/' ? 0 : (int)(path_basename(neighbour) - neighbour);
	return xasprintf("%.*s%s", folder, neighbour, name);
}

static struct error *read_included(struct recipe_files *files, const struct recipe_file *from,
				   const struct node *include, const char *path,
				   const struct recipe_file **ret)
{
	if (!from->is_builtin && access(path, F_OK) == 0) {
		AUTO(fd) int fd = -1;
		struct error *err = file_open_regular(HOST_ROOT, path, &fd);
		return err ? span_locate(include->span, err) : recipe_files_read(files, path, ret);
	}
	const struct source *builtin =
		(from->is_builtin ? builtin_file(path) : NULL) ?: builtin_file(include->name);
	if (builtin)
		return recipe_files_parse(files, *builtin, true, ret);
	AUTO(near) struct near near = {.wanted = include->name};
	for (const struct source *file = builtin_recipe_files; file->name; file++)
		near_offer(&near, file->name);
	return near_hint(&near, span_error(include->span, "there is no file %s", path));
}

struct error *recipe_files_include(struct recipe_files *files, const struct recipe_file *from,
				   const struct node *include, const struct recipe_file **ret)
{
	AUTO(heap) char *path = path_beside(from->source.name, include->name);
	uint64_t key = hash_bytes(path, strlen(path), from->is_builtin);
	const struct recipe_file *file = map_pointer(&files->included, key);
	if (!file) {
		TRY(read_included(files, from, include, path, &file));
		map_slot(&files->included, key, NULL)->pointer = (void *)file;
	}
	*ret = file;
	return NULL;
}

void recipe_files_drop(struct recipe_files *files)
{
	map_drop(&files->included);
	arena_drop(&files->arena);
}
