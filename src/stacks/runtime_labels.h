// stacks/runtime_labels.h: the labels that recipes and --tag give a sample.
//
// A label such as a request's id can have a new value at every sample, and each makes new stacks.
// So a key keeps its first values in a profile, and the rest are "other". Names of threads, and
// those of tasks in a dump, are all kept.
#pragma once

#include "profile/profile.h"
#include "stacks/live/otel_keys.h"

enum { MAX_LABEL_KEYS = 64, MAX_LABEL_VALUES = 2000 };

// A zeroed one has seen none.
struct label_values {
	struct map counts; // by key
	struct map seen;   // by key and value
	struct otel_keys otel_keys;
	bool names_tasks; // a suspended one is a thread, named by its "task" or "task_id" label
};

// Joins `given` with the labels of the stack's source, which then point into it. A "thread" label
// is the runtime's name for the thread. `process` may be NULL.
void runtime_labels_add(struct label_values *values, const struct process *process,
			struct label_list *given, struct labels *labels);
void label_values_drop(struct label_values *values);
