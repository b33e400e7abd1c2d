#include "probe/bind/not_found.h"

#include "base/util.h"
#include "binary/debuginfo/name_table.h"
#include "probe/bind/symbol_search.h"
#include "probe/bind/tracepoint.h"

static void offer_events(struct probe_binary *binary, const struct spec *spec, struct near *near)
{
	AUTO(arena) struct arena arena = {0};
	AUTO(vec) struct event_names names = {0};
	if (binary->in_kernel)
		error_destroy(tracepoint_names(&arena, &names));
	vec_for_each(note, probe_binary_notes(binary))
		vec_push(&names, arena_printf(&arena, "sdt_%s:%s", note->provider, note->name));
	const char *wanted = near->wanted;
	if (spec->provider)
		near->wanted = arena_printf(&arena, "%s%s:%s", binary->in_kernel ? "" : "sdt_",
					    spec->provider, spec->name);
	vec_for_each(name, &names)
		near_offer(near, spec->provider ? *name : strchr(*name, ':') + 1);
	near->wanted = wanted;
}

void probe_sites_offer(struct probe_binary *binary, const struct spec *spec, struct near *near)
{
	if (spec->kind == SPEC_EVENT)
		return offer_events(binary, spec, near);
	if (binary->info)
		debuginfo_offer_names(binary->info, DEBUGINFO_FUNCTION, near);
	for (size_t i = 0; i < object_symbol_count(binary->object); i++) {
		struct symbol symbol = object_symbol(binary->object, i);
		AUTO(heap)
		char *shown = symbol_is_code(&symbol) ? symbol_display_name(symbol.name) : NULL;
		if (shown)
			near_offer(near, shown);
	}
}

// 0 unless it ends in a C++ parameter list, as parse(int) does.
static size_t length_without_parameters(const char *name)
{
	const char *leaf = name_leaf(name);
	const char *open =
		strchr(leaf + (starts_with(leaf, "operator()") ? strlen("operator()") : 0), '(');
	return open && ends_with(name, ")") ? open - name : 0;
}

// As GLIBC_2.2.5, ZLIB_1.2.0 and GLIBC_PRIVATE do.
static bool names_version(const char *text)
{
	return strchr(text, '_') && !text[strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.")];
}

struct error *probe_sites_not_found(const struct spec *spec, const char *where,
				    const struct near *near)
{
	bool is_event = spec->kind == SPEC_EVENT;
	struct spec_span span = is_event ? spec->place_span : spec->name_span;
	const char *what = is_event	   ? "marker or tracepoint"
			   : spec->pattern ? "line that matches the pattern in"
					   : "function";
	struct error *err =
		spec_underline(spec, span,
			       error_create(ERROR_NOT_FOUND, "no %s '%.*s' in %s", what,
					    (int)span.length, spec->text + span.start, where));
	size_t stem = is_event ? 0 : length_without_parameters(spec->name);
	if (stem)
		return error_hint(err,
				  "leave out the parameters, as in '%.*s', which probes every "
				  "overload; a mangled name from `nm` picks one",
				  (int)stem, spec->name);
	if (spec->file && names_version(spec->file))
		return error_hint(
			err,
			"@ is followed by a source file, not a symbol's version; '%s' probes "
			"the current version, and an address from `nm -D` any other",
			spec->name);
	if (spec->file)
		err = error_hint(err, "only functions from a source file '%s' were looked for",
				 spec->file);
	return near_hint(near, err);
}
