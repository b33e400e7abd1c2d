// Filters any bytes as a Sysprof capture.
#include "stream_fuzzer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz_stream(STREAM_SYSPROF, data, size);
	return 0;
}
