// Any bytes as a JIT's perf map, and as one of V8's names in it.
#include "stacks/naming/perf_map.h"
#include "stacks/naming/v8_map_name.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(perf_map) struct perf_map map = {0};
	perf_map_parse(&map, (const char *)data, size);
	if (map.links.count && !perf_map_find(&map, vec_last(&map.links)->start))
		abort();
	AUTO(heap) char *name = xstrndup((const char *)data, size);
	v8_map_name_split(name, &(struct frame){0});
	return 0;
}
