// bpf/kernel_abi.h: what the BPF programs and user space agree on. Compiled for both.
#pragma once

#include "arch/host.h"
#include "binary/unwind/rule.h"
#include "binary/unwind/status.h"
#include "bpf/fetch_state.h"

// Programs that tail-call each other must be of one type, so each type has its own walker.
enum prog_type {
	PROG_TYPE_TIMER,
	PROG_TYPE_RAW_TRACEPOINT,
	PROG_TYPE_PROBE,
	PROG_TYPE_TRACEPOINT,
	PROG_TYPE_COUNT
};

// The slots of each type's array of programs.
enum {
	PROGRAM_WALK,	  // starts to take the current thread's stack
	PROGRAM_CONTINUE, // goes on with it, at first and after a module's hooks
	PROGRAM_FIRST_HOOKS,
	PROGRAM_COUNT = 1024,
};

// Where a thread's time goes: see bpf/programs/waits.h. A time that is not known is 0.
struct thread_clock {
	__u64 stopped_ns, woken_ns, resumed_ns; // of its last wait
	__u64 ran_ns;	    // since its last timer sample, up to resumed_ns; may be negative
	__u64 owed_ns;	    // for short waits that were passed over
	__u64 throttled_ns; // its cgroups' total, when it was last looked at
	__u64 cpu_time_ns;  // the scheduler's total, at stopped_ns
	__u8 is_off_cpu, is_passed_over, was_throttled, has_sample;
};
#define WAIT_MAX_THRESHOLD_NS 20000000 // a longer wait is always walked

// A thread's calls of its allocator: see bpf/programs/allocations.h.
struct allocating {
	__u64 sp, pc;		     // at the entry of the call that it is in; sp is 0 outside one
	__u64 operation, address;    // of that call: what it does, and its first argument
	__u64 old_size;		     // of mremap
	__u64 size, weight;	     // the weight is 0 unless it is sampled
	__u64 entered_ns;	     // or 0 if it is neither sampled nor timed
	__u64 interval, left, point; // bytes: of this stretch, to its end, and to its sampled byte
	__u64 sampled_ns;
	__u32 nested, hits;
};

// The value of the `threads` map, which holds exactly the target's threads, by their ids in the
// first PID namespace: the low half of bpf_get_current_pid_tgid().
struct target_thread {
	__u32 pid, tid;		// in truestack's PID namespace
	__u32 own_pid, own_tid; // in the thread's own
	__u64 started_ns;
	__u32 is_known_awake; // no wait of it has been sent since its last wake_record
	__u32 has_stack;      // one has been taken
	struct thread_clock clock;
	struct allocating allocating;
};

// What a walk knows a mapped file by. It is only a hint of the content: see record/bpf/publish.h.
struct file_key {
	__u64 inode; // the address of the kernel's own, below any overlay; numbers repeat in btrfs
	__u64 number, size, modified, changed;
};
#define FILE_KEY_VDSO ((struct file_key){.number = 1})

#define MODULE_MAX_SEGMENTS 4
#define MODULE_MAX_HOOKS 31
#define SITE_PROBED (1U << MODULE_MAX_HOOKS) // a uprobe of --capture entry is on this byte

struct kernel_module {
	struct unwind_layout layout;
	struct range_index sites; // address -> a bit for each hook that runs there
	__u32 number;		  // 0: treat it as generated code
	__u16 program;		  // runs its hooks; 0 if it has none
	__u8 reach;		  // how many callers of a hook's frame they look at
	__u8 flags;
	__u32 step_sites; // the bits of its hooks that are steps
};

enum module_flag {
	MODULE_RESUMES = 1 << 0, // it has a hook that pauses
	MODULE_STEPS_GENERATED = 1 << 1,
	MODULE_SAMPLES = 1 << 2, // it has a hook that runs once for each stack
};

// The value of the `runtimes` map, by pid: the modules of a process that have any of those flags.
#define MAX_RUNTIMES 4
struct process_runtimes {
	__u64 code[MAX_RUNTIMES]; // an address in each, or 0
	__u8 flags[MAX_RUNTIMES];
	// If 0, user space walks its generated code: a recipe is waiting, or a guess has been
	// wrong.
	__u32 is_settled;
};

struct kernel_file {
	struct kernel_module module;
	struct code_segment {
		__u64 offset, size, address; // from the start of the first page
		__u64 is_in_doubt;	     // another starts on that page
	} segments[MODULE_MAX_SEGMENTS];
	__u64 has_moved_code; // see process/files/moved_code.h
};

// A native frame is one word: a run-time address, or this bit with a module's number and an offset
// from its layout's base. So the same stack looks the same in every process.
#define FRAME_IN_MODULE (1ULL << 63)
#define FRAME_MODULE_SHIFT 32
// Above a run-time address: the words that a guessed step out of the frame went up, and this bit.
#define FRAME_WORDS_SHIFT 52
#define FRAME_MAX_WORDS 1023
#define FRAME_IS_INTERRUPTED (1ULL << 62)

enum record_kind {
	RECORD_STACK,
	RECORD_WAKE,
	RECORD_STACK_PAGE,
	RECORD_FIRST_FOREIGN = 16, // for whoever else writes to the ring
	RECORD_ALLOCATION = 64,
};

enum stack_flag {
	STACK_OFF_CPU = 1 << 0, // the thread stops running here
	STACK_COMPAT = 1 << 1,
	STACK_AT_PROBE = 1 << 2,
	STACK_COPY_IS_CUT = 1 << 3,
	STACK_PREEMPTED = 1 << 4, // with STACK_OFF_CPU
	// With STACK_OFF_CPU: the thread runs again here, after a wait of that weight.
	STACK_RESUMED = 1 << 5,
};

#define KERNEL_MAX_FRAMES 127
#define STACK_DATA_ROOM (320 << 10)
#define COMM_SIZE 16

// Followed by kernel frames, user frames and the hooks' output, each innermost first. If the
// status is WALK_DEFERRED, a struct deferred_walk and its stack bytes come last.
struct stack_record {
	__u32 kind;
	__u32 was_throttled;
	__u64 time_ns;
	__u64 weight;	   // nanoseconds or events; 0 for one period of the timer
	__u64 runnable_ns; // of that weight
	__u64 resumed_ns;
	// Records that are the same from here on are the same stack.
	__u32 pid, tid;
	__u64 cgroup;
	char comm[COMM_SIZE], process_comm[COMM_SIZE];
	__u16 kernel_count, user_count;
	__u8 status, flags;
	__u16 unused;
	__u32 output_size, stack_size;
};

struct deferred_walk {
	struct registers registers; // of the first frame that is not in the record
	struct file_key file;	    // that frame's
	struct fetch_thread thread;
	__u64 stack_start;
	__u64 in_call;
};

// Where a stack is too large for its record, the pages that follow its copy are sent before it.
#define STACK_MAX_EXTRA_PAGES 256
struct stack_page_record {
	__u32 kind;
	__u32 tid;
	__u64 time_ns; // that of the stack's record
	__u64 address;
	__u8 bytes[4096];
};

struct wake_record {
	__u32 kind;
	__u32 tid;
	__u64 time_ns;
	__u64 runnable_ns; // the last part of the wait
	__u64 was_throttled;
};

// What a probed function of an allocator does. It is the probe's cookie.
enum allocator_operation {
	ALLOCATOR_MALLOC,	  // (size)
	ALLOCATOR_MEMALIGN,	  // (alignment, size)
	ALLOCATOR_POSIX_MEMALIGN, // (&block, alignment, size)
	ALLOCATOR_CALLOC,	  // (count, size)
	ALLOCATOR_REALLOC,	  // (block, size)
	ALLOCATOR_REALLOCARRAY,	  // (block, count, size)
	ALLOCATOR_MMAP,
	ALLOCATOR_MREMAP,
	ALLOCATOR_FREE, // this and the next have no result to wait for
	ALLOCATOR_MUNMAP,
	// Probes at the end of a call.
	ALLOCATOR_RETURNED,  // the kernel's return probe
	ALLOCATOR_RETURNING, // a return instruction
	ALLOCATOR_LEAVING,   // a tail call that cannot be followed
};

struct block_key {
	__u64 pid, address;
};

#define MAX_LIVE_BLOCKS (1 << 18)

struct allocation_record {
	__u32 kind, operation;
	__u32 pid, tid;
	__u64 entered_ns; // the weight of the stack record that came for this call
	__u64 address, size;
	__u64 weight;		     // the bytes that it stands for
	__u64 old_address, old_size; // of mremap
	__u64 is_followed;	     // so its free will be told
};

struct allocation_counters {
	__u64 hits;		     // of all probes
	__u64 timed_ns, timed_calls; // from the probe at an entry to that at its end
	__u64 live_blocks, unfollowed;
};

// What the task iterator writes for each of the target's threads.
struct task_record {
	struct fetch_thread thread;
	__u64 cgroup;
	__u64 switches;
	__u64 passed_over_ns; // since when it has been in a wait that was not walked, or 0
	__u16 is_asleep, is_on_cpu;
	__u32 kernel_count;
	char comm[COMM_SIZE], process_comm[COMM_SIZE];
	__u64 pt_regs[HOST_PT_REGS_WORDS];
	__u64 kernel[KERNEL_MAX_FRAMES];
};

#define MAX_SCRATCHES_PER_CPU 4 // at probes, which can sleep or be preempted
#define SAVED_MAX_FRAMES 2048

// The part of a walk's scratch space that a module's hooks use. The scratch space starts with it.
struct hook_scratch {
	__u64 owner; // bpf_get_current_pid_tgid() of the thread that is using it, or 0
	__u64 next_frame, has_paused;
	__u64 walk_is_partial; // hooks that pause start at the FETCH_FRAME_BEYOND frame if need be
	__u64 is_stepping;     // so only step blocks run, at step[0]
	struct fetch_state state;
	__u64 cache[READ_CACHE_WORDS(HOOK_CACHE_BLOCKS, HOOK_BLOCK_SIZE)];
	struct fetch_frame step[2]; // a frame, and its caller as the block gives it
	// Frames where hooks run, the callers that those look at, and a FETCH_FRAME_BEYOND one.
	struct fetch_frame saved[SAVED_MAX_FRAMES + 1 + FETCH_MAX_CALLERS];
	struct stack_record record;
	__u8 data[STACK_DATA_ROOM];
};

// What is kept free of hooks' output, for the items that end their runs and for a deferred walk.
#define STACK_DATA_RESERVE (16 << 10)

// A thread's own space for running a function's entry program, which may sleep.
struct entry_scratch {
	struct fetch_state state;
	struct fetch_frame frame;
	struct remembered remembered;
	__u8 overflow[FETCH_MAX_TEXT + FETCH_MAX_REMEMBERED]; // of remembered.items
};

_Static_assert(sizeof(struct entry_scratch) < 7900,
	       "newer kernels allocate no larger task storage");

// In the running kernel's struct task_struct, for generated programs.
struct task_offsets {
	__u32 thread_pointer[2]; // of the host's own threads, and of compat ones
};

// What user space changes while it samples.
struct sampler_controls {
	__u8 has_runtimes, has_sample_hooks;
	__u8 walks_at_resume;
	__u8 wakes_for_hooks; // their output has lately needed the process to be read, which cannot
			      // wait
};

struct sampler_settings {
	__u64 pid_namespace; // truestack's, by inode
	__u32 scratches_per_cpu;
	__u32 ring_size;
	__u32 budget_percent; // of each CPU, for walking waits
	__u8 counts_runnable, weighs_by_period;
	__u8 in_first_namespace, takes_all, takes_one, has_cgroup, capture_entry;
};
