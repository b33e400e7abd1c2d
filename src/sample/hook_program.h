// sample/hook_program.h: the BPF programs that run hooks.
#pragma once

#include "sample/bindings.h"
#include "sample/kernel.h"

// The program that the walker tail-calls: it runs the hooks at each saved frame of their module.
// Bit i of a site means the list's hook i.
MUST_USE struct error *hook_program_load(const struct kernel_maps *maps, enum lane lane,
					 const struct module_hooks *hooks, int *ret);

// The uprobe program of --capture entry: it runs one hook's entry program and remembers the output
// by thread and CFA, which a longjmp or an exception cannot confuse.
MUST_USE struct error *entry_program_load(const struct kernel_maps *maps,
					  const struct module_hooks *hooks, size_t index, int *ret);
