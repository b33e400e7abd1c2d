// probe/trace/render.h: hits, their values and their stacks, as text or as JSON.
#pragma once

#include "base/buffer.h"
#include "probe/trace/hit.h"
#include "profile/formats/format.h"

struct render_style {
	bool json;
	struct write_options stacks;
};

// Appends the first `count` columns with their names: `a=1 b="x"`, or the inside of a JSON object.
void render_columns(const struct live_point *live, size_t count, struct fetch_output *output,
		    bool json, struct buffer *out);

// Appends a stack. Text has an indented line for each frame, innermost first. JSON has a list, in
// the order of a folded stack.
void render_stack(const struct profile *profile, struct profile_entry stack,
		  const struct render_style *style, struct buffer *out);

// Appends a member of a JSON object, if there are other labels than the common ones.
void render_labels(const struct labels *labels, struct buffer *out);

void render_duration(uint64_t ns, struct buffer *out); // "1.250 ms"

// The sizes of text's columns. They only grow.
struct hit_layout {
	uint64_t start_ns;
	int label_width;
	bool has_heading;
	const char *labels; // of the next hit, from render_labels(); may be NULL
};

void render_heading(struct hit_layout *layout, struct buffer *out);
// Appends a line. `stack` is from render_stack(), or NULL where none was asked for.
void render_hit(const struct live_point *live, const struct hit_record *record, size_t size,
		const char *stack, bool json, struct hit_layout *layout, struct buffer *out);
