// bpf/programs/allocations.h: samples what a thread allocates, by bytes, and follows the sampled
// blocks until they are freed.
//
// A thread's bytes are cut into stretches, and one random byte of each is picked. The call that has
// it is walked, and weighs the whole stretch. So a thread's total is nearly exact, and each stack's
// share is unbiased. A call as large as a stretch is always walked, and weighs its own size.
// Stretches grow while the samples come fast.
//
// An allocator calls itself, as realloc does malloc and that does mmap. Only the outermost call
// counts.
#pragma once

#include "bpf/programs/scope.h"

#define MIN_INTERVAL 4096
#define MAX_INTERVAL (512 << 10)
#define SAMPLE_SPACING_NS 200000
#define MAX_NESTED 64 // past that, the outer call has ended unseen
#define HITS_AT_ONCE 64
#define MAX_TIMED_NS 50000
#define PROT_NONE 0
#define MAP_ANONYMOUS 0x20
#define MAX_ERRNO 4095

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1);
	__type(key, struct block_key);
	__type(value, __u8);
} live_blocks SEC(".maps");

struct allocation_counters allocations;

// As the table of blocks fills, each has to stand for more.
static __always_inline __u64 next_interval(struct allocating *own)
{
	__u64 now = bpf_ktime_get_ns(), since = now - own->sampled_ns, interval = own->interval;
	__u64 doublings = allocations.live_blocks / (MAX_LIVE_BLOCKS / 16);
	__u64 least = doublings < 7 ? MIN_INTERVAL << doublings : MAX_INTERVAL;
	own->sampled_ns = now;
	interval = since < SAMPLE_SPACING_NS ? interval + interval / 16 : interval - interval / 16;
	return interval < least ? least : interval > MAX_INTERVAL ? MAX_INTERVAL : interval;
}

// The bytes that a call stands for, or 0.
static __always_inline __u64 weigh_allocation(struct allocating *own, __u64 size)
{
	if (size >= own->interval) {
		__u64 interval = next_interval(own);
		own->left = interval == own->interval ? own->left : 0;
		own->interval = interval;
		return size;
	}
	__u64 weight = 0;
	if (size > own->left) {
		weight = own->point < own->left ? own->interval : 0;
		size -= own->left;
		__u64 interval = next_interval(own);
		own->left = own->interval = interval > size ? interval : size;
		own->point = bpf_get_prandom_u32() % own->interval;
	}
	weight += own->point < size ? own->interval : 0;
	own->point -= size; // once it is passed, it is far away
	own->left -= size;
	return weight;
}

static __always_inline bool forget_block(const struct target_thread *thread, __u64 address)
{
	if (!address ||
	    bpf_map_delete_elem(&live_blocks, &(struct block_key){thread->pid, address}))
		return false;
	__sync_fetch_and_add(&allocations.live_blocks, -1);
	return true;
}

// 0 for a call that allocates nothing.
static __always_inline __u64 size_of_call(const struct pt_regs *registers, __u64 operation)
{
	__u64 first = host_argument(registers, 0), second = host_argument(registers, 1);
	__u64 third = host_argument(registers, 2), fourth = host_argument(registers, 3);
	switch (operation) {
	case ALLOCATOR_MALLOC:
		return first;
	case ALLOCATOR_MEMALIGN:
	case ALLOCATOR_REALLOC:
		return second;
	case ALLOCATOR_CALLOC:
		return first * second;
	case ALLOCATOR_REALLOCARRAY:
		return second * third;
	case ALLOCATOR_MMAP:
		return (__u32)third != PROT_NONE && fourth & MAP_ANONYMOUS ? second : 0;
	default:
		return third;
	}
}

// Returns whether its stack is wanted. User space follows mappings itself, so it is told of all.
static __always_inline bool begin_call(struct allocating *own, const struct pt_regs *registers,
				       __u64 operation)
{
	__u64 sp = host_user_sp(registers), pc = host_user_pc(registers);
	if ((sp < own->sp || (sp == own->sp && pc != own->pc)) && ++own->nested < MAX_NESTED)
		return false;
	own->sp = sp;
	own->pc = pc;
	own->nested = 0;
	own->operation = operation;
	own->address = host_argument(registers, 0);
	own->old_size = host_argument(registers, 1);
	own->size = size_of_call(registers, operation);
	own->weight = operation >= ALLOCATOR_MMAP || !own->size ? own->size
								: weigh_allocation(own, own->size);
	own->entered_ns = own->weight || own->hits % HITS_AT_ONCE < 2 ? bpf_ktime_get_ns() : 0;
	return own->weight;
}

// Returns whether it has filled in the record.
static __always_inline bool end_call(struct allocating *own, const struct pt_regs *registers,
				     __u64 operation, struct allocation_record *record)
{
	__u64 sp = host_user_sp(registers) -
		   (operation == ALLOCATOR_RETURNED ? HOST_RETURN_ADDRESS_SIZE : 0);
	if (sp != own->sp)
		return false;
	own->sp = 0;
	__u64 took_ns = own->entered_ns && !own->weight ? bpf_ktime_get_ns() - own->entered_ns : 0;
	if (took_ns && took_ns < MAX_TIMED_NS) {
		__sync_fetch_and_add(&allocations.timed_ns, took_ns);
		__sync_fetch_and_add(&allocations.timed_calls, 1);
	}
	if (!own->weight || operation == ALLOCATOR_LEAVING)
		return false;

	__u64 address = host_result(registers);
	if (own->operation == ALLOCATOR_POSIX_MEMALIGN &&
	    ((__u32)address ||
	     bpf_probe_read_user(&address, sizeof(address), (void *)own->address)))
		return false;
	if (!address || address >= (__u64)-MAX_ERRNO)
		return false;
	record->operation = own->operation;
	record->entered_ns = own->entered_ns;
	record->address = address;
	record->size = own->size;
	record->weight = own->weight;
	record->old_address = own->address;
	record->old_size = own->old_size;
	if (own->operation >= ALLOCATOR_MMAP)
		return true;
	struct block_key key = {record->pid, address};
	record->is_followed = bpf_map_update_elem(&live_blocks, &key, &(__u8){0}, BPF_ANY) == 0;
	__sync_fetch_and_add(
		record->is_followed ? &allocations.live_blocks : &allocations.unfollowed, 1);
	return true;
}
