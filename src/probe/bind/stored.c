#include "probe/bind/stored.h"

#include "base/map.h"
#include "binary/elf/attachment.h"
#include "lang/fetch/fetch_codec.h"
#include "probe/bind/bind.h"
#include "probe/bind/probe_site.h"

enum { STORED_VERSION = 1 };
enum { FLAG_RETURN = 1 << 0, FLAG_GO = 1 << 1, FLAG_KERNEL = 1 << 2 };

bool semaphore_is_valid(const struct object *object, uint64_t address)
{
	const struct object_segment *segment = object_segment_at(object, address);
	return segment && (segment->flags & (PF_W | PF_X)) == PF_W && address % 2 == 0 &&
	       address - segment->address + sizeof(uint16_t) <= segment->file_size &&
	       segment->offset + segment->file_size <= UINT32_MAX;
}

// Spacing makes no difference.
static char *attachment_name(const struct spec *spec)
{
	uint64_t hash = 0;
	for (const char *at = spec->text; *(at += strspn(at, " \t")); at += strcspn(at, " \t"))
		hash = hash_bytes(at, strcspn(at, " \t"), hash);
	return xasprintf(ATTACHMENT_PROBE "%016lx", hash);
}

static void put_string(struct buffer *out, const char *text)
{
	buffer_append(out, text, strlen(text) + 1);
}

static void put_point(struct buffer *out, const struct probe_point *point)
{
	put_string(out, point->label);
	put_string(out, point->group);
	put_string(out, point->event);
	put_string(out, point->symbol ?: "");
	buffer_put_uleb(out, point->symbol_offset);
	buffer_put_uleb(out, point->address);
	buffer_put_uleb(out, point->semaphore);
	buffer_put_uleb(out, (point->is_return ? FLAG_RETURN : 0) | (point->is_go ? FLAG_GO : 0) |
				     (point->symbol ? FLAG_KERNEL : 0));
	buffer_put_uleb(out, point->arguments.count);
	vec_for_each(column, &point->arguments) {
		put_string(out, column->name);
		buffer_put_uleb(out, column->bits);
		fetch_program_encode(&column->program, out);
	}
}

static void put_probe(struct buffer *out, const struct probe *probe)
{
	buffer_put_uleb(out, STORED_VERSION);
	buffer_put_uleb(out, probe->points.count);
	vec_for_each(point, &probe->points)
		put_point(out, point);
	buffer_put_uleb(out, probe->enums.count);
	vec_for_each(names, &probe->enums) {
		buffer_put_uleb(out, names->count);
		vec_for_each(enumerator, names) {
			put_string(out, enumerator->name);
			buffer_put_sleb(out, enumerator->value);
		}
	}
}

struct error *stored_probe_add(struct object *object, const char *text)
{
	AUTO(spec) struct spec spec = {0};
	AUTO(probe) struct probe probe = {0};
	AUTO(probe_binary)
	struct probe_binary binary = {object, .in_kernel = object_is_kernel_image(object)};
	TRY(spec_parse(text, &spec));
	if (binary.in_kernel && spec.kind == SPEC_EVENT)
		return error_create(ERROR_USAGE,
				    "a tracepoint needs no debuginfo, so it is not stored");
	TRY(probe_bind(&binary, &spec, &(struct probe_query){0}, &probe));
	AUTO(buffer) struct buffer bytes = {0};
	AUTO(heap) char *name = attachment_name(&spec);
	put_probe(&bytes, &probe);
	object_attach(object, name, bytes.data, bytes.size);
	return NULL;
}

static const char *take_string(struct cursor *c, struct probe *probe)
{
	return arena_strdup(&probe->arena, cursor_string(c));
}

// A probe's programs run once, straight through, in one file.
static struct error *check_program(const struct fetch_program *program)
{
	if (fetch_program_pauses(program) || program->modules.count ||
	    fetch_program_uses(program, FETCH_EMIT_TABLE) ||
	    fetch_program_uses(program, FETCH_REWIND))
		return error_create(ERROR_CORRUPT, "an argument's program is not a probe's");
	return NULL;
}

static struct error *take_columns(struct cursor *c, struct probe *probe, struct columns *columns)
{
	for (uint64_t left = cursor_uleb(c); left && !c->overrun; left--) {
		struct column *column = vec_push(columns, (struct column){take_string(c, probe)});
		column->bits = cursor_u8(c);
		TRY(fetch_program_decode(c, &column->program));
		TRY(check_program(&column->program));
	}
	return cursor_error(c, "arguments");
}

// Names go into tracefs's commands, where a blank or a newline would start something else.
static struct error *check_point(const struct object *object, const struct probe_point *point)
{
	const struct object_segment *segment = object_segment_at(object, point->address);
	if (!spec_is_identifier(point->group) || !spec_is_identifier(point->event) ||
	    (point->symbol && point->symbol[strcspn(point->symbol, " \t\n#")]))
		return error_create(ERROR_CORRUPT, "a name is not valid");
	if (!point->symbol && (!segment || !(segment->flags & PF_X)))
		return error_create(ERROR_CORRUPT, "%#lx is not in the file's code",
				    point->address);
	if (point->semaphore && !semaphore_is_valid(object, point->semaphore))
		return error_create(ERROR_CORRUPT,
				    "the semaphore at %#lx is not in the file's data",
				    point->semaphore);
	return NULL;
}

static struct error *take_point(const struct object *object, struct cursor *c, struct probe *probe)
{
	struct probe_point *point = vec_push(&probe->points, (struct probe_point){0});
	point->label = take_string(c, probe);
	point->group = take_string(c, probe);
	point->event = take_string(c, probe);
	const char *symbol = take_string(c, probe);
	point->symbol_offset = cursor_uleb(c);
	point->address = cursor_uleb(c);
	point->semaphore = cursor_uleb(c);
	uint64_t flags = cursor_uleb(c);
	point->is_return = flags & FLAG_RETURN;
	point->is_go = flags & FLAG_GO;
	point->symbol = flags & FLAG_KERNEL ? symbol : NULL;
	TRY(take_columns(c, probe, &point->arguments));
	return check_point(object, point);
}

static struct error *take_probe(const struct object *object, struct cursor *c, struct probe *probe)
{
	if (cursor_uleb(c) != STORED_VERSION)
		return error_create(ERROR_UNSUPPORTED,
				    "it was made by another version of truestack");
	uint64_t count = cursor_uleb(c);
	if (!count || count > MAX_PLACES)
		return error_create(ERROR_CORRUPT, "it has %lu places", count);
	while (count--)
		TRY(take_point(object, c, probe));
	for (uint64_t enums = cursor_uleb(c); enums && !c->overrun; enums--) {
		struct probe_enum *names = vec_push(&probe->enums, (struct probe_enum){0});
		for (uint64_t left = cursor_uleb(c); left && !c->overrun; left--) {
			const char *name = take_string(c, probe);
			vec_push(names, (struct type_enumerator){name, cursor_sleb(c)});
		}
	}
	return cursor_error(c, "enums");
}

struct error *stored_probe_check(const struct object *object, const void *data, size_t size)
{
	AUTO(probe) struct probe probe = {0};
	struct cursor c = cursor_over(data, size);
	struct error *err = take_probe(object, &c, &probe);
	return err ? error_wrap(err, "a stored probe") : NULL;
}

bool stored_probe_exists(struct object *object, const struct spec *spec)
{
	AUTO(heap) char *name = attachment_name(spec);
	size_t size;
	return object_attachment(object, name, &size);
}

static bool is_semaphore_of_note(struct probe_binary *binary, const struct probe_point *point)
{
	vec_for_each(note, probe_binary_notes(binary))
		if (note->address == point->address && note->semaphore == point->semaphore)
			return true;
	return false;
}

static bool is_jumped_to(const struct fetch_program *program, const struct fetch_insn *target)
{
	vec_for_each(insn, &program->insns)
		if (fetch_traits(insn->op) & FETCH_HAS_TARGET &&
		    insn->target == target - program->insns.items)
			return true;
	return false;
}

static bool may_read(const struct fetch_insn *insn)
{
	return insn->op >= FETCH_LOAD && insn->op != FETCH_EMIT_NUMBER;
}

// All that a program's probe may read in the kernel is $comm. The instructions just before the read
// have to get that address and only pass it on, with no other way in.
static bool reads_only_comm(const struct fetch_program *program, const struct fetch_insn *read)
{
	enum { MAX_MOVES = 4 };
	if (read->op != FETCH_EMIT_STRING || read->b != FETCH_CONSTANT ||
	    (uint64_t)read->value > COMM_LENGTH)
		return false;
	uint16_t slot = read->a;
	for (const struct fetch_insn *at = read;
	     at > program->insns.items && read - at <= MAX_MOVES && !is_jumped_to(program, at);) {
		if ((--at)->dst != slot)
			return false;
		if (at->op == FETCH_REGISTER)
			return at->detail == HIT_EXTRAS && at->value == EXTRA_COMM;
		if (at->op != FETCH_MOVE || at->b == FETCH_CONSTANT)
			return false;
		slot = at->b;
	}
	return false;
}

// The file itself has to agree with all that would be written to a process.
static struct error *check_against_file(struct probe_binary *binary,
					const struct probe_point *point)
{
	if (!point->symbol == binary->in_kernel)
		return error_create(ERROR_CORRUPT, "it confuses the kernel with a program");
	if (binary->in_kernel)
		return NULL;
	if (point->semaphore && !is_semaphore_of_note(binary, point))
		return error_create(ERROR_CORRUPT, "no note has a semaphore at %#lx",
				    point->semaphore);
	vec_for_each(column, &point->arguments)
		vec_for_each(insn, &column->program.insns)
			if (insn->in_kernel && may_read(insn) &&
			    !reads_only_comm(&column->program, insn))
				return error_create(ERROR_CORRUPT, "it reads the kernel's memory");
	return probe_binary_check_address(binary, point->address, false);
}

struct error *stored_probe_load(struct probe_binary *binary, const struct spec *spec,
				struct probe *ret)
{
	AUTO(heap) char *name = attachment_name(spec);
	size_t size = 0;
	const void *data = object_attachment(binary->object, name, &size);
	struct cursor c = cursor_over(data, size);
	struct error *err = take_probe(binary->object, &c, ret);
	for (size_t i = 0; !err && i < ret->points.count; i++)
		err = check_against_file(binary, &ret->points.items[i]);
	return err ? error_wrap(err, "the cached form of '%s'", spec->text) : NULL;
}
