// Filters any bytes as perf.data.
#include "stream_fuzzer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz_stream(STREAM_PERF, data, size);
	return 0;
}
