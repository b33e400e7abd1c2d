// The figures of --stats.
#include "probe/trace/stats.h"
#include "unit.h"

TEST(a_sum_of_negative_values_that_wraps_is_null)
{
	// Three values of one bucket. Three times the greatest would still fit.
	int64_t most = INT64_MIN / 3 + (1LL << 20), least = most - (1LL << 30);
	AUTO(stats) struct stats stats = {0};
	stats_add(&stats, 1, (struct tally){3, (uint64_t)most + 2 * (uint64_t)least, least, most});
	char text[512] = "";
	FILE *out = fmemopen(text, sizeof(text), "w");
	stats_write_json(&stats, out);
	fclose(out);
	assert_non_null(strstr(text, "\"sum\":null,\"mean\":null"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_sum_of_negative_values_that_wraps_is_null),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
