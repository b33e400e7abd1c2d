// record/bpf/engine.h: the state of the BPF engine, shared by its parts:
//
//	engine.c	its life, and keeping the kernel's modules in step with the processes
//	records.c	from the ring's records to counted stacks
//	threads.c	threads that were there before, those that are asleep, and snapshots
//	timers.c	the sampling timers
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
	struct process_probes probes;
	struct entry_probes entry_probes;
	struct waits waits;
	uint64_t stopped_ns, throttled_ns;
	unsigned timer_rate;  // 0 while there are none
	struct map *snapshot; // while one awaits the kernel's stacks: their ids, by tid

	struct sideband sideband;
	struct ring_reader reader;
	uint64_t lost_since_ns, lost_until_ns; // when changes of mappings were last missed
	uint64_t quiet_until_ns, quiet_ns; // news of other processes does not wake us until then
	bool has_found_new_code, has_passed_waits;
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

// For a snapshot: gives the kernel what it needs to walk the process.
void bpf_engine_prepare(struct bpf_engine *engine, struct process *process);

MUST_USE struct error *bpf_start_timers(struct bpf_engine *engine, unsigned rate_hz);
void bpf_check_timers(struct bpf_engine *engine, bool is_last); // to be called often
uint64_t bpf_samples_throttled(const struct bpf_engine *engine);

bool bpf_drain_records(struct bpf_engine *engine); // false if it left some in the ring

MUST_USE struct error *bpf_find_processes(struct bpf_engine *engine);
// Begins a wait for each thread that is already asleep.
MUST_USE struct error *bpf_find_sleepers(struct bpf_engine *engine, uint64_t since_ns);
// The same for those in a long wait that the kernel has passed over. Says if there can be any.
void bpf_find_passed_waits(struct bpf_engine *engine);
MUST_USE struct error *bpf_snapshot(struct bpf_engine *engine);
