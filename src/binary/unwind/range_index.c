#include "binary/unwind/range_index.h"

#include "base/util.h"
#include "base/vec.h"

enum { ROWS_PER_PAGE = PER_PAGE(struct range_row) };

struct range_index range_index_build(const struct range_row *rows, size_t count,
				     uint32_t first_page, struct buffer *pages)
{
	if (!count)
		return (struct range_index){0};
	AUTO(vec) VEC(struct range_row) parents = {0};
	for (size_t done = 0; done < count; done += ROWS_PER_PAGE) {
		uint32_t number = first_page + (uint32_t)(pages->size / TABLE_PAGE_SIZE);
		vec_push(&parents, (struct range_row){rows[done].start, number});
		void *page = memset(buffer_extend(pages, TABLE_PAGE_SIZE), 0xff, TABLE_PAGE_SIZE);
		memcpy(page, rows + done, MIN(count - done, ROWS_PER_PAGE) * sizeof(*rows));
	}
	if (parents.count == 1)
		return (struct range_index){.root = parents.items[0].value, .levels = 1};
	struct range_index index =
		range_index_build(parents.items, parents.count, first_page, pages);
	index.levels++;
	return index;
}
