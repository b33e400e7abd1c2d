// profile/labels.h: a sample's labels by their keys, as --where and --group-by name them.
#pragma once

#include "base/buffer.h"
#include "profile/profile.h"

#define LABEL_KERNEL_THREAD "kernel_thread" // the kernel's name, where the runtime has another

extern const char *const thread_state_names[]; // by enum thread_state, then NULL

struct label_text {
	char digits[12];
};

// Whether it is one of the fields of struct labels.
bool label_key_is_common(const char *key);
// "" if there is none. The result may lie in `room`, which only pid and tid need.
const char *labels_value(const struct labels *labels, const char *key, struct label_text *room);
// Appends the keys that some stack has a value for: those of every source first, then the others.
void profile_label_keys(const struct profile *profile, struct string_list *out);
// Warns if no stack has that key, and lists those that there are.
void profile_check_key(const struct profile *profile, const char *key);
// Appends "[KEY=VALUE]", and returns false instead if there is no value.
bool labels_put_group(const struct labels *labels, const char *key, struct buffer *out);
