#include "probe/trace/trial.h"

#include "bpf/assembler.h"
#include "bpf/uprobe.h"
#include "probe/trace/attach.h"
#include "probe/tracefs/tracefs.h"
#include "process/procfs.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>

struct trial {
	int map, program;
	struct fd_list links;
};

static void trial_drop(struct trial *trial)
{
	fd_list_drop(&trial->links);
	fd_drop(&trial->program);
	fd_drop(&trial->map);
}

// The program only sets a flag.
static struct error *load(struct trial *trial, enum bpf_attach_type attach_type)
{
	trial->map = bpf_map_create(BPF_MAP_TYPE_ARRAY, "trial", sizeof(uint32_t), sizeof(uint64_t),
				    1, NULL);
	if (trial->map < 0)
		return error_from_errno(errno, "cannot create a BPF map");
	AUTO(bpf_asm) struct bpf_asm a = {0};
	asm_map_value(&a, BPF_REG_1, trial->map, 0);
	asm_store_constant(&a, sizeof(uint64_t), BPF_REG_1, 0, true);
	asm_return(&a, 0);
	return bpf_asm_load(&a,
			    &(struct bpf_asm_options){"trial", BPF_PROG_TYPE_KPROBE, attach_type},
			    &trial->program);
}

static struct error *check_hit(const struct trial *trial)
{
	uint64_t was_hit = false;
	bpf_map_lookup_elem(trial->map, &(uint32_t){0}, &was_hit);
	return was_hit ? NULL : error_create(ERROR_FAILED, "a probe can be set, but does not fire");
}

static struct error *probed_function(void)
{
	return NULL;
}

struct code_place {
	uint64_t address, offset;
};

static void find_offset(void *context, const struct mapped_code *code)
{
	struct code_place *place = context;
	if (place->address >= code->start && place->address < code->end)
		place->offset = place->address - code->start + code->offset;
}

struct error *trial_of_uprobe(void)
{
	AUTO(trial) struct trial trial = {-1, -1};
	TRY(load(&trial, uprobe_attach_type()));
	struct error *(*volatile function)(void) = probed_function;
	struct code_place place = {(uintptr_t)function};
	TRY(procfs_read_code(getpid(), find_offset, &place));
	AUTO(fd) int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	if (self < 0)
		return error_from_errno(errno, "cannot open truestack's own file");
	struct uprobe probe = {
		.offset = place.offset, .program_fd = trial.program, .label = "truestack"};
	TRY(uprobes_attach(&(struct uprobes){{&probe, 1}},
			   (struct uprobe_place){self, getpid(), getpid()}, &trial.links));
	return function() ?: check_hit(&trial);
}

struct error *trial_of_kprobe(void)
{
	TRY(kprobes_require());
	AUTO(trial) struct trial trial = {-1, -1};
	TRY(load(&trial, 0));
	int link;
	TRY(kernel_point_attach(&(struct probe_point){.label = "vfs_read", .symbol = "vfs_read"}, 0,
				false, trial.program, 0, &link));
	vec_push(&trial.links, link);
	struct task_status unused;
	return procfs_status(getpid(), &unused) ?: check_hit(&trial);
}
