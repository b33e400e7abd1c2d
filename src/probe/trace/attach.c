#include "probe/trace/attach.h"

#include "base/file.h"
#include "base/util.h"
#include "bpf/assembler.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/syscall.h>

#define KPROBE_TYPE_PATH "/sys/bus/event_source/devices/kprobe/type"
enum { KPROBE_IS_RETURN = 1 << 0 };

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

bool uprobes_can_share_links(void)
{
	static enum { UNTRIED, NO, YES } answer;
	if (answer == UNTRIED)
		answer = try_multi_link() ? YES : NO;
	return answer == YES;
}

struct error *uprobes_attach_shared(const struct uprobe *probes, size_t count, int *ret)
{
	AUTO(heap) char *path = xasprintf("/proc/self/fd/%d", probes->file_fd);
	AUTO(heap) uint64_t *offsets = xcalloc(3 * count, sizeof(*offsets));
	uint64_t *semaphores = offsets + count, *cookies = semaphores + count;
	for (size_t i = 0; i < count; i++) {
		offsets[i] = probes[i].offset;
		semaphores[i] = probes[i].semaphore_offset;
		cookies[i] = probes[i].cookie;
	}
	*ret = create_multi_link(
		(struct multi_link_request){.program_fd = probes->program_fd,
					    .path = (uintptr_t)path,
					    .offsets = (uintptr_t)offsets,
					    .semaphore_offsets = (uintptr_t)semaphores,
					    .cookies = (uintptr_t)cookies,
					    .count = count,
					    .pid = MAX(probes->pid, 0)});
	return *ret >= 0 ? NULL
			 : error_from_errno(errno, "cannot set a uprobe at file offset %#lx",
					    probes->offset);
}

struct error *kernel_point_attach(const struct probe_point *point, uint64_t address, bool at_return,
				  int program_fd, uint64_t cookie, int *ret)
{
	struct perf_event_attr attr = {.type = PERF_TYPE_TRACEPOINT, .config = point->address};
	if (!point->is_tracepoint) {
		AUTO(buffer) struct buffer type = {0};
		TRY(file_read(KPROBE_TYPE_PATH, 64, &type));
		attr.type = (uint32_t)strtoul(buffer_text(&type), NULL, 10);
		attr.config = at_return ? KPROBE_IS_RETURN : 0;
		attr.kprobe_func = address ? 0 : (uintptr_t)point->symbol;
		attr.kprobe_addr = address ?: point->symbol_offset;
	}
	// The program runs on every CPU, though the event is on one.
	AUTO(fd) int event = perf_event_open(&attr, -1, 0);
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);
	*ret = event < 0 ? -1 : bpf_link_create(program_fd, event, BPF_PERF_EVENT, &options);
	if (*ret >= 0)
		return NULL;
	if (errno == EILSEQ)
		return error_create(ERROR_FAILED, "%s is not at an instruction boundary",
				    point->label);
	struct error *err = error_from_errno(errno, "the kernel will not probe %s", point->label);
	return err->errno_value == EINVAL && !point->is_tracepoint
		       ? error_hint(err, "it refuses code that probes themselves depend on")
		       : err;
}
