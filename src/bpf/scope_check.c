#include "bpf/scope_check.h"

void scope_check(struct bpf_asm *a, const struct kernel_maps *maps, int stack_offset,
		 bpf_label other)
{
	if (maps->has_cgroup) {
		asm_map(a, BPF_REG_1, maps->cgroup);
		asm_set(a, BPF_REG_2, 0);
		asm_call(a, BPF_FUNC_current_task_under_cgroup);
		asm_jump_if_constant(a, BPF_REG_0, BPF_JNE, 1, other);
	}
	asm_call(a, BPF_FUNC_get_current_pid_tgid);
	asm_store(a, sizeof(uint32_t), BPF_REG_10, stack_offset, BPF_REG_0);
	asm_lookup(a, maps->threads, BPF_REG_10, stack_offset);
	asm_jump_if_constant(a, BPF_REG_0, BPF_JEQ, 0, other);
}

// r1 = the thread pointer of the task at r0.
static void load_thread_pointer(struct bpf_asm *a, const struct kernel_maps *maps, bool is_compat)
{
	asm_set(a, BPF_REG_1, 0);
	for (const struct thread_pointer_piece *piece = host_thread_pointer_pieces(is_compat);
	     piece->size; piece++) {
		asm_load(a, piece->size, BPF_REG_2, BPF_REG_0,
			 (int)maps->offsets.thread_pointer[is_compat] + piece->offset);
		asm_alu_constant(a, BPF_LSH, BPF_REG_2, piece->shift);
		asm_alu(a, BPF_OR, BPF_REG_1, BPF_REG_2);
	}
}

void scope_describe_thread(struct bpf_asm *a, const struct kernel_maps *maps, bool is_compat,
			   int base, int offset)
{
	// Both structs have the four ids in the same order.
	for (int at = 0; at < (int)offsetof(struct target_thread, started_ns); at += 8) {
		asm_load(a, 8, BPF_REG_1, BPF_REG_0, at);
		asm_store(a, 8, base, offset + (int)offsetof(struct fetch_thread, pid) + at,
			  BPF_REG_1);
	}
	asm_call(a, BPF_FUNC_get_current_task_btf);
	load_thread_pointer(a, maps, is_compat);
	asm_store(a, 8, base, offset + (int)offsetof(struct fetch_thread, pointer), BPF_REG_1);
	asm_store_constant(a, 8, base, offset + (int)offsetof(struct fetch_thread, space), 0);
}
