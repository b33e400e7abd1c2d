#include "bpf/assembler.h"

#include "base/notice.h"
#include "base/util.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>

enum { LOG_SIZE = 16 << 20, LOG_TAIL = 1200, VERIFIER_LIMIT = 1000000 };
enum { WIDE_LOAD = BPF_LD | BPF_DW };

struct linked {
	VEC(struct bpf_insn) insns;
	VEC(struct bpf_func_info) functions;
	VEC(const uint32_t *) argument_sizes; // of each
};

static void linked_drop(struct linked *linked)
{
	vec_drop(&linked->insns);
	vec_drop(&linked->functions);
	vec_drop(&linked->argument_sizes);
}

void bpf_asm_drop(struct bpf_asm *a)
{
	vec_drop(&a->code);
	vec_drop(&a->labels);
}

bpf_label asm_label(struct bpf_asm *a)
{
	vec_push(&a->labels, SIZE_MAX);
	return (bpf_label)a->labels.count - 1;
}

void asm_bind(struct bpf_asm *a, bpf_label label)
{
	a->labels.items[label] = a->code.count;
}

void asm_function(struct bpf_asm *a, bpf_label label)
{
	asm_bind(a, label);
	asm_set(a, BPF_REG_0, 0);
	vec_last(&a->code)->starts_function = true;
}

void asm_global_function(struct bpf_asm *a, bpf_label label, uint32_t first_size,
			 uint32_t second_size)
{
	asm_function(a, label);
	vec_last(&a->code)->argument_sizes[0] = first_size;
	vec_last(&a->code)->argument_sizes[1] = second_size;
}

void asm_raw(struct bpf_asm *a, struct bpf_insn insn)
{
	vec_push(&a->code, (struct bpf_asm_insn){.insn = insn});
}

static void put(struct bpf_asm *a, int code, int dst, int src, int offset, int32_t value)
{
	asm_raw(a, (struct bpf_insn){.code = (uint8_t)code,
				     .dst_reg = dst,
				     .src_reg = src,
				     .off = (int16_t)offset,
				     .imm = value});
}

static void aim_last(struct bpf_asm *a, bpf_label target)
{
	vec_last(&a->code)->has_target = true;
	vec_last(&a->code)->target = target;
}

static void put_wide(struct bpf_asm *a, int dst, int kind, uint32_t low, uint32_t high)
{
	put(a, WIDE_LOAD, dst, kind, 0, (int32_t)low);
	put(a, 0, 0, 0, 0, (int32_t)high);
}

void asm_move(struct bpf_asm *a, int dst, int src)
{
	asm_alu(a, BPF_MOV, dst, src);
}

void asm_set(struct bpf_asm *a, int dst, int64_t value)
{
	if (value == (int32_t)value)
		asm_alu_constant(a, BPF_MOV, dst, (int32_t)value);
	else
		put_wide(a, dst, 0, (uint32_t)value, (uint32_t)((uint64_t)value >> 32));
}

void asm_alu(struct bpf_asm *a, int op, int dst, int src)
{
	put(a, BPF_ALU64 | op | BPF_X, dst, src, 0, 0);
}

void asm_alu_constant(struct bpf_asm *a, int op, int dst, int32_t value)
{
	put(a, BPF_ALU64 | op, dst, 0, 0, value);
}

void asm_address(struct bpf_asm *a, int dst, int base, int32_t offset)
{
	if (dst != base)
		asm_move(a, dst, base);
	if (offset)
		asm_alu_constant(a, BPF_ADD, dst, offset);
}

void asm_map(struct bpf_asm *a, int dst, int map_fd)
{
	put_wide(a, dst, BPF_PSEUDO_MAP_FD, (uint32_t)map_fd, 0);
}

void asm_map_value(struct bpf_asm *a, int dst, int map_fd, uint32_t offset)
{
	put_wide(a, dst, BPF_PSEUDO_MAP_VALUE, (uint32_t)map_fd, offset);
}

static int size_code(unsigned size)
{
	return size == 1 ? BPF_B : size == 2 ? BPF_H : size == 4 ? BPF_W : BPF_DW;
}

void asm_load(struct bpf_asm *a, unsigned size, int dst, int base, int offset)
{
	put(a, BPF_LDX | BPF_MEM | size_code(size), dst, base, offset, 0);
}

void asm_store(struct bpf_asm *a, unsigned size, int base, int offset, int src)
{
	put(a, BPF_STX | BPF_MEM | size_code(size), base, src, offset, 0);
}

void asm_store_constant(struct bpf_asm *a, unsigned size, int base, int offset, int32_t value)
{
	put(a, BPF_ST | BPF_MEM | size_code(size), base, 0, offset, value);
}

void asm_atomic(struct bpf_asm *a, int op, int base, int offset, int src)
{
	put(a, BPF_STX | BPF_ATOMIC | BPF_DW, base, src, offset, op);
}

void asm_jump(struct bpf_asm *a, bpf_label target)
{
	put(a, BPF_JMP, 0, 0, 0, 0);
	aim_last(a, target);
}

void asm_jump_if(struct bpf_asm *a, int left, int op, int right, bpf_label target)
{
	put(a, BPF_JMP | op | BPF_X, left, right, 0, 0);
	aim_last(a, target);
}

void asm_jump_if_constant(struct bpf_asm *a, int left, int op, int32_t right, bpf_label target)
{
	put(a, BPF_JMP | op, left, 0, 0, right);
	aim_last(a, target);
}

void asm_call(struct bpf_asm *a, enum bpf_func_id helper)
{
	put(a, BPF_JMP | BPF_CALL, 0, 0, 0, helper);
}

void asm_call_function(struct bpf_asm *a, bpf_label function)
{
	put(a, BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_CALL, 0, 0);
	aim_last(a, function);
}

void asm_lookup(struct bpf_asm *a, int map_fd, int base, int offset)
{
	asm_address(a, BPF_REG_2, base, offset);
	asm_map(a, BPF_REG_1, map_fd);
	asm_call(a, BPF_FUNC_map_lookup_elem);
}

void asm_loop(struct bpf_asm *a, uint32_t times, bpf_label function)
{
	asm_set(a, BPF_REG_1, times);
	put(a, WIDE_LOAD, BPF_REG_2, BPF_PSEUDO_FUNC, 0, 0);
	aim_last(a, function);
	put(a, 0, 0, 0, 0, 0);
	asm_set(a, BPF_REG_4, 0);
	asm_call(a, BPF_FUNC_loop);
}

void asm_tail_call(struct bpf_asm *a, int context, int programs_fd, uint32_t index)
{
	asm_move(a, BPF_REG_1, context);
	asm_map(a, BPF_REG_2, programs_fd);
	asm_set(a, BPF_REG_3, index);
	asm_call(a, BPF_FUNC_tail_call);
}

void asm_exit(struct bpf_asm *a)
{
	put(a, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
}

void asm_return(struct bpf_asm *a, int32_t value)
{
	asm_set(a, BPF_REG_0, value);
	asm_exit(a);
}

// The verifier refuses a program with an instruction that nothing reaches.
static struct error *mark_reached(const struct bpf_asm *a, bool *reached)
{
	AUTO(vec) VEC(size_t) starts = {0};
	vec_push(&starts, 0);
	while (starts.count) {
		for (size_t i = starts.items[--starts.count];; i++) {
			if (i >= a->code.count)
				return error_create(ERROR_FAILED, "a jump leaves the program");
			if (reached[i])
				break;
			reached[i] = true;
			const struct bpf_asm_insn *at = &a->code.items[i];
			if (at->has_target)
				vec_push(&starts, a->labels.items[at->target]);
			if (at->insn.code == BPF_JMP || at->insn.code == (BPF_JMP | BPF_EXIT))
				break;
		}
	}
	return NULL;
}

static struct error *link_code(const struct bpf_asm *a, struct linked *linked)
{
	AUTO(heap) bool *reached = xcalloc(a->code.count, sizeof(*reached));
	AUTO(heap) int32_t *position = xcalloc(a->code.count, sizeof(*position));
	TRY(mark_reached(a, reached));
	for (size_t i = 1; i < a->code.count; i++)
		position[i] = position[i - 1] + reached[i - 1];
	for (size_t i = 0; i < a->code.count; i++) {
		const struct bpf_asm_insn *at = &a->code.items[i];
		if (!reached[i])
			continue;
		if (i == 0 || at->starts_function) {
			vec_push(&linked->functions,
				 (struct bpf_func_info){(uint32_t)position[i], 0});
			vec_push(&linked->argument_sizes, at->argument_sizes);
		}
		struct bpf_insn *insn = vec_push(&linked->insns, at->insn);
		if (!at->has_target)
			continue;
		int32_t distance = position[a->labels.items[at->target]] - position[i] - 1;
		if (insn->code == WIDE_LOAD || insn->code == (BPF_JMP | BPF_CALL))
			insn->imm = distance;
		else if ((insn->off = (int16_t)distance) != distance)
			return error_create(ERROR_UNSUPPORTED,
					    "it is over the limit of %d BPF instructions",
					    INT16_MAX);
	}
	return NULL;
}

static int add_global_function(struct btf *btf, int number, const uint32_t sizes[2])
{
	int pointers[2];
	for (int i = 0; i < 2; i++)
		pointers[i] = btf__add_ptr(btf, btf__add_struct(btf, NULL, sizes[i]));
	int prototype = btf__add_func_proto(btf, number);
	for (int i = 0; i < 4; i++)
		btf__add_func_param(btf, "argument", i < 2 ? pointers[i] : number);
	return btf__add_func(btf, "shared", BTF_FUNC_GLOBAL, prototype);
}

// bpf_loop takes only functions that have BTF. For a static one, any prototype will do.
static int load_prototypes(struct linked *linked)
{
	struct btf *btf = btf__new_empty();
	if (!btf)
		return -ENOMEM;
	int result = btf__add_int(btf, "long", sizeof(long), BTF_INT_SIGNED);
	int function =
		btf__add_func(btf, "generated", BTF_FUNC_STATIC, btf__add_func_proto(btf, result));
	for (size_t i = 0; i < linked->functions.count; i++) {
		const uint32_t *sizes = linked->argument_sizes.items[i];
		linked->functions.items[i].type_id =
			(uint32_t)(sizes[0] ? add_global_function(btf, result, sizes) : function);
	}
	uint32_t size;
	const void *data = btf__raw_data(btf, &size);
	int fd = data ? bpf_btf_load(data, size, NULL) : -ENOMEM;
	btf__free(btf);
	return fd;
}

static int load_linked(const struct linked *linked, const struct bpf_asm_options *options,
		       int btf_fd, char *log)
{
	LIBBPF_OPTS(bpf_prog_load_opts, load, .expected_attach_type = options->attach_type,
		    .prog_flags = options->sleepable ? BPF_F_SLEEPABLE : 0,
		    .prog_btf_fd = (uint32_t)btf_fd, .func_info = linked->functions.items,
		    .func_info_cnt = (uint32_t)linked->functions.count,
		    .func_info_rec_size = sizeof(struct bpf_func_info), .log_level = log ? 1 : 0,
		    .log_size = log ? LOG_SIZE : 0);
	load.log_buf = log;
	return bpf_prog_load(options->type, options->name, "Dual BSD/GPL", linked->insns.items,
			     linked->insns.count, &load);
}

struct error *bpf_asm_load(struct bpf_asm *a, const struct bpf_asm_options *options, int *ret)
{
	AUTO(linked) struct linked linked = {0};
	struct error *err = link_code(a, &linked);
	if (err)
		return error_wrap(err, "cannot assemble the BPF program %s", options->name);
	AUTO(fd) int btf_fd = load_prototypes(&linked);
	int fd = btf_fd < 0 ? btf_fd : load_linked(&linked, options, btf_fd, NULL);
	if (fd >= 0) {
		bpf_note_verified(fd);
		*ret = fd;
		return NULL;
	}
	err = error_from_errno(-fd, "the kernel refused the BPF program %s", options->name);
	if (btf_fd < 0 || fd == -EPERM)
		return err;
	AUTO(heap) char *log = xcalloc(1, LOG_SIZE);
	fd = load_linked(&linked, options, btf_fd, log);
	fd_drop(&fd);
	size_t length = strlen(log);
	err->kind = ERROR_FAILED; // the verifier says EACCES, which is not about privileges
	return length ? error_hint(err, "...%s", log + length - MIN(length, LOG_TAIL)) : err;
}

void bpf_note_verified(int program_fd)
{
	struct bpf_prog_info info = {0};
	uint32_t size = sizeof(info);
	if (getenv("TRUESTACK_DEBUG_BPF") && bpf_obj_get_info_by_fd(program_fd, &info, &size) == 0)
		notice(NOTICE_INFO, "BPF program %s: %u instructions verified, of %d", info.name,
		       info.verified_insns, VERIFIER_LIMIT);
}
