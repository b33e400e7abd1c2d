// bpf/programs/mappings.h: which module an address of the current process is in.
//
// The answer comes from the kernel's own tree of mappings, and from there by inode to the module.
// So it is right from the first instruction after fork, exec or dlopen, with nothing to push from
// user space and nothing to go stale. bpf_find_vma would do, but it works only once in an
// interrupt. The tree is read without its lock, so a result is checked against the mapping that it
// leads to.
#pragma once

#include "bpf/kernel_abi.h"
#include "bpf/programs/kernel_types.h"

#define MAPLE_NODE_WORDS 32
#define MAPLE_MAX_LEVELS 12
#define CACHED_MAPPINGS 16

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1 << 14);
	__type(key, struct file_key);
	__type(value, struct kernel_file);
} files SEC(".maps");

const volatile __u32 page_shift;
__u32 files_version; // changes when a module is withdrawn or replaced

struct code_mapping {
	__u64 start, size, bias;
	struct kernel_module module;
};

struct mapping_finder {
	// The cache holds while these stay the same.
	__u64 space;
	__u32 sequence, version;

	__u64 mm;
	__u64 range_last; // of the mapping, or the gap between two, that find_vma() has come to
	__u32 cached_count, next_victim;
	bool found_writable; // where the last look-up found no code
	struct code_mapping found;
	struct file_key file; // of the last look-up; zero if that was cached
	struct code_mapping cached[CACHED_MAPPINGS];
	__u64 node[MAPLE_NODE_WORDS];
};

// The slot of a maple tree's node that covers address.
__attribute__((noinline)) __u64 maple_child(struct mapping_finder *finder, __u64 node,
					    __u64 address)
{
	if (!finder ||
	    bpf_probe_read_kernel(finder->node, sizeof(finder->node), (void *)(node & ~255ULL)))
		return 0;
	bool has_gaps = (node >> 3 & 15) == bpf_core_enum_value(enum maple_type, maple_arange_64);
	__u64 pivots = bpf_core_field_offset(struct maple_range_64, pivot) / 8;
	__u64 slots = (has_gaps ? bpf_core_field_offset(struct maple_arange_64, slot)
				: bpf_core_field_offset(struct maple_range_64, slot)) /
		      8;
	__u64 i = 0;
	for (; i < MAPLE_NODE_WORDS / 2 && pivots + i < slots; i++) {
		__u64 last = finder->node[(pivots + i) % MAPLE_NODE_WORDS];
		if (last >= address || (i && !last))
			break;
	}
	__u64 last = finder->node[(pivots + i) % MAPLE_NODE_WORDS];
	if (pivots + i < slots && last >= address)
		finder->range_last = last;
	return finder->node[(slots + i) % MAPLE_NODE_WORDS];
}

#define VMA_NONE 0
#define VMA_UNSURE 1 // the tree was changing, or this kernel has another kind

__attribute__((noinline)) __u64 find_vma(struct mapping_finder *finder, __u64 address)
{
	if (!finder || !bpf_core_type_exists(struct maple_arange_64))
		return VMA_UNSURE;
	struct mm_struct *mm = (void *)finder->mm;
	__u64 node = (__u64)BPF_CORE_READ(mm, mm_mt.ma_root);
	finder->range_last = ~0ULL;
	for (int level = 0; level < MAPLE_MAX_LEVELS && node; level++) {
		bool is_leaf =
			(node >> 3 & 15) == bpf_core_enum_value(enum maple_type, maple_leaf_64);
		node = maple_child(finder, node, address);
		if (!is_leaf)
			continue;
		struct vm_area_struct *vma = (void *)node;
		if (!vma)
			return VMA_NONE;
		if (BPF_CORE_READ(vma, vm_mm) == mm && BPF_CORE_READ(vma, vm_start) <= address &&
		    BPF_CORE_READ(vma, vm_end) > address)
			return node;
		break;
	}
	return VMA_UNSURE;
}

// An inode's times have had three forms, and Linux 6.6 had two of them at once. The top bit of the
// nanoseconds notes only that someone has asked for the time.
#define PACK_TIME(seconds, ns) ((__u64)(seconds) << 32 | ((ns)&0x7fffffff))
#define INODE_TIME(inode, name)                                                \
	({                                                                     \
		struct inode___timespec *old = (void *)(inode);                \
		struct inode___private_timespec *private = (void *)(inode);    \
		bpf_core_field_exists((inode)->name##_sec)                     \
			? PACK_TIME(BPF_CORE_READ(inode, name##_sec),          \
				    BPF_CORE_READ(inode, name##_nsec))         \
		: bpf_core_field_exists(old->name)                             \
			? PACK_TIME(BPF_CORE_READ(old, name.tv_sec),           \
				    BPF_CORE_READ(old, name.tv_nsec))          \
			: PACK_TIME(BPF_CORE_READ(private, __##name.tv_sec),   \
				    BPF_CORE_READ(private, __##name.tv_nsec)); \
	})

static __always_inline void identify_file(struct file *file, struct file_key *key)
{
	struct inode *inode = BPF_CORE_READ(file, f_inode);
	key->inode = (__u64)inode;
	key->number = BPF_CORE_READ(inode, i_ino);
	key->size = BPF_CORE_READ(inode, i_size);
	key->modified = INODE_TIME(inode, i_mtime);
	key->changed = INODE_TIME(inode, i_ctime);
}

// finder->found is memory of no known file where the program's code was put. The program's data is
// still mapped from its file, and user space says whether that has been seen to move its code.
// It is inlined because the verifier allows only eight nested calls.
static __always_inline enum walk_status describe_moved_code(struct mapping_finder *finder)
{
	struct mm_struct *mm = (void *)finder->mm;
	__u64 result = find_vma(finder, BPF_CORE_READ(mm, start_data));
	struct vm_area_struct *data = (void *)result;
	if (result <= VMA_UNSURE)
		return WALK_DEFERRED;
	struct file_key key;
	identify_file(BPF_CORE_READ(data, vm_file), &key);
	const struct kernel_file *known = bpf_map_lookup_elem(&files, &key);
	if (!known || !known->has_moved_code)
		return WALK_DEFERRED;
	finder->found.module = known->module;
	finder->found.bias = (BPF_CORE_READ(mm, start_code) >> page_shift << page_shift) -
			     known->segments[0].address;
	return WALK_GOING_ON;
}

static __always_inline enum walk_status describe_other_code(struct mapping_finder *finder)
{
	struct mm_struct *mm = (void *)finder->mm;
	const struct code_mapping *found = &finder->found;
	return found->start < BPF_CORE_READ(mm, end_code) &&
			       found->start + found->size > BPF_CORE_READ(mm, start_code)
		       ? describe_moved_code(finder)
		       : WALK_GOING_ON;
}

static __always_inline enum walk_status describe_mapping(struct mapping_finder *finder,
							 struct vm_area_struct *vma)
{
	struct mm_struct *mm = (void *)finder->mm;
	struct code_mapping *found = &finder->found;
	struct file *file = BPF_CORE_READ(vma, vm_file);
	__u64 start = BPF_CORE_READ(vma, vm_start), offset = 0;
	*found = (struct code_mapping){.start = start, .size = BPF_CORE_READ(vma, vm_end) - start};
	if (file) {
		identify_file(file, &finder->file);
		offset = BPF_CORE_READ(vma, vm_pgoff) << page_shift;
	} else if (start == host_vdso(mm)) {
		finder->file = FILE_KEY_VDSO;
	} else {
		return describe_other_code(finder);
	}
	struct file_key key = finder->file; // older verifiers want it on the stack
	const struct kernel_file *known = bpf_map_lookup_elem(&files, &key);
	if (!known)
		return WALK_DEFERRED;
	for (int i = 0; i < MODULE_MAX_SEGMENTS; i++) {
		const struct code_segment *segment = &known->segments[i];
		if (offset - segment->offset < segment->size && !segment->is_in_doubt) {
			found->module = known->module;
			found->bias = start - (segment->address + offset - segment->offset);
			return WALK_GOING_ON;
		}
	}
	return known->module.number ? WALK_DEFERRED : describe_other_code(finder);
}

// Sets finder->found.
__attribute__((noinline)) enum walk_status find_code(struct mapping_finder *finder, __u64 address)
{
	if (!finder)
		return WALK_DEFERRED;
	finder->file = (struct file_key){0};
	for (__u32 i = 0; i < CACHED_MAPPINGS && i < finder->cached_count; i++) {
		if (address - finder->cached[i].start < finder->cached[i].size) {
			finder->found = finder->cached[i];
			return WALK_GOING_ON;
		}
	}
	__u64 result = find_vma(finder, address);
	struct vm_area_struct *vma = (void *)result;
	if (result == VMA_UNSURE)
		return WALK_DEFERRED;
	__u64 flags = result == VMA_NONE ? 0 : BPF_CORE_READ(vma, vm_flags);
	finder->found_writable = flags & VM_WRITE;
	if (!(flags & VM_EXEC))
		return WALK_BAD_RETURN_ADDRESS;
	enum walk_status status = describe_mapping(finder, vma);
	if (status == WALK_GOING_ON) {
		finder->cached[finder->next_victim++ % CACHED_MAPPINGS] = finder->found;
		finder->cached_count++;
	}
	return status;
}

// Kernels that count the changes to a process's mappings let the cache outlive one stack.
static __always_inline void finder_begin(struct mapping_finder *finder, struct mm_struct *mm)
{
	struct mm_struct___int_sequence *with_int = (void *)mm;
	struct mm_struct___seqcount *with_seqcount = (void *)mm;
	__u32 sequence = finder->sequence + 1;
	if (bpf_core_field_exists(with_seqcount->mm_lock_seq.sequence))
		sequence = with_seqcount->mm_lock_seq.sequence;
	else if (bpf_core_field_exists(with_int->mm_lock_seq))
		sequence = with_int->mm_lock_seq;
	__u64 space = host_space_id(mm);
	__u32 version = files_version;
	if (finder->space != space || finder->sequence != sequence || finder->version != version)
		finder->cached_count = finder->next_victim = 0;
	finder->space = space;
	finder->sequence = sequence;
	finder->version = version;
	finder->mm = (__u64)mm;
	finder->found.size = 0;
}

// truestack maps a file itself and asks what the kernel calls it. Only this sees through overlay
// mounts exactly as a walk does.
static struct mapping_finder identifier;
struct file_key identified;

SEC("raw_tp")
int identify(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	identifier.mm = (__u64)task->mm;
	__u64 result = find_vma(&identifier, context->args[0]);
	struct vm_area_struct *vma = (void *)result;
	if (result <= VMA_UNSURE)
		return 1;
	identify_file(BPF_CORE_READ(vma, vm_file), &identified);
	return 0;
}
