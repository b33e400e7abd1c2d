// From a name as the linker saw it to the name that people know.
#include "binary/symbols/symbols.h"

#include "base/util.h"

#include <ctype.h>
#include <setjmp.h>

// Keeps out libiberty.h, whose xmalloc family clashes with ours and is not needed here.
#define LIBIBERTY_H
#include <libiberty/demangle.h>

enum {
	// The C++ demangler needs stack in proportion to the name's length.
	MAX_MANGLED = 4096,
	// A short name can refer back to itself until it expands to gigabytes.
	MAX_DEMANGLED = 32768,
};

static bool cut_word(const char *name, size_t *length, const char *word)
{
	size_t size = strlen(word);
	if (*length <= size || memcmp(name + *length - size, word, size) != 0)
		return false;
	*length -= size;
	return true;
}

static bool cut_number(const char *name, size_t *length)
{
	size_t start = *length;
	while (start && isdigit((unsigned char)name[start - 1]))
		start--;
	if (start == *length || start < 2 || name[start - 1] != '.')
		return false;
	*length = start - 1;
	return true;
}

static bool cut_suffix(const char *name, size_t *length)
{
	static const char *const numbered[] = {
		".cold",   ".part",	   ".isra",	  ".constprop", ".lto_priv", ".llvm",
		".__uniq", ".specialized", ".localalias", ".clone",	".__part",   ".warm",
	};
	if (cut_word(name, length, ".cold") || cut_word(name, length, ".localalias"))
		return true;
	size_t rest = *length;
	if (!cut_number(name, &rest))
		return false;
	bool is_cut = false;
	for (size_t i = 0; i < ARRAY_SIZE(numbered) && !is_cut; i++)
		is_cut = cut_word(name, &rest, numbered[i]);
	// A bare number marks a renamed C symbol, but is part of a Go name such as main.init.0.
	if (!is_cut && memchr(name, '.', rest))
		return false;
	*length = rest;
	return true;
}

size_t symbol_stem_length(const char *name)
{
	size_t length = strlen(name);
	if (memchr(name, '.', length))
		while (cut_suffix(name, &length))
			;
	return length;
}

bool symbol_is_cold_part(const char *name)
{
	const char *suffixes = name + symbol_stem_length(name);
	return strstr(suffixes, ".cold") || strstr(suffixes, ".__part") ||
	       strstr(suffixes, ".warm");
}

struct demangling {
	struct buffer *out;
	jmp_buf too_long;
};

static void take_text(const char *text, size_t size, void *context)
{
	struct demangling *demangling = context;
	if (demangling->out->size + size > MAX_DEMANGLED)
		longjmp(demangling->too_long, 1);
	buffer_append(demangling->out, text, size);
}

static bool demangle(const char *name, int options, struct buffer *out)
{
	struct demangling demangling = {out};
	if (setjmp(demangling.too_long))
		return false;
	// Rust's older scheme is also valid C++, which would keep the hash.
	if (rust_demangle_callback(name, DMGL_NO_OPTS, take_text, &demangling))
		return true;
	buffer_truncate(out, 0);
	return cplus_demangle_v3_callback(name, DMGL_NO_RECURSE_LIMIT | options, take_text,
					  &demangling);
}

char *symbol_display_name(const char *name)
{
	const char *tail = ends_with(name, "@plt") ? "@plt" : "";
	AUTO(heap)
	char *stem = xstrndup(name, *tail ? strlen(name) - strlen(tail) : symbol_stem_length(name));
	AUTO(buffer) struct buffer text = {0};
	bool is_mangled = starts_with(stem, "_Z") || starts_with(stem, "_R");
	if (!is_mangled || strlen(stem) > MAX_MANGLED || !demangle(stem, DMGL_NO_OPTS, &text) ||
	    !text.size)
		return xasprintf("%s%s", stem, tail);
	buffer_puts(&text, tail);
	return buffer_take(&text);
}

char *symbol_signature(const char *name)
{
	AUTO(heap) char *stem = xstrndup(name, symbol_stem_length(name));
	AUTO(buffer) struct buffer bare = {0}, whole = {0};
	if (!starts_with(stem, "_Z") || strlen(stem) > MAX_MANGLED ||
	    !demangle(stem, DMGL_NO_OPTS, &bare) || !bare.size ||
	    !demangle(stem, DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP, &whole) ||
	    !starts_with(buffer_text(&whole), bare.data) || whole.size == bare.size)
		return NULL;
	return xstrdup(whole.data + bare.size);
}
