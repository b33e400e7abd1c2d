#include "bpf/obstacle.h"

#include "base/file.h"
#include "base/util.h"
#include "process/procfs.h"

#include <sys/syscall.h>

bool has_capability(unsigned number)
{
	struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
	syscall(SYS_capget, &header, sets);
	return sets[CAP_TO_INDEX(number)].effective & CAP_TO_MASK(number);
}

static bool file_has(const char *path, const char *word)
{
	AUTO(buffer) struct buffer text = {0};
	return succeeded(file_read(path, 1 << 16, &text)) && strstr(buffer_text(&text), word);
}

struct error *obstacle_lockdown(void)
{
	if (!file_has("/sys/kernel/security/lockdown", "[confidentiality]") &&
	    !file_has("/proc/cmdline", "lockdown=confidentiality"))
		return NULL;
	return error_hint(error_create(ERROR_PERMISSION,
				       "the kernel's lockdown is in "
				       "confidentiality mode, which forbids BPF tracing"),
			  "boot with lockdown=integrity, or use --engine ptrace");
}

struct error *obstacle_explain(struct error *err)
{
	if (err->kind != ERROR_PERMISSION)
		return err;
	AUTO(error) struct error *lockdown = obstacle_lockdown();
	if (lockdown)
		return error_hint(err, "%s", lockdown->message);
	if (!access("/proc/self/uid_map", F_OK) && !file_has("/proc/self/uid_map", "4294967295"))
		return error_hint(err, "capabilities count for nothing in a user namespace: run as "
				       "the host's root");
	if (!has_capability(CAP_SYS_ADMIN)) {
		bool has_bpf = has_capability(CAP_BPF), has_perfmon = has_capability(CAP_PERFMON);
		long paranoid = procfs_sysctl("kernel/perf_event_paranoid", 0);
		if (!has_bpf || !has_perfmon)
			err = error_hint(err, "run as root, or with %s",
					 has_bpf       ? "CAP_PERFMON as well as CAP_BPF"
					 : has_perfmon ? "CAP_BPF as well as CAP_PERFMON"
						       : "CAP_BPF and CAP_PERFMON");
		if (paranoid > 2) // a level that Debian and Ubuntu have added
			return error_hint(err,
					  "kernel.perf_event_paranoid is %ld, which admits only "
					  "CAP_SYS_ADMIN: set it to 2, or run as root",
					  paranoid);
		return has_bpf && has_perfmon
			       ? error_hint(err,
					    "this kernel wants CAP_SYS_ADMIN for that: run as root")
			       : err;
	}
	struct task_status own;
	return error_hint(
		err, succeeded(procfs_status(getpid(), &own)) && own.has_seccomp
			     ? "a seccomp filter, such as a container's, may forbid it"
			     : "a security module, such as SELinux or AppArmor, may forbid it");
}
