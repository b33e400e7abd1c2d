#include "probe/trace/counts.h"

#include "base/text.h"
#include "base/util.h"

enum { BUCKET_UNKNOWN = BUCKET_COUNT, BAR_WIDTH = 40 };

static uint32_t take_bucket(struct fetch_output *output, bool is_fine)
{
	struct fetch_item item;
	const uint8_t *payload;
	if (!fetch_output_next(output, &item, &payload) || item.form != FETCH_FORM_UNSIGNED)
		return is_fine ? STATS_UNKNOWN : BUCKET_UNKNOWN;
	uint32_t bucket;
	memcpy(&bucket, payload, sizeof(bucket));
	return is_fine ? bucket : MIN(bucket, BUCKET_UNKNOWN);
}

struct tally tally_of_hit(const struct live_point *live, const struct hit_record *record,
			  size_t size)
{
	int64_t value = 0;
	if (live->point->keeps_value && size >= sizeof(*record) + KEPT_VALUE_SIZE)
		memcpy(&value, (const char *)record + size - sizeof(value), sizeof(value));
	return (struct tally){1, (uint64_t)value, value, value};
}

struct count_index counts_find(struct counts *counts, const struct live_point *live,
			       const struct hit_record *record, size_t size, const char *stack)
{
	struct fetch_output output = {(const uint8_t *)(record + 1), size - sizeof(*record)};
	const char *label = live->point->label;
	AUTO(buffer) struct buffer text = {0};
	(counts->json ? text_put_json : text_put_printable)(&text, label, strlen(label));
	buffer_putc(&text, '\0');
	render_columns(live, live->columns->count - (counts->has_buckets || counts->has_stats),
		       &output, counts->json, &text);
	buffer_putc(&text, '\0');
	if (stack)
		buffer_puts(&text, *stack	  ? stack
				   : counts->json ? "null"
						  : "        [stack lost]\n");
	uint32_t id = intern(&counts->texts, text.data, text.size);
	if (id == counts->groups.count)
		vec_push(&counts->groups,
			 (struct count_group){id, .buckets = counts->has_buckets
								     ? xcalloc(BUCKET_COUNT + 1,
									       sizeof(uint64_t))
								     : NULL});
	return (struct count_index){id, take_bucket(&output, counts->has_stats)};
}

void counts_add(struct counts *counts, struct count_index index, struct tally tally)
{
	struct count_group *group = &counts->groups.items[index.group];
	group->total += tally.hits;
	if (group->buckets)
		group->buckets[index.bucket] += tally.hits;
	if (counts->has_stats)
		stats_add(&group->stats, index.bucket, tally);
}

struct group_text {
	const char *label, *key, *stack;
};

static struct group_text text_of(const struct counts *counts, const struct count_group *group)
{
	struct group_text text = {interned_data(&counts->texts, group->id)};
	text.key = text.label + strlen(text.label) + 1;
	text.stack = text.key + strlen(text.key) + 1;
	return text;
}

static uint64_t bucket_least(unsigned bucket)
{
	return bucket < BUCKET_ONE ? 0 : 1ULL << (bucket - BUCKET_ONE);
}

static uint64_t bucket_most(unsigned bucket)
{
	return bucket < BUCKET_ONE ? 0 : bucket_least(bucket) * 2 - 1;
}

static void write_json_buckets(const uint64_t *buckets, FILE *out)
{
	const char *separator = "";
	fputs(",\"hist\":[", out);
	for (unsigned i = 0; i < BUCKET_COUNT; i++) {
		if (!buckets[i])
			continue;
		if (i == BUCKET_NEGATIVE)
			fputs("{\"min\":null,\"max\":-1", out);
		else
			fprintf(out, "%s{\"min\":%lu,\"max\":%lu", separator, bucket_least(i),
				bucket_most(i));
		fprintf(out, ",\"count\":%lu}", buckets[i]);
		separator = ",";
	}
	fprintf(out, "],\"unknown\":%lu", buckets[BUCKET_UNKNOWN]);
}

static void write_json(struct group_text text, struct count_group *group, bool has_stats, FILE *out)
{
	fprintf(out, "{\"probe\":%s,\"key\":{%s},\"count\":%lu", text.label, text.key,
		group->total);
	if (group->buckets)
		write_json_buckets(group->buckets, out);
	if (has_stats)
		stats_write_json(&group->stats, out);
	fprintf(out, "%s%s}\n", *text.stack ? ",\"stack\":" : "", text.stack);
}

static void write_histogram(const uint64_t *buckets, FILE *out)
{
	unsigned first = BUCKET_COUNT, last = 0;
	uint64_t tallest = buckets[BUCKET_UNKNOWN];
	for (unsigned i = 0; i < BUCKET_COUNT; i++) {
		first = buckets[i] ? MIN(first, i) : first;
		last = buckets[i] ? i : last;
		tallest = MAX(tallest, buckets[i]);
	}
	int width = MAX(snprintf(NULL, 0, "%lu", bucket_most(last)), 4);
	for (unsigned i = 0; i <= BUCKET_UNKNOWN; i++) {
		if (!buckets[i] && (i < first || i > last))
			continue;
		if (i == BUCKET_NEGATIVE || i == BUCKET_UNKNOWN)
			fprintf(out, "  %*s", 2 * width + 4,
				i == BUCKET_NEGATIVE ? "below 0" : "unknown");
		else
			fprintf(out, "  %*lu .. %*lu", width, bucket_least(i), width,
				bucket_most(i));
		fprintf(out, " %10lu%s", buckets[i], buckets[i] ? " " : "");
		for (uint64_t bar = (buckets[i] * BAR_WIDTH + tallest - 1) / tallest; bar; bar--)
			fputc('#', out);
		fputc('\n', out);
	}
}

static int compare_groups(const void *left, const void *right)
{
	const struct count_group *a = left, *b = right;
	return COMPARE(b->total, a->total) ?: COMPARE(a->id, b->id);
}

void counts_write(struct counts *counts, FILE *out)
{
	int label_width = 0;
	vec_sort(&counts->groups, compare_groups);
	vec_for_each(group, &counts->groups)
		label_width = MAX(label_width, (int)strlen(text_of(counts, group).label));
	if (!counts->json && counts->groups.count)
		fprintf(out, "%10s  PROBE\n", "COUNT");
	vec_for_each(group, &counts->groups) {
		struct group_text text = text_of(counts, group);
		if (!group->total)
			break;
		if (counts->json) {
			write_json(text, group, counts->has_stats, out);
			continue;
		}
		fprintf(out, "%10lu  %-*s%s%s\n%s", group->total, *text.key ? label_width : 0,
			text.label, *text.key ? "  " : "", text.key, text.stack);
		if (group->buckets)
			write_histogram(group->buckets, out);
		if (counts->has_stats)
			stats_write_text(&group->stats, counts->are_durations, out);
	}
}

void counts_drop(struct counts *counts)
{
	vec_for_each(group, &counts->groups) {
		free(group->buckets);
		stats_drop(&group->stats);
	}
	vec_drop(&counts->groups);
	interner_drop(&counts->texts);
}
