#include "probe/place.h"

#include "base/map.h"
#include "base/notice.h"
#include "base/util.h"
#include "object/attachment.h"
#include "object/kallsyms.h"
#include "probe/tracepoint.h"

#include <ctype.h>
#include <fnmatch.h>

enum { LARGEST_SOURCE = 64 << 20 };

struct finder {
	struct subject *subject;
	const struct spec *spec;
	struct places *out;
	struct error *refusal; // why the first place that was passed over was
	size_t refused;
	bool has_warned_of_loop;
};

void places_drop(struct places *places)
{
	vec_drop(&places->list);
	arena_drop(&places->arena);
}

static bool matches(const char *pattern, const char *name)
{
	return streq(pattern, name) || fnmatch(pattern, name, 0) == 0;
}

static void refuse(struct finder *f, const char *name, struct error *err)
{
	if (f->refused++)
		error_destroy(err);
	else
		f->refusal = error_wrap(err, "%s", name);
}

// Markers

// dtrace writes a double underscore as a dash.
static bool note_matches(const struct spec *spec, const struct sdt_note *note)
{
	AUTO(buffer) struct buffer name = {0};
	for (const char *c = spec->name; *c; c++)
		buffer_append(&name, *c == '-' ? "__" : c, *c == '-' ? 2 : 1);
	return (!spec->provider || matches(spec->provider, note->provider)) &&
	       (matches(spec->name, note->name) || matches(buffer_text(&name), note->name));
}

static struct error *check_note(struct subject *subject, const struct sdt_note *note)
{
	TRY(subject_check_address(subject, note->address, true));
	const char *nop = object_arch(subject->object) == &arch_arm64 ? "\x1f\x20\x03\xd5" : "\x90";
	size_t size;
	const uint8_t *code = object_bytes_at(subject->object, note->address, &size);
	if (size < strlen(nop) || memcmp(code, nop, strlen(nop)) != 0)
		return error_create(ERROR_CORRUPT, "its note is malformed: there is no nop at %#lx",
				    note->address);
	return NULL;
}

static void find_markers(struct finder *f)
{
	vec_for_each(note, subject_notes(f->subject)) {
		if (!note_matches(f->spec, note))
			continue;
		const char *name =
			arena_printf(&f->out->arena, "sdt_%s:%s", note->provider, note->name);
		struct error *err = check_note(f->subject, note);
		if (err)
			refuse(f, name, err);
		else
			vec_push(&f->out->list, (struct place){name, note->address, .note = note});
	}
}

static struct error *find_tracepoints(struct finder *f)
{
	AUTO(vec) struct name_list names = {0};
	TRY(tracepoint_names(&f->out->arena, &names));
	const char *pattern =
		arena_printf(&f->out->arena, "%s:%s", f->spec->provider ?: "*", f->spec->name);
	vec_for_each(name, &names) {
		struct place place = {*name};
		if (!matches(pattern, *name))
			continue;
		TRY(tracepoint_read(&f->out->arena, *name, &place.tracepoint));
		vec_push(&f->out->list, place);
	}
	return NULL;
}

// Functions

static bool is_code(const struct symbol *symbol)
{
	return symbol->kind == SYMBOL_FUNCTION || symbol->kind == SYMBOL_INDIRECT;
}

static void matching_symbols(struct object *object, const char *pattern, struct symbol_list *out)
{
	object_find_function(object, pattern, out);
	if (!out->count)
		object_find_symbols(object, pattern, out);
	if (out->count || !spec_is_glob(pattern))
		return;
	for (size_t i = 0; i < object_symbol_count(object); i++) {
		struct symbol symbol = object_symbol(object, i);
		if (!is_code(&symbol))
			continue;
		AUTO(heap) char *shown = symbol_display_name(symbol.name);
		if (matches(pattern, shown) ||
		    (starts_with(pattern, "_Z") && matches(pattern, symbol.name)))
			vec_push(out, symbol);
	}
}

static const struct function *function_at(struct subject *subject, uint64_t address, bool innermost)
{
	AUTO(vec) struct function_list around = {0};
	if (subject_debuginfo(subject))
		debuginfo_functions_at(subject->info, address, &around);
	return around.count ? around.items[innermost ? around.count - 1 : 0] : NULL;
}

static bool is_in_file(const char *wanted, const char *path)
{
	AUTO(heap) char *tail = xasprintf("*/%s", wanted ?: "");
	return !wanted || (path && (matches(wanted, path) || matches(tail, path)));
}

// Who asks for malloc is shown malloc, and not __libc_malloc. A C++ name is shown in full.
static const char *name_as_asked(const struct finder *f, const struct function *function)
{
	const char *asked = f->spec->name;
	return spec_is_glob(asked) || starts_with(asked, "_Z") || strstr(function->name, "::")
		       ? function->name
		       : asked;
}

static void add_described_functions(struct finder *f, struct map *seen)
{
	AUTO(vec) struct function_list functions = {0};
	if (subject_debuginfo(f->subject))
		debuginfo_find_functions(f->subject->info, f->spec->name, &functions);
	vec_for_each(each, &functions) {
		const struct function *function = *each;
		// The head of a split function has its own place, which each call passes.
		bool is_tail = function->is_split_part && f->spec->place != SPEC_LINE;
		if (is_tail || !function->entry ||
		    !is_in_file(f->spec->file, function_signature(function)->file))
			continue;
		if (!function->inline_depth)
			map_slot(seen, function->entry, NULL);
		vec_push(&f->out->list, (struct place){name_as_asked(f, function), function->entry,
						       function, function->is_call_entry});
	}
}

static bool is_passed_over(const struct finder *f, const struct symbol *symbol,
			   const struct symbol_list *all)
{
	bool is_named = streq(symbol->name, f->spec->name);
	if (symbol->kind != SYMBOL_FUNCTION && !(is_named && symbol->kind != SYMBOL_DATA))
		return true;
	if (!is_named && (symbol_is_cold_part(symbol->name) || strstr(symbol->name, ".part.")))
		return true;
	return symbol->kind == SYMBOL_THREAD_LOCAL || !is_in_file(f->spec->file, symbol->file) ||
	       (symbol->is_old_version && !all->items[0].is_old_version);
}

static void add_symbols(struct finder *f, struct map *seen)
{
	AUTO(vec) struct symbol_list symbols = {0};
	matching_symbols(f->subject->object, f->spec->name, &symbols);
	vec_for_each(symbol, &symbols) {
		if (is_passed_over(f, symbol, &symbols) || map_find(seen, symbol->address))
			continue;
		map_slot(seen, symbol->address, NULL);
		AUTO(heap) char *shown = symbol_display_name(symbol->name);
		if (symbol->kind == SYMBOL_INDIRECT) {
			refuse(f, shown,
			       error_hint(error_create(ERROR_UNSUPPORTED,
						       "it is an IFUNC, which only picks the code "
						       "that calls will run"),
					  "probe that code instead, as in '__%s_*'", shown));
			continue;
		}
		const struct function *function = function_at(f->subject, symbol->address, false);
		bool is_entry = !symbol_is_cold_part(symbol->name) && symbol->kind != SYMBOL_LABEL;
		vec_push(&f->out->list, (struct place){arena_strdup(&f->out->arena, shown),
						       symbol->address, function, is_entry});
	}
}

// An IFUNC's resolver is described under the function's own name.
static void drop_resolvers(struct finder *f, struct map *seen)
{
	size_t kept = 0;
	vec_for_each(place, &f->out->list) {
		struct symbol symbol;
		if (object_find_symbol(f->subject->object, place->name, &symbol) &&
		    symbol.kind == SYMBOL_INDIRECT && symbol.address == place->address)
			map_remove(seen, place->address);
		else
			f->out->list.items[kept++] = *place;
	}
	f->out->list.count = kept;
}

static void add_kernel_function(struct finder *f, const char *name, uint64_t address)
{
	AUTO(vec) struct function_list functions = {0};
	if (subject_debuginfo(f->subject))
		debuginfo_find_functions(f->subject->info, name, &functions);
	name = arena_strdup(&f->out->arena, name);
	vec_push(&f->out->list,
		 (struct place){name, address, functions.count == 1 ? functions.items[0] : NULL,
				true, .symbol = name});
}

// Only root sees kallsyms' addresses, but anyone can read BTF.
static void find_bare_kernel_functions(struct finder *f)
{
	const struct kallsyms *table = subject_kallsyms(f->subject);
	for (size_t i = 0; table && i < kallsyms_count(table); i++) {
		struct kernel_symbol symbol = kallsyms_symbol(table, i);
		if (matches(f->spec->name, symbol.name) && !streq(symbol.module, "bpf") &&
		    !starts_with(symbol.name, "__pfx_") && !symbol_is_cold_part(symbol.name))
			add_kernel_function(f, symbol.name, symbol.address);
	}
	AUTO(vec) struct function_list functions = {0};
	if (!table && subject_debuginfo(f->subject))
		debuginfo_find_functions(f->subject->info, f->spec->name, &functions);
	vec_for_each(function, &functions)
		add_kernel_function(f, (*function)->name, 0);
}

static void find_functions(struct finder *f)
{
	AUTO(map) struct map seen = {0};
	if (subject_is_bare_kernel(f->subject))
		return find_bare_kernel_functions(f);
	add_described_functions(f, &seen);
	drop_resolvers(f, &seen);
	add_symbols(f, &seen);
}

// Lines

static struct error *require_lines(const struct finder *f)
{
	struct debuginfo *info = subject_debuginfo(f->subject);
	if (info && debuginfo_format(info) == DEBUGINFO_DWARF)
		return NULL;
	return object_hint_cache_add(
		f->subject->object,
		error_create(ERROR_UNSUPPORTED,
			     "a line can be found only in DWARF debuginfo, and "
			     "%s has none here",
			     object_name(f->subject->object)),
		"--probe", f->spec->text);
}

static void add_lines(struct finder *f, const char *name, const struct code_places *found)
{
	vec_for_each(at, found)
		vec_push(&f->out->list,
			 (struct place){name, at->address, at->function,
					at->function && at->function->is_call_entry &&
						at->function->entry == at->address});
}

static char *without_blanks(const char *text)
{
	char *copy = xstrdup(text), *to = copy;
	for (; *text; text++)
		if (!isspace((unsigned char)*text))
			*to++ = *text;
	*to = '\0';
	return copy;
}

// Within one copy of a function, or if that is NULL, in all code from the file.
static struct error *add_matching_lines(struct finder *f, const char *path,
					const struct function *function)
{
	AUTO(buffer) struct buffer source = {0};
	TRY(file_read(path, LARGEST_SOURCE, &source));
	char *rest = source.data;
	for (uint32_t number = 1; rest; number++) {
		AUTO(heap) char *line = without_blanks(strsep(&rest, "\n"));
		AUTO(vec) struct code_places found = {0}, kept = {0};
		if (!matches(f->spec->pattern, line) ||
		    !succeeded(debuginfo_find_line(f->subject->info, path_basename(path), number,
						   &found)))
			continue;
		vec_for_each(at, &found)
			if (!function || function_contains(function, at->address))
				vec_push(&kept, *at);
		add_lines(f, arena_printf(&f->out->arena, "%s:%u", path_basename(path), number),
			  &kept);
	}
	return NULL;
}

static struct error *find_function_lines(struct finder *f, const struct place *entry)
{
	if (!entry->function || !function_signature(entry->function)->file)
		return error_create(ERROR_FAILED, "the debuginfo does not describe it");
	if (f->spec->pattern)
		return add_matching_lines(f, function_signature(entry->function)->file,
					  entry->function);
	AUTO(vec) struct code_places found = {0};
	TRY(function_find_line(entry->function, (uint32_t)f->spec->number, &found));
	add_lines(f, arena_printf(&f->out->arena, "%s:%lu", entry->name, f->spec->number), &found);
	return NULL;
}

static struct error *find_lines(struct finder *f)
{
	TRY(require_lines(f));
	find_functions(f);
	AUTO(vec) __typeof__(f->out->list) entries = f->out->list;
	memset(&f->out->list, 0, sizeof(f->out->list));
	vec_for_each(entry, &entries) {
		struct error *err = find_function_lines(f, entry);
		// Of a function's copies and parts, only some have code for any one line.
		if (err && (f->refused || f->out->list.count))
			error_destroy(err);
		else if (err)
			refuse(f, entry->name, err);
	}
	if (entries.count && f->out->list.count) {
		error_destroy(TAKE(f->refusal));
		f->refused = 0;
	}
	if (entries.count || !strchr(f->spec->name, '.'))
		return NULL;
	if (f->spec->pattern)
		return add_matching_lines(f, f->spec->name, NULL);
	AUTO(vec) struct code_places found = {0};
	TRY(debuginfo_find_line(f->subject->info, f->spec->name, (uint32_t)f->spec->number,
				&found));
	add_lines(f, arena_printf(&f->out->arena, "%s:%lu", f->spec->name, f->spec->number),
		  &found);
	return NULL;
}

// Checks

static struct error *move_to_offset(struct finder *f, struct place *place)
{
	uint64_t offset = f->spec->number;
	struct code code;
	if (subject_code_around(f->subject, place->address, &code) &&
	    place->address + offset - code.address >= code.size)
		return error_create(ERROR_FAILED, "the function is only %zu bytes long", code.size);
	place->address += place->address ? offset : 0;
	place->symbol_offset = offset;
	if (offset) {
		place->is_entry = false;
		place->function =
			place->symbol ? NULL : function_at(f->subject, place->address, true);
	}
	return NULL;
}

static struct error *name_in_kernel(struct finder *f, struct place *place)
{
	struct symbol symbol;
	if (!object_symbol_at(f->subject->object, place->address, &symbol))
		return error_create(ERROR_FAILED, "no symbol holds %#lx", place->address);
	// A name that many functions share does not say which is meant.
	AUTO(vec) struct symbol_list namesakes = {0};
	object_find_symbols(f->subject->object, symbol.name, &namesakes);
	if (namesakes.count > 1)
		object_find_symbol(f->subject->object, "_stext", &symbol);
	place->symbol = symbol.name;
	place->symbol_offset = place->address - symbol.address;
	return NULL;
}

// A probe cannot tell such a jump from a call. Go's is dealt with by probing after its stack check.
static void warn_of_loop_to_entry(struct finder *f, const struct place *place)
{
	const struct instruction_list *code = NULL;
	if (f->subject->in_kernel || subject_is_go_function(f->subject, place->address) ||
	    !succeeded(subject_instructions(f->subject, place->address, &code)))
		return;
	vec_for_each(insn, code)
		if (insn->target == place->address && !f->has_warned_of_loop) {
			f->has_warned_of_loop = true;
			notice(NOTICE_WARNING,
			       "%s loops back to its first instruction, so each round looks like a "
			       "new call",
			       place->name);
		}
}

static struct error *check_place(struct finder *f, struct place *place)
{
	enum spec_place kind = f->spec->place;
	bool is_inlined = place->function && place->function->inline_depth;
	if (is_inlined && (kind == SPEC_RETURN || kind == SPEC_OFFSET))
		return error_create(ERROR_UNSUPPORTED, "an inlined copy, at %#lx, has no %s",
				    place->address, kind == SPEC_RETURN ? "return" : "offsets");
	if (kind == SPEC_RETURN && !place->is_entry)
		return error_create(ERROR_UNSUPPORTED, "it is never called, so it has no return");
	if (kind == SPEC_OFFSET)
		TRY(move_to_offset(f, place));
	if (place->is_entry && kind <= SPEC_RETURN)
		warn_of_loop_to_entry(f, place);
	if (f->subject->in_kernel && !place->symbol)
		TRY(name_in_kernel(f, place));
	// The running kernel checks for itself.
	if (f->subject->in_kernel && object_fd(f->subject->object) < 0)
		return NULL;
	return subject_check_address(f->subject, place->address,
				     kind != SPEC_OFFSET && kind != SPEC_ADDRESS);
}

static void check_places(struct finder *f)
{
	AUTO(map) struct map seen = {0};
	size_t kept = 0;
	vec_for_each(place, &f->out->list) {
		bool is_new;
		map_slot(&seen, hash_string(place->name) + place->address, &is_new);
		struct error *err = is_new ? check_place(f, place) : NULL;
		if (err)
			refuse(f, place->name, err);
		else if (is_new)
			f->out->list.items[kept++] = *place;
	}
	f->out->list.count = kept;
}

static void find_address(struct finder *f)
{
	struct symbol symbol;
	uint64_t address = f->spec->number;
	bool is_entry = object_symbol_at(f->subject->object, address, &symbol) &&
			symbol.address == address && !symbol_is_cold_part(symbol.name);
	vec_push(&f->out->list,
		 (struct place){f->spec->name, address, function_at(f->subject, address, !is_entry),
				is_entry});
}

static struct error *find_places(struct finder *f)
{
	enum spec_place kind = f->spec->place;
	if (kind == SPEC_EVENT && f->subject->in_kernel)
		return find_tracepoints(f);
	if (kind == SPEC_EVENT)
		find_markers(f);
	else if (kind == SPEC_LINE || kind == SPEC_PATTERN)
		TRY(find_lines(f));
	else if (kind == SPEC_ADDRESS)
		find_address(f);
	else
		find_functions(f);
	if (f->out->list.count > PLACES_MOST)
		return error_create(ERROR_UNSUPPORTED, "it matches %zu places, and the limit is %d",
				    f->out->list.count, PLACES_MOST);
	if (kind != SPEC_EVENT)
		check_places(f);
	return NULL;
}

struct error *places_find(struct subject *subject, const struct spec *spec, struct places *out)
{
	struct finder f = {subject, spec, out};
	struct error *err = find_places(&f);
	AUTO(error) struct error *refusal = f.refusal;
	if (err || (refusal && !out->list.count))
		return spec_underline(spec, spec->place_span, err ?: TAKE(refusal));
	if (refusal)
		notice_error(error_wrap(TAKE(refusal), "leaving out %zu of the %zu places of %s",
					f.refused, f.refused + out->list.count, spec->name));
	if (out->list.count)
		return NULL;
	AUTO(near) struct near near = {.wanted = spec->name};
	places_offer(subject, spec, &near);
	err = places_not_found(
		spec, subject->in_kernel ? "the kernel" : object_path(subject->object), &near);
	if (spec->place != SPEC_EVENT && !subject->in_kernel && !subject_debuginfo(subject))
		return error_hint(err, "without debuginfo, only functions with a symbol are known");
	return err;
}

bool places_seem_present(struct subject *subject, const struct spec *spec)
{
	if (spec->place == SPEC_EVENT) {
		vec_for_each(note, subject_notes(subject))
			if (note_matches(spec, note))
				return true;
		return false;
	}
	AUTO(vec) struct symbol_list symbols = {0};
	matching_symbols(subject->object, spec->name, &symbols);
	// The dynamic linker has private copies of libc's functions, which nobody means.
	bool is_linker = starts_with(object_linkage(subject->object)->soname ?: "", "ld-");
	vec_for_each(symbol, &symbols)
		if (is_code(symbol) && (symbol->is_exported || !is_linker))
			return true;
	return false;
}

static void offer_events(struct subject *subject, const struct spec *spec, struct near *near)
{
	AUTO(arena) struct arena arena = {0};
	AUTO(vec) struct name_list names = {0};
	if (subject->in_kernel)
		error_destroy(tracepoint_names(&arena, &names));
	vec_for_each(note, subject_notes(subject))
		vec_push(&names, arena_printf(&arena, "sdt_%s:%s", note->provider, note->name));
	const char *wanted = near->wanted;
	if (spec->provider)
		near->wanted = arena_printf(&arena, "%s%s:%s", subject->in_kernel ? "" : "sdt_",
					    spec->provider, spec->name);
	vec_for_each(name, &names)
		near_offer(near, spec->provider ? *name : strchr(*name, ':') + 1);
	near->wanted = wanted;
}

void places_offer(struct subject *subject, const struct spec *spec, struct near *near)
{
	if (spec->place == SPEC_EVENT)
		return offer_events(subject, spec, near);
	if (subject->info)
		debuginfo_offer_names(subject->info, DEBUGINFO_FUNCTION, near);
	for (size_t i = 0; i < object_symbol_count(subject->object); i++) {
		struct symbol symbol = object_symbol(subject->object, i);
		AUTO(heap) char *shown = is_code(&symbol) ? symbol_display_name(symbol.name) : NULL;
		if (shown)
			near_offer(near, shown);
	}
}

struct error *places_not_found(const struct spec *spec, const char *where, const struct near *near)
{
	bool is_event = spec->place == SPEC_EVENT;
	struct spec_span span = is_event ? spec->place_span : spec->name_span;
	const char *what = is_event	   ? "marker or tracepoint"
			   : spec->pattern ? "line that matches the pattern in"
					   : "function";
	return near_hint(near, spec_underline(spec, span,
					      error_create(ERROR_NOT_FOUND, "no %s '%.*s' in %s",
							   what, (int)span.length,
							   spec->text + span.start, where)));
}
