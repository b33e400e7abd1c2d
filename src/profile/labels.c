#include "profile/labels.h"

#include "base/notice.h"
#include "base/text.h"
#include "base/util.h"

#include <stdio.h>

const char *const thread_state_names[] = {"on-cpu", "off-cpu", "runnable", "suspended", NULL};
static const char *const common_keys[] = {"comm",   "pid",   "tid",	  "thread",
					  "cgroup", "state", "incomplete"};

bool label_key_is_common(const char *key)
{
	for (size_t i = 0; i < ARRAY_SIZE(common_keys); i++)
		if (streq(key, common_keys[i]))
			return true;
	return false;
}

static const char *number_text(uint32_t number, struct label_text *room)
{
	snprintf(room->digits, sizeof(room->digits), "%u", number);
	return number ? room->digits : "";
}

const char *labels_value(const struct labels *labels, const char *key, struct label_text *room)
{
	if (streq(key, "comm"))
		return labels->comm;
	if (streq(key, "pid") || streq(key, "tid"))
		return number_text(*key == 'p' ? labels->pid : labels->tid, room);
	if (streq(key, "thread"))
		return *labels->thread ? labels->thread : labels->comm;
	if (streq(key, "cgroup"))
		return labels->cgroup;
	if (streq(key, "state"))
		return thread_state_names[labels->state];
	if (streq(key, "incomplete"))
		return labels->incomplete;
	for (size_t i = 0; i < labels->other_count; i++)
		if (streq(key, labels->others[i].key))
			return labels->others[i].value;
	return "";
}

void profile_label_keys(const struct profile *profile, struct string_list *out)
{
	size_t count = profile->labels.values.count;
	struct label_text room;
	for (size_t i = 0; i < ARRAY_SIZE(common_keys); i++) {
		uint32_t id = 0;
		while (id < count &&
		       !*labels_value(profile_labels_at(profile, id), common_keys[i], &room))
			id++;
		if (id < count)
			vec_push(out, common_keys[i]);
	}
	AUTO(map) struct map seen = {0};
	for (uint32_t id = 0; id < count; id++) {
		const struct labels *labels = profile_labels_at(profile, id);
		for (size_t i = 0; i < labels->other_count; i++) {
			bool is_new;
			map_slot(&seen, (uintptr_t)labels->others[i].key, &is_new);
			if (is_new)
				vec_push(out, labels->others[i].key);
		}
	}
}

void profile_check_key(const struct profile *profile, const char *key)
{
	AUTO(vec) struct string_list keys = {0};
	AUTO(buffer) struct buffer known = {0};
	profile_label_keys(profile, &keys);
	vec_for_each(each, &keys) {
		if (streq(*each, key))
			return;
		buffer_printf(&known, "%s%s", known.size ? ", " : "", *each);
	}
	if (profile->total)
		notice(NOTICE_WARNING, "no sample has the label '%s'; they have %s", key,
		       buffer_text(&known));
}

bool labels_put_group(const struct labels *labels, const char *key, struct buffer *out)
{
	struct label_text room;
	const char *value = labels_value(labels, key, &room);
	if (!*value)
		return false;
	AUTO(heap) char *text = xasprintf("[%s=%s]", key, value);
	text_put_printable(out, text, strlen(text));
	return true;
}
