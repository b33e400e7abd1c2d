#include "record/bpf/hook_program.h"

#include "arch/arch.h"
#include "arch/host.h"
#include "base/util.h"
#include "bpf/scope_check.h"
#include "bpf/translate.h"
#include "bpf/uprobe.h"

enum { R0, R1, R2, R3, R4, R5, STATE, FRAME, OUTPUT, HELD, STACK };
enum { WORD = 8, ITEM = sizeof(struct fetch_item) };
enum { FINISHED = -1 }; // as a resume point
enum { STACK_KEY = -16, STACK_POINTER = -24, STACK_TRANSLATED = -24 - TRANSLATE_STACK_BYTES };

#define IN_STATE(member) ((int)offsetof(struct fetch_state, member))
#define IN_FRAME(member) ((int)offsetof(struct fetch_frame, member))
#define FROM_STATE(type, member) ((int)offsetof(type, member) - (int)offsetof(type, state))
#define IN_SCRATCH(member) FROM_STATE(struct hook_scratch, member)
#define IN_ENTRY(member) FROM_STATE(struct entry_scratch, member)

static const struct read_cache cache = {IN_SCRATCH(cache), HOOK_CACHE_BLOCKS, HOOK_BLOCK_SIZE};

struct hosted {
	const struct hook *hook;
	uint32_t number;
	struct translation frame, entry; // the latter only under --capture entry
};

// Appends an item with r2 as its first word and, if it has a payload, r3 as that.
static void put_item(struct bpf_asm *a, int size, bpf_label full)
{
	asm_load(a, WORD, R0, STATE, IN_STATE(output_size));
	asm_jump_if_constant(a, R0, BPF_JGT, STACK_DATA_ROOM - STACK_DATA_RESERVE / 2, full);
	asm_address(a, R1, R0, size);
	asm_store(a, WORD, STATE, IN_STATE(output_size), R1);
	asm_alu(a, BPF_ADD, R0, OUTPUT);
	asm_store(a, WORD, R0, 0, R2);
	if (size > ITEM)
		asm_store(a, WORD, R0, ITEM, R3);
}

static int64_t item_word(struct fetch_item item)
{
	int64_t word;
	memcpy(&word, &item, sizeof(word));
	return word;
}

// At a function's first instruction nothing has been remembered yet, but the arguments are live.
static void call_hook(struct bpf_asm *a, const struct hosted *hook)
{
	bpf_label inside = asm_label(a), called = asm_label(a);
	if (hook->entry.program) {
		asm_load(a, 4, R0, FRAME, IN_FRAME(site));
		asm_alu_constant(a, BPF_RSH, R0, MODULE_MAX_HOOKS);
		asm_jump_if_constant(a, R0, BPF_JEQ, 0, inside);
		translate_call(a, &hook->entry, STACK_TRANSLATED);
		asm_jump(a, called);
	}
	asm_bind(a, inside);
	translate_call(a, &hook->frame, STACK_TRANSLATED);
	asm_bind(a, called);
}

static void put_run(struct bpf_asm *a, const struct hosted *hook, bpf_label full)
{
	asm_set(a, R2,
		item_word((struct fetch_item){FETCH_FIELD_RUN, FETCH_FORM_UNSIGNED, WORD,
					      hook->number}));
	asm_load(a, 4, R3, FRAME, IN_FRAME(depth));
	put_item(a, ITEM + WORD, full);
}

// That in r0.
static void put_outcome(struct bpf_asm *a, bpf_label full)
{
	asm_set(a, R2, item_word((struct fetch_item){FETCH_FIELD_OUTCOME, FETCH_FORM_MARK}));
	asm_alu_constant(a, BPF_LSH, R0, 8 * offsetof(struct fetch_item, detail));
	asm_alu(a, BPF_OR, R2, R0);
	put_item(a, ITEM, full);
}

// Goes to `done`, with the outcome in the state, unless the block declines.
static void run_step_if_due(struct bpf_asm *a, const struct hosted *hook, size_t index,
			    bpf_label done)
{
	bpf_label run = asm_label(a), next = asm_label(a);
	if (hook->hook->steps_generated) {
		asm_load(a, 4, R0, FRAME, IN_FRAME(flags));
		asm_alu_constant(a, BPF_AND, R0, FETCH_FRAME_GENERATED);
		asm_jump_if_constant(a, R0, BPF_JNE, 0, run);
	}
	asm_load(a, 4, R0, FRAME, IN_FRAME(site));
	asm_alu_constant(a, BPF_AND, R0, 1 << index);
	asm_jump_if_constant(a, R0, BPF_JEQ, 0, next);
	asm_bind(a, run);
	asm_store_constant(a, WORD, STATE, IN_STATE(outcome), FETCH_OUT_OF_ROOM);
	put_run(a, hook, done);
	asm_store_constant(a, WORD, FRAME,
			   (int)sizeof(struct fetch_frame) + IN_FRAME(registers.known), 0);
	asm_store_constant(a, WORD, STATE, translate_resume_offset(&hook->frame), 0);
	translate_call(a, &hook->frame, STACK_TRANSLATED);
	asm_jump_if_constant(a, R0, BPF_JEQ, FETCH_DONE, next);
	put_outcome(a, done);
	asm_jump(a, done);
	asm_bind(a, next);
}

static void run_steps(struct bpf_asm *a, const struct hosted *hooks, size_t count, bpf_label done)
{
	asm_address(a, FRAME, STATE, IN_SCRATCH(step));
	asm_address(a, OUTPUT, STATE, IN_SCRATCH(data));
	asm_store_constant(a, WORD, STATE, IN_STATE(outcome), FETCH_DONE);
	for (size_t i = 0; i < count; i++)
		if (hooks[i].hook->kind == HOOK_STEP)
			run_step_if_due(a, &hooks[i], i, done);
	asm_jump(a, done);
}

static void run_hook_if_due(struct bpf_asm *a, const struct hosted *hook, size_t index)
{
	bpf_label run = asm_label(a), not_beyond = asm_label(a), ended = asm_label(a);
	bpf_label next = asm_label(a);
	int resume = translate_resume_offset(&hook->frame);
	asm_load(a, WORD, R1, STATE, resume);
	asm_jump_if_constant(a, R1, BPF_JEQ, FINISHED, next);
	asm_load(a, 4, R0, FRAME, IN_FRAME(flags));
	asm_jump_if_constant(a, R0, BPF_JNE, FETCH_FRAME_BEYOND, not_beyond);
	if (hook->hook->pauses) {
		asm_load(a, WORD, R0, STATE, IN_SCRATCH(walk_is_partial));
		asm_alu(a, BPF_OR, R0, R1);
		asm_jump_if_constant(a, R0, BPF_JNE, 0, run);
	}
	asm_jump(a, hook->hook->kind == HOOK_SAMPLE ? run : next);
	asm_bind(a, not_beyond);
	asm_load(a, 4, R0, FRAME, IN_FRAME(site));
	asm_alu_constant(a, BPF_AND, R0, 1 << index);
	asm_jump_if_constant(a, R0, BPF_JEQ, 0, next);

	asm_bind(a, run);
	put_run(a, hook, next);
	call_hook(a, hook);
	if (hook->hook->kind != HOOK_SAMPLE) // which must not run again while another pauses
		asm_jump_if_constant(a, R0, BPF_JEQ, FETCH_DONE, next);
	asm_jump_if_constant(a, R0, BPF_JNE, FETCH_PAUSED, ended);
	asm_store_constant(a, WORD, STATE, IN_SCRATCH(has_paused), true);
	bpf_label report = asm_label(a);
	asm_jump(a, report);
	asm_bind(a, ended);
	asm_store_constant(a, WORD, STATE, resume, FINISHED);
	asm_bind(a, report);
	put_outcome(a, next);
	asm_bind(a, next);
}

// The callback that handles one saved frame. It stays at the last while a hook pauses there.
static void visit_frame(struct bpf_asm *a, uint32_t module, const struct hosted *hooks,
			size_t count)
{
	bpf_label advance = asm_label(a), beyond = asm_label(a), stop = asm_label(a);
	asm_load(a, WORD, STATE, R2, 0);
	asm_address(a, OUTPUT, STATE, IN_SCRATCH(data));
	asm_load(a, WORD, R0, STATE, IN_SCRATCH(next_frame));
	asm_jump_if_constant(a, R0, BPF_JGT, SAVED_MAX_FRAMES, stop);
	asm_alu_constant(a, BPF_MUL, R0, sizeof(struct fetch_frame));
	asm_address(a, FRAME, STATE, IN_SCRATCH(saved));
	asm_alu(a, BPF_ADD, FRAME, R0);
	asm_load(a, 4, R0, FRAME, IN_FRAME(module));
	asm_jump_if_constant(a, R0, BPF_JNE, (int32_t)module, advance);

	asm_store_constant(a, WORD, STATE, IN_SCRATCH(has_paused), false);
	for (size_t i = 0; i < count; i++)
		if (hooks[i].hook->kind != HOOK_STEP)
			run_hook_if_due(a, &hooks[i], i);
	asm_load(a, 4, R0, FRAME, IN_FRAME(flags));
	asm_jump_if_constant(a, R0, BPF_JEQ, FETCH_FRAME_BEYOND, beyond);
	asm_bind(a, advance);
	asm_load(a, WORD, R0, STATE, IN_SCRATCH(next_frame));
	asm_alu_constant(a, BPF_ADD, R0, 1);
	asm_store(a, WORD, STATE, IN_SCRATCH(next_frame), R0);
	asm_return(a, 0);
	asm_bind(a, beyond);
	asm_load(a, WORD, R0, STATE, IN_SCRATCH(has_paused));
	asm_jump_if_constant(a, R0, BPF_JEQ, 0, stop);
	asm_return(a, 0);
	asm_bind(a, stop);
	asm_return(a, 1);
}

// Points STATE into the scratch space that the walker claimed for this thread.
static void find_scratch(struct bpf_asm *a, const struct kernel_maps *maps, bpf_label none)
{
	bpf_label found = asm_label(a);
	asm_call(a, BPF_FUNC_get_current_pid_tgid);
	asm_move(a, FRAME, R0);
	for (uint32_t i = 0; i < maps->scratches_per_cpu; i++) {
		asm_call(a, BPF_FUNC_get_smp_processor_id);
		asm_alu_constant(a, BPF_MUL, R0, (int32_t)maps->scratches_per_cpu);
		asm_alu_constant(a, BPF_ADD, R0, (int32_t)i);
		asm_store(a, 4, STACK, STACK_KEY, R0);
		asm_lookup(a, maps->scratches, STACK, STACK_KEY);
		asm_jump_if_constant(a, R0, BPF_JEQ, 0, none);
		asm_load(a, WORD, R1, R0, offsetof(struct hook_scratch, owner));
		asm_jump_if(a, R1, BPF_JEQ, FRAME, found);
	}
	asm_jump(a, none);
	asm_bind(a, found);
	asm_address(a, STATE, R0, offsetof(struct hook_scratch, state));
}

static struct translation translation_of(struct bpf_asm *a, const struct kernel_maps *maps,
					 const struct fetch_program *program, uint32_t number,
					 uint32_t *slots_used)
{
	struct translation t = {.program = program,
				.entry = asm_label(a),
				.first_slot = *slots_used,
				.frames = 1 + FETCH_MAX_CALLERS,
				.output_room = STACK_DATA_ROOM - STACK_DATA_RESERVE,
				.cache = cache,
				.biases_fd = maps->biases,
				.tables_fd = maps->tables,
				.remembered_fd = maps->remembered,
				.remembered_hook = number};
	*slots_used += translate_slot_count(program);
	return t;
}

struct error *hook_program_load(const struct kernel_maps *maps, enum prog_type prog_type,
				const struct module_hooks *hooks, int *ret)
{
	AUTO(bpf_asm) struct bpf_asm code = {0};
	struct bpf_asm *a = &code;
	AUTO(vec) VEC(struct hosted) all = {0};
	uint32_t slots = 0;
	vec_for_each(hook, &hooks->list) {
		struct hosted hosted = {.hook = hook,
					.number = hooks->first_number + (uint32_t)all.count};
		// A step keeps nothing between runs, and is over before the others start.
		bool is_step = hook->kind == HOOK_STEP;
		hosted.frame = translation_of(a, maps, &hook->program, hosted.number,
					      is_step ? &(uint32_t){0} : &slots);
		hosted.frame.sets_caller = is_step;
		hosted.frame.frames = is_step ? 1 : hosted.frame.frames;
		if (hook->entries.count)
			hosted.entry = translation_of(a, maps, &hook->entry_program, 0, &slots);
		vec_push(&all, hosted);
	}
	if (all.count > MODULE_MAX_HOOKS || slots > FETCH_STATE_SLOTS)
		return error_create(
			ERROR_UNSUPPORTED,
			"%zu blocks with %u variables are bound to one file; the limits "
			"are %d and %d",
			all.count, slots, MODULE_MAX_HOOKS, FETCH_STATE_SLOTS);

	bpf_label visit = asm_label(a), done = asm_label(a);
	asm_move(a, HELD, R1);
	find_scratch(a, maps, done);
	read_cache_empty(a, cache);
	bpf_label after_walk = asm_label(a);
	asm_load(a, WORD, R0, STATE, IN_SCRATCH(is_stepping));
	asm_jump_if_constant(a, R0, BPF_JEQ, 0, after_walk);
	run_steps(a, all.items, all.count, done);
	asm_bind(a, after_walk);
	asm_store_constant(a, WORD, STATE, IN_SCRATCH(next_frame), 0);
	vec_for_each(hook, &all) {
		asm_store_constant(a, WORD, STATE, translate_resume_offset(&hook->frame), 0);
		if (hook->entry.program)
			asm_store_constant(a, WORD, STATE, translate_resume_offset(&hook->entry),
					   0);
	}
	asm_store(a, WORD, STACK, STACK_POINTER, STATE);
	asm_address(a, R3, STACK, STACK_POINTER);
	asm_loop(a, 2 * SAVED_MAX_FRAMES, visit);
	asm_bind(a, done);
	asm_tail_call(a, HELD, maps->programs[prog_type], PROGRAM_CONTINUE);
	asm_return(a, 0);

	asm_function(a, visit);
	visit_frame(a, hooks->module, all.items, all.count);
	vec_for_each(hook, &all) {
		translate_body(a, &hook->frame);
		if (hook->entry.program)
			translate_body(a, &hook->entry);
	}
	struct bpf_asm_options options = {
		.name = "hooks",
		.type = prog_type_for_kernel(prog_type),
		.attach_type = prog_type == PROG_TYPE_PROBE ? maps->probe_attach_type : 0};
	return bpf_asm_load(a, &options, ret);
}

// HELD holds the probe's registers. The cookie is the entry's link-time address.
static void describe_entry_frame(struct bpf_asm *a)
{
	const struct arch *arch = ARCH_HOST;
	for (unsigned i = 0; i < arch->register_count; i++) {
		asm_load(a, WORD, R0, HELD, (int)arch->pt_regs_words[i] * WORD);
		asm_store(a, WORD, FRAME, IN_FRAME(registers.value) + (int)i * WORD, R0);
	}
	asm_set(a, R0, (int64_t)REGISTER_BIT(arch->register_count) - 1);
	asm_store(a, WORD, FRAME, IN_FRAME(registers.known), R0);
	asm_store_constant(a, 4, FRAME, IN_FRAME(flags), FETCH_FRAME_INTERRUPTED);
	asm_move(a, R1, HELD);
	asm_call(a, BPF_FUNC_get_attach_cookie);
	asm_store(a, WORD, FRAME, IN_FRAME(pc), R0);
	asm_load(a, WORD, R1, FRAME, IN_FRAME(registers.value) + arch->pc * WORD);
	asm_alu(a, BPF_SUB, R1, R0);
	asm_store(a, WORD, FRAME, IN_FRAME(bias), R1);
	asm_load(a, WORD, R0, FRAME, IN_FRAME(registers.value) + arch->sp * WORD);
	asm_alu_constant(a, BPF_ADD, R0, arch->entry_cfa_offset);
	asm_store(a, WORD, FRAME, IN_FRAME(cfa), R0);
	asm_store(a, WORD, STACK, STACK_KEY + (int)offsetof(struct remembered_key, cfa), R0);
}

// Even an entry with nothing to show is stored, to replace what an earlier call left at that CFA.
static void remember_output(struct bpf_asm *a, const struct kernel_maps *maps, uint32_t number)
{
	bpf_label nothing = asm_label(a), store = asm_label(a);
	asm_jump_if_constant(a, R0, BPF_JNE, FETCH_DONE, nothing);
	asm_load(a, WORD, R0, STATE, IN_STATE(output_size));
	asm_jump_if_constant(a, R0, BPF_JLE, FETCH_MAX_REMEMBERED, store);
	asm_bind(a, nothing);
	asm_set(a, R0, 0);
	asm_bind(a, store);
	asm_store(a, WORD, STATE, IN_ENTRY(remembered.size), R0);
	asm_load(a, 4, R0, STATE, IN_STATE(thread.tid));
	asm_store(a, 4, STACK, STACK_KEY + (int)offsetof(struct remembered_key, tid), R0);
	asm_store_constant(a, 4, STACK, STACK_KEY + (int)offsetof(struct remembered_key, hook),
			   (int32_t)number);
	asm_map(a, R1, maps->remembered);
	asm_address(a, R2, STACK, STACK_KEY);
	asm_address(a, R3, STATE, IN_ENTRY(remembered));
	asm_set(a, R4, BPF_ANY);
	asm_call(a, BPF_FUNC_map_update_elem);
}

struct error *entry_program_load(const struct kernel_maps *maps, const struct module_hooks *hooks,
				 size_t index, int *ret)
{
	AUTO(bpf_asm) struct bpf_asm code = {0};
	struct bpf_asm *a = &code;
	struct translation t = {.program = &hooks->list.items[index].entry_program,
				.entry = asm_label(a),
				.frames = 1,
				.output_room = sizeof(struct entry_scratch) -
					       offsetof(struct entry_scratch, remembered.items),
				.sleepable = true,
				.biases_fd = maps->biases};
	bpf_label done = asm_label(a);
	asm_move(a, HELD, R1);
	struct kernel_maps usable = *maps;
	usable.has_cgroup = false; // a program that sleeps may not use that kind of map
	scope_check(a, &usable, STACK_KEY, done);
	asm_move(a, FRAME, R0);
	asm_call(a, BPF_FUNC_get_current_task_btf);
	asm_move(a, R2, R0);
	asm_map(a, R1, maps->entry_scratches);
	asm_set(a, R3, 0);
	asm_set(a, R4, BPF_LOCAL_STORAGE_GET_F_CREATE);
	asm_call(a, BPF_FUNC_task_storage_get);
	asm_jump_if_constant(a, R0, BPF_JEQ, 0, done);
	asm_address(a, STATE, R0, offsetof(struct entry_scratch, state));
	asm_move(a, R0, FRAME);
	scope_describe_thread(a, maps, false, STATE, IN_STATE(thread));

	asm_address(a, FRAME, STATE, IN_ENTRY(frame));
	asm_address(a, OUTPUT, STATE, IN_ENTRY(remembered.items));
	describe_entry_frame(a);
	asm_store_constant(a, WORD, STATE, IN_STATE(steps_left), FETCH_MAX_STEPS);
	asm_store_constant(a, WORD, STATE, IN_STATE(output_size), 0);
	asm_store_constant(a, WORD, STATE, translate_resume_offset(&t), 0);
	translate_call(a, &t, STACK_TRANSLATED);
	remember_output(a, maps, hooks->first_number + (uint32_t)index);
	asm_bind(a, done);
	asm_return(a, 0);
	translate_body(a, &t);
	struct bpf_asm_options options = {.name = "capture_entry",
					  .type = BPF_PROG_TYPE_KPROBE,
					  .attach_type = uprobe_attach_type(),
					  .sleepable = true};
	return bpf_asm_load(a, &options, ret);
}
