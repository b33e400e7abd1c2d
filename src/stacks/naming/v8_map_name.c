#include "stacks/naming/v8_map_name.h"

#include "base/text.h"
#include "base/util.h"

static bool cut_number(char *text, uint32_t *ret)
{
	char *colon = strrchr(text, ':');
	if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")])
		return false;
	*ret = (uint32_t)strtoul(colon + 1, NULL, 10);
	*colon = '\0';
	return true;
}

void v8_map_name_split(char *text, struct frame *frame)
{
	static const char *const kinds[] = {
		"JS:", "LazyCompile:", "Function:", "Script:", "Eval:", "InterpretedFunction:"};
	size_t kind = 0;
	while (kind < ARRAY_SIZE(kinds) && !starts_with(text, kinds[kind]))
		kind++;
	if (kind == ARRAY_SIZE(kinds))
		return;
	char *name = text + strlen(kinds[kind]);
	name += strspn(name, "*~^+'");
	char *file = strstr(name, " /") ?: strrchr(name, ' ');
	if (file && cut_number(file, &frame->first_line)) {
		cut_number(file, &frame->first_line); // the other was the column
		*file = '\0';
		frame->file = file + 1;
	}
	frame->name = *name ? name : "(anonymous)";
}
