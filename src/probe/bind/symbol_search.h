// probe/bind/symbol_search.h: the symbols that the name of a function in a spec can mean.
#pragma once

#include "binary/symbols/symbols.h"

bool symbol_is_code(const struct symbol *symbol);
bool symbols_have_code(const struct symbol_list *symbols);

// Those that have the name, or else those that it matches as a glob. *out has to be empty.
void symbols_matching(struct object *object, const char *pattern, struct symbol_list *out);
// As with debuginfo, a C++ or Rust name may leave out its leading scopes.
void symbols_ending_with(struct object *object, const char *wanted, struct symbol_list *out);
