#include "unit.h"

#include "base/cursor.h"
#include "base/file.h"
#include "base/map.h"
#include "base/near.h"
#include "base/text.h"

#include <fcntl.h>
#include <sys/stat.h>

TEST(map_agrees_with_an_array)
{
	enum { KEYS = 300 };
	AUTO(map) struct map map = {0};
	uint64_t expected[KEYS] = {0}, seed = 1;
	for (uint64_t step = 1; step < 20000; step++) {
		uint64_t key = unit_random(&seed) % KEYS;
		expected[key] = unit_random(&seed) % 3 ? step : 0;
		if (expected[key])
			map_slot(&map, key << 20, NULL)->number = step;
		else
			map_remove(&map, key << 20);
		key = unit_random(&seed) % KEYS;
		union map_value *found = map_find(&map, key << 20);
		assert_int_equal(found ? found->number : 0, expected[key]);
	}
}

TEST(leb128_survives_a_round_trip)
{
	uint64_t seed = 2;
	for (unsigned i = 0; i < 1000; i++) {
		uint64_t value = extend_bits(unit_random(&seed), i % 64 + 1, true);
		AUTO(buffer) struct buffer bytes = {0};
		buffer_put_uleb(&bytes, value);
		buffer_put_sleb(&bytes, (int64_t)value);
		struct cursor c = cursor_over(bytes.data, bytes.size);
		assert_int_equal(cursor_uleb(&c), value);
		assert_int_equal(cursor_sleb(&c), value);
		assert_ok(cursor_error(&c, "numbers"));
		cursor_u8(&c);
		assert_error(cursor_error(&c, "numbers"), "truncated");
	}
}

TEST(hostile_names_stay_text)
{
	const char name[] = "é</script>\033[2J\xff\"\n";
	AUTO(buffer) struct buffer printable = {0}, json = {0};
	text_put_printable(&printable, name, strlen(name));
	assert_string_equal(printable.data, "é</script>\\x1b[2J\\xff\"\\x0a");
	text_put_json(&json, name, strlen(name));
	assert_string_equal(json.data, "\"é\\u003c/script>\\u001b[2J\\\\xff\\\"\\u000a\"");
}

TEST(near_matches_come_closest_first)
{
	AUTO(near) struct near near = {.wanted = "nmae"};
	near_offer(&near, "spins");
	near_offer(&near, "names");
	near_offer(&near, "name");
	assert_error(near_hint(&near, error_create(ERROR_FAILED, "no")), "mean 'name' or 'names'?");
}

static void write_output(const char *text, bool commit)
{
	AUTO(output_file) struct output_file file = {0};
	assert_ok(output_file_open("out", &file));
	fputs(text, file.stream);
	if (commit)
		assert_ok(output_file_commit(&file));
}

TEST(uncommitted_output_leaves_the_old_file)
{
	write_output("old", true);
	write_output("new", false);
	AUTO(buffer) struct buffer content = {0};
	assert_ok(file_read("out", 100, &content));
	assert_string_equal(content.data, "old");
}

TEST(paths_cannot_leave_their_root_or_hang)
{
	assert_int_equal(symlink("/etc/passwd", "escape") | mkfifo("fifo", 0600), 0);
	AUTO(fd) int root = open(".", O_PATH), fd = -1;
	assert_error(file_open_regular(root, "escape", &fd), "No such file");
	assert_error(file_open_regular(root, "../../../../../../etc/passwd", &fd), "No such file");
	assert_error(file_open_regular(root, "/fifo", &fd), "not a regular file");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(map_agrees_with_an_array),
		cmocka_unit_test(leb128_survives_a_round_trip),
		cmocka_unit_test(hostile_names_stay_text),
		cmocka_unit_test(near_matches_come_closest_first),
		cmocka_unit_test(uncommitted_output_leaves_the_old_file),
		cmocka_unit_test(paths_cannot_leave_their_root_or_hang),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
