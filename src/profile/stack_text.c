#include "profile/stack_text.h"

#include "base/text.h"
#include "profile/app_view.h"
#include "profile/frame_labels.h"
#include "profile/tree.h"

static void take_line(struct stack_text *text, struct buffer *line)
{
	vec_push(&text->frames, arena_strdup(&text->arena, buffer_text(line)));
	buffer_truncate(line, 0);
}

struct stack_text stack_text_of(const struct profile *profile, struct profile_entry stack,
				const struct write_options *options, bool script_lines)
{
	const char *incomplete = profile_labels_at(profile, stack.labels)->incomplete;
	AUTO(vec) struct id_vec frames = {0};
	AUTO(profile) struct profile *viewed = NULL;
	AUTO(frame_labels) struct frame_labels labels = {0};
	if (options->view == VIEW_APP) {
		viewed = profile_create_like(profile);
		stack_in_app_view(profile, stack, viewed, &frames);
		labels = frame_labels_for(viewed, options);
	} else {
		profile_path_frames(profile, stack.path, &frames);
	}
	struct stack_text text = {0};
	AUTO(buffer) struct buffer line = {0};
	vec_for_each(id, &frames) {
		const struct frame *frame = profile_frame_at(viewed ?: profile, *id);
		if (!view_shows(options->view, frame))
			continue;
		frame_labels_put(&labels, frame,
				 options->lines || (script_lines && frame->kind >= FRAME_SCRIPT),
				 &line);
		buffer_puts(&line, write_is_brief(options) ? "" : entity_suffixes[frame->kind]);
		take_line(&text, &line);
	}
	if (*incomplete) {
		buffer_puts(&line, INCOMPLETE_PREFIX);
		text_put_printable(&line, incomplete, strlen(incomplete));
		buffer_putc(&line, ']');
		take_line(&text, &line);
	}
	return text;
}

void stack_text_drop(struct stack_text *text)
{
	vec_drop(&text->frames);
	arena_drop(&text->arena);
}
