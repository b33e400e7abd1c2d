// profile/frame_labels.h: what a frame is called, which can depend on the others in its profile.
//
// Overloads are told apart only where several appear. For people, a path is cut to what tells it
// from the others: "app.py", but "auth/views.py" beside "shop/views.py".
#pragma once

#include "profile/formats/format.h"

struct frame_labels {
	struct map overloaded;	// by the hash of a name
	struct map path_starts; // by the hash of a path
	bool parts_scripts;	// functions of one name and file, by their first lines
};

// It also looks at options->base.
struct frame_labels frame_labels_for(const struct profile *profile,
				     const struct write_options *options);
void frame_labels_drop(struct frame_labels *labels);

// Appends "name", "name(int)", "name (file)" or "name (file:line)", made printable.
void frame_labels_put(const struct frame_labels *labels, const struct frame *frame, bool with_line,
		      struct buffer *out);
