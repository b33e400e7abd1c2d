#include "lang/recipe/known_frames.h"

enum { MAX_BYTES = 4 << 20 };

struct known_run {
	size_t count;
	struct script_frame frames[]; // then their notes, and their text
};

bool known_frames_recall(const struct known_frames *known, uint64_t key,
			 struct script_frame_list *out)
{
	const struct known_run *run = map_pointer(&known->by_key, key);
	if (run)
		vec_append(out, run->frames, run->count);
	return run;
}

void script_frames_point_at(struct script_frame *frames, size_t count, const char *text)
{
	for (size_t i = 0; i < count; i++) {
		if (frames[i].name)
			continue;
		frames[i].name = text;
		frames[i].file = text + strlen(text) + 1;
		text = frames[i].file + strlen(frames[i].file) + 1;
	}
}

void known_frames_add(struct known_frames *known, uint64_t key, const struct script_frame *frames,
		      size_t count, const char *text, size_t text_size)
{
	size_t size = sizeof(struct known_run) + count * (sizeof(*frames) + sizeof(uint32_t));
	struct known_run *run = arena_alloc(&known->arena, size + text_size);
	uint32_t *notes = (uint32_t *)(run->frames + count);
	run->count = count;
	for (size_t i = 0; i < count; i++) {
		run->frames[i] = frames[i];
		run->frames[i].note = &notes[i];
	}
	script_frames_point_at(run->frames, count, memcpy(notes + count, text, text_size));
	map_slot(&known->by_key, key, NULL)->pointer = run;
	known->bytes += size + text_size;
}

void known_frames_trim(struct known_frames *known)
{
	if (known->bytes > MAX_BYTES)
		known_frames_drop(known);
}

void known_frames_drop(struct known_frames *known)
{
	map_drop(&known->by_key);
	arena_drop(&known->arena);
	known->bytes = 0;
}
