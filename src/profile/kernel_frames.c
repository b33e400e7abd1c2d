#include "profile/kernel_frames.h"

#include "base/alloc.h"
#include "base/util.h"

#include <fnmatch.h>

// `globs` are parted by spaces.
static bool is_among(const char *name, const char *globs)
{
	AUTO(heap) char *copy = xstrdup(globs);
	for (char *rest = copy, *glob; (glob = strsep(&rest, " "));)
		if (fnmatch(glob, name, 0) == 0)
			return true;
	return false;
}

const char *kernel_entry_name(const char *function)
{
	if (is_among(function, "asm_exc_page_fault page_fault el0_da el0_ia"))
		return "[page fault]";
	if (is_among(function, "asm_sysvec_* asm_common_interrupt el0t_*_irq ret_from_intr"))
		return "[interrupt]";
	return is_among(function, "ret_from_fork*") ? "[new thread]" : NULL;
}

bool kernel_is_call_entry(const char *function)
{
	return is_among(function, "entry_SYS* entry_INT80* asm_int80_emulation *do_*syscall_* "
				  "do_int80_* do_SYSENTER_* *_sys_call el0t_*_sync* *el0_svc* "
				  "invoke_syscall system_call_fastpath");
}

// The first that fits counts.
static const struct {
	struct wait_cause cause;
	const char *in_kernel, *in_libc;
} causes[] = {
	{{"sleep"}, "do_nanosleep hrtimer_nanosleep* *sys_*nanosleep*", "*nanosleep* usleep sleep"},
	{{"child"}, "do_wait kernel_wait* wait_for_vfork_done kernel_clone", "*wait[34] *wait*id"},
	{{"pipe"}, "*pipe_read *pipe_write fifo_open pipe_wait*", ""},
	{{"terminal"}, "n_tty_* tty_read tty_write", ""},
	{{"socket"},
	 "sk_wait_data sk_stream_wait_* inet_csk_accept *inet_stream_connect inet*_recvmsg "
	 "unix_*_recvmsg unix_*_sendmsg unix_stream_read_generic unix_accept "
	 "__skb_wait_for_more_packets tcp_*msg* sock_*msg sock_*_iter",
	 "*accept *accept4 *recv *recvfrom *recv*msg *send *sendto *send*msg *connect"},
	{{"disk"},
	 "io_schedule* folio_wait_* *wait_on_page* *wait_on_buffer jbd2_* balance_dirty_pages* "
	 "submit_bio_wait vfs_fsync* do_fsync *sys_f*sync *_sync_file *_file_*_iter filemap_fault",
	 "*fsync *fdatasync *msync"},
	{{"lock"},
	 "*_lock_inode_wait locks_lock_* fcntl_setlk *sys_flock *do_semtimedop rwsem_down_*",
	 "flock *pthread_mutex_*lock* *pthread_rwlock_*lock*"},
	{{"signal"},
	 "*sys_pause sigsuspend do_sigtimedwait signalfd_read",
	 "*pause *sig*wait* *sigsuspend"},
	{{"stopped"}, "do_signal_stop ptrace_stop do_freezer_trap", ""},
	{{"lock", true},
	 "*futex_wait* futex_do_wait futex_lock_pi",
	 "*futex* *pthread_cond_*wait* *sem_*wait*"},
	{{"poll", true},
	 "ep_poll do_epoll_wait do_sys_poll do_select io_cqring_wait eventfd_read",
	 "*poll *select *epoll_*wait*"},
};

struct wait_cause wait_cause_of(const char *function, bool in_kernel)
{
	for (size_t i = 0; i < ARRAY_SIZE(causes); i++)
		if (is_among(function, in_kernel ? causes[i].in_kernel : causes[i].in_libc))
			return causes[i].cause;
	return (struct wait_cause){0};
}
