// record/bpf/publish.h: puts modules into the kernel: their tables, their hooks, and the keys by
// which a walk finds them.
//
//	file_key ──► kernel_file {module number, segments, hooks} ──► pages of its table
//
// A module is there once. Each of its open files adds a key, after its content has been confirmed,
// and takes it out when it is closed. Containers of one image share a key, so keys are counted.
// When `touch` changes a key, the kernel defers the next walk, and the file is published again.
#pragma once

#include "bpf/kernel.h"
#include "process/files/open_file.h"
#include "stacks/bindings.h"

// Set kernel; the rest starts zeroed.
struct publisher {
	struct kernel *kernel;
	struct map by_module, by_file;
	struct map by_key; // its hash
	bool program_is_used[PROGRAM_COUNT];
	unsigned generated_files;
};

static inline uint8_t module_flags_of(const struct module_hooks *hooks)
{
	return hooks->pauses * MODULE_RESUMES | hooks->steps_generated * MODULE_STEPS_GENERATED |
	       hooks->has_samples * MODULE_SAMPLES;
}

// Does nothing if the module is there with these hooks, which may be NULL. A module that cannot be
// published is walked in user space. If only its hooks fail, it is there without them.
MUST_USE struct error *publish_module(struct publisher *publisher, struct module *module,
				      const struct module_hooks *hooks);
bool publisher_has(const struct publisher *publisher, const struct module *module);
// Adds the key that the file has now, if its module is there.
void publish_file(struct publisher *publisher, struct open_file *file);
// Adds another key that is known to have the file's content.
void publish_key(struct publisher *publisher, const struct open_file *file,
		 const struct file_key *key);
// For a file that holds a JIT's code.
void publish_generated_file(struct publisher *publisher, const struct file_key *key);

void publisher_withdraw_file(struct publisher *publisher, const struct open_file *file);
// Its files must have been withdrawn.
void publisher_withdraw(struct publisher *publisher, const struct module *module);
void publisher_drop(struct publisher *publisher);
