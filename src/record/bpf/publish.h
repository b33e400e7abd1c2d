// record/bpf/publish.h: puts modules into the kernel: their tables, their hooks, and the key by
// which a walk finds them.
#pragma once

#include "bpf/kernel.h"
#include "stacks/bindings.h"

// Set kernel; the rest starts zeroed.
struct publisher {
	struct kernel *kernel;
	struct map by_module;
	bool program_is_used[PROGRAM_COUNT];
	unsigned generated_files;
};

// Does nothing if the module is there with these hooks, which may be NULL. A module that cannot be
// published is walked in user space. If only its hooks fail, it is there without them.
MUST_USE struct error *publish_module(struct publisher *publisher, struct module *module,
				      const struct module_hooks *hooks);
// For a file that holds a JIT's code.
void publish_generated_file(struct publisher *publisher, const struct file_key *key);
void publisher_withdraw(struct publisher *publisher, const struct module *module);
void publisher_drop(struct publisher *publisher);
