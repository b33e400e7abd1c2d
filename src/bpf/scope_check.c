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

// r1 = the base of the segment descriptor at r0 + offset: its bytes 2, 3, 4 and 7.
static void load_descriptor_base(struct bpf_asm *a, int offset)
{
	asm_load(a, 1, BPF_REG_1, BPF_REG_0, offset + 7);
	asm_alu_constant(a, BPF_LSH, BPF_REG_1, 8);
	asm_load(a, 1, BPF_REG_2, BPF_REG_0, offset + 4);
	asm_alu(a, BPF_OR, BPF_REG_1, BPF_REG_2);
	asm_alu_constant(a, BPF_LSH, BPF_REG_1, 16);
	asm_load(a, 2, BPF_REG_2, BPF_REG_0, offset + 2);
	asm_alu(a, BPF_OR, BPF_REG_1, BPF_REG_2);
}

void scope_describe_thread(struct bpf_asm *a, const struct kernel_maps *maps, bool is_i386,
			   int base, int offset)
{
	// Both structs have the four ids in the same order.
	for (int at = 0; at < (int)offsetof(struct target_thread, started_ns); at += 8) {
		asm_load(a, 8, BPF_REG_1, BPF_REG_0, at);
		asm_store(a, 8, base, offset + (int)offsetof(struct fetch_thread, pid) + at,
			  BPF_REG_1);
	}
	asm_call(a, BPF_FUNC_get_current_task_btf);
	if (is_i386)
		load_descriptor_base(a, (int)maps->offsets.tls_array);
	else
		asm_load(a, 8, BPF_REG_1, BPF_REG_0, (int)maps->offsets.fs_base);
	asm_store(a, 8, base, offset + (int)offsetof(struct fetch_thread, pointer), BPF_REG_1);
	asm_store_constant(a, 8, base, offset + (int)offsetof(struct fetch_thread, space), 0);
}
