#include "probe/trace/collector.h"

#include "base/file.h"
#include "base/util.h"

#include <errno.h>

enum { WRITE_AT_BYTES = 1 << 16, WIDEST_LABEL = 40 };
// A stack is sent microseconds after its hit, unless the thread is preempted or the stack is lost.
#define STACK_PATIENCE_NS (2 * NS_PER_SECOND)
enum { MAX_WAITING = 1 << 16, MAX_LABELLED_PROCESSES = 1024 };

// Ctrl-C interrupts a write to a slow reader, which is still to get all the lines.
static void write_lines(struct collector *c)
{
	if (c->lines.size && !c->write_errno &&
	    !file_write_all(fileno(c->out), c->lines.data, c->lines.size))
		c->write_errno = errno;
	buffer_truncate(&c->lines, 0);
}

static int by_slowness(const void *a, const void *b)
{
	return COMPARE(((const struct slow_hit *)b)->duration_ns,
		       ((const struct slow_hit *)a)->duration_ns);
}

// The kernel is told what a hit has to beat, so that it sends and walks no other.
static void keep_slowest(struct collector *c)
{
	vec_sort(&c->slowest, by_slowness);
	while (c->slowest.count > c->most_slowest)
		free(c->slowest.items[--c->slowest.count].line);
	if (c->slowest.count && c->slowest.count == c->most_slowest)
		tracer_require_duration(c->tracer, vec_last(&c->slowest)->duration_ns);
}

static void add_slow_hit(struct collector *c, const struct live_point *live,
			 const struct hit_record *record, size_t size, const char *stack)
{
	if (!record->duration_ns)
		return;
	AUTO(buffer) struct buffer line = {0};
	c->layout.has_heading = true;
	render_hit(live, record, size, stack, c->style.json, &c->layout, &line);
	vec_push(&c->slowest, (struct slow_hit){record->duration_ns, TAKE(line.data)});
	if (c->slowest.count >= 2 * c->most_slowest)
		keep_slowest(c);
}

static void write_slowest(struct collector *c)
{
	keep_slowest(c);
	if (c->slowest.count && !c->style.json)
		render_heading(&c->layout, &c->lines);
	vec_for_each(hit, &c->slowest)
		buffer_puts(&c->lines, hit->line);
}

static void forget_labels(struct collector *c)
{
	map_drop(&c->labels_by_pid);
	interner_drop(&c->labels);
	workload_labels_drop(&c->workloads);
}

// A hit has no cgroup, so /proc is asked, once for each process.
static const char *labels_of(struct collector *c, uint32_t pid)
{
	if (c->labels_by_pid.count == MAX_LABELLED_PROCESSES)
		forget_labels(c);
	bool is_new;
	union map_value *id = map_slot(&c->labels_by_pid, pid, &is_new);
	if (is_new) {
		struct labels labels = {0};
		AUTO(buffer) struct buffer text = {0};
		workload_labels_set(&c->workloads, 0, (pid_t)pid, &labels);
		render_labels(&labels, &text);
		id->number = intern_string(&c->labels, buffer_text(&text));
	}
	return interned_data(&c->labels, (uint32_t)id->number);
}

static void complete(struct collector *c, const struct hit_record *record, size_t size,
		     const char *stack)
{
	const struct live_point *live = tracer_points(c->tracer)->items[record->point];
	if (c->task == COLLECT_COUNTS)
		return counts_add(&c->counts, counts_find(&c->counts, live, record, size, stack),
				  tally_of_hit(live, record, size));
	if (c->style.json)
		c->layout.labels = labels_of(c, record->pid);
	if (c->most_slowest)
		return add_slow_hit(c, live, record, size, stack);
	render_hit(live, record, size, stack, c->style.json, &c->layout, &c->lines);
	if (c->lines.size >= WRITE_AT_BYTES)
		write_lines(c);
}

// Hits from before give_up_ns go without their stacks.
static void complete_waiting(struct collector *c, uint64_t give_up_ns)
{
	for (; c->first_waiting < c->waiting.count; c->first_waiting++) {
		struct waiting_hit *hit = &c->waiting.items[c->first_waiting];
		if (!hit->stack && hit->record->time_ns >= give_up_ns &&
		    c->waiting.count - c->first_waiting < MAX_WAITING)
			break;
		complete(c, hit->record, hit->size, hit->stack ?: "");
		free(hit->record);
		free(hit->stack);
	}
	size_t left = c->waiting.count - c->first_waiting;
	if (c->first_waiting > left) {
		memmove(c->waiting.items, c->waiting.items + c->first_waiting,
			left * sizeof(*c->waiting.items));
		c->waiting.count = left;
		c->first_waiting = 0;
	}
}

// A stack belongs to the thread's last hit, and to those of other probes at the same trap, which
// were just before it. An earlier hit that has none has lost its own.
static void on_stack(void *context, const struct profile *profile, struct profile_entry stack,
		     uint64_t time_ns)
{
	struct collector *c = context;
	uint32_t tid = profile_labels_at(profile, stack.labels)->tid;
	AUTO(buffer) struct buffer text = {0};
	render_stack(profile, stack, &c->style, &text);
	bool is_same_trap = true;
	(void)time_ns;
	for (size_t i = c->waiting.count; i-- > c->first_waiting;) {
		struct waiting_hit *hit = &c->waiting.items[i];
		if (hit->record->tid != tid)
			continue;
		if (hit->stack)
			break;
		hit->stack = xstrdup(is_same_trap ? buffer_text(&text) : "");
		is_same_trap &= hit->record->shares_trap;
	}
	complete_waiting(c, 0);
}

static void note_weight(struct collector *c, const struct live_point *live,
			const struct hit_record *record, size_t size)
{
	struct fetch_output output = {(const uint8_t *)(record + 1), size - sizeof(*record)};
	struct fetch_item bucket;
	const uint8_t *payload;
	int64_t value = tally_of_hit(live, record, size).least;
	c->unweighed += value < 0 || !fetch_output_next(&output, &bucket, &payload) ||
			bucket.form != FETCH_FORM_UNSIGNED;
	uint64_t *weight = &map_slot(&c->weights, record->tid, NULL)->number;
	*weight = (record->shares_trap ? *weight : 0) + (uint64_t)MAX(value, 0);
}

static uint64_t weight_of_stack(void *context, uint32_t tid)
{
	struct collector *c = context;
	uint64_t weight = map_slot(&c->weights, tid, NULL)->number;
	map_remove(&c->weights, tid);
	return weight;
}

static void on_record(void *context, const void *data, size_t size)
{
	struct collector *c = context;
	const struct hit_record *record = data;
	const struct live_points *points = tracer_points(c->tracer);
	if (size < sizeof(*record) || record->point >= points->count)
		return;
	if (record->kind == HIT_NEW_KEY) {
		if (map_find(&c->keys, record->key) || c->keys.count >= 2 * MAX_COUNTED_KEYS)
			return;
		struct count_index index =
			counts_find(&c->counts, points->items[record->point], record, size, NULL);
		map_slot(&c->keys, record->key, NULL)->number =
			(uint64_t)index.group << 32 | index.bucket;
		return;
	}
	c->hits++;
	if (c->weighs)
		note_weight(c, points->items[record->point], record, size);
	if (c->task == COLLECT_NOTHING)
		return;
	// A hit that took its time first but was sent second was still under way at the other's
	// time.
	bool is_late = record->time_ns < c->last_time_ns;
	c->last_time_ns = MAX(c->last_time_ns, record->time_ns);
	if (!is_late && !c->with_stacks)
		return complete(c, record, size, NULL);
	struct hit_record *copy = xmemdup(record, size);
	copy->time_ns = c->last_time_ns;
	if (c->with_stacks) {
		vec_push(&c->waiting, (struct waiting_hit){copy, size});
	} else {
		complete(c, copy, size, NULL);
		free(copy);
	}
}

struct session_listener collector_listen(struct collector *c)
{
	c->layout = (struct hit_layout){monotonic_ns(), strlen("PROBE")};
	vec_for_each(live, tracer_points(c->tracer))
		c->layout.label_width = MAX(c->layout.label_width,
					    (int)strnlen((*live)->point->label, WIDEST_LABEL));
	return (struct session_listener){.processes = tracer_listener(c->tracer),
					 .foreign = on_record,
					 .stack = c->task == COLLECT_NOTHING ? NULL : on_stack,
					 .weigh = c->weighs ? weight_of_stack : NULL,
					 .context = c};
}

void collector_flush(struct collector *c)
{
	uint64_t now = monotonic_ns();
	complete_waiting(c, now - MIN(now, STACK_PATIENCE_NS));
	write_lines(c);
}

void collector_finish(struct collector *c)
{
	complete_waiting(c, UINT64_MAX);
	write_slowest(c);
	write_lines(c);
	map_for_each(entry, &c->keys) {
		struct tally tally = tracer_count(c->tracer, entry->key);
		uint64_t index = entry->value.number;
		counts_add(&c->counts, (struct count_index){index >> 32, (uint32_t)index}, tally);
		c->hits += tally.hits;
	}
	if (c->task == COLLECT_COUNTS)
		counts_write(&c->counts, c->out);
}

void collector_drop(struct collector *c)
{
	for (size_t i = c->first_waiting; i < c->waiting.count; i++) {
		free(c->waiting.items[i].record);
		free(c->waiting.items[i].stack);
	}
	vec_drop(&c->waiting);
	buffer_drop(&c->lines);
	vec_for_each(hit, &c->slowest)
		free(hit->line);
	vec_drop(&c->slowest);
	forget_labels(c);
	map_drop(&c->weights);
	map_drop(&c->keys);
	counts_drop(&c->counts);
}
