#include "stacks/failed_reads.h"

#include "base/notice.h"
#include "base/util.h"

#include <inttypes.h>

enum { MAX_REPORTED = 5 };

void failed_reads_add(struct failed_reads *reads, struct failed_read read)
{
	uint32_t id = intern_string(&reads->origins, read.origin);
	read.origin = interned_data(&reads->origins, id);
	if (id == reads->counts.count)
		vec_push(&reads->counts, (struct failed_read_count){read});
	reads->counts.items[id].count++;
}

static int commonest_first(const void *a, const void *b)
{
	return COMPARE(((const struct failed_read_count *)b)->count,
		       ((const struct failed_read_count *)a)->count);
}

void failed_reads_report(const struct failed_reads *reads, uint64_t samples)
{
	AUTO(vec) VEC(struct failed_read_count) sorted = {0};
	vec_append(&sorted, reads->counts.items, reads->counts.count);
	vec_sort(&sorted, commonest_first);
	sorted.count = MIN(sorted.count, MAX_REPORTED);
	vec_for_each(each, &sorted) {
		AUTO(heap)
		char *where = each->first.has_address
				      ? xasprintf("the first time at address 0x%" PRIx64,
						  each->first.address)
				      : xstrdup("as it was not kept in that frame");
		notice(NOTICE_WARNING,
		       "%s could not be read in %" PRIu64 " of %" PRIu64 " stacks, %s",
		       each->first.origin, each->count, samples, where);
	}
}

void failed_reads_drop(struct failed_reads *reads)
{
	interner_drop(&reads->origins);
	vec_drop(&reads->counts);
}
