#include "profile/frame_labels.h"

#include "base/text.h"
#include "base/util.h"

#include <ctype.h>

#define SEVERAL UINT64_MAX

// Whether the file's name already ends in a line number.
static bool frame_file_has_line(const struct frame *frame)
{
	const char *colon = frame->file ? strrchr(frame->file, ':') : NULL;
	return colon && isdigit((unsigned char)colon[1]) &&
	       !colon[1 + strspn(colon + 1, "0123456789")];
}

// Remembers the one variant that a key has been seen with, or SEVERAL.
static void note_variant(struct map *variants, uint64_t key, uint64_t variant)
{
	bool is_new;
	union map_value *known = map_slot(variants, key, &is_new);
	known->number = is_new || known->number == variant ? variant : SEVERAL;
}

static bool has_several(const struct map *variants, uint64_t key)
{
	const union map_value *known = map_find(variants, key);
	return known && known->number == SEVERAL;
}

// A native function's overloads differ in their parameters, and a script's in their first line.
static uint64_t variant_of(const struct frame_labels *labels, const struct frame *frame)
{
	if (frame->kind < FRAME_SCRIPT)
		return frame->signature && *frame->signature ? hash_string(frame->signature) : 0;
	return labels->parts_scripts ? frame->first_line : 0;
}

static uint64_t function_key(const struct frame *frame)
{
	return hash_string(frame->name) +
	       (frame->kind < FRAME_SCRIPT ? 0 : 31 * hash_string(frame->file));
}

static bool frame_is_overloaded(const struct frame_labels *labels, const struct frame *frame)
{
	return variant_of(labels, frame) && has_several(&labels->overloaded, function_key(frame));
}

// The start of the last part of the path that lies before `end`.
static const char *part_before(const char *path, const char *end)
{
	const char *slash = end > path ? memrchr(path, '/', (size_t)(end - 1 - path)) : NULL;
	return slash ? slash + 1 : path;
}

static void note_endings(struct map *endings, const char *path)
{
	uint64_t whole = hash_string(path);
	for (const char *at = strchr(path, '\0'); at > path;) {
		at = part_before(path, at);
		note_variant(endings, hash_string(at), whole);
	}
}

// A library's file keeps its folder too, which is mostly the name of its package.
static size_t short_path_start(const struct map *endings, const struct frame *frame)
{
	const char *path = frame->file, *at = part_before(path, strchr(path, '\0'));
	if (frame->role == ROLE_LIBRARY)
		at = part_before(path, at);
	while (at > path && has_several(endings, hash_string(at)))
		at = part_before(path, at);
	return *path == '[' || *path == '<' ? 0 : (size_t)(at - path); // such as <stdin>
}

static void shorten_paths(struct frame_labels *labels, const struct profile *const *profiles)
{
	AUTO(map) struct map endings = {0}, seen = {0};
	AUTO(vec) VEC(const struct frame *) files = {0};
	for (; *profiles; profiles++) {
		for (uint32_t i = 0; i < (*profiles)->frames.values.count; i++) {
			const struct frame *frame = profile_frame_at(*profiles, i);
			bool is_new;
			map_slot(&seen, (uintptr_t)frame->file, &is_new);
			if (is_new)
				note_endings(&endings, (*vec_push(&files, frame))->file);
		}
	}
	vec_for_each(frame, &files)
		map_slot(&labels->path_starts, hash_string((*frame)->file), NULL)->number =
			short_path_start(&endings, *frame);
}

struct frame_labels frame_labels_for(const struct profile *profile,
				     const struct write_options *options)
{
	// Against a base, a function that has moved in its file is still the same.
	struct frame_labels labels = {.parts_scripts = options->view == VIEW_APP && !options->base};
	const struct profile *const profiles[] = {profile, options->base, NULL};
	for (const struct profile *const *each = profiles; *each; each++) {
		for (uint32_t i = 0; i < (*each)->frames.values.count; i++) {
			const struct frame *frame = profile_frame_at(*each, i);
			uint64_t variant = variant_of(&labels, frame);
			if (variant)
				note_variant(&labels.overloaded, function_key(frame), variant);
		}
	}
	if (write_is_brief(options))
		shorten_paths(&labels, profiles);
	return labels;
}

void frame_labels_drop(struct frame_labels *labels)
{
	map_drop(&labels->overloaded);
	map_drop(&labels->path_starts);
}

static const char *frame_short_path(const struct frame_labels *labels, const struct frame *frame)
{
	const char *path = frame->file ?: "";
	const union map_value *start = labels->path_starts.count
					       ? map_find(&labels->path_starts, hash_string(path))
					       : NULL;
	return path + (start ? MIN(start->number, strlen(path)) : 0);
}

void frame_labels_put(const struct frame_labels *labels, const struct frame *frame, bool with_line,
		      struct buffer *out)
{
	bool is_script = frame->kind >= FRAME_SCRIPT;
	bool is_overloaded = labels->overloaded.count && frame_is_overloaded(labels, frame);
	text_put_printable(out, frame->name, strlen(frame->name));
	if (is_overloaded && !is_script)
		text_put_printable(out, frame->signature, strlen(frame->signature));
	uint32_t line = with_line && frame->line     ? frame->line
			: is_overloaded && is_script ? frame->first_line
						     : 0;
	line = frame_file_has_line(frame) ? 0 : line;
	const char *path = frame_short_path(labels, frame);
	if (!*path || !(is_script || line))
		return;
	buffer_puts(out, " (");
	text_put_printable(out, path, strlen(path));
	if (line)
		buffer_printf(out, ":%u", line);
	buffer_putc(out, ')');
}
