// base/path_walk.h: follows a path one step at a time, so that every folder and link is seen.
//
// Each step is opened in the folder before it. What was looked at is therefore what is used,
// whatever is renamed meanwhile.
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <sys/stat.h>

// Sees each step that exists, links before they are followed. `path` is for messages.
typedef struct error *path_visitor(void *context, const char *path, const struct stat *status);

// Where a path leads, once all links are followed.
struct path_place {
	int folder; // the last one that exists
	char *name; // in that folder
	bool exists;
	bool lacks_folder;   // `name` is missing, and the path goes on below it
	bool is_kernel_link; // such as /proc/self/fd/3, which only the kernel can follow
	struct stat status;  // if it exists
};

// *ret starts zeroed. Drop it whether this fails or not.
MUST_USE struct error *path_walk(const char *path, path_visitor *visit, void *context,
				 struct path_place *ret);
void path_place_drop(struct path_place *place);
