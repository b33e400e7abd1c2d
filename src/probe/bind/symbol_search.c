#include "probe/bind/symbol_search.h"

#include "base/util.h"
#include "binary/debuginfo/name_table.h"
#include "probe/bind/spec.h"

bool symbol_is_code(const struct symbol *symbol)
{
	return symbol->kind == SYMBOL_FUNCTION || symbol->kind == SYMBOL_INDIRECT;
}

bool symbols_have_code(const struct symbol_list *symbols)
{
	vec_for_each(symbol, symbols)
		if (symbol_is_code(symbol))
			return true;
	return false;
}

void symbols_matching(struct object *object, const char *pattern, struct symbol_list *out)
{
	object_find_function(object, pattern, out);
	if (!out->count)
		object_find_symbols(object, pattern, out);
	if (out->count || !spec_is_glob(pattern))
		return;
	for (size_t i = 0; i < object_symbol_count(object); i++) {
		struct symbol symbol = object_symbol(object, i);
		if (!symbol_is_code(&symbol))
			continue;
		AUTO(heap) char *shown = symbol_display_name(symbol.name);
		if (spec_name_matches(pattern, shown) ||
		    (starts_with(pattern, "_Z") && spec_name_matches(pattern, symbol.name)))
			vec_push(out, symbol);
	}
}

void symbols_ending_with(struct object *object, const char *wanted, struct symbol_list *out)
{
	const char *leaf = name_leaf(wanted);
	AUTO(heap)
	char *word = xstrndup(leaf, starts_with(leaf, "operator") ? 0 : strcspn(leaf, "<"));
	for (size_t i = 0; !spec_is_glob(wanted) && i < object_symbol_count(object); i++) {
		struct symbol symbol = object_symbol(object, i);
		bool is_mangled = starts_with(symbol.name, "_Z") || starts_with(symbol.name, "_R");
		if (!is_mangled || !symbol_is_code(&symbol) || !strstr(symbol.name, word))
			continue;
		AUTO(heap) char *shown = symbol_display_name(symbol.name);
		char *arguments = strstr(shown, "::<"); // of a generic function of Rust
		if (arguments && name_leaf(shown) == arguments + strlen("::"))
			*arguments = '\0';
		if (name_match(&(struct name){name_leaf(shown)}, leaf) != NAME_DIFFERS &&
		    name_match(&(struct name){shown}, wanted) != NAME_DIFFERS)
			vec_push(out, symbol);
	}
}
