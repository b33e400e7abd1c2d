// record/bpf/timers.c: keeps a sampling timer on each CPU, and counts what the kernel withholds.
#include "record/bpf/engine.h"

#include "base/notice.h"

#define CPU_CHECK_INTERVAL_NS (400 * NS_PER_MS)

static struct error *start_timer(struct bpf_engine *engine, int cpu)
{
	int sideband = engine->sideband.events.fds.items[cpu];
	return engine->timer_rate && sideband >= 0
		       ? kernel_start_timer(engine->kernel, engine->timer_rate, cpu, sideband)
		       : NULL;
}

struct error *bpf_start_timers(struct bpf_engine *engine, unsigned rate_hz)
{
	engine->timer_rate = rate_hz;
	for (int cpu = 0; cpu < (int)engine->sideband.rings.count; cpu++)
		TRY(start_timer(engine, cpu));
	return NULL;
}

static void count_throttling(struct bpf_engine *engine)
{
	bool had_lost = bpf_samples_throttled(engine);
	vec_for_each(throttling, &engine->sideband.throttlings)
		if (processes_find(&engine->recording->processes, throttling->pid))
			engine->throttled_ns += throttling->duration_ns;
	engine->sideband.throttlings.count = 0;
	if (!had_lost && bpf_samples_throttled(engine))
		notice(NOTICE_WARNING,
		       "the kernel is throttling the timers, so samples are lost: lower -F, or "
		       "raise kernel.perf_event_max_sample_rate, which is %ld",
		       procfs_sysctl("kernel/perf_event_max_sample_rate", 0));
}

void bpf_check_timers(struct bpf_engine *engine, bool is_last)
{
	count_throttling(engine);
	uint64_t unchecked_ns = monotonic_ns() - engine->sideband.checked_ns;
	if (!is_last && unchecked_ns < CPU_CHECK_INTERVAL_NS)
		return;
	AUTO(vec) struct cpu_list fresh = {0};
	notice_error(sideband_check_cpus(&engine->sideband, &fresh));
	vec_for_each(cpu, &fresh) {
		notice(NOTICE_WARNING, "CPU %d has come online, and went unseen for up to %.1f s",
		       *cpu, (double)unchecked_ns / NS_PER_SECOND);
		if (!is_last)
			notice_error(start_timer(engine, *cpu));
	}
}

uint64_t bpf_samples_throttled(const struct bpf_engine *engine)
{
	return (uint64_t)((double)engine->throttled_ns / NS_PER_SECOND *
			  recording_timer_rate(engine->recording));
}
