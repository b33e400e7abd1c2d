#include "profile/formats/format.h"

#include "base/text.h"
#include "base/util.h"
#include "profile/formats/writers.h"
#include "profile/weight.h"

#include <strings.h>

static const struct format formats[] = {
	{"folded", ".folded", .compares = true, .write = folded_write},
	{"pprof", ".pb.gz", .binary = true, .write = pprof_write},
	{"svg", ".svg", .compares = true, .is_for_people = true, .write = svg_write},
	{"html", ".html", .compares = true, .is_for_people = true, .write = html_write},
	{"speedscope", ".speedscope.json", .write = speedscope_write},
	{"firefox", ".firefox.json", .write = firefox_write},
	{"txt", ".txt", .compares = true, .is_for_people = true, .write = text_write},
};

static bool format_fits(const struct format *format, const char *name, const char *path)
{
	if (name)
		return strcasecmp(name, format->name) == 0 ||
		       strcasecmp(name + (*name == '.'), format->suffix + 1) == 0;
	size_t length = strlen(path), tail = strlen(format->suffix);
	return length >= tail && strcasecmp(path + length - tail, format->suffix) == 0;
}

struct error *format_find(const char *name, const char *path, const struct format **ret)
{
	if (!name && (streq(path, "-") || streq(path, "/dev/stdout") || streq(path, "/dev/null")))
		name = "folded";
	AUTO(buffer) struct buffer known = {0};
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (format_fits(&formats[i], name, path)) {
			*ret = &formats[i];
			return NULL;
		}
		buffer_printf(&known, "%s%s", i ? ", " : "",
			      name ? formats[i].name : formats[i].suffix);
	}
	if (name)
		return error_create(ERROR_USAGE, "unknown format '%s': choose one of %s", name,
				    known.data);
	return error_create(ERROR_USAGE,
			    "cannot tell a format from the name %s: end it in one of %s", path,
			    known.data);
}

void writer_flush(struct buffer *text, FILE *out)
{
	fwrite(buffer_text(text), 1, text->size, out);
	buffer_truncate(text, 0);
}

void writer_put_markup(struct buffer *out, const char *text, size_t size)
{
	static const char special[] = "<>&\"'";
	static const char *const escapes[] = {"&lt;", "&gt;", "&amp;", "&quot;", "&#39;"};
	for (size_t start = 0, i = 0; i <= size; i++) {
		const char *found = i < size ? memchr(special, text[i], ARRAY_SIZE(escapes)) : NULL;
		if (found || i == size) {
			text_put_printable(out, text + start, i - start);
			buffer_puts(out, found ? escapes[found - special] : "");
			start = i + 1;
		}
	}
}

void writer_put_json(struct buffer *out, const char *text)
{
	AUTO(buffer) struct buffer printable = {0};
	text_put_printable(&printable, text, strlen(text));
	text_put_json(out, printable.data, printable.size);
}

void writer_print_json(const char *before, const char *string, FILE *out)
{
	AUTO(buffer) struct buffer text = {0};
	buffer_puts(&text, before);
	writer_put_json(&text, string);
	writer_flush(&text, out);
}

const char *writer_title(const struct profile *profile, const struct write_options *options)
{
	return options->title && *options->title ? options->title : profile_measure(profile).title;
}
