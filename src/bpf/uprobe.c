#include "bpf/uprobe.h"

#include "arch/host.h"
#include "base/file.h"
#include "base/notice.h"
#include "base/util.h"
#include "bpf/assembler.h"
#include "bpf/obstacle.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <sys/syscall.h>

#define UPROBE_TYPE_PATH "/sys/bus/event_source/devices/uprobe/type"
#define ATTACH_UPROBE_MULTI ((enum bpf_attach_type)48)
enum { SEMAPHORE_SHIFT = 32, IS_RETURN_PROBE = 1 }; // the same flag for an event and for a link

// The part of union bpf_attr that the oldest supported headers lack.
struct multi_link_request {
	uint32_t program_fd, target_fd, attach_type, link_flags;
	uint64_t path, offsets, semaphore_offsets, cookies;
	uint32_t count, flags, pid, reserved;
};

static int create_multi_link(struct multi_link_request request)
{
	request.attach_type = ATTACH_UPROBE_MULTI;
	return (int)syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof(request));
}

// A kernel that has these links refuses a folder with EBADF. One whose pid filter sees every
// thread of the process also refuses a negative pid, and with EINVAL.
static bool try_multi_link(void)
{
	AUTO(bpf_asm) struct bpf_asm a = {0};
	AUTO(fd) int program = -1;
	asm_return(&a, 0);
	if (!succeeded(bpf_asm_load(&a,
				    &(struct bpf_asm_options){"try_link", BPF_PROG_TYPE_KPROBE,
							      ATTACH_UPROBE_MULTI},
				    &program)))
		return false;
	uint64_t offset = 0;
	struct multi_link_request request = {program, .path = (uintptr_t) "/",
					     .offsets = (uintptr_t)&offset, .count = 1};
	AUTO(fd) int link = create_multi_link(request);
	if (link >= 0 || errno != EBADF)
		return false;
	request.pid = UINT32_MAX;
	link = create_multi_link(request);
	return link < 0 && errno == EINVAL;
}

enum bpf_attach_type uprobe_attach_type(void)
{
	static enum { UNTRIED, NO, YES } shares_links;
	if (shares_links == UNTRIED)
		shares_links = try_multi_link() ? YES : NO;
	return shares_links == YES ? ATTACH_UPROBE_MULTI : 0;
}

static bool has_system_call(const struct btf *types, const char *name)
{
	AUTO(heap) char *function = xasprintf(HOST_SYSTEM_CALL_PREFIX "%s", name);
	AUTO(heap) char *body = xasprintf("__do_sys_%s", name);
	return btf__find_by_name_kind(types, function, BTF_KIND_FUNC) > 0 ||
	       btf__find_by_name_kind(types, body, BTF_KIND_FUNC) > 0;
}

bool uprobe_returns_are_harmless(void)
{
	struct btf *types = btf__load_vmlinux_btf();
	bool are =
		types && (!has_system_call(types, "uretprobe") || has_system_call(types, "uprobe"));
	btf__free(types);
	return are;
}

struct attachment {
	struct uprobe_place place;
	char *path; // in /proc/self/fd: the file that was analysed, even if it is deleted
	uint64_t cookie_bits;
	struct fd_list *links;
};

static struct error *refusal(const struct uprobe *probe)
{
	return obstacle_explain(
		error_from_errno(errno, "cannot set a uprobe at file offset %#lx", probe->offset));
}

static struct error *open_event(const struct attachment *to, const struct uprobe *probe, int *ret)
{
	AUTO(buffer) struct buffer type = {0};
	struct error *err = file_read(UPROBE_TYPE_PATH, 64, &type);
	if (err)
		return err->errno_value == ENOENT
			       ? error_wrap(err,
					    "this kernel has no uprobes (CONFIG_UPROBE_EVENTS)")
			       : err;
	struct perf_event_attr attr = {.type = (uint32_t)strtoul(buffer_text(&type), NULL, 10),
				       .config = probe->semaphore_offset << SEMAPHORE_SHIFT |
						 (probe->is_return ? IS_RETURN_PROBE : 0),
				       .uprobe_path = (uintptr_t)to->path,
				       .probe_offset = probe->offset};
	*ret = to->place.pid ? perf_event_open(&attr, to->place.tid, -1)
			     : perf_event_open(&attr, -1, 0);
	return *ret < 0 ? refusal(probe) : NULL;
}

static struct error *attach_to_event(const struct attachment *to, const struct uprobe *probe)
{
	AUTO(fd) int event = -1;
	TRY(open_event(to, probe, &event));
	LIBBPF_OPTS(bpf_link_create_opts, options,
		    .perf_event.bpf_cookie = probe->cookie | to->cookie_bits);
	int link = bpf_link_create(probe->program_fd, event, BPF_PERF_EVENT, &options);
	if (link < 0)
		return refusal(probe);
	vec_push(to->links, link);
	return NULL;
}

static struct error *attach_shared(const struct attachment *to, const struct uprobe *probes,
				   size_t count)
{
	AUTO(heap) uint64_t *offsets = xcalloc(3 * count, sizeof(*offsets));
	uint64_t *semaphores = offsets + count, *cookies = semaphores + count;
	for (size_t i = 0; i < count; i++) {
		offsets[i] = probes[i].offset;
		semaphores[i] = probes[i].semaphore_offset;
		cookies[i] = probes[i].cookie | to->cookie_bits;
	}
	int link = create_multi_link(
		(struct multi_link_request){.program_fd = probes->program_fd,
					    .path = (uintptr_t)to->path,
					    .offsets = (uintptr_t)offsets,
					    .semaphore_offsets = (uintptr_t)semaphores,
					    .cookies = (uintptr_t)cookies,
					    .count = count,
					    .flags = probes->is_return ? IS_RETURN_PROBE : 0,
					    .pid = to->place.pid});
	if (link < 0)
		return refusal(probes);
	vec_push(to->links, link);
	return NULL;
}

static size_t run_length(const struct uprobes *probes, size_t start)
{
	size_t end = start + 1;
	while (uprobe_attach_type() && end < probes->list.count &&
	       probes->list.items[end].program_fd == probes->list.items[start].program_fd &&
	       probes->list.items[end].is_return == probes->list.items[start].is_return)
		end++;
	return end - start;
}

struct error *uprobes_attach(const struct uprobes *probes, struct uprobe_place place,
			     struct fd_list *out)
{
	AUTO(heap) char *path = xasprintf("/proc/self/fd/%d", place.file_fd);
	struct attachment to = {
		place, path, probes->pid_shift ? (uint64_t)place.pid << probes->pid_shift : 0, out};
	AUTO(error) struct error *first = NULL;
	size_t refused = 0, singly_until = 0;
	for (size_t i = 0; i < probes->list.count;) {
		size_t count = i < singly_until ? 1 : run_length(probes, i);
		const struct uprobe *probe = &probes->list.items[i];
		AUTO(error)
		struct error *err = uprobe_attach_type() ? attach_shared(&to, probe, count)
							 : attach_to_event(&to, probe);
		if (err && (err->kind == ERROR_PERMISSION || err->errno_value == ESRCH ||
			    err->errno_value == EMFILE))
			return TAKE(err);
		if (err && count > 1) { // one of them spoils it for the rest
			singly_until = i + count;
			continue;
		}
		if (err && !refused++)
			first = error_wrap(TAKE(err), "%s", probe->label);
		i += count;
	}
	if (refused && refused < probes->list.count)
		notice_error(error_wrap(TAKE(first), "leaving out %zu of %zu probes", refused,
					probes->list.count));
	return TAKE(first);
}

struct error *uprobes_anchor(const struct uprobes *probes, struct uprobe_place place,
			     struct fd_list *out)
{
	if (!uprobe_attach_type() || place.tid == place.pid)
		return NULL;
	AUTO(heap) char *path = xasprintf("/proc/self/fd/%d", place.file_fd);
	vec_for_each(probe, &probes->list) {
		int event;
		TRY(open_event(&(struct attachment){place, path}, probe, &event));
		vec_push(out, event);
	}
	return NULL;
}
