// probe/trace/tracer.h: keeps a session's processes probed, as they and their files come and go.
//
// A uprobe is set in each process by itself (record/bpf/process_probes.h), so a new
// process runs unprobed until it is noticed. With file_wide, the probe is in every process that
// maps the file, and its program passes over those that are not the target's.
#pragma once

#include "probe/bind/bind.h"
#include "probe/trace/traps.h"
#include "record/session.h"

struct spec_list VEC_OF(struct spec);

// All of it must outlive the tracer.
struct tracer_options {
	const struct target *target;
	const struct spec_list *specs;
	const struct probe_query *query;
	struct probe_binary *binary; // NULL to look in every file of the target's
	const char *file_name;	     // the target's own files of this path or name are probed too
	enum program_task task;
	bool counts; // the points put out their keys
	bool has_stats;
	bool file_wide;
	uint32_t ring_size;
};

struct tracer;

// Binds the specs to the files that are known so far, and fails if one of them is in none.
MUST_USE struct error *tracer_create(const struct tracer_options *options, struct session *session,
				     struct tracer **ret);
void tracer_destroy(struct tracer *tracer); // NULL is fine
DEFINE_DROP(tracer)

// To be given to session_listen(). tracer_check() then says whether the first probes could be set.
struct process_listener tracer_listener(struct tracer *tracer);
MUST_USE struct error *tracer_check(struct tracer *tracer);

const struct live_points *tracer_points(const struct tracer *tracer); // by their numbers

// From now on, no hit is sent or counted.
void tracer_stop(struct tracer *tracer);
void tracer_report_unused(const struct tracer *tracer); // after the session has stopped
struct hit_counters tracer_counters(const struct tracer *tracer);
// What the kernel has counted under a HIT_NEW_KEY record's key.
struct tally tracer_count(struct tracer *tracer, uint64_t key);
// From now on, a hit that has a shorter duration, or none, is passed over.
void tracer_require_duration(struct tracer *tracer, uint64_t least_ns);
