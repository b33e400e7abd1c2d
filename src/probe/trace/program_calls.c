#include "probe/trace/program_writer.h"

// Reads `size` bytes at r3 into a zeroed word of the stack; r0 is 0 if it could.
static void read_to_stack(struct program_writer *w, int local, unsigned size)
{
	asm_store_constant(w->a, WORD, STACK, local, 0);
	asm_address(w->a, R1, STACK, local);
	asm_set(w->a, R2, size);
	asm_call(w->a,
		 w->options->in_kernel ? BPF_FUNC_probe_read_kernel : BPF_FUNC_probe_read_user);
}

static void make_call_key(struct program_writer *w, bpf_label skip)
{
	struct bpf_asm *a = w->a;
	const struct arch *arch = w->options->arch;
	asm_load(a, WORD, R2, STACK, LOCAL(thread));
	asm_load(a, sizeof(uint32_t), R1, R2, offsetof(struct target_thread, pid));
	asm_store(a, sizeof(uint32_t), STACK, LOCAL(call_key.pid), R1);
	writer_get_point_number(w, R1);
	asm_store(a, sizeof(uint32_t), STACK, LOCAL(call_key.point), R1);
	if (w->live->point->is_go) {
		writer_get_register(w, R3, arch->go->goroutine);
		asm_store(a, WORD, STACK, LOCAL(call_key.owner), R3);
		asm_alu_constant(a, BPF_ADD, R3, GO_STACK_TOP);
		read_to_stack(w, LOCAL(key), WORD);
		asm_jump_if_constant(a, R0, BPF_JNE, 0, skip);
		asm_load(a, WORD, R2, STACK, LOCAL(key));
	} else {
		asm_load(a, sizeof(uint32_t), R1, R2, offsetof(struct target_thread, tid));
		asm_store(a, WORD, STACK, LOCAL(call_key.owner), R1);
		// The kernel's return probe runs after the return address has been popped.
		asm_set(a, R2,
			w->options->in_kernel && w->action->exit ? arch->entry_cfa_offset : 0);
	}
	writer_get_register(w, R1, arch->sp);
	asm_alu(a, BPF_SUB, R2, R1);
	asm_store(a, WORD, STACK, LOCAL(call_key.depth), R2);
}

void call_forget(struct program_writer *w)
{
	asm_map(w->a, R1, w->calls);
	asm_address(w->a, R2, STACK, LOCAL(call_key));
	asm_call(w->a, BPF_FUNC_map_delete_elem);
}

static void keep_value(struct program_writer *w, const struct kept_value *value, int local,
		       bpf_label skip)
{
	writer_get_register(w, R3, value->number);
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

void call_enter(struct program_writer *w, bpf_label done)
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
	call_forget(w); // an older one must not pass for this
}

// r0 = the call, and r1 its state.
static void find_call(struct program_writer *w, bpf_label none, bpf_label skip)
{
	make_call_key(w, skip);
	asm_lookup(w->a, w->calls, STACK, LOCAL(call_key));
	asm_jump_if_constant(w->a, R0, BPF_JEQ, 0, none);
	asm_load(w->a, WORD, R1, R0, offsetof(struct call, state));
	if (w->action->exit->is_borrowed)
		asm_jump_if_constant(w->a, R1, BPF_JEQ, CALL_IN_FUNCTION, skip);
}

void call_follow(struct program_writer *w, bpf_label done)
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
	call_forget(w);
}

void call_copy(struct program_writer *w, bpf_label skip)
{
	const struct function_exit *exit = w->action->exit;
	bool needs_entry = exit->is_borrowed || exit->kind == EXIT_MAYBE_LEAVE;
	bpf_label copied = asm_label(w->a);
	int size = (int)offsetof(struct call, kept) + w->live->kept_count * WORD;
	for (int at = 0; at < size; at += WORD)
		asm_store_constant(w->a, WORD, STACK, LOCAL(call) + at, 0);
	find_call(w, needs_entry ? skip : copied, skip);
	for (int at = 0; at < size; at += WORD)
		writer_copy_word(w->a, STACK, LOCAL(call) + at, R0, at);
	asm_bind(w->a, copied);
}

static void make_span_key(struct program_writer *w)
{
	struct bpf_asm *a = w->a;
	asm_load(a, WORD, R2, STACK, LOCAL(thread));
	writer_copy_word(a, STACK, LOCAL(call_key.owner), R2, offsetof(struct target_thread, pid));
	writer_copy_word(a, STACK, LOCAL(call_key.depth), R2,
			 offsetof(struct target_thread, started_ns));
	asm_store_constant(a, WORD, STACK, LOCAL(call_key.point), -1);
}

void span_start(struct program_writer *w)
{
	struct bpf_asm *a = w->a;
	make_span_key(w);
	asm_call(a, BPF_FUNC_ktime_get_ns);
	asm_store(a, WORD, STACK, LOCAL(call.time_ns), R0);
	asm_map(a, R1, w->calls);
	asm_address(a, R2, STACK, LOCAL(call_key));
	asm_address(a, R3, STACK, LOCAL(call.time_ns));
	asm_set(a, R4, BPF_ANY);
	asm_call(a, BPF_FUNC_map_update_elem);
}

void span_end(struct program_writer *w)
{
	bpf_label done = asm_label(w->a);
	make_span_key(w);
	asm_store_constant(w->a, WORD, STACK, LOCAL(call.time_ns), 0);
	asm_lookup(w->a, w->calls, STACK, LOCAL(call_key));
	asm_jump_if_constant(w->a, R0, BPF_JEQ, 0, done);
	writer_copy_word(w->a, STACK, LOCAL(call.time_ns), R0, 0);
	if (w->options->task != PROGRAM_TOUCHES)
		call_forget(w);
	asm_bind(w->a, done);
}
