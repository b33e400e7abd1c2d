// record/bpf/hook_program.h: the BPF programs that run hooks.
#pragma once

#include "bpf/kernel.h"
#include "stacks/bindings.h"

// The program that the walker tail-calls: it runs a module's step blocks at one frame, or after the
// walk its other hooks at each saved frame. Bit i of a site means the list's hook i.
MUST_USE struct error *hook_program_load(const struct kernel_maps *maps, enum prog_type prog_type,
					 const struct module_hooks *hooks, int *ret);

// The uprobe program of --capture entry: it runs one hook's entry program and remembers the output
// by thread and CFA, which a longjmp or an exception cannot confuse.
MUST_USE struct error *entry_program_load(const struct kernel_maps *maps,
					  const struct module_hooks *hooks, size_t index, int *ret);
