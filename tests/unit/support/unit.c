#include "unit.h"

void unit_expect(struct error *err, const char *part_of_message, const char *file, int line)
{
	bool as_expected = part_of_message ? err && strstr(err->message, part_of_message) : !err;
	if (!as_expected)
		print_error("expected: %s\nbut got: %s\n", part_of_message ?: "success",
			    err ? err->message : "success");
	error_destroy(err);
	if (!as_expected)
		_fail(file, line);
}

uint64_t unit_random(uint64_t *seed)
{
	*seed = *seed * 6364136223846793005 + 1442695040888963407;
	return (*seed ^ *seed >> 29) * 0x9e3779b97f4a7c15 ^ *seed >> 32;
}
