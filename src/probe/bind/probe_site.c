#include "probe/bind/probe_site.h"

#include "base/map.h"
#include "base/notice.h"
#include "base/util.h"
#include "binary/elf/attachment.h"
#include "binary/symbols/kallsyms.h"
#include "probe/bind/not_found.h"
#include "probe/bind/symbol_search.h"
#include "probe/bind/tracepoint.h"

#include <ctype.h>

enum { MAX_SOURCE_SIZE = 64 << 20 };

struct finder {
	struct probe_binary *binary;
	const struct spec *spec;
	struct probe_sites *out;
	struct error *refusal; // the reason for the first site that was left out
	size_t refused;
	bool has_warned_of_loop;
};

void probe_sites_drop(struct probe_sites *sites)
{
	vec_drop(&sites->list);
	arena_drop(&sites->arena);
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
	return (!spec->provider || spec_name_matches(spec->provider, note->provider)) &&
	       (spec_name_matches(spec->name, note->name) ||
		spec_name_matches(buffer_text(&name), note->name));
}

static struct error *check_note(struct probe_binary *binary, const struct sdt_note *note)
{
	TRY(probe_binary_check_address(binary, note->address, true));
	const char *nop = object_arch(binary->object)->nop;
	size_t size;
	const uint8_t *code = object_bytes_at(binary->object, note->address, &size);
	if (size < strlen(nop) || memcmp(code, nop, strlen(nop)) != 0)
		return error_create(ERROR_CORRUPT, "its note is malformed: there is no nop at %#lx",
				    note->address);
	return NULL;
}

static void find_markers(struct finder *f)
{
	vec_for_each(note, probe_binary_notes(f->binary)) {
		if (!note_matches(f->spec, note))
			continue;
		const char *name =
			arena_printf(&f->out->arena, "sdt_%s:%s", note->provider, note->name);
		struct error *err = check_note(f->binary, note);
		if (err)
			refuse(f, name, err);
		else
			vec_push(&f->out->list,
				 (struct probe_site){name, note->address, .note = note});
	}
}

static struct error *find_tracepoints(struct finder *f)
{
	AUTO(vec) struct event_names names = {0};
	TRY(tracepoint_names(&f->out->arena, &names));
	const char *pattern =
		arena_printf(&f->out->arena, "%s:%s", f->spec->provider ?: "*", f->spec->name);
	vec_for_each(name, &names) {
		struct probe_site site = {*name};
		if (!spec_name_matches(pattern, *name))
			continue;
		TRY(tracepoint_read(&f->out->arena, *name, &site.tracepoint));
		vec_push(&f->out->list, site);
	}
	return NULL;
}

// Functions

static bool is_in_file(const char *wanted, const char *path)
{
	AUTO(heap) char *tail = xasprintf("*/%s", wanted ?: "");
	return !wanted ||
	       (path && (spec_name_matches(wanted, path) || spec_name_matches(tail, path)));
}

// A probe on malloc is labelled malloc, and not by its alias __libc_malloc. A C++ name is shown in
// full.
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
	if (probe_binary_debuginfo(f->binary))
		debuginfo_find_functions(f->binary->info, f->spec->name, &functions);
	vec_for_each(each, &functions) {
		const struct function *function = *each;
		// The head of a split function has its own site, which each call passes.
		bool is_tail = function->is_split_part && f->spec->kind != SPEC_LINE;
		if (is_tail || !function->entry ||
		    !is_in_file(f->spec->file, function_signature(function)->file))
			continue;
		if (!function->inline_depth)
			map_slot(seen, function->entry, NULL);
		vec_push(&f->out->list,
			 (struct probe_site){name_as_asked(f, function), function->entry, function,
					     function->is_call_entry});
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
	symbols_matching(f->binary->object, f->spec->name, &symbols);
	if (!f->out->list.count && !symbols_have_code(&symbols))
		symbols_ending_with(f->binary->object, f->spec->name, &symbols);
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
		const struct function *function =
			probe_binary_function_at(f->binary, symbol->address, false);
		bool is_entry = !symbol_is_cold_part(symbol->name) && symbol->kind != SYMBOL_LABEL;
		vec_push(&f->out->list, (struct probe_site){arena_strdup(&f->out->arena, shown),
							    symbol->address, function, is_entry});
	}
}

// An IFUNC's resolver is described under the function's own name.
static void drop_resolvers(struct finder *f, struct map *seen)
{
	size_t kept = 0;
	vec_for_each(site, &f->out->list) {
		struct symbol symbol;
		if (object_find_symbol(f->binary->object, site->name, &symbol) &&
		    symbol.kind == SYMBOL_INDIRECT && symbol.address == site->address)
			map_remove(seen, site->address);
		else
			f->out->list.items[kept++] = *site;
	}
	f->out->list.count = kept;
}

static void add_kernel_function(struct finder *f, const char *name, uint64_t address)
{
	AUTO(vec) struct function_list functions = {0};
	if (probe_binary_debuginfo(f->binary))
		debuginfo_find_functions(f->binary->info, name, &functions);
	name = arena_strdup(&f->out->arena, name);
	vec_push(&f->out->list,
		 (struct probe_site){name, address,
				     functions.count == 1 ? functions.items[0] : NULL, true,
				     .symbol = name});
}

// Only root sees kallsyms' addresses, but anyone can read BTF.
static void find_bare_kernel_functions(struct finder *f)
{
	const struct kallsyms *table = probe_binary_kallsyms(f->binary);
	for (size_t i = 0; table && i < kallsyms_count(table); i++) {
		struct kernel_symbol symbol = kallsyms_symbol(table, i);
		if (spec_name_matches(f->spec->name, symbol.name) && !streq(symbol.module, "bpf") &&
		    !starts_with(symbol.name, "__pfx_") && !symbol_is_cold_part(symbol.name))
			add_kernel_function(f, symbol.name, symbol.address);
	}
	AUTO(vec) struct function_list functions = {0};
	if (!table && probe_binary_debuginfo(f->binary))
		debuginfo_find_functions(f->binary->info, f->spec->name, &functions);
	vec_for_each(function, &functions)
		add_kernel_function(f, (*function)->name, 0);
}

static void find_functions(struct finder *f)
{
	AUTO(map) struct map seen = {0};
	if (probe_binary_is_bare_kernel(f->binary))
		return find_bare_kernel_functions(f);
	add_described_functions(f, &seen);
	drop_resolvers(f, &seen);
	add_symbols(f, &seen);
}

// Lines

static struct error *require_lines(const struct finder *f)
{
	struct debuginfo *info = probe_binary_debuginfo(f->binary);
	if (info && debuginfo_format(info) == DEBUGINFO_DWARF)
		return NULL;
	return object_hint_cache_add(
		f->binary->object,
		error_create(ERROR_UNSUPPORTED,
			     "a line can be found only in DWARF debuginfo, and "
			     "%s has none here",
			     object_name(f->binary->object)),
		"--probe", f->spec->text);
}

static void add_lines(struct finder *f, const char *name, const struct code_points *found)
{
	vec_for_each(at, found)
		vec_push(&f->out->list,
			 (struct probe_site){name, at->address, at->function,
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
	TRY(file_read_regular(path, MAX_SOURCE_SIZE, &source));
	char *rest = source.data;
	for (uint32_t number = 1; rest; number++) {
		AUTO(heap) char *line = without_blanks(strsep(&rest, "\n"));
		AUTO(vec) struct code_points found = {0}, kept = {0};
		if (!spec_name_matches(f->spec->pattern, line) ||
		    !succeeded(debuginfo_find_line(f->binary->info, path_basename(path), number,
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

static struct error *find_function_lines(struct finder *f, const struct probe_site *entry)
{
	if (!entry->function || !function_signature(entry->function)->file)
		return error_create(ERROR_FAILED, "the debuginfo does not describe it");
	if (f->spec->pattern)
		return add_matching_lines(f, function_signature(entry->function)->file,
					  entry->function);
	AUTO(vec) struct code_points found = {0};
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
	AUTO(vec) struct code_points found = {0};
	TRY(debuginfo_find_line(f->binary->info, f->spec->name, (uint32_t)f->spec->number, &found));
	add_lines(f, arena_printf(&f->out->arena, "%s:%lu", f->spec->name, f->spec->number),
		  &found);
	return NULL;
}

// Checks

static struct error *move_to_offset(struct finder *f, struct probe_site *site)
{
	uint64_t offset = f->spec->number;
	struct code code;
	if (probe_binary_code_around(f->binary, site->address, &code) &&
	    site->address + offset - code.address >= code.size)
		return error_create(ERROR_FAILED, "the function is only %zu bytes long", code.size);
	site->address += site->address ? offset : 0;
	site->symbol_offset = offset;
	if (offset) {
		site->is_entry = false;
		site->function = site->symbol
					 ? NULL
					 : probe_binary_function_at(f->binary, site->address, true);
	}
	return NULL;
}

static struct error *name_in_kernel(struct finder *f, struct probe_site *site)
{
	struct symbol symbol;
	if (!object_symbol_at(f->binary->object, site->address, &symbol))
		return error_create(ERROR_FAILED, "no symbol holds %#lx", site->address);
	// A name that many functions share does not say which is meant.
	AUTO(vec) struct symbol_list namesakes = {0};
	object_find_symbols(f->binary->object, symbol.name, &namesakes);
	if (namesakes.count > 1)
		object_find_symbol(f->binary->object, "_stext", &symbol);
	site->symbol = symbol.name;
	site->symbol_offset = site->address - symbol.address;
	return NULL;
}

// A probe cannot tell such a jump from a call. Go's is dealt with by probing after its stack check.
static void warn_of_loop_to_entry(struct finder *f, const struct probe_site *site)
{
	const struct instruction_list *code = NULL;
	if (f->binary->in_kernel || probe_binary_is_go_function(f->binary, site->address) ||
	    !succeeded(probe_binary_instructions(f->binary, site->address, &code)))
		return;
	vec_for_each(insn, code)
		if (instruction_jumps_directly(insn) && insn->target == site->address &&
		    !f->has_warned_of_loop) {
			f->has_warned_of_loop = true;
			notice(NOTICE_WARNING,
			       "%s loops back to its first instruction, so each round looks like a "
			       "new call",
			       site->name);
		}
}

static struct error *check_place(struct finder *f, struct probe_site *site)
{
	enum spec_kind kind = f->spec->kind;
	bool is_inlined = site->function && site->function->inline_depth;
	if (is_inlined && (kind == SPEC_RETURN || kind == SPEC_OFFSET))
		return error_create(ERROR_UNSUPPORTED, "an inlined copy, at %#lx, has no %s",
				    site->address, kind == SPEC_RETURN ? "return" : "offsets");
	if (kind == SPEC_RETURN && !site->is_entry)
		return error_create(ERROR_UNSUPPORTED, "it is never called, so it has no return");
	if (kind == SPEC_OFFSET)
		TRY(move_to_offset(f, site));
	if (site->is_entry && kind <= SPEC_RETURN)
		warn_of_loop_to_entry(f, site);
	if (f->binary->in_kernel && !site->symbol)
		TRY(name_in_kernel(f, site));
	// The running kernel checks for itself.
	if (f->binary->in_kernel && object_fd(f->binary->object) < 0)
		return NULL;
	return probe_binary_check_address(f->binary, site->address,
					  kind != SPEC_OFFSET && kind != SPEC_ADDRESS);
}

static void check_places(struct finder *f)
{
	AUTO(map) struct map seen = {0};
	size_t kept = 0;
	vec_for_each(site, &f->out->list) {
		bool is_new;
		map_slot(&seen, hash_string(site->name) + site->address, &is_new);
		struct error *err = is_new ? check_place(f, site) : NULL;
		if (err)
			refuse(f, site->name, err);
		else if (is_new)
			f->out->list.items[kept++] = *site;
	}
	f->out->list.count = kept;
}

static void find_address(struct finder *f)
{
	struct symbol symbol;
	uint64_t address = f->spec->number;
	bool is_entry = object_symbol_at(f->binary->object, address, &symbol) &&
			symbol.address == address && !symbol_is_cold_part(symbol.name);
	vec_push(&f->out->list,
		 (struct probe_site){f->spec->name, address,
				     probe_binary_function_at(f->binary, address, !is_entry),
				     is_entry});
}

static struct error *find_places(struct finder *f)
{
	enum spec_kind kind = f->spec->kind;
	if (kind == SPEC_EVENT && f->binary->in_kernel)
		return find_tracepoints(f);
	if (kind == SPEC_EVENT)
		find_markers(f);
	else if (kind == SPEC_LINE || kind == SPEC_PATTERN)
		TRY(find_lines(f));
	else if (kind == SPEC_ADDRESS)
		find_address(f);
	else
		find_functions(f);
	if (f->out->list.count > MAX_PLACES)
		return error_create(ERROR_UNSUPPORTED, "it matches %zu places, and the limit is %d",
				    f->out->list.count, MAX_PLACES);
	if (kind != SPEC_EVENT)
		check_places(f);
	return NULL;
}

struct error *probe_sites_find(struct probe_binary *binary, const struct spec *spec,
			       struct probe_sites *out)
{
	struct finder f = {binary, spec, out};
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
	probe_sites_offer(binary, spec, &near);
	err = probe_sites_not_found(
		spec, binary->in_kernel ? "the kernel" : object_path(binary->object), &near);
	if (spec->kind != SPEC_EVENT && !binary->in_kernel && !probe_binary_debuginfo(binary))
		return error_hint(err, "without debuginfo, only functions with a symbol are known");
	return err;
}

bool probe_sites_seem_present(struct probe_binary *binary, const struct spec *spec)
{
	if (spec->kind == SPEC_EVENT) {
		vec_for_each(note, probe_binary_notes(binary))
			if (note_matches(spec, note))
				return true;
		return false;
	}
	AUTO(vec) struct symbol_list symbols = {0};
	symbols_matching(binary->object, spec->name, &symbols);
	// Among all of a process's libraries, a short name would end too many that nobody means.
	if (!symbols_have_code(&symbols) && object_linkage(binary->object)->is_program)
		symbols_ending_with(binary->object, spec->name, &symbols);
	// The dynamic linker has private copies of libc's functions, which nobody means.
	bool is_linker = starts_with(object_linkage(binary->object)->soname ?: "", "ld-");
	vec_for_each(symbol, &symbols)
		if (symbol_is_code(symbol) && (symbol->is_exported || !is_linker))
			return true;
	return false;
}
