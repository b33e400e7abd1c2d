#include "lang/stored_hooks.h"

#include "object/object.h"

enum { FORMAT_VERSION = 1, MOST_INLINE_DEPTH = 1024, IS_SIGNED = 1, IN_KERNEL = 2 };

static void write_text(const char *text, struct buffer *out)
{
	buffer_append(out, text, strlen(text) + 1);
}

static void write_insn(const struct fetch_insn *insn, struct buffer *out)
{
	const uint64_t numbers[] = {
		insn->op,    insn->size, insn->is_signed * IS_SIGNED | insn->in_kernel * IN_KERNEL,
		insn->field, insn->form, insn->dst,
		insn->a,     insn->b,	 insn->detail,
		insn->target,
	};
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		buffer_put_uleb(out, numbers[i]);
	buffer_put_sleb(out, insn->value);
}

static struct fetch_insn read_insn(struct cursor *c)
{
	struct fetch_insn insn = {0};
	insn.op = cursor_uleb(c);
	insn.size = cursor_uleb(c);
	uint64_t flags = cursor_uleb(c);
	insn.is_signed = flags & IS_SIGNED;
	insn.in_kernel = flags & IN_KERNEL;
	insn.field = cursor_uleb(c);
	insn.form = cursor_uleb(c);
	insn.dst = cursor_uleb(c);
	insn.a = cursor_uleb(c);
	insn.b = cursor_uleb(c);
	insn.detail = cursor_uleb(c);
	insn.target = cursor_uleb(c);
	insn.value = cursor_sleb(c);
	return insn;
}

void stored_program_write(const struct fetch_program *program, struct buffer *out)
{
	buffer_put_uleb(out, program->slot_count);
	buffer_put_uleb(out, program->insns.count);
	vec_for_each(insn, &program->insns)
		write_insn(insn, out);
	buffer_put_uleb(out, program->strings.count);
	vec_for_each(string, &program->strings)
		write_text(*string, out);
	buffer_put_uleb(out, program->modules.count);
	vec_for_each(module, &program->modules)
		write_text(*module, out);
}

// Runs once for each element of a list that starts with its length, while there are bytes.
#define for_each_stored(c) for (uint64_t left_ = cursor_uleb(c); left_ && !(c)->overrun; left_--)

struct error *stored_program_read(struct cursor *c, struct fetch_program *out)
{
	out->slot_count = cursor_uleb(c);
	for_each_stored(c)
		vec_push(&out->insns, read_insn(c));
	for_each_stored(c)
		vec_push(&out->strings, xstrdup(cursor_string(c)));
	for_each_stored(c)
		vec_push(&out->modules, xstrdup(cursor_string(c)));
	TRY(cursor_error(c, "a stored fetch program"));
	return fetch_program_check(out);
}

void stored_hooks_write(const struct hook *hooks, size_t count, struct buffer *out)
{
	buffer_put_uleb(out, FORMAT_VERSION);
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
		stored_program_write(&hook->program, out);
		if (hook->entries.count)
			stored_program_write(&hook->entry_program, out);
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
	return hook->ranges.count && hook->inline_depth <= MOST_INLINE_DEPTH;
}

static bool reads_kernel(const struct fetch_program *program)
{
	vec_for_each(insn, &program->insns)
		if (insn->in_kernel)
			return true;
	return false;
}

static struct error *read_hook(const struct object *object, struct cursor *c, struct hook *hook)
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
	TRY(stored_program_read(c, &hook->program));
	if (hook->entries.count)
		TRY(stored_program_read(c, &hook->entry_program));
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
	if (cursor_uleb(&c) != FORMAT_VERSION)
		return error_create(ERROR_CORRUPT, "stored hooks are of another version");
	for_each_stored(&c)
		TRY(read_hook(object, &c, vec_push(out, (struct hook){0})));
	if (cursor_left(&c))
		return error_create(ERROR_CORRUPT, "stored hooks have bytes after their end");
	return cursor_error(&c, "stored hooks");
}

struct error *stored_hooks_check(const struct object *object, const void *data, size_t size)
{
	AUTO(hook_list) struct hook_list hooks = {0};
	return stored_hooks_read(object, data, size, &hooks);
}
