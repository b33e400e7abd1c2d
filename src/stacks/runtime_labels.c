#include "stacks/runtime_labels.h"

#include "base/notice.h"
#include "base/text.h"
#include "base/util.h"
#include "profile/labels.h"

#define OTEL_PREFIX "otel."

// False if the key is one too many.
static bool bound(struct label_values *values, struct label *label)
{
	uint64_t key = hash_string(label->key);
	uint64_t pair = hash_bytes(label->value, strlen(label->value), key);
	if (map_find(&values->seen, pair))
		return true;
	if (values->counts.count == MAX_LABEL_KEYS && !map_find(&values->counts, key)) {
		notice(NOTICE_WARNING, "labels have more than %d keys; the rest are left out",
		       MAX_LABEL_KEYS);
		return false;
	}
	uint64_t *count = &map_slot(&values->counts, key, NULL)->number;
	if (*count < MAX_LABEL_VALUES) {
		++*count;
		map_slot(&values->seen, pair, NULL);
		return true;
	}
	if ((*count)++ == MAX_LABEL_VALUES)
		notice(NOTICE_WARNING,
		       "the label '%s' has more than %d values; the rest count as other",
		       label->key, MAX_LABEL_VALUES);
	label->value = "other";
	return true;
}

// A target cannot say that it is in another container.
static bool is_taken(const struct labels *labels, const char *key)
{
	for (size_t i = 0; i < labels->other_count; i++)
		if (streq(labels->others[i].key, key))
			return true;
	return label_key_is_common(key);
}

void runtime_labels_add(struct label_values *values, const struct process *process,
			struct label_list *given, struct labels *labels)
{
	size_t kept = 0;
	vec_for_each(label, given) {
		uint64_t number;
		if (process && starts_with(label->key, OTEL_PREFIX) &&
		    text_to_number(label->key + strlen(OTEL_PREFIX), UINT8_MAX, &number))
			label->key =
				otel_keys_find(&values->otel_keys, process, number) ?: label->key;
		bool is_id = streq(label->key, "task_id");
		if (values->names_tasks && labels->state == STATE_SUSPENDED &&
		    (is_id || streq(label->key, "task"))) {
			labels->thread = label->value;
		} else if (streq(label->key, "thread")) {
			const char *kernels = labels->thread ?: "";
			labels->thread = label->value;
			if (!streq(kernels, label->value))
				given->items[kept++] = (struct label){LABEL_KERNEL_THREAD, kernels};
		} else if (!is_id && !is_taken(labels, label->key) && bound(values, label)) {
			given->items[kept++] = *label;
		}
	}
	given->count = kept;
	vec_append(given, labels->others, labels->other_count);
	labels->others = given->items;
	labels->other_count = given->count;
}

void label_values_drop(struct label_values *values)
{
	map_drop(&values->counts);
	map_drop(&values->seen);
	otel_keys_drop(&values->otel_keys);
}
