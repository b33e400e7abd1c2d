// bpf/programs/kernel_types.h: the members of the kernel's structs that the programs read.
// libbpf finds their real offsets in the running kernel's BTF. A ___suffix is another version.
#pragma once

#include "arch/host.h"
#include HOST_BPF_HEADER

#include <linux/bpf.h>
#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define PF_EXITING 0x4
#define PF_KTHREAD 0x200000
#define VM_WRITE 0x2
#define VM_EXEC 0x4

enum maple_type { maple_dense, maple_leaf_64, maple_range_64, maple_arange_64 };

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct maple_tree {
	void *ma_root;
};

struct maple_range_64 {
	unsigned long pivot[1];
	void *slot[1];
};

struct maple_arange_64 {
	unsigned long pivot[1];
	void *slot[1];
};

struct xol_area {
	unsigned long vaddr;
};

struct uprobes_state {
	struct xol_area *xol_area;
};

struct mm_struct {
	struct maple_tree mm_mt;
	unsigned long start_code, end_code, start_data, start_stack;
	struct uprobes_state uprobes_state;
};

struct mm_struct___int_sequence {
	int mm_lock_seq;
};

struct seqcount {
	unsigned sequence;
};

struct mm_struct___seqcount {
	struct seqcount mm_lock_seq;
};

struct timespec64 {
	__s64 tv_sec;
	long tv_nsec;
};

struct inode {
	unsigned long i_ino;
	long long i_size;
	__s64 i_mtime_sec, i_ctime_sec;
	__u32 i_mtime_nsec, i_ctime_nsec;
};

struct inode___timespec {
	struct timespec64 i_mtime, i_ctime;
};

struct inode___private_timespec {
	struct timespec64 __i_mtime, __i_ctime;
};

struct file {
	struct inode *f_inode;
};

struct vm_area_struct {
	unsigned long vm_start, vm_end, vm_flags, vm_pgoff;
	struct mm_struct *vm_mm;
	struct file *vm_file;
};

struct ns_common {
	unsigned inum;
};

struct pid_namespace {
	struct ns_common ns;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned level;
	struct upid numbers[1];
};

struct return_instance {
	unsigned long stack, orig_ret_vaddr;
	struct return_instance *next;
};

struct uprobe_task {
	unsigned long vaddr, xol_vaddr;
	struct uprobe *active_uprobe;
	struct return_instance *return_instances;
};

struct kernfs_node {
	__u64 id;
};

struct cgroup {
	struct kernfs_node *kn;
};

struct css_set {
	struct cgroup *dfl_cgrp;
};

struct cfs_bandwidth {
	__u64 throttled_time;
};

struct task_group {
	struct task_group *parent;
	struct cfs_bandwidth cfs_bandwidth;
};

struct sched_entity {
	__u64 sum_exec_runtime;
};

struct task_struct {
	struct sched_entity se;
	int on_cpu;
	unsigned __state, flags;
	int pid;
	struct mm_struct *mm;
	struct task_struct *real_parent, *group_leader;
	struct pid *thread_pid;
	__u64 start_time;
	unsigned long nvcsw, nivcsw;
	char comm[16];
	struct css_set *cgroups;
	struct uprobe_task *utask;
	struct task_group *sched_task_group;
};

struct bpf_iter_meta {
	struct seq_file *seq;
};

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

#pragma clang attribute pop
