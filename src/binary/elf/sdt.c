#include "binary/elf/sdt.h"

#include "base/cursor.h"
#include "base/notice.h"
#include "binary/elf/object.h"

enum { NOTE_TYPE_STAPSDT = 3, NOTE_ALIGNMENT = 4 };
static const char note_owner[] = "stapsdt";

static struct cursor take_padded(struct cursor *c, uint32_t size)
{
	struct cursor field = cursor_slice(c, size);
	cursor_take(c, MIN(align_up(size, NOTE_ALIGNMENT) - size, cursor_left(c)));
	return field;
}

static bool read_descriptor(const struct sdt_section *section, struct cursor *c,
			    struct sdt_note *ret)
{
	uint64_t address = cursor_le(c, section->word_size);
	uint64_t recorded_base = cursor_le(c, section->word_size);
	uint64_t semaphore = cursor_le(c, section->word_size);
	// Tools that move a linked file's sections leave its notes as they were.
	uint64_t moved = section->base && recorded_base ? section->base - recorded_base : 0;
	ret->address = address ? address + moved : 0;
	ret->semaphore = semaphore ? semaphore + moved : 0;
	ret->provider = cursor_string(c);
	ret->name = cursor_string(c);
	ret->arguments = cursor_string(c);
	return !c->overrun && *ret->provider && *ret->name;
}

void sdt_notes_parse(const struct sdt_section *section, struct sdt_notes *out)
{
	struct cursor c = cursor_over(section->data, section->size);
	while (cursor_left(&c)) {
		size_t offset = c.pos;
		uint32_t owner_size = cursor_le32(&c), size = cursor_le32(&c);
		uint32_t type = cursor_le32(&c);
		struct cursor owner = take_padded(&c, owner_size);
		struct cursor descriptor = take_padded(&c, size);
		if (c.overrun) {
			notice(NOTICE_WARNING,
			       "%s: skipping the malformed SDT note at offset %#zx and any after "
			       "it: it runs past the end of its section",
			       section->file, offset);
			return;
		}
		struct sdt_note note;
		if (type != NOTE_TYPE_STAPSDT || !streq(cursor_string(&owner), note_owner) ||
		    !read_descriptor(section, &descriptor, &note))
			notice(NOTICE_WARNING, "%s: skipping the malformed SDT note at offset %#zx",
			       section->file, offset);
		else if (note.address) // 0 if the linker dropped its code
			vec_push(out, note);
	}
}

void object_sdt_notes(struct object *object, struct sdt_notes *out)
{
	struct object_section notes, base;
	if (!object_section(object, ".note.stapsdt", &notes) || !notes.data)
		return;
	bool has_base = object_section(object, ".stapsdt.base", &base);
	sdt_notes_parse(&(struct sdt_section){.data = notes.data,
					      .size = notes.size,
					      .word_size = object_arch(object)->word_size,
					      .base = has_base ? base.address : 0,
					      .file = object_path(object)},
			out);
}
