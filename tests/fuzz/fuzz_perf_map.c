// Any bytes as a JIT's perf map.
#include "stacks/naming/perf_map.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(perf_map) struct perf_map map = {0};
	perf_map_parse(&map, (const char *)data, size);
	if (map.links.count && !perf_map_find(&map, vec_last(&map.links)->start))
		abort();
	return 0;
}
