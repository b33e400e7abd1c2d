#include "probe/program.h"

#include "base/util.h"
#include "sample/scope_check.h"
#include "sample/translate.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

enum { R0, R1, R2, R3, R4, R5, STATE, FRAMES, OUTPUT, CONTEXT, STACK };
enum { WORD = 8 };

// A cookie holds the low bits of the trap's address and of its first point's number, and a pid.
enum { ADDRESS_BITS = 26, POINT_BITS = 16, PID_SHIFT = ADDRESS_BITS + POINT_BITS };

// A program can be preempted, or sleep, while it uses scratch space, so it claims one of a pool.
enum { SPARE_SCRATCHES = 256, SCRATCH_TRIES = 16 };
enum { MOST_CALLS = 1 << 16 };

// Scratch space is a struct fetch_state with as many slots as one program can have, and then this.
#define SCRATCH_START (offsetof(struct fetch_state, slots) + (FETCH_MOST_SLOTS + 1) * WORD)
struct scratch {
	uint64_t is_claimed;
	struct fetch_frame frames[HIT_FRAME_COUNT];
	struct hit_record record;
	uint8_t output[];
};

struct call_key {
	uint64_t owner,
		depth; // the thread and its sp; in Go, the goroutine and how full its stack is
	uint32_t point, pid;
};

enum call_state { CALL_IN_FUNCTION, CALL_JUMPING, CALL_HANDED_OVER };
struct call {
	uint64_t time_ns; // 0 on the stack, if the entry was not seen
	uint64_t state;
	uint64_t kept[REGISTER_COUNT];
};

struct locals {
	uint64_t key, cookie, thread, has_sent;
	uint8_t translation[TRANSLATE_STACK_BYTES];
	struct call_key call_key;
	struct call call;
};

#define LOCAL(member) ((int)offsetof(struct locals, member) - (int)sizeof(struct locals))
#define IN_STATE(member) ((int)offsetof(struct fetch_state, member))
#define IN_SCRATCH(member) ((int)(SCRATCH_START + offsetof(struct scratch, member)))
#define IN_FRAME(frame, member) \
	((int)((frame) * sizeof(struct fetch_frame) + offsetof(struct fetch_frame, member)))
#define GO_STACK_TOP 8 // in runtime.g, which r14 points at

// Maps

enum map_kind { MAP_COUNTERS, MAP_COUNTS, MAP_CALLS, MAP_SCRATCHES };

static uint32_t scratch_count(void)
{
	return (uint32_t)MAX(libbpf_num_possible_cpus(), 1) + SPARE_SCRATCHES;
}

static struct error *find_map(struct hit_maps *maps, enum map_kind kind, uint32_t value_size,
			      int *ret)
{
	const struct {
		enum bpf_map_type type;
		const char *name;
		uint32_t key_size, entries, flags;
	} shape = (__typeof__(shape)[]){
		{BPF_MAP_TYPE_ARRAY, "hit_counters", sizeof(uint32_t), 1, BPF_F_MMAPABLE},
		{BPF_MAP_TYPE_HASH, "hit_counts", WORD, MOST_COUNTED_KEYS, BPF_F_NO_PREALLOC},
		// A call that an exception or longjmp ends is never removed, so old ones make way.
		{BPF_MAP_TYPE_LRU_HASH, "calls", sizeof(struct call_key), MOST_CALLS},
		{BPF_MAP_TYPE_ARRAY, "hit_scratches", sizeof(uint32_t), scratch_count()},
	}[kind];
	union map_value *fd = map_slot(&maps->fds, (uint64_t)kind << 32 | value_size, NULL);
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = shape.flags);
	*ret = fd->number ? (int)fd->number
			  : bpf_map_create(shape.type, shape.name, shape.key_size, value_size,
					   shape.entries, &options);
	if (*ret < 0)
		return error_from_errno(-*ret, "cannot create the BPF map %s", shape.name);
	fd->number = (uint64_t)*ret;
	return NULL;
}

struct error *hit_maps_counters(struct hit_maps *maps, int *ret)
{
	return find_map(maps, MAP_COUNTERS, sizeof(struct hit_counters), ret);
}

struct error *hit_maps_counts(struct hit_maps *maps, int *ret)
{
	return find_map(maps, MAP_COUNTS, WORD, ret);
}

void hit_maps_drop(struct hit_maps *maps)
{
	map_for_each(entry, &maps->fds)
		if (entry->value.number)
			close((int)entry->value.number);
	map_drop(&maps->fds);
}

uint64_t program_cookie(const struct action *first, pid_t pid)
{
	return extend_bits(first->address, ADDRESS_BITS, false) |
	       extend_bits(first->live->number, POINT_BITS, false) << ADDRESS_BITS |
	       (uint64_t)pid << PID_SHIFT;
}

// Pieces

struct writer {
	struct bpf_asm *a;
	struct hit_maps *maps;
	const struct program_options *options;
	const struct action *first, *action; // and the one in hand
	const struct live_point *live;
	int counters, counts, calls, scratches;
	uint32_t output_room;
	VEC(struct translation) translations; // whose bodies are still to come
	VEC(struct fetch_program *) guards;
};

static void writer_drop(struct writer *w)
{
	vec_for_each(guard, &w->guards) {
		fetch_program_drop(*guard);
		free(*guard);
	}
	vec_drop(&w->guards);
	vec_drop(&w->translations);
}

static void copy_word(struct bpf_asm *a, int to, int to_offset, int from, int from_offset)
{
	asm_load(a, WORD, R1, from, from_offset);
	asm_store(a, WORD, to, to_offset, R1);
}

static void count_trouble(struct writer *w, size_t counter)
{
	asm_map_value(w->a, R1, w->counters, counter);
	asm_set(w->a, R2, 1);
	asm_atomic(w->a, BPF_ADD, R1, 0, R2);
}

static void get_register(struct writer *w, int dst, unsigned number)
{
	const struct arch *arch = w->options->arch;
	asm_load(w->a, WORD, dst, CONTEXT, (int)arch_pt_regs_index(arch, number) * WORD);
	if (arch->word_size < WORD)
		asm_raw(w->a, (struct bpf_insn){BPF_ALU | BPF_MOV | BPF_X, dst, dst});
}

// dst = `whole`, with its low bits from the cookie. It uses r5.
static void get_from_cookie(struct writer *w, int dst, unsigned shift, unsigned bits,
			    uint64_t whole)
{
	asm_load(w->a, WORD, dst, STACK, LOCAL(cookie));
	asm_alu_constant(w->a, BPF_RSH, dst, (int32_t)shift);
	asm_alu_constant(w->a, BPF_AND, dst, (1 << bits) - 1);
	asm_set(w->a, R5, (int64_t)(whole >> bits << bits));
	asm_alu(w->a, BPF_OR, dst, R5);
}

static void get_point_number(struct writer *w, int dst)
{
	if (w->live == w->first->live)
		get_from_cookie(w, dst, ADDRESS_BITS, POINT_BITS, w->live->number);
	else
		asm_set(w->a, dst, w->live->number);
}

// Reads `size` bytes at r3 into a zeroed word of the stack; r0 is 0 if it could.
static void read_to_stack(struct writer *w, int local, unsigned size)
{
	asm_store_constant(w->a, WORD, STACK, local, 0);
	asm_address(w->a, R1, STACK, local);
	asm_set(w->a, R2, size);
	asm_call(w->a,
		 w->options->in_kernel ? BPF_FUNC_probe_read_kernel : BPF_FUNC_probe_read_user);
}

static void begin(struct writer *w, bpf_label out)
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
	asm_alu_constant(a, BPF_RSH, R0, PID_SHIFT);
	asm_jump_if_constant(a, R0, BPF_JEQ, 0, is_ours);
	asm_jump_if(a, R0, BPF_JNE, STATE, out);
	asm_bind(a, is_ours);
}

// Calls

static void make_call_key(struct writer *w, bpf_label skip)
{
	struct bpf_asm *a = w->a;
	const struct arch *arch = w->options->arch;
	asm_load(a, WORD, R2, STACK, LOCAL(thread));
	asm_load(a, sizeof(uint32_t), R1, R2, offsetof(struct target_thread, pid));
	asm_store(a, sizeof(uint32_t), STACK, LOCAL(call_key.pid), R1);
	get_point_number(w, R1);
	asm_store(a, sizeof(uint32_t), STACK, LOCAL(call_key.point), R1);
	if (w->live->point->is_go) {
		get_register(w, R3, X86_64_R14);
		asm_store(a, WORD, STACK, LOCAL(call_key.owner), R3);
		asm_alu_constant(a, BPF_ADD, R3, GO_STACK_TOP);
		read_to_stack(w, LOCAL(key), WORD);
		asm_jump_if_constant(a, R0, BPF_JNE, 0, skip);
		asm_load(a, WORD, R2, STACK, LOCAL(key));
	} else {
		asm_load(a, sizeof(uint32_t), R1, R2, offsetof(struct target_thread, tid));
		asm_store(a, WORD, STACK, LOCAL(call_key.owner), R1);
		// The kernel's return probe runs after the return address has been popped.
		asm_set(a, R2, w->options->in_kernel && w->action->exit ? WORD : 0);
	}
	get_register(w, R1, arch->sp);
	asm_alu(a, BPF_SUB, R2, R1);
	asm_store(a, WORD, STACK, LOCAL(call_key.depth), R2);
}

static void forget_call(struct writer *w)
{
	asm_map(w->a, R1, w->calls);
	asm_address(w->a, R2, STACK, LOCAL(call_key));
	asm_call(w->a, BPF_FUNC_map_delete_elem);
}

static void keep_value(struct writer *w, const struct kept_value *value, int local, bpf_label skip)
{
	get_register(w, R3, value->number);
	if (value->size) {
		asm_alu_constant(w->a, BPF_ADD, R3, value->offset);
		read_to_stack(w, local, value->size);
		asm_jump_if_constant(w->a, R0, BPF_JNE, 0, skip);
		asm_load(w->a, WORD, R3, STACK, local);
		asm_alu_constant(w->a, BPF_LSH, R3, 64 - value->size * 8);
		asm_alu_constant(w->a, value->is_signed ? BPF_ARSH : BPF_RSH, R3,
				 64 - value->size * 8);
	}
	asm_store(w->a, WORD, STACK, local, R3);
}

static void enter_call(struct writer *w, bpf_label done)
{
	struct bpf_asm *a = w->a;
	bpf_label unreadable = asm_label(a);
	make_call_key(w, done);
	for (int i = 0; i < w->live->kept_count; i++)
		keep_value(w, &w->live->kept[i], LOCAL(call.kept) + i * WORD, unreadable);
	asm_store_constant(a, WORD, STACK, LOCAL(call.state), CALL_IN_FUNCTION);
	asm_call(a, BPF_FUNC_ktime_get_ns);
	asm_store(a, WORD, STACK, LOCAL(call.time_ns), R0);
	asm_map(a, R1, w->calls);
	asm_address(a, R2, STACK, LOCAL(call_key));
	asm_address(a, R3, STACK, LOCAL(call));
	asm_set(a, R4, BPF_ANY);
	asm_call(a, BPF_FUNC_map_update_elem);
	asm_jump_if_constant(a, R0, BPF_JEQ, 0, done);
	asm_bind(a, unreadable);
	forget_call(w); // an older one must not pass for this
}

// r0 = the call, and r1 its state.
static void find_call(struct writer *w, bpf_label none, bpf_label skip)
{
	make_call_key(w, skip);
	asm_lookup(w->a, w->calls, STACK, LOCAL(call_key));
	asm_jump_if_constant(w->a, R0, BPF_JEQ, 0, none);
	asm_load(w->a, WORD, R1, R0, offsetof(struct call, state));
	if (w->action->exit->is_borrowed)
		asm_jump_if_constant(w->a, R1, BPF_JEQ, CALL_IN_FUNCTION, skip);
}

static void follow_call(struct writer *w, bpf_label done)
{
	enum exit_kind kind = w->action->exit->kind;
	bpf_label is_stale = asm_label(w->a);
	find_call(w, done, done);
	if (kind == EXIT_ARRIVE)
		asm_jump_if_constant(w->a, R1, BPF_JNE, CALL_JUMPING, is_stale);
	asm_store_constant(w->a, WORD, R0, offsetof(struct call, state),
			   kind == EXIT_HAND_OVER ? CALL_JUMPING : CALL_HANDED_OVER);
	asm_jump(w->a, done);
	asm_bind(w->a, is_stale);
	forget_call(w);
}

// A function's own return counts even if the call began before the trace.
static void copy_call(struct writer *w, bpf_label skip)
{
	const struct function_exit *exit = w->action->exit;
	bool needs_entry = exit->is_borrowed || exit->kind == EXIT_MAYBE_LEAVE;
	bpf_label copied = asm_label(w->a);
	int size = (int)offsetof(struct call, kept) + w->live->kept_count * WORD;
	for (int at = 0; at < size; at += WORD)
		asm_store_constant(w->a, WORD, STACK, LOCAL(call) + at, 0);
	find_call(w, needs_entry ? skip : copied, skip);
	for (int at = 0; at < size; at += WORD)
		copy_word(w->a, STACK, LOCAL(call) + at, R0, at);
	asm_bind(w->a, copied);
}

// Hits

// The CPU's own is nearly always free. r7 counts the tries, and r8 is the number to try.
static void claim_scratch(struct writer *w, bpf_label none)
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
	asm_alu_constant(a, BPF_MOD, OUTPUT, (int32_t)scratch_count());
	asm_alu_constant(a, BPF_ADD, FRAMES, 1);
	asm_jump_if_constant(a, FRAMES, BPF_JLT, SCRATCH_TRIES, again);
	asm_jump(a, none);
	asm_bind(a, claimed);
	asm_address(a, FRAMES, STATE, IN_SCRATCH(frames));
	asm_address(a, OUTPUT, STATE, IN_SCRATCH(output));
}

static uint32_t registers_read(const struct fetch_program *program, enum hit_frame frame)
{
	uint32_t mask = 0;
	vec_for_each(insn, &program->insns)
		if (insn->op == FETCH_REGISTER && insn->detail == frame &&
		    insn->value < REGISTER_COUNT)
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

static void set_known(struct writer *w, enum hit_frame frame, uint32_t mask)
{
	asm_store_constant(w->a, sizeof(uint32_t), FRAMES, IN_FRAME(frame, registers.known),
			   (int32_t)mask);
	asm_store_constant(w->a, sizeof(uint32_t), FRAMES, IN_FRAME(frame, depth), frame);
}

static void fill_live_frame(struct writer *w, enum hit_frame frame, uint32_t wanted)
{
	wanted &= w->options->lane == LANE_PROBE
			  ? REGISTER_BIT(w->options->arch->register_count) - 1
			  : 0;
	for (unsigned number = 0; number < REGISTER_COUNT; number++) {
		if (!(wanted & REGISTER_BIT(number)))
			continue;
		get_register(w, R1, number);
		asm_store(w->a, WORD, FRAMES, frame_register(frame, number), R1);
	}
	set_known(w, frame, wanted);
}

static bool has_result(const struct writer *w)
{
	return w->action->exit && w->action->exit->kind == EXIT_RETURN;
}

// What only an entry that was seen can give: the arguments, and the duration.
static void fill_from_call(struct writer *w, uint32_t extras)
{
	struct bpf_asm *a = w->a;
	bpf_label done = asm_label(a);
	set_known(w, HIT_OWN, 0);
	asm_load(a, WORD, R2, STACK, LOCAL(call.time_ns));
	asm_jump_if_constant(a, R2, BPF_JEQ, 0, done);
	for (int i = 0; i < w->live->kept_count; i++)
		copy_word(a, FRAMES, frame_register(HIT_OWN, i), STACK,
			  LOCAL(call.kept) + i * WORD);
	set_known(w, HIT_OWN, REGISTER_BIT(w->live->kept_count) - 1);
	if (has_result(w)) {
		asm_load(a, WORD, R1, STATE, IN_SCRATCH(record.time_ns));
		asm_alu(a, BPF_SUB, R1, R2);
		asm_store(a, WORD, STATE, IN_SCRATCH(record.duration_ns), R1);
		asm_store(a, WORD, FRAMES, frame_register(HIT_EXTRAS, EXTRA_DURATION), R1);
		set_known(w, HIT_EXTRAS, extras | REGISTER_BIT(EXTRA_DURATION));
	}
	asm_bind(a, done);
}

static void fill_bias(struct writer *w)
{
	if (w->options->in_kernel) {
		asm_set(w->a, R1, (int64_t)w->options->kernel_bias);
	} else {
		get_from_cookie(w, R2, 0, ADDRESS_BITS, w->action->address);
		get_register(w, R1, w->options->arch->pc);
		asm_alu(w->a, BPF_SUB, R1, R2);
	}
	asm_store(w->a, WORD, FRAMES, IN_FRAME(HIT_OWN, bias), R1);
}

static void get_comm(struct writer *w)
{
	asm_address(w->a, R1, STATE, IN_SCRATCH(record.comm));
	asm_set(w->a, R2, COMM_SIZE);
	asm_call(w->a, BPF_FUNC_get_current_comm);
}

static void fill_frames(struct writer *w, const struct fetch_program *program)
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
	}
	if (reads_input(program, FETCH_INPUT_BIAS))
		fill_bias(w);
	if (reads_input(program, FETCH_INPUT_THREAD_POINTER)) {
		asm_load(a, WORD, R0, STACK, LOCAL(thread));
		scope_describe_thread(a, w->maps->shared, w->options->arch == &arch_i386, STATE,
				      IN_STATE(thread));
	}
}

// r0 = the outcome.
static void run_fetch(struct writer *w, const struct fetch_program *program)
{
	fill_frames(w, program);
	struct translation *t = vec_push(
		&w->translations,
		(struct translation){program, asm_label(w->a),
				     .frames = w->action->exit ? HIT_FRAME_COUNT : HIT_EXIT,
				     .output_room = w->output_room,
				     .sleepable = w->options->sleepable});
	asm_store_constant(w->a, WORD, STATE, IN_STATE(output_size), 0);
	asm_store_constant(w->a, WORD, STATE, IN_STATE(steps_left), FETCH_MOST_STEPS);
	asm_store_constant(w->a, WORD, STATE, translate_resume_offset(t), 0);
	translate_call(w->a, t, LOCAL(translation));
}

// Waking the reader costs more than the rest of a hit, so it is left to come by itself unless the
// ring is filling up.
static void send_record(struct writer *w, enum hit_kind kind, bpf_label lost)
{
	struct bpf_asm *a = w->a;
	bpf_label is_calm = asm_label(a);
	asm_store_constant(a, sizeof(uint32_t), STATE, IN_SCRATCH(record.kind), kind);
	get_point_number(w, R1);
	asm_load(a, WORD, R2, STACK, LOCAL(has_sent));
	asm_alu_constant(a, BPF_LSH, R2, 31);
	asm_alu(a, BPF_OR, R1, R2);
	asm_store(a, sizeof(uint32_t), STATE, IN_SCRATCH(record.kind) + sizeof(uint32_t), R1);
	asm_load(a, WORD, R2, STACK, LOCAL(thread));
	copy_word(a, STATE, IN_SCRATCH(record.pid), R2, offsetof(struct target_thread, pid));
	get_comm(w);
	asm_map(a, R1, w->maps->shared->ring);
	asm_set(a, R2, BPF_RB_AVAIL_DATA);
	asm_call(a, BPF_FUNC_ringbuf_query);
	asm_set(a, R4, BPF_RB_NO_WAKEUP);
	// Once, at each multiple of this, or near enough.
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

// A key is a hash of the point and its output, so that its size does not depend on any string's.
static void make_key(struct writer *w)
{
	struct bpf_asm *a = w->a;
	bpf_label again = asm_label(a), done = asm_label(a);
	get_point_number(w, R1);
	asm_set(a, R0, (int64_t)w->maps->seed);
	asm_set(a, R4, (int64_t)0x9e3779b97f4a7c15);
	mix(a);
	asm_load(a, WORD, R3, STATE, IN_STATE(output_size));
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

static void count_hit(struct writer *w, bpf_label lost, bpf_label done)
{
	struct bpf_asm *a = w->a;
	bpf_label found = asm_label(a);
	make_key(w);
	asm_lookup(a, w->counts, STATE, IN_SCRATCH(record.key));
	asm_jump_if_constant(a, R0, BPF_JNE, 0, found);
	send_record(w, HIT_NEW_KEY, lost);
	asm_store_constant(a, WORD, STACK, LOCAL(key), 0);
	asm_map(a, R1, w->counts);
	asm_address(a, R2, STATE, IN_SCRATCH(record.key));
	asm_address(a, R3, STACK, LOCAL(key));
	asm_set(a, R4, BPF_NOEXIST);
	asm_call(a, BPF_FUNC_map_update_elem);
	asm_lookup(a, w->counts, STATE, IN_SCRATCH(record.key));
	asm_jump_if_constant(a, R0, BPF_JNE, 0, found);
	count_trouble(w, offsetof(struct hit_counters, uncounted));
	asm_jump(a, done);
	asm_bind(a, found);
	asm_set(a, R1, 1);
	asm_atomic(a, BPF_ADD, R0, 0, R1);
}

static void deliver(struct writer *w, bpf_label release)
{
	struct bpf_asm *a = w->a;
	bpf_label lost = asm_label(a), undecided = asm_label(a);
	asm_jump_if_constant(a, R0, BPF_JEQ, FETCH_REJECTED, release);
	asm_jump_if_constant(a, R0, BPF_JEQ, FETCH_FAILED, undecided);
	asm_jump_if_constant(a, R0, BPF_JNE, FETCH_DONE, lost);
	if (w->options->task == PROGRAM_COUNTS)
		count_hit(w, lost, release);
	else
		send_record(w, w->action->exit && !has_result(w) ? HIT_TAIL_CALL : HIT_PLAIN, lost);
	asm_store_constant(a, WORD, STACK, LOCAL(has_sent), 1);
	asm_jump(a, release);
	asm_bind(a, undecided);
	count_trouble(w, offsetof(struct hit_counters, undecided));
	asm_jump(a, release);
	asm_bind(a, lost);
	count_trouble(w, offsetof(struct hit_counters, lost));
}

static struct error *run_guard(struct writer *w, bpf_label stays)
{
	struct fetch_program *guard = *vec_push(&w->guards, NEW(struct fetch_program));
	TRY(live_point_guard(w->live, w->options->arch, w->action->exit, guard));
	run_fetch(w, guard);
	asm_jump_if_constant(w->a, R0, BPF_JNE, FETCH_DONE, stays);
	return NULL;
}

static struct error *hit(struct writer *w, bpf_label done)
{
	struct bpf_asm *a = w->a;
	const struct function_exit *exit = w->action->exit;
	bool acts = w->options->task != PROGRAM_TOUCHES;
	bpf_label release = asm_label(a), busy = asm_label(a);
	w->output_room = align_up(w->live->most_output + FETCH_MOST_TEXT + 2 * WORD, 2048);
	TRY(find_map(w->maps, MAP_SCRATCHES, IN_SCRATCH(output) + w->output_room, &w->scratches));
	if (exit)
		copy_call(w, done);
	claim_scratch(w, acts ? busy : done);
	if (acts && (exit || w->options->task != PROGRAM_COUNTS)) {
		asm_call(a, BPF_FUNC_ktime_get_ns);
		asm_store(a, WORD, STATE, IN_SCRATCH(record.time_ns), R0);
		asm_store_constant(a, WORD, STATE, IN_SCRATCH(record.duration_ns), 0);
	}
	if (exit && exit->kind == EXIT_MAYBE_LEAVE)
		TRY(run_guard(w, release));
	if (exit && acts)
		forget_call(w);
	run_fetch(w, &w->live->program);
	if (acts)
		deliver(w, release);
	asm_bind(a, release);
	asm_store_constant(a, WORD, STATE, IN_SCRATCH(is_claimed), 0);
	asm_jump(a, done);
	asm_bind(a, busy);
	count_trouble(w, offsetof(struct hit_counters, lost));
	return NULL;
}

static struct error *act(struct writer *w)
{
	const struct function_exit *exit = w->action->exit;
	bool is_return = w->live->point->is_return;
	bpf_label done = asm_label(w->a);
	if (is_return)
		TRY(find_map(w->maps, MAP_CALLS,
			     offsetof(struct call, kept) + w->live->kept_count * WORD, &w->calls));
	if (!is_return || (exit && exit->kind >= EXIT_RETURN))
		TRY(hit(w, done));
	else if (w->options->task != PROGRAM_TOUCHES)
		(exit ? follow_call : enter_call)(w, done);
	asm_bind(w->a, done);
	return NULL;
}

struct error *program_assemble(struct hit_maps *maps, const struct program_options *options,
			       const struct action *actions, size_t count, struct bpf_asm *out)
{
	AUTO(writer) struct writer w = {out, maps, options, actions};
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
		asm_tail_call(out, CONTEXT, maps->shared->programs[options->lane], PROGRAM_WALK);
	}
	asm_bind(out, end);
	// With 0, perf would not see this tracepoint's hit, whoever is recording it.
	asm_return(out, options->lane == LANE_TRACEPOINT);
	vec_for_each(translation, &w.translations)
		translate_body(out, translation);
	return NULL;
}
