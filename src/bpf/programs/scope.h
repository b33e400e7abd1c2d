// bpf/programs/scope.h: keeps the set of the target's threads.
//
// A timer per task would start a fresh period in every child and miss short ones, so timers are per
// CPU, and every program first looks the current thread up here. A thread stays until it is freed:
// tearing a process down is part of what it costs.
#pragma once

#include "bpf/kernel_abi.h"
#include "bpf/programs/scratch.h"

#define MAX_NAMESPACE_LEVELS 33
#define MAX_ANCESTORS 64
#define MAX_CGROUP_LEVELS 12

const volatile struct sampler_settings settings;
__u32 launched_pid; // joins at its exec: until then it is a copy of truestack
__u64 threads_missed;

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1 << 16);
	__type(key, __u32);
	__type(value, struct target_thread);
} threads SEC(".maps");

// The pids that the user named.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} seeds SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_CGROUP_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} cgroup SEC(".maps");

static __always_inline struct upid *pid_at_level(struct pid *pid, __u32 level)
{
	return (void *)pid + bpf_core_field_offset(pid->numbers) +
	       level * bpf_core_type_size(struct upid);
}

// A task's id in truestack's PID namespace, or 0 if it is outside.
__attribute__((noinline)) __u32 visible_id(__u64 task_address)
{
	struct task_struct *task = (void *)task_address;
	if (settings.in_first_namespace)
		return BPF_CORE_READ(task, pid);
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	__u32 deepest = BPF_CORE_READ(pid, level);
	for (__u32 level = 0; level < MAX_NAMESPACE_LEVELS && level <= deepest; level++) {
		struct upid *id = pid_at_level(pid, level);
		if (BPF_CORE_READ(id, ns, ns.inum) == settings.pid_namespace)
			return BPF_CORE_READ(id, nr);
	}
	return 0;
}

static __always_inline __u32 own_id(struct task_struct *task)
{
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	struct upid *id = pid_at_level(pid, BPF_CORE_READ(pid, level));
	return BPF_CORE_READ(id, nr);
}

// For how long the CPU quotas of a task's cgroups have held their threads back.
__attribute__((noinline)) __u64 time_throttled(__u64 task_address)
{
	struct task_struct *task = (void *)task_address;
	if (!bpf_core_field_exists(task->sched_task_group) ||
	    !bpf_core_field_exists(((struct cfs_bandwidth *)0)->throttled_time))
		return 0;
	__u64 sum = 0;
	struct task_group *group = BPF_CORE_READ(task, sched_task_group);
	for (int i = 0; i < MAX_CGROUP_LEVELS && group; i++, group = BPF_CORE_READ(group, parent))
		sum += BPF_CORE_READ(group, cfs_bandwidth.throttled_time);
	return sum;
}

static __always_inline void scope_add(struct task_struct *task)
{
	struct task_struct *leader = BPF_CORE_READ(task, group_leader);
	struct target_thread thread = {visible_id((__u64)leader), visible_id((__u64)task),
				       own_id(leader), own_id(task),
				       .started_ns = BPF_CORE_READ(task, start_time)};
	if (settings.counts_runnable)
		thread.clock.throttled_ns = time_throttled((__u64)task);
	__u32 key = BPF_CORE_READ(task, pid);
	if (!thread.tid)
		bpf_map_delete_elem(&threads, &key);
	else if (bpf_map_update_elem(&threads, &key, &thread, BPF_ANY) != 0)
		__sync_fetch_and_add(&threads_missed, 1);
}

static __always_inline struct target_thread *scope_find(__u32 tid)
{
	return bpf_map_lookup_elem(&threads, &tid);
}

static __always_inline struct target_thread *scope_current(void)
{
	struct target_thread *thread = scope_find((__u32)bpf_get_current_pid_tgid());
	if (thread && settings.has_cgroup && bpf_current_task_under_cgroup(&cgroup, 0) != 1)
		return NULL;
	return thread;
}

SEC("raw_tp/sched_process_fork")
int on_fork(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *child = (void *)context->args[1];
	__u32 tid = BPF_CORE_READ(child, pid);
	if (settings.takes_all || scope_find((__u32)bpf_get_current_pid_tgid()))
		scope_add(child);
	else if (scope_find(tid)) // the id is reused before its last owner was freed
		bpf_map_delete_elem(&threads, &tid);
	return 0;
}

SEC("raw_tp/sched_process_exec")
int on_exec(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *task = (void *)context->args[0];
	__u32 old_tid = context->args[1];
	bool is_launched = launched_pid && visible_id((__u64)task) == launched_pid;
	if (is_launched)
		launched_pid = 0;
	else if (!scope_find(old_tid))
		return 0;
	// A thread that execs takes over its process's id.
	if (old_tid != (__u32)BPF_CORE_READ(task, pid))
		bpf_map_delete_elem(&threads, &old_tid);
	scope_add(task);
	__u32 pid = visible_id((__u64)task);
	bpf_map_delete_elem(&runtimes, &pid);
	return 0;
}

SEC("raw_tp/sched_process_free")
int on_free(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *task = (void *)context->args[0];
	__u32 tid = BPF_CORE_READ(task, pid);
	struct target_thread *thread = scope_find(tid);
	if (thread && thread->started_ns == BPF_CORE_READ(task, start_time))
		bpf_map_delete_elem(&threads, &tid);
	return 0;
}

static __always_inline bool descends_from_seed(struct task_struct *task)
{
	for (int i = 0; i < MAX_ANCESTORS; i++) {
		__u32 pid = visible_id((__u64)BPF_CORE_READ(task, group_leader));
		if (!pid || bpf_map_lookup_elem(&seeds, &pid))
			return pid;
		task = BPF_CORE_READ(task, real_parent);
	}
	return false;
}

static __always_inline void describe_thread(struct task_struct *task,
					    const struct target_thread *ids, bool is_compat,
					    struct fetch_thread *out)
{
	*out = (struct fetch_thread){.pointer = host_thread_pointer(task, is_compat),
				     .space = host_space_id(task->mm),
				     .pid = ids->pid,
				     .tid = ids->tid,
				     .own_pid = ids->own_pid,
				     .own_tid = ids->own_tid};
}

struct task_offsets task_offsets;

SEC("raw_tp")
int find_offsets(void *context)
{
	(void)context;
	task_offsets = (struct task_offsets){
		{host_thread_pointer_offset(false), host_thread_pointer_offset(true)}};
	return 0;
}

struct task_record task_record; // one iteration runs at a time

// Finds the threads that were there before the tracepoints above, and describes each.
SEC("iter/task")
int list_tasks(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	if (!task)
		return 0;
	struct task_struct *untyped; // the verifier lets only a number be passed to visible_id()
	bpf_probe_read_kernel(&untyped, sizeof(void *), &task);
	if (!scope_find(task->pid) && (settings.takes_all || descends_from_seed(untyped)))
		scope_add(untyped);
	struct target_thread *ids = scope_find(task->pid);
	if (!ids || !task->mm || (task->flags & PF_KTHREAD))
		return 0;

	struct task_record *record = &task_record;
	struct pt_regs *registers = (void *)record->pt_regs;
	bpf_probe_read_kernel(registers, sizeof(*registers), (void *)bpf_task_pt_regs(task));
	describe_thread(task, ids, host_is_compat(registers), &record->thread);
	record->cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp, kn, id);
	record->switches = task->nvcsw + task->nivcsw;
	record->passed_over_ns = ids->clock.is_passed_over ? ids->clock.stopped_ns : 0;
	record->is_asleep = task->__state && !(task->flags & PF_EXITING);
	record->is_on_cpu = bpf_core_field_exists(task->on_cpu) &&
			    BPF_CORE_READ_BITFIELD_PROBED(untyped, on_cpu);
	BPF_CORE_READ_INTO(&record->comm, task, comm);
	BPF_CORE_READ_INTO(&record->process_comm, task, group_leader, comm);
	long size = 0;
	if (record->is_asleep)
		size = bpf_get_task_stack(task, record->kernel, sizeof(record->kernel), 0);
	record->kernel_count = size > 0 ? (__u64)size / sizeof(__u64) : 0;
	bpf_seq_write(context->meta->seq, record, sizeof(*record));
	return 0;
}
