// The test reads its own memory, and changes it between reads.
#include "unit.h"

#include "process/memory.h"

#include <sys/mman.h>

enum { PAGE = 4096 };

TEST(only_a_change_of_what_was_watched_counts)
{
	uint8_t *bytes =
		mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	AUTO(remote_memory) struct remote_memory memory = {.tid = getpid()};
	uint32_t value;
	assert_true(remote_memory_watch(&memory, (uintptr_t)bytes + 8, &value, sizeof(value)));
	assert_true(
		remote_memory_watch(&memory, (uintptr_t)bytes + PAGE - 2, &value, sizeof(value)));
	assert_true(remote_memory_read(&memory, (uintptr_t)bytes + 800, &value, sizeof(value)));
	for (int i = 0; i < 2 * PAGE; i++) {
		bool is_watched = i / 8 == 1 || i / 8 == PAGE / 8 - 1 || i / 8 == PAGE / 8;
		bytes[i] = 1;
		assert_int_equal(remote_memory_is_unchanged(&memory), !is_watched);
		bytes[i] = 0;
	}

	remote_memory_unwatch(&memory);
	bytes[8] = bytes[PAGE + 80] = 1;
	assert_true(remote_memory_is_unchanged(&memory));
	assert_true(remote_memory_watch(&memory, (uintptr_t)bytes + PAGE + 80, &value, 1));
	assert_false(remote_memory_is_unchanged(&memory)); // it came from the page that was kept
	bytes[PAGE + 80] = 0;
	munmap(bytes, 2 * PAGE);
	assert_false(remote_memory_is_unchanged(&memory));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_change_of_what_was_watched_counts)};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
