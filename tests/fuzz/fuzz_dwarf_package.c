// Any bytes as the .dwp file of the program "split".
#include "binary/debuginfo/debuginfo.h"
#include "binary/elf/object.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	FILE *package = fopen("split.dwp", "w");
	AUTO(object) struct object *object = NULL;
	if (!package || fwrite(data, 1, size, package) != size || fclose(package) ||
	    !succeeded(object_open(HOST_ROOT, "split", &object)))
		abort();
	AUTO(debuginfo) struct debuginfo *info = NULL;
	AUTO(buffer) struct buffer index = {0};
	if (succeeded(debuginfo_open(object, &info)))
		succeeded(debuginfo_serialize(info, &index));
	return 0;
}
