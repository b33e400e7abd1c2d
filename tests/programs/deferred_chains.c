// Records itself with deferred call chains, which older perf tools cannot ask for, and writes
// perf.data in pipe mode. Build it with -O0 -static.
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { PAGE = 4096, RING_PAGES = 256, HEADER_ATTR = 64, DEFER_CALLCHAIN = 38, DEFER_OUTPUT = 39 };

extern char __executable_start[], etext[];
static char bytes[4 << 20];

// One call lasts for several samples. It is made from here, so that the frame pointers hold.
static void in_kernel(void)
{
	long call = SYS_getrandom;
	__asm__ volatile("syscall"
			 : "+a"(call)
			 : "D"(bytes), "S"(sizeof(bytes)), "d"(0)
			 : "rcx", "r11", "memory");
}

static void caller(void)
{
	in_kernel();
}

static void put_record(uint32_t type, uint16_t misc, const void *body, size_t size)
{
	struct perf_event_header header = {type, misc, sizeof(header) + size};
	fwrite(&header, sizeof(header), 1, stdout);
	fwrite(body, size, 1, stdout);
}

int main(int argc, char **argv)
{
	struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
				       .size = sizeof(attr),
				       .config = PERF_COUNT_SW_CPU_CLOCK,
				       .sample_period = 500000,
				       .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID |
						      PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN,
				       .disabled = 1,
				       .sample_id_all = 1};
	((uint64_t *)&attr)[5] |= 1ULL << DEFER_CALLCHAIN | 1ULL << DEFER_OUTPUT;
	int fd = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
	if (fd < 0) {
		perror("perf_event_open");
		return 1;
	}
	struct perf_event_mmap_page *ring =
		mmap(NULL, (1 + RING_PAGES) * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
	for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 2;)
		caller();
	ioctl(fd, PERF_EVENT_IOC_DISABLE, 0);

	struct {
		uint32_t pid, tid;
		uint64_t start, size, offset;
		char path[1024];
		uint64_t task, time;
	} mapping = {getpid(), getpid(), (size_t)__executable_start, etext - __executable_start};
	strncpy(mapping.path, argv[0], sizeof(mapping.path) - 1);
	fwrite("PERFILE2\20\0\0\0\0\0\0", 16, 1, stdout);
	put_record(HEADER_ATTR, 0, &attr, sizeof(attr));
	put_record(PERF_RECORD_MMAP, PERF_RECORD_MISC_USER, &mapping, sizeof(mapping));
	fwrite((char *)ring + PAGE, ring->data_head, 1, stdout);
	return 0;
}
