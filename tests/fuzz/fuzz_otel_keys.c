// Any bytes as OpenTelemetry's process context, which this process publishes itself.
#include "stacks/live/otel_keys.h"

#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct context_header {
	char signature[8];
	uint32_t version, size;
	uint64_t published_ns;
	const uint8_t *payload;
};

static struct context_header *map_header(void)
{
	int fd = memfd_create("OTEL_CTX", 0);
	if (ftruncate(fd, sizeof(struct context_header)) < 0)
		abort();
	return mmap(NULL, sizeof(struct context_header), PROT_READ | PROT_WRITE, MAP_PRIVATE, fd,
		    0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct context_header *header;
	header = header ?: map_header();
	*header = (struct context_header){"OTEL_CTX", 2, (uint32_t)size, 1, data};
	AUTO(otel_keys) struct otel_keys keys = {0};
	otel_keys_find(&keys, &(struct process){.pid = getpid()}, (uint8_t)size);
	return 0;
}
