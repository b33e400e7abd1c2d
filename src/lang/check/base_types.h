// lang/check/base_types.h: the types that need no declaration. They are static.
#pragma once

#include "binary/debuginfo/type.h"

bool is_base_type_name(const char *text, size_t length);
const struct type *base_type(const char *name, unsigned word_size); // NULL if there is none
void base_types_offer(struct near *near);
// int or long long, or their unsigned forms.
const struct type *integer_type(unsigned size, bool is_signed);
