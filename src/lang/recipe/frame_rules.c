#include "lang/recipe/frame_rules.h"

#include "base/util.h"
#include "lang/syntax/syntax.h"

#include <fnmatch.h>

static bool fits(const char *glob, const char *subject, const struct ruled_frame *frame)
{
	if (streq(subject, "file"))
		return (frame->is_script || *frame->file) && fnmatch(glob, frame->file, 0) == 0;
	if (streq(subject, "module"))
		return *frame->module && fnmatch(glob, path_basename(frame->module), 0) == 0;
	return frame->is_script == streq(subject, "script") &&
	       (fnmatch(glob, frame->name, 0) == 0 ||
		(*frame->alias && fnmatch(glob, frame->alias, 0) == 0));
}

const char *frame_rules_find(const struct frame_rules *rules, const char *keyword,
			     const struct ruled_frame *frame)
{
	const char *found = NULL;
	vec_for_each(each, rules) {
		const struct node *rule = *each;
		node_for_each(glob, streq(rule->name, keyword) ? rule->list : NULL) {
			bool is_exception = *glob->name == '!';
			if (fits(glob->name + is_exception, rule->label ?: "", frame))
				found = is_exception ? NULL : rule->a ? rule->a->name : "";
		}
	}
	return found;
}
