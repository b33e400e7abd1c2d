// binary/symbols/symbol_size.h: sizes for the symbols of assembly that states none.
//
// Such a function ends with the code that can be reached from its start. Running it on to the next
// symbol would give its name to whatever has been stripped in between.
#pragma once

#include "binary/symbols/symbol_source.h"

// The symbols are sorted by address.
void infer_symbol_sizes(struct object *object, struct raw_symbols *symbols);
