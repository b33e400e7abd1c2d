// record/bpf/engine.h: the state of the BPF engine, shared by its three parts:
//
//	engine.c	its life, and keeping the kernel's modules in step with the processes
//	records.c	from the ring's records to counted stacks
//	tasks.c		threads that were there before, and those that are asleep
#pragma once

#include "record/bpf/entry_probes.h"
#include "record/bpf/publish.h"
#include "record/bpf/ring_reader.h"
#include "record/bpf/stack_record.h"
#include "record/engine.h"
#include "stacks/waits.h"

struct bpf_engine {
	struct engine engine;
	struct recording *recording;
	struct kernel *kernel;
	struct publisher publisher;
	struct entry_probes entry_probes;
	struct waits waits;
	uint64_t stopped_ns;

	struct sideband sideband;
	struct ring_reader reader;
	uint64_t lost_since_ns, lost_until_ns; // when changes of mappings were last missed
	uint64_t quiet_until_ns, quiet_ns; // news of other processes does not wake us until then
	bool has_found_new_code;
	uint64_t ran_later_ns;
	uint32_t modules_seen;
	size_t global_homes_sent;

	struct map known_records; // the hash of a record -> its stack's id
	struct stack_record_storage decoded;
	struct finish_storage finished;
};

// Brings the processes up to that time.
void bpf_engine_catch_up(struct bpf_engine *engine, uint64_t time_ns);
void bpf_engine_publish(struct bpf_engine *engine, const struct mapping *mapping);

void bpf_engine_list_runtimes(struct bpf_engine *engine, const struct process *process);

bool bpf_drain_records(struct bpf_engine *engine); // false if it left some in the ring

MUST_USE struct error *bpf_find_processes(struct bpf_engine *engine);
// Begins a wait for each thread that is already asleep.
MUST_USE struct error *bpf_find_sleepers(struct bpf_engine *engine, uint64_t since_ns);
MUST_USE struct error *bpf_snapshot(struct bpf_engine *engine);
