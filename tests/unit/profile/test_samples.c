// Labels of any key and several values, through the profile and its stored form.
#include "unit.h"

#include "profile/formats/format.h"
#include "profile/formats/read.h"

static struct profile *stored_and_read(const struct profile *profile, const char *sample_type)
{
	const struct format *pprof;
	assert_ok(format_find("pprof", "-", &pprof));
	AUTO(heap) char *bytes = NULL;
	size_t size;
	FILE *out = open_memstream(&bytes, &size);
	pprof->write(profile, &(struct write_options){0}, out);
	fclose(out);
	struct profile *read;
	assert_ok(profile_read(bytes, size, &(struct read_options){"stored", sample_type}, &read));
	return read;
}

static uint32_t stack_with(struct profile *profile, const struct label *others, size_t count)
{
	uint32_t frame = profile_frame(profile, &(struct frame){.name = "main"});
	return profile_stack(profile,
			     profile_labels(profile, &(struct labels){.comm = "app",
								      .others = others,
								      .other_count = count}),
			     &frame, 1);
}

TEST(labels_are_a_set)
{
	AUTO(profile) struct profile *profile = profile_create(PROFILE_CPU, 99);
	uint32_t stack = stack_with(profile, (struct label[]){{"a", "1"}, {"b", "2"}}, 2);
	assert_int_equal(
		stack_with(profile, (struct label[]){{"b", "2"}, {"c", ""}, {"a", "1"}}, 3), stack);
	assert_int_not_equal(stack_with(profile, (struct label[]){{"a", "2"}, {"b", "1"}}, 2),
			     stack);
}

TEST(every_label_and_value_is_stored)
{
	AUTO(profile) struct profile *profile = profile_create(PROFILE_OTHER, 0);
	profile_set_types(profile, (struct value_type[]){{"space", "bytes"}, {"objects", "count"}},
			  2);
	struct sample sample = {
		.stack = stack_with(profile, &(struct label){"query", "SELECT 1"}, 1),
		.values = {4096, 3}};
	profile_add_sample(profile, &sample);
	profile_add_sample(profile, &sample);

	AUTO(profile)
	struct profile *first = stored_and_read(profile, NULL),
		       *second = stored_and_read(profile, "objects");
	assert_string_equal(first->types[0].name, "space");
	assert_int_equal(first->total, 8192);
	assert_int_equal(second->total, 6);
	const struct labels *labels = profile_labels_at(first, 0);
	assert_int_equal(labels->other_count, 1);
	assert_string_equal(labels->others[0].key, "query");
	assert_string_equal(labels->others[0].value, "SELECT 1");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(labels_are_a_set),
		cmocka_unit_test(every_label_and_value_is_stored),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
