// record/bpf/stack_record.h: reads a record of the ring as a raw stack.
#pragma once

#include "bpf/kernel_abi.h"
#include "process/walk.h"
#include "stacks/raw_stack.h"

// Holds what a result points to, apart from the record itself. A zeroed one is ready.
struct stack_record_storage {
	char comm[COMM_SIZE + 1], process_comm[COMM_SIZE + 1];
	struct native_frames native;
	struct map extra_pages; // by tid, until the record that they belong to comes
	struct buffer whole_stack;
};

struct decoded_record {
	struct raw_stack stack;		  // with no process and no cgroup yet
	const struct deferred_walk *walk; // NULL unless user space has to go on
	struct thread_view rest;	  // from where, but for its address space
};

void stack_record_storage_drop(struct stack_record_storage *storage);
void stack_record_keep_page(const struct stack_page_record *page,
			    struct stack_record_storage *storage);
bool stack_record_is_whole(const struct stack_record *record, size_t size);
struct decoded_record stack_record_decode(const struct stack_record *record, size_t size,
					  const struct modules *modules,
					  struct stack_record_storage *storage);
