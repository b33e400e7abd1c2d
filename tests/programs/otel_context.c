/* Publishes OpenTelemetry's process and thread contexts, and spins inside and outside a span. */
#define _GNU_SOURCE
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

struct thread_context {
	uint8_t trace_id[16], span_id[8], is_valid, flags;
	uint16_t size;
	char attributes[32];
};
__thread struct thread_context *volatile otel_thread_ctx_v1;

/* One attribute, whose value is an array of two strings. */
static const char payload[] = "\x12\x37\x0a\x1dthreadlocal.attribute_key_map\x12\x16\x2a\x14"
			      "\x0a\x0c\x0a\x0ahttp.route\x0a\x04\x0a\x02id";

static void publish(void)
{
	struct header {
		char signature[8];
		uint32_t version, size;
		uint64_t published_ns;
		const char *payload;
	} header = {"OTEL_CTX", 2, sizeof(payload) - 1, 1, payload};
	int fd = memfd_create("OTEL_CTX", 0);
	if (ftruncate(fd, sizeof(header)) == 0)
		memcpy(mmap(NULL, sizeof(header), PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0),
		       &header, sizeof(header));
}

#define SPINNER(name)                                                            \
	__attribute__((noinline)) void name(void)                                \
	{                                                                        \
		for (clock_t end = clock() + CLOCKS_PER_SEC / 5; clock() < end;) \
			for (volatile int i = 0; i < 10000; i++)                 \
				continue;                                        \
	}
SPINNER(in_span)
SPINNER(while_invalid)

int main(void)
{
	static struct thread_context context = {{0xab, [15] = 1},	  {0xcd, [7] = 2}, 1, 0, 15,
						"\0\4/old\1\0017\0\4/buy"};
	publish();
	otel_thread_ctx_v1 = &context;
	in_span();
	otel_thread_ctx_v1->is_valid = 0;
	while_invalid();
	return 0;
}
