#include "probe/trace/attach.h"

#include "base/file.h"
#include "base/util.h"
#include "bpf/obstacle.h"

#include <bpf/bpf.h>
#include <errno.h>

#define KPROBE_TYPE_PATH "/sys/bus/event_source/devices/kprobe/type"
enum { KPROBE_IS_RETURN = 1 << 0 };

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
		       : obstacle_explain(err);
}
