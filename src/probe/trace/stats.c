#include "probe/trace/stats.h"

#include "base/util.h"
#include "probe/trace/render.h"

#include <math.h>

enum { SUM, MEAN, MIN_VALUE, P50, P90, P99, P999, MAX_VALUE, FIGURES };
static const char *const names[FIGURES] = {"sum", "mean", "min",  "p50",
					   "p90", "p99",  "p999", "max"};
static const unsigned per_mille[FIGURES] = {[P50] = 500, [P90] = 900, [P99] = 990, [P999] = 999};

static void merge(struct tally *into, struct tally other)
{
	into->least = into->hits ? MIN(into->least, other.least) : other.least;
	into->most = into->hits ? MAX(into->most, other.most) : other.most;
	into->hits += other.hits;
	into->sum += other.sum;
}

void stats_add(struct stats *stats, uint32_t bucket, struct tally tally)
{
	if (bucket == STATS_UNKNOWN || !tally.hits) {
		stats->unknown += tally.hits;
		return;
	}
	bool is_new;
	union map_value *index = map_slot(&stats->by_bucket, bucket, &is_new);
	if (is_new || !stats->tallies.items) {
		index->number = stats->tallies.count;
		vec_push(&stats->tallies, (struct tally){0});
	}
	merge(&stats->tallies.items[index->number], tally);
}

static int by_value(const void *a, const void *b)
{
	return COMPARE(((const struct tally *)a)->least, ((const struct tally *)b)->least);
}

// Within its bucket, the value of that rank is taken to lie evenly between the extremes.
static int64_t value_of_rank(const struct stats *stats, uint64_t rank)
{
	vec_for_each(tally, &stats->tallies) {
		if (rank <= tally->hits)
			return tally->least +
			       (int64_t)((double)(tally->most - tally->least) * (double)(rank - 1) /
					 (double)MAX(tally->hits - 1, 1));
		rank -= tally->hits;
	}
	return 0;
}

// Returns how many values there are. The sum wraps around at 64 bits, and is then not known.
static uint64_t work_out(struct stats *stats, int64_t figures[FIGURES], bool *has_sum)
{
	struct tally all = {0};
	double most_sum = 0;
	vec_sort(&stats->tallies, by_value);
	vec_for_each(tally, &stats->tallies) {
		merge(&all, *tally);
		most_sum += MAX(fabs((double)tally->least), fabs((double)tally->most)) *
			    (double)tally->hits;
	}
	*has_sum = most_sum < 0x1p63;
	figures[SUM] = (int64_t)all.sum;
	figures[MEAN] = figures[SUM] / (int64_t)MAX(all.hits, 1);
	figures[MIN_VALUE] = all.least;
	figures[MAX_VALUE] = all.most;
	for (int i = P50; i <= P999; i++)
		figures[i] = value_of_rank(stats, (all.hits * per_mille[i] + 999) / 1000);
	return all.hits;
}

void stats_write_json(struct stats *stats, FILE *out)
{
	int64_t figures[FIGURES];
	bool has_sum;
	uint64_t count = work_out(stats, figures, &has_sum);
	for (int i = 0; i < FIGURES; i++) {
		fprintf(out, ",\"%s\":", names[i]);
		if (!count || (i <= MEAN && !has_sum))
			fputs("null", out);
		else if (i == MEAN)
			fprintf(out, "%.15g", (double)figures[SUM] / (double)count);
		else
			fprintf(out, "%ld", figures[i]);
	}
	fprintf(out, ",\"unknown\":%lu", stats->unknown);
}

void stats_write_text(struct stats *stats, bool are_durations, FILE *out)
{
	int64_t figures[FIGURES];
	bool has_sum;
	AUTO(buffer) struct buffer line = {0};
	uint64_t count = work_out(stats, figures, &has_sum);
	for (int i = has_sum ? SUM : MIN_VALUE; count && i < FIGURES; i++) {
		buffer_printf(&line, "  %s ", names[i]);
		if (are_durations)
			render_duration((uint64_t)figures[i], &line);
		else
			buffer_printf(&line, "%ld", figures[i]);
	}
	if (stats->unknown)
		buffer_printf(&line, "  unknown %lu", stats->unknown);
	fprintf(out, "%10s%s\n", "", buffer_text(&line));
}

void stats_drop(struct stats *stats)
{
	map_drop(&stats->by_bucket);
	vec_drop(&stats->tallies);
}
