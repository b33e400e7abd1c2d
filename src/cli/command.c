#include "cli/command.h"

#include "base/buffer.h"
#include "base/near.h"
#include "base/text.h"
#include "base/util.h"

enum { MAX_DURATION_SECONDS = 1000000000 };

static struct error *unknown_option(const struct option_reader *reader, const char *word)
{
	if (!starts_with(word, "--"))
		return error_create(ERROR_USAGE, "unknown option '-%c'", optopt);
	AUTO(heap) char *name = xstrndup(word, strcspn(word, "="));
	AUTO(near) struct near near = {.wanted = name};
	for (const struct option *option = reader->long_options; option->name; option++) {
		AUTO(heap) char *spelling = xasprintf("--%s", option->name);
		if (streq(spelling, name))
			return error_create(ERROR_USAGE, "%s takes no value", name);
		near_offer(&near, spelling);
	}
	return near_hint(&near, error_create(ERROR_USAGE, "unknown option '%s'", name));
}

int option_next(struct option_reader *reader)
{
	if (!reader->started)
		optind = 0;
	reader->started = true;
	int index = MAX(optind, 1);
	AUTO(heap) char *letters = xasprintf("-:%s", reader->short_options);
	int option = getopt_long(reader->argc, reader->argv, letters, reader->long_options, NULL);
	if (option == '?')
		reader->error = unknown_option(reader, reader->argv[index]);
	else if (option == ':')
		reader->error = error_create(ERROR_USAGE, "%s needs a value", reader->argv[index]);
	else if (option == OPTIONS_END && index < reader->argc)
		reader->rest = reader->argv + index + 1;
	return reader->error ? OPTIONS_END : option;
}

struct error *option_number(const char *name, const char *text, uint64_t least, uint64_t most,
			    uint64_t *ret)
{
	const char *digits = text;
	while (digits[0] == '0' && digits[1] && digits[1] != 'x')
		digits++; // 099 is not octal
	if (!text_to_number(digits, most, ret) || *ret < least)
		return error_create(ERROR_USAGE,
				    "%s takes a whole number from %lu to %lu, not '%s'", name,
				    least, most, text);
	return NULL;
}

struct error *option_ids(const char *name, const char *text, struct option_ids *ret)
{
	static const char separators[] = ", \t\r\n";
	AUTO(heap) char *copy = xstrdup(text);
	char *rest, *word = strtok_r(copy, separators, &rest);
	if (!word)
		return error_create(ERROR_USAGE, "%s got an empty list of ids", name);
	for (; word; word = strtok_r(NULL, separators, &rest)) {
		uint64_t id;
		TRY(option_number(name, word, 1, INT32_MAX, &id));
		vec_push(ret, (int32_t)id);
	}
	return NULL;
}

struct error *option_seconds(const char *name, const char *text, double *ret)
{
	static const struct {
		const char *suffix;
		double seconds;
	} units[] = {{"", 1}, {"s", 1}, {"ms", 0.001}, {"m", 60}, {"h", 3600}};
	char *end;
	double number = strtod(text, &end);
	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		*ret = number * units[i].seconds;
		if (streq(end, units[i].suffix) && *ret > 0 && *ret < MAX_DURATION_SECONDS)
			return NULL;
	}
	return error_create(ERROR_USAGE, "%s takes a number of seconds above 0, not '%s'", name,
			    text);
}

struct error *option_choice(const char *name, const char *text, const char *const *choices,
			    int *ret)
{
	AUTO(buffer) struct buffer list = {0};
	for (int i = 0; choices[i]; i++) {
		if (streq(text, choices[i])) {
			*ret = i;
			return NULL;
		}
		buffer_printf(&list, "%s%s",
			      i == 0	       ? ""
			      : choices[i + 1] ? ", "
					       : " or ",
			      choices[i]);
	}
	return error_create(ERROR_USAGE, "%s takes %s, not '%s'", name, buffer_text(&list), text);
}
