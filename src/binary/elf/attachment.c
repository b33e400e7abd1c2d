#include "binary/elf/attachment.h"

#include "binary/dwarf/dwarf.h"
#include "binary/elf/internal.h"

const void *object_attachment(struct object *object, const char *name, size_t *size)
{
	for (size_t i = object->attachments.count; i--;) {
		const struct named_bytes *attachment = &object->attachments.items[i];
		if (streq(attachment->name, name)) {
			*size = attachment->size;
			return attachment->data;
		}
	}
	*size = 0;
	struct attachment_source *source = object->attachment_source;
	return source ? source->find(source, name, size) : NULL;
}

void object_attach(struct object *object, const char *name, const void *data, size_t size)
{
	vec_push(&object->attachments,
		 (struct named_bytes){arena_strdup(&object->arena, name),
				      arena_memdup(&object->arena, data, size), size});
}

const char *object_attached_name(const struct object *object, size_t index)
{
	return index < object->attachments.count ? object->attachments.items[index].name : NULL;
}

void object_set_attachment_source(struct object *object, struct attachment_source *source)
{
	object->attachment_source = source;
	object->debug_generation++;
}

struct attachment_source *object_attachment_source(const struct object *object)
{
	return object->attachment_source;
}

bool object_is_cache_only(struct object *object)
{
	size_t size;
	return !object_has_dwarf(object) && object_attachment(object, ATTACHMENT_DEBUGINFO, &size);
}

static void put_shell_word(struct buffer *out, const char *word)
{
	static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				    "0123456789+,-./:=@_";
	buffer_putc(out, ' ');
	if (*word && !word[strspn(word, plain)]) {
		buffer_puts(out, word);
		return;
	}
	buffer_putc(out, '\'');
	for (const char *c = word; *c; c++) {
		if (*c == '\'')
			buffer_puts(out, "'\\'");
		buffer_putc(out, *c);
	}
	buffer_putc(out, '\'');
}

struct error *object_hint_cache_add(const struct object *object, struct error *err,
				    const char *option, const char *value)
{
	AUTO(buffer) struct buffer words = {0};
	put_shell_word(&words, streq(object->path, OBJECT_KERNEL_PATH) ? "vmlinux" : object->path);
	if (option) {
		put_shell_word(&words, option);
		put_shell_word(&words, value);
	}
	return error_hint(err,
			  "where the debuginfo is, run this, then `cache export` there and `cache "
			  "import` here:\n    truestack cache add%s",
			  buffer_text(&words));
}
