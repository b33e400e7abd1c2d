#include "arch/host.h"
#include "base/util.h"
#include "bpf/scope_check.h"
#include "probe/trace/program_writer.h"

enum { SCRATCH_TRIES = 16 };

uint64_t program_cookie(const struct action *first)
{
	return extend_bits(first->address, ADDRESS_BITS, false) |
	       extend_bits(first->live->number, POINT_BITS, false) << ADDRESS_BITS;
}

static void writer_drop(struct program_writer *w)
{
	vec_for_each(guard, &w->guards) {
		fetch_program_drop(*guard);
		free(*guard);
	}
	vec_drop(&w->guards);
	vec_drop(&w->translations);
}

static void begin(struct program_writer *w, bpf_label out)
{
	struct bpf_asm *a = w->a;
	struct kernel_maps shared = *w->maps->shared;
	shared.has_cgroup &= !w->options->sleepable; // it may not use that kind of map
	asm_move(a, CONTEXT, R1);
	scope_check(a, &shared, LOCAL(key), out);
	asm_store(a, WORD, STACK, LOCAL(thread), R0);
	asm_load(a, sizeof(uint32_t), STATE, R0, offsetof(struct target_thread, pid));
	asm_map_value(a, R1, w->counters, offsetof(struct hit_counters, is_over));
	asm_load(a, WORD, R1, R1, 0);
	asm_jump_if_constant(a, R1, BPF_JNE, 0, out);
	asm_store_constant(a, WORD, STACK, LOCAL(has_sent), 0);

	// After vfork, two processes share their memory and so each other's attachments.
	bpf_label is_ours = asm_label(a);
	asm_move(a, R1, CONTEXT);
	asm_call(a, BPF_FUNC_get_attach_cookie);
	asm_store(a, WORD, STACK, LOCAL(cookie), R0);
	asm_alu_constant(a, BPF_RSH, R0, COOKIE_PID_SHIFT);
	asm_jump_if_constant(a, R0, BPF_JEQ, 0, is_ours);
	asm_jump_if(a, R0, BPF_JNE, STATE, out);
	asm_bind(a, is_ours);
}

// A program can be preempted, or sleep, while it uses scratch space, so it claims one of a pool.
// The CPU's own is nearly always free. r7 counts the tries, and r8 is the number to try.
static void claim_scratch(struct program_writer *w, bpf_label none)
{
	struct bpf_asm *a = w->a;
	bpf_label again = asm_label(a), claimed = asm_label(a);
	asm_call(a, BPF_FUNC_get_smp_processor_id);
	asm_move(a, OUTPUT, R0);
	asm_set(a, FRAMES, 0);
	asm_bind(a, again);
	asm_store(a, WORD, STACK, LOCAL(key), OUTPUT);
	asm_lookup(a, w->scratches, STACK, LOCAL(key));
	asm_jump_if_constant(a, R0, BPF_JEQ, 0, none);
	asm_move(a, STATE, R0);
	asm_set(a, R1, 1);
	asm_atomic(a, BPF_XCHG, STATE, IN_SCRATCH(is_claimed), R1);
	asm_jump_if_constant(a, R1, BPF_JEQ, 0, claimed);
	asm_call(a, BPF_FUNC_get_prandom_u32);
	asm_move(a, OUTPUT, R0);
	asm_alu_constant(a, BPF_MOD, OUTPUT, (int32_t)hit_scratch_count());
	asm_alu_constant(a, BPF_ADD, FRAMES, 1);
	asm_jump_if_constant(a, FRAMES, BPF_JLT, SCRATCH_TRIES, again);
	asm_jump(a, none);
	asm_bind(a, claimed);
	asm_address(a, FRAMES, STATE, IN_SCRATCH(frames));
	asm_address(a, OUTPUT, STATE, IN_SCRATCH(output));
}

static uint64_t registers_read(const struct fetch_program *program, enum hit_frame frame)
{
	uint64_t mask = 0;
	vec_for_each(insn, &program->insns)
		if (insn->op == FETCH_REGISTER && insn->detail == frame &&
		    insn->value < HOST_REGISTER_COUNT)
			mask |= REGISTER_BIT(insn->value);
	return mask;
}

static bool reads_input(const struct fetch_program *program, enum fetch_input input)
{
	vec_for_each(insn, &program->insns)
		if (insn->op == FETCH_INPUT && insn->value >= input &&
		    (insn->value == input || input == FETCH_INPUT_THREAD_POINTER))
			return true;
	return false;
}

static int frame_register(enum hit_frame frame, unsigned number)
{
	return IN_FRAME(frame, registers.value) + (int)number * WORD;
}

static void set_known(struct program_writer *w, enum hit_frame frame, uint64_t mask)
{
	for (int half = 0; half < 2; half++)
		asm_store_constant(w->a, sizeof(uint32_t), FRAMES,
				   IN_FRAME(frame, registers.known) + 4 * half,
				   (int32_t)(mask >> 32 * half));
	asm_store_constant(w->a, sizeof(uint32_t), FRAMES, IN_FRAME(frame, depth), frame);
}

static void fill_live_frame(struct program_writer *w, enum hit_frame frame, uint64_t wanted)
{
	wanted &= w->options->prog_type == PROG_TYPE_PROBE
			  ? REGISTER_BIT(w->options->arch->register_count) - 1
			  : 0;
	for (unsigned number = 0; number < HOST_REGISTER_COUNT; number++) {
		if (!(wanted & REGISTER_BIT(number)))
			continue;
		writer_get_register(w, R1, number);
		asm_store(w->a, WORD, FRAMES, frame_register(frame, number), R1);
	}
	set_known(w, frame, wanted);
}

static bool has_result(const struct program_writer *w)
{
	return w->action->exit && w->action->exit->kind == EXIT_RETURN;
}

// r2 is the time of the start.
static void fill_duration(struct program_writer *w, uint32_t extras)
{
	struct bpf_asm *a = w->a;
	asm_load(a, WORD, R1, STATE, IN_SCRATCH(record.time_ns));
	asm_alu(a, BPF_SUB, R1, R2);
	asm_store(a, WORD, STATE, IN_SCRATCH(record.duration_ns), R1);
	asm_store(a, WORD, FRAMES, frame_register(HIT_EXTRAS, EXTRA_DURATION), R1);
	set_known(w, HIT_EXTRAS, extras | REGISTER_BIT(EXTRA_DURATION));
}

static void fill_from_span(struct program_writer *w, uint32_t extras)
{
	bpf_label done = asm_label(w->a);
	asm_load(w->a, WORD, R2, STACK, LOCAL(call.time_ns));
	asm_jump_if_constant(w->a, R2, BPF_JEQ, 0, done);
	fill_duration(w, extras);
	asm_bind(w->a, done);
}

// What only an entry that was seen can give: the arguments, and the duration.
static void fill_from_call(struct program_writer *w, uint32_t extras)
{
	struct bpf_asm *a = w->a;
	bpf_label done = asm_label(a);
	set_known(w, HIT_OWN, 0);
	asm_load(a, WORD, R2, STACK, LOCAL(call.time_ns));
	asm_jump_if_constant(a, R2, BPF_JEQ, 0, done);
	for (int i = 0; i < w->live->kept_count; i++)
		writer_copy_word(a, FRAMES, frame_register(HIT_OWN, i), STACK,
				 LOCAL(call.kept) + i * WORD);
	set_known(w, HIT_OWN, REGISTER_BIT(w->live->kept_count) - 1);
	if (has_result(w))
		fill_duration(w, extras);
	asm_bind(a, done);
}

static void fill_bias(struct program_writer *w)
{
	if (w->options->in_kernel) {
		asm_set(w->a, R1, (int64_t)w->options->kernel_bias);
	} else {
		writer_get_from_cookie(w, R2, 0, ADDRESS_BITS, w->action->address);
		writer_get_register(w, R1, w->options->arch->pc);
		asm_alu(w->a, BPF_SUB, R1, R2);
	}
	asm_store(w->a, WORD, FRAMES, IN_FRAME(HIT_OWN, bias), R1);
}

static void get_comm(struct program_writer *w)
{
	asm_address(w->a, R1, STATE, IN_SCRATCH(record.comm));
	asm_set(w->a, R2, COMM_SIZE);
	asm_call(w->a, BPF_FUNC_get_current_comm);
}

static void fill_frames(struct program_writer *w, const struct fetch_program *program)
{
	struct bpf_asm *a = w->a;
	uint32_t extras = registers_read(program, HIT_EXTRAS) & ~REGISTER_BIT(EXTRA_DURATION);
	if (extras & REGISTER_BIT(EXTRA_COMM)) {
		get_comm(w);
		asm_address(a, R1, STATE, IN_SCRATCH(record.comm));
		asm_store(a, WORD, FRAMES, frame_register(HIT_EXTRAS, EXTRA_COMM), R1);
	}
	if (extras & REGISTER_BIT(EXTRA_TRACEPOINT_RECORD))
		asm_store(a, WORD, FRAMES, frame_register(HIT_EXTRAS, EXTRA_TRACEPOINT_RECORD),
			  CONTEXT);
	set_known(w, HIT_EXTRAS, extras);
	if (w->action->exit) {
		fill_from_call(w, extras);
		fill_live_frame(w, HIT_EXIT, registers_read(program, HIT_EXIT));
		fill_live_frame(w, HIT_RESULT,
				has_result(w) ? registers_read(program, HIT_RESULT) : 0);
	} else {
		fill_live_frame(w, HIT_OWN, registers_read(program, HIT_OWN));
		if (w->live->point->span == SPAN_ENDS)
			fill_from_span(w, extras);
	}
	if (reads_input(program, FETCH_INPUT_BIAS))
		fill_bias(w);
	if (reads_input(program, FETCH_INPUT_THREAD_POINTER)) {
		asm_load(a, WORD, R0, STACK, LOCAL(thread));
		scope_describe_thread(a, w->maps->shared, w->options->arch == ARCH_HOST_COMPAT,
				      STATE, IN_STATE(thread));
	}
}

// r0 = the outcome.
static void run_fetch(struct program_writer *w, const struct fetch_program *program)
{
	fill_frames(w, program);
	struct translation *t = vec_push(
		&w->translations,
		(struct translation){program, asm_label(w->a),
				     .frames = w->action->exit ? HIT_FRAME_COUNT : HIT_EXIT,
				     .output_room = w->output_room,
				     .sleepable = w->options->sleepable});
	asm_store_constant(w->a, WORD, STATE, IN_STATE(output_size), 0);
	asm_store_constant(w->a, WORD, STATE, IN_STATE(steps_left), FETCH_MAX_STEPS);
	asm_store_constant(w->a, WORD, STATE, translate_resume_offset(t), 0);
	translate_call(w->a, t, LOCAL(translation));
}

// Waking the reader costs more than the rest of a hit, so it is left to come by itself unless the
// ring is filling up.
static void send_record(struct program_writer *w, enum hit_kind kind, bpf_label lost)
{
	struct bpf_asm *a = w->a;
	bpf_label is_calm = asm_label(a);
	asm_store_constant(a, sizeof(uint32_t), STATE, IN_SCRATCH(record.kind), kind);
	writer_get_point_number(w, R1);
	asm_load(a, WORD, R2, STACK, LOCAL(has_sent));
	asm_alu_constant(a, BPF_LSH, R2, 31);
	asm_alu(a, BPF_OR, R1, R2);
	asm_store(a, sizeof(uint32_t), STATE, IN_SCRATCH(record.kind) + sizeof(uint32_t), R1);
	asm_load(a, WORD, R2, STACK, LOCAL(thread));
	writer_copy_word(a, STATE, IN_SCRATCH(record.pid), R2, offsetof(struct target_thread, pid));
	get_comm(w);
	asm_map(a, R1, w->maps->shared->ring);
	asm_set(a, R2, BPF_RB_AVAIL_DATA);
	asm_call(a, BPF_FUNC_ringbuf_query);
	asm_set(a, R4, BPF_RB_NO_WAKEUP);
	// The reader is woken about once each time that the ring's contents pass a multiple of
	// this.
	asm_jump_if_constant(a, R0, BPF_JLT, (int32_t)(w->maps->ring_size / 16), is_calm);
	asm_alu_constant(a, BPF_AND, R0, (int32_t)(w->maps->ring_size / 16 - 1));
	asm_load(a, WORD, R3, STATE, IN_STATE(output_size));
	asm_alu_constant(a, BPF_ADD, R3, 4 * sizeof(struct hit_record));
	asm_jump_if(a, R0, BPF_JGT, R3, is_calm);
	asm_set(a, R4, BPF_RB_FORCE_WAKEUP);
	asm_bind(a, is_calm);
	asm_map(a, R1, w->maps->shared->ring);
	asm_address(a, R2, STATE, IN_SCRATCH(record));
	asm_load(a, WORD, R3, STATE, IN_STATE(output_size));
	asm_jump_if_constant(a, R3, BPF_JGT, (int32_t)w->output_room, lost);
	asm_alu_constant(a, BPF_ADD, R3, sizeof(struct hit_record));
	asm_call(a, BPF_FUNC_ringbuf_output);
	asm_jump_if_constant(a, R0, BPF_JNE, 0, lost);
}

static void mix(struct bpf_asm *a)
{
	asm_alu(a, BPF_XOR, R0, R1);
	for (int i = 0; i < 2; i++) {
		asm_alu(a, BPF_MUL, R0, R4);
		asm_move(a, R1, R0);
		asm_alu_constant(a, BPF_RSH, R1, 32);
		asm_alu(a, BPF_XOR, R0, R1);
	}
}

static void hash_point(struct program_writer *w)
{
	writer_get_point_number(w, R1);
	asm_set(w->a, R0, (int64_t)w->maps->seed);
	asm_set(w->a, R4, (int64_t)0x9e3779b97f4a7c15);
	mix(w->a);
}

// A key is a hash of the point and its output, so that its size does not depend on any string's.
static void make_key(struct program_writer *w)
{
	struct bpf_asm *a = w->a;
	bpf_label again = asm_label(a), done = asm_label(a);
	hash_point(w);
	asm_load(a, WORD, R3, STATE, IN_STATE(output_size));
	if (w->live->point->keeps_value)
		asm_alu_constant(a, BPF_SUB, R3, KEPT_VALUE_SIZE);
	asm_set(a, R2, 0);
	asm_bind(a, again);
	asm_jump_if_constant(a, R2, BPF_JGE, (int32_t)w->live->most_output, done);
	asm_jump_if(a, R2, BPF_JGE, R3, done);
	asm_move(a, R1, OUTPUT);
	asm_alu(a, BPF_ADD, R1, R2);
	asm_load(a, WORD, R1, R1, 0);
	mix(a);
	asm_alu_constant(a, BPF_ADD, R2, WORD);
	asm_jump(a, again);
	asm_bind(a, done);
	asm_store(a, WORD, STATE, IN_SCRATCH(record.key), R0);
}

// Makes the tally on the stack one of no hits, whose extremes are the value that was put out last.
static void begin_tally(struct program_writer *w)
{
	struct bpf_asm *a = w->a;
	bpf_label done = asm_label(a);
	asm_set(a, R1, 0);
	asm_store(a, WORD, STACK, LOCAL(tally.hits), R1);
	asm_store(a, WORD, STACK, LOCAL(tally.sum), R1);
	if (w->live->point->keeps_value) {
		asm_load(a, WORD, R2, STATE, IN_STATE(output_size));
		asm_alu_constant(a, BPF_SUB, R2, WORD);
		asm_jump_if_constant(a, R2, BPF_JGT, (int32_t)w->live->most_output, done);
		asm_alu(a, BPF_ADD, R2, OUTPUT);
		asm_load(a, WORD, R1, R2, 0);
	}
	asm_bind(a, done);
	asm_store(a, WORD, STACK, LOCAL(tally.least), R1);
	asm_store(a, WORD, STACK, LOCAL(tally.most), R1);
}

// r2 points at the tally, and r3 is the value. Another CPU may be at it too.
static void move_extreme(struct bpf_asm *a, int offset, int is_within)
{
	enum { TRIES = 4 };
	bpf_label done = asm_label(a);
	asm_load(a, WORD, R0, R2, offset);
	for (int i = 0; i < TRIES; i++) {
		asm_jump_if(a, R3, is_within, R0, done);
		asm_move(a, R1, R0);
		asm_atomic(a, BPF_CMPXCHG, R2, offset, R3);
		asm_jump_if(a, R0, BPF_JEQ, R1, done);
	}
	asm_bind(a, done);
}

static void add_value(struct bpf_asm *a)
{
	asm_move(a, R2, R0);
	asm_load(a, WORD, R3, STACK, LOCAL(tally.least));
	asm_atomic(a, BPF_ADD, R2, offsetof(struct tally, sum), R3);
	move_extreme(a, offsetof(struct tally, least), BPF_JSGE);
	move_extreme(a, offsetof(struct tally, most), BPF_JSLE);
}

static void count_hit(struct program_writer *w, bpf_label lost, bpf_label done)
{
	struct bpf_asm *a = w->a;
	bpf_label found = asm_label(a);
	make_key(w);
	begin_tally(w);
	asm_lookup(a, w->counts, STATE, IN_SCRATCH(record.key));
	asm_jump_if_constant(a, R0, BPF_JNE, 0, found);
	send_record(w, HIT_NEW_KEY, lost);
	asm_map(a, R1, w->counts);
	asm_address(a, R2, STATE, IN_SCRATCH(record.key));
	asm_address(a, R3, STACK, LOCAL(tally));
	asm_set(a, R4, BPF_NOEXIST);
	asm_call(a, BPF_FUNC_map_update_elem);
	asm_lookup(a, w->counts, STATE, IN_SCRATCH(record.key));
	asm_jump_if_constant(a, R0, BPF_JNE, 0, found);
	writer_count_trouble(w, offsetof(struct hit_counters, uncounted));
	asm_jump(a, done);
	asm_bind(a, found);
	asm_set(a, R1, 1);
	asm_atomic(a, BPF_ADD, R0, 0, R1);
	if (w->maps->has_stats)
		add_value(a);
}

static void pass_over_quick_hit(struct program_writer *w, bpf_label release)
{
	asm_map_value(w->a, R1, w->counters, offsetof(struct hit_counters, least_ns));
	asm_load(w->a, WORD, R1, R1, 0);
	asm_load(w->a, WORD, R2, STATE, IN_SCRATCH(record.duration_ns));
	asm_jump_if(w->a, R2, BPF_JLT, R1, release);
}

static void deliver(struct program_writer *w, bpf_label release)
{
	struct bpf_asm *a = w->a;
	bpf_label lost = asm_label(a), undecided = asm_label(a);
	asm_jump_if_constant(a, R0, BPF_JEQ, FETCH_REJECTED, release);
	asm_jump_if_constant(a, R0, BPF_JEQ, FETCH_FAILED, undecided);
	asm_jump_if_constant(a, R0, BPF_JNE, FETCH_DONE, lost);
	if (w->options->task != PROGRAM_COUNTS && point_has_duration(w->live->point))
		pass_over_quick_hit(w, release);
	if (w->options->task == PROGRAM_COUNTS)
		count_hit(w, lost, release);
	else
		send_record(w, w->action->exit && !has_result(w) ? HIT_TAIL_CALL : HIT_PLAIN, lost);
	asm_store_constant(a, WORD, STACK, LOCAL(has_sent), 1);
	asm_jump(a, release);
	asm_bind(a, undecided);
	writer_count_trouble(w, offsetof(struct hit_counters, undecided));
	asm_jump(a, release);
	asm_bind(a, lost);
	writer_count_trouble(w, offsetof(struct hit_counters, lost));
}

// With nothing to fetch, only the first hit needs scratch space.
static void count_plain_hit(struct program_writer *w, bpf_label done)
{
	bpf_label is_first = asm_label(w->a);
	hash_point(w);
	asm_store(w->a, WORD, STACK, LOCAL(key), R0);
	asm_lookup(w->a, w->counts, STACK, LOCAL(key));
	asm_jump_if_constant(w->a, R0, BPF_JEQ, 0, is_first);
	asm_set(w->a, R1, 1);
	asm_atomic(w->a, BPF_ADD, R0, 0, R1);
	asm_jump(w->a, done);
	asm_bind(w->a, is_first);
}

static struct error *run_guard(struct program_writer *w, bpf_label stays)
{
	struct fetch_program *guard = *vec_push(&w->guards, NEW(struct fetch_program));
	TRY(live_point_guard(w->live, w->options->arch, w->action->exit, guard));
	run_fetch(w, guard);
	asm_jump_if_constant(w->a, R0, BPF_JNE, FETCH_DONE, stays);
	return NULL;
}

static struct error *hit(struct program_writer *w, bpf_label done)
{
	struct bpf_asm *a = w->a;
	const struct function_exit *exit = w->action->exit;
	bool acts = w->options->task != PROGRAM_TOUCHES;
	bpf_label release = asm_label(a), busy = asm_label(a);
	w->output_room = align_up(w->live->most_output + FETCH_MAX_TEXT + 2 * WORD, 2048);
	TRY(hit_maps_scratches(w->maps, IN_SCRATCH(output) + w->output_room, &w->scratches));
	if (exit)
		call_copy(w, done);
	else if (w->live->point->span == SPAN_ENDS)
		span_end(w);
	else if (w->options->task == PROGRAM_COUNTS && !w->live->columns->count &&
		 !w->live->point->filter.insns.count)
		count_plain_hit(w, done);
	claim_scratch(w, acts ? busy : done);
	if (acts && (point_has_duration(w->live->point) || w->options->task != PROGRAM_COUNTS)) {
		asm_call(a, BPF_FUNC_ktime_get_ns);
		asm_store(a, WORD, STATE, IN_SCRATCH(record.time_ns), R0);
		asm_store_constant(a, WORD, STATE, IN_SCRATCH(record.duration_ns), 0);
	}
	if (exit && exit->kind == EXIT_MAYBE_LEAVE)
		TRY(run_guard(w, release));
	if (exit && acts)
		call_forget(w);
	run_fetch(w, &w->live->program);
	if (acts)
		deliver(w, release);
	asm_bind(a, release);
	asm_store_constant(a, WORD, STATE, IN_SCRATCH(is_claimed), 0);
	asm_jump(a, done);
	asm_bind(a, busy);
	writer_count_trouble(w, offsetof(struct hit_counters, lost));
	return NULL;
}

static struct error *act(struct program_writer *w)
{
	const struct function_exit *exit = w->action->exit;
	bool is_return = w->live->point->is_return;
	bpf_label done = asm_label(w->a);
	if (is_return)
		TRY(hit_maps_calls(w->maps,
				   offsetof(struct call, kept) + w->live->kept_count * WORD,
				   &w->calls));
	else if (w->live->point->span)
		TRY(hit_maps_calls(w->maps, WORD, &w->calls));
	if (w->live->point->span == SPAN_STARTS)
		span_start(w);
	else if (!is_return || (exit && exit->kind >= EXIT_RETURN))
		TRY(hit(w, done));
	else if (w->options->task != PROGRAM_TOUCHES)
		(exit ? call_follow : call_enter)(w, done);
	asm_bind(w->a, done);
	return NULL;
}

struct error *program_assemble(struct hit_maps *maps, const struct program_options *options,
			       const struct action *actions, size_t count, struct bpf_asm *out)
{
	AUTO(writer) struct program_writer w = {out, maps, options, actions};
	TRY(hit_maps_counters(maps, &w.counters));
	if (options->task == PROGRAM_COUNTS)
		TRY(hit_maps_counts(maps, &w.counts));
	bpf_label end = asm_label(out);
	begin(&w, end);
	for (w.action = actions; w.action < actions + count; w.action++) {
		w.live = w.action->live;
		TRY(act(&w));
	}
	if (options->task == PROGRAM_SENDS_WITH_STACK) {
		asm_load(out, WORD, R0, STACK, LOCAL(has_sent));
		asm_jump_if_constant(out, R0, BPF_JEQ, 0, end);
		asm_tail_call(out, CONTEXT, maps->shared->programs[options->prog_type],
			      PROGRAM_WALK);
	}
	asm_bind(out, end);
	// A program that returns 0 hides the tracepoint's hit from everyone who records it with
	// perf.
	asm_return(out, options->prog_type == PROG_TYPE_TRACEPOINT);
	vec_for_each(translation, &w.translations)
		translate_body(out, translation);
	return NULL;
}
