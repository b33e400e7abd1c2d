#include "lang/recipe/stored_hooks.h"

#include "binary/elf/object.h"
#include "lang/fetch/fetch_codec.h"

// Hooks are written in the first version that can hold them, so that older releases can read them.
enum { FIRST_VERSION = 1, VERSION_WITH_KINDS, NEWEST_VERSION = VERSION_WITH_KINDS };
enum { MAX_INLINE_DEPTH = 1024 };

static void write_text(const char *text, struct buffer *out)
{
	buffer_append(out, text, strlen(text) + 1);
}

// Runs once for each element of a list that starts with its length, while there are bytes.
#define for_each_stored(c) for (uint64_t left_ = cursor_uleb(c); left_ && !(c)->overrun; left_--)

static void write_additions(const struct hook *hook, struct buffer *out)
{
	buffer_put_uleb(out, hook->pairing);
	buffer_put_uleb(out, hook->kind);
	buffer_put_uleb(out, hook->steps_generated);
	buffer_put_uleb(out, hook->program.later.count);
	vec_for_each(later, &hook->program.later)
		fetch_program_encode(later, out);
}

static struct error *read_additions(struct cursor *c, struct hook *hook)
{
	hook->pairing = cursor_uleb(c);
	hook->kind = cursor_uleb(c);
	hook->steps_generated = cursor_uleb(c);
	for_each_stored(c)
		TRY(fetch_program_decode(
			c, vec_push(&hook->program.later, (struct fetch_program){0})));
	bool is_valid = hook->pairing <= PAIRING_OUTERMOST && hook->kind <= HOOK_SAMPLE &&
			(hook->kind == HOOK_STEP || !hook->steps_generated) &&
			(hook->kind == HOOK_FRAMES ||
			 (!hook->entries.count && !fetch_program_pauses(&hook->program)));
	return is_valid ? NULL : error_create(ERROR_CORRUPT, "a stored hook is of an unknown kind");
}

void stored_hooks_write(const struct hook *hooks, size_t count, struct buffer *out)
{
	unsigned version = FIRST_VERSION;
	for (size_t i = 0; i < count; i++)
		if (hooks[i].pairing || hooks[i].kind || hooks[i].program.later.count)
			version = VERSION_WITH_KINDS;
	buffer_put_uleb(out, version);
	buffer_put_uleb(out, count);
	for (size_t i = 0; i < count; i++) {
		const struct hook *hook = &hooks[i];
		write_text(hook->runtime, out);
		write_text(hook->function, out);
		buffer_put_uleb(out, hook->inline_depth);
		buffer_put_uleb(out, hook->ranges.count);
		vec_for_each(range, &hook->ranges) {
			buffer_put_uleb(out, range->start);
			buffer_put_uleb(out, range->end);
		}
		buffer_put_uleb(out, hook->entries.count);
		vec_for_each(entry, &hook->entries)
			buffer_put_uleb(out, *entry);
		fetch_program_encode(&hook->program, out);
		if (hook->entries.count)
			fetch_program_encode(&hook->entry_program, out);
		if (version >= VERSION_WITH_KINDS)
			write_additions(hook, out);
	}
}

static bool is_code(const struct object *object, uint64_t address)
{
	const struct object_segment *segment = object ? object_segment_at(object, address) : NULL;
	return !object || (segment && segment->flags & PF_X);
}

static bool covers(const struct hook *hook, uint64_t address)
{
	vec_for_each(range, &hook->ranges)
		if (address >= range->start && address < range->end)
			return true;
	return false;
}

static bool places_are_valid(const struct object *object, const struct hook *hook)
{
	uint64_t end = 0;
	vec_for_each(range, &hook->ranges) {
		if (range->start < end || range->end <= range->start ||
		    !is_code(object, range->start) || !is_code(object, range->end - 1))
			return false;
		end = range->end;
	}
	vec_for_each(entry, &hook->entries)
		if (!covers(hook, *entry))
			return false;
	return (hook->ranges.count || hook->steps_generated || hook->kind == HOOK_SAMPLE) &&
	       hook->inline_depth <= MAX_INLINE_DEPTH;
}

static bool reads_kernel(const struct fetch_program *program)
{
	vec_for_each(insn, &program->insns)
		if (insn->in_kernel)
			return true;
	return false;
}

static struct error *read_hook(const struct object *object, uint64_t version, struct cursor *c,
			       struct hook *hook)
{
	hook->runtime = xstrdup(cursor_string(c));
	hook->function = xstrdup(cursor_string(c));
	hook->inline_depth = cursor_uleb(c);
	for_each_stored(c) {
		uint64_t start = cursor_uleb(c);
		vec_push(&hook->ranges, (struct hook_range){start, cursor_uleb(c)});
	}
	for_each_stored(c)
		vec_push(&hook->entries, cursor_uleb(c));
	TRY(fetch_program_decode(c, &hook->program));
	if (hook->entries.count)
		TRY(fetch_program_decode(c, &hook->entry_program));
	if (version >= VERSION_WITH_KINDS)
		TRY(read_additions(c, hook));
	if (!places_are_valid(object, hook))
		return error_create(ERROR_CORRUPT, "a stored hook lies outside the file's code");
	if (reads_kernel(&hook->program) || reads_kernel(&hook->entry_program))
		return error_create(ERROR_CORRUPT, "a stored hook reads the kernel's memory");
	return NULL;
}

struct error *stored_hooks_read(const struct object *object, const void *data, size_t size,
				struct hook_list *out)
{
	struct cursor c = cursor_over(data, size);
	uint64_t version = cursor_uleb(&c);
	if (version < FIRST_VERSION || version > NEWEST_VERSION)
		return error_create(ERROR_CORRUPT, "stored hooks are of another version");
	for_each_stored(&c)
		TRY(read_hook(object, version, &c, vec_push(out, (struct hook){0})));
	if (cursor_left(&c))
		return error_create(ERROR_CORRUPT, "stored hooks have bytes after their end");
	return cursor_error(&c, "stored hooks");
}

struct error *stored_hooks_check(const struct object *object, const void *data, size_t size)
{
	AUTO(hook_list) struct hook_list hooks = {0};
	return stored_hooks_read(object, data, size, &hooks);
}
