// binary/symbols/kallsyms.h: the names of the running kernel's code, with its modules and BPF
// programs.
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

struct kallsyms;

// Strings belong to the table.
struct kernel_symbol {
	const char *name;   // as listed, with any .cold or .isra.0: see symbol_display_name()
	const char *module; // "" for the kernel proper, "bpf" for a BPF program
	uint64_t address;
};

// Reads /proc/kallsyms, which takes the kernel some tens of milliseconds: load it when the first
// name is needed. If the addresses are hidden, the error says what would show them.
MUST_USE struct error *kallsyms_load(struct kallsyms **ret);
// The same from text in that format.
MUST_USE struct error *kallsyms_parse(FILE *text, struct kallsyms **ret);
void kallsyms_destroy(struct kallsyms *table); // NULL is fine
DEFINE_DROP(kallsyms)

// Changes when a kernel module is loaded or removed.
uint64_t kallsyms_modules_hash(void);

bool kallsyms_at(const struct kallsyms *table, uint64_t address, struct kernel_symbol *ret);

// Every function, by address.
size_t kallsyms_count(const struct kallsyms *table);
struct kernel_symbol kallsyms_symbol(const struct kallsyms *table, size_t index);
