#include "profile/filter.h"

#include "base/text.h"
#include "base/util.h"
#include "profile/formats/format.h"
#include "profile/labels.h"
#include "profile/merge.h"

#include <fnmatch.h>
#include <regex.h>

struct filter_test {
	enum filter_subject subject;
	regex_t pattern;
	const char *glob; // of a label, whose key is the text
	char text[];
};

static bool is_about_frames(const struct filter_test *test)
{
	return test->subject == FILTER_FOCUS || test->subject == FILTER_IGNORE;
}

struct error *filter_add(struct filter *filter, enum filter_subject subject, const char *text)
{
	AUTO(heap) struct filter_test *test = xcalloc(1, sizeof(*test) + strlen(text) + 1);
	test->subject = subject;
	strcpy(test->text, text);
	if (subject == FILTER_LABEL) {
		char *equals = strchr(test->text, '=');
		if (!equals || equals == test->text)
			return error_create(
				ERROR_USAGE,
				"--where takes KEY=GLOB, as in 'thread=worker*', not '%s'", text);
		*equals = '\0';
		test->glob = equals + 1;
	}
	int status =
		is_about_frames(test) ? regcomp(&test->pattern, text, REG_EXTENDED | REG_NOSUB) : 0;
	if (status) {
		char reason[128];
		regerror(status, &test->pattern, reason, sizeof(reason));
		return error_create(ERROR_USAGE, "'%s' is no regular expression: %s", text, reason);
	}
	vec_push(&filter->tests, TAKE(test));
	return NULL;
}

void filter_drop(struct filter *filter)
{
	vec_for_each(test, &filter->tests) {
		if (is_about_frames(*test))
			regfree(&(*test)->pattern);
		free(*test);
	}
	vec_drop(&filter->tests);
}

static bool names_task(const char *text, uint32_t id, const char *name)
{
	uint64_t number;
	return (id && text_to_number(text, UINT32_MAX, &number) && number == id) ||
	       streq(text, name) || fnmatch(text, name, 0) == 0;
}

static bool labels_match(const struct filter_test *test, const struct labels *labels)
{
	struct label_text room;
	switch (test->subject) {
	case FILTER_PROCESS:
		return names_task(test->text, labels->pid, labels->comm);
	case FILTER_THREAD:
		return names_task(test->text, labels->tid, labels_value(labels, "thread", &room)) ||
		       names_task(test->text, 0, labels_value(labels, LABEL_KERNEL_THREAD, &room));
	case FILTER_CGROUP:
		return fnmatch(test->text, labels->cgroup, FNM_LEADING_DIR) == 0;
	case FILTER_STATE:
		return streq(test->text, thread_state_names[labels->state]);
	case FILTER_LABEL:
		return false;
	default:
		return labels->comm_may_be_frame &&
		       !regexec(&test->pattern, labels->comm, 0, NULL, 0);
	}
}

// Only an empty glob fits a label that is not there.
static bool value_matches(const struct filter_test *test, const struct labels *labels)
{
	struct label_text room;
	const char *value = labels_value(labels, test->text, &room);
	return streq(test->glob, value) || (*value && fnmatch(test->glob, value, 0) == 0);
}

static bool passes_each_key(const struct filter *filter, const struct labels *labels)
{
	vec_for_each(test, &filter->tests) {
		bool passes = (*test)->subject != FILTER_LABEL;
		vec_for_each(other, &filter->tests)
			passes =
				passes || ((*other)->glob && streq((*other)->text, (*test)->text) &&
					   value_matches(*other, labels));
		if (!passes)
			return false;
	}
	return true;
}

void filter_check_keys(const struct filter *filter, const struct profile *profile)
{
	vec_for_each(test, &filter->tests)
		if ((*test)->glob)
			profile_check_key(profile, (*test)->text);
}

// The results below are sets of the subjects that matched, a bit for each.
static unsigned match_labels(const struct filter *filter, const struct labels *labels)
{
	unsigned matched = (unsigned)passes_each_key(filter, labels) << FILTER_LABEL;
	vec_for_each(test, &filter->tests)
		matched |= (unsigned)labels_match(*test, labels) << (*test)->subject;
	return matched;
}

static unsigned match_frame(const struct filter *filter, const struct frame *frame)
{
	AUTO(buffer) struct buffer shown = {0};
	format_frame(frame, false, &shown);
	unsigned matched = 0;
	vec_for_each(test, &filter->tests) {
		const regex_t *pattern = &(*test)->pattern;
		if (is_about_frames(*test) && (!regexec(pattern, frame->name, 0, NULL, 0) ||
					       !regexec(pattern, shown.data, 0, NULL, 0)))
			matched |= 1U << (*test)->subject;
	}
	return matched;
}

// By path. The caller frees it.
static uint8_t *match_paths(const struct filter *filter, const struct profile *profile)
{
	AUTO(heap) uint8_t *frames = xcalloc(profile->frames.values.count, 1);
	for (uint32_t i = 0; i < profile->frames.values.count; i++)
		frames[i] = match_frame(filter, profile_frame_at(profile, i));
	uint8_t *paths = xcalloc(profile->paths.count, 1);
	for (size_t i = 0; i < profile->paths.count; i++) {
		struct pair path = profile->paths.items[i];
		paths[i] =
			frames[path.second] | (path.first == PROFILE_ROOT ? 0 : paths[path.first]);
	}
	return paths;
}

void filter_apply(const struct filter *filter, struct profile **profile)
{
	if (!filter->tests.count)
		return;
	unsigned needed = 1U << FILTER_LABEL;
	vec_for_each(test, &filter->tests)
		needed |= (unsigned)((*test)->subject != FILTER_IGNORE) << (*test)->subject;

	AUTO(profile) struct profile *all = *profile;
	AUTO(heap) uint8_t *paths = match_paths(filter, all);
	AUTO(heap) bool *wanted = xcalloc(all->stacks.count, sizeof(bool));
	profile_for_each(entry, all) {
		unsigned matched = match_labels(filter, profile_labels_at(all, entry.labels));
		wanted[entry.id] =
			(matched | (entry.path == PROFILE_ROOT ? 0 : paths[entry.path])) == needed;
	}
	*profile = profile_create_like(all);
	(*profile)->is_partial = true;
	profile_add_all(*profile, all, wanted, 1);
}
