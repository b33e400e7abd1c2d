// binary/debuginfo/index/type_classes.h: finds the types that are the same in all but their
// identity.
//
// Every unit of a program repeats the types of its headers. Types refer to one another in cycles,
// so they start out grouped by what they say themselves, and groups are split by the groups of the
// types that they refer to until nothing changes.
#pragma once

#include "base/map.h"
#include "binary/debuginfo/type.h"

struct type_classes {
	VEC(const struct type *) types;
	struct map positions;		   // in `types`, by address
	VEC(uint32_t) classes;		   // of each of those
	VEC(const struct type *) examples; // one of each class
};

uint32_t type_classes_add(struct type_classes *classes, const struct type *type); // its position
// Adds all that the types reach, and classifies them. Nothing may be added afterwards.
void type_classes_settle(struct type_classes *classes);
uint32_t type_class(const struct type_classes *classes, const struct type *type);
void type_classes_drop(struct type_classes *classes);
