#include "binary/unwind/table_image.h"

#include <string.h>

struct unwind_table *table_over_image(const void *image, size_t size,
				      const struct table_trailer *trailer)
{
	struct unwind_table *table = NEW(struct unwind_table);
	table->layout = trailer->layout;
	table->pages = image;
	table->functions =
		(const void *)(table->pages + (size_t)table->layout.page_count * TABLE_PAGE_SIZE);
	table->function_count = trailer->function_count;
	table->image = image;
	table->image_size = size;
	return table;
}

struct error *unwind_table_from_image(const void *image, size_t size, struct unwind_table **ret)
{
	struct table_trailer trailer = {0};
	if (size >= sizeof(trailer))
		memcpy(&trailer, (const char *)image + size - sizeof(trailer), sizeof(trailer));
	const struct unwind_layout *layout = &trailer.layout;
	uint64_t expected = (uint64_t)layout->page_count * TABLE_PAGE_SIZE +
			    trailer.function_count * sizeof(struct unwind_extent) + sizeof(trailer);
	if (trailer.magic != TABLE_IMAGE_MAGIC || trailer.function_count > size ||
	    size != expected || (uintptr_t)image % 8 || layout->rows.levels > RANGE_MAX_LEVELS ||
	    layout->first_rule_page >= layout->first_op_page ||
	    layout->first_op_page > layout->page_count)
		return error_create(ERROR_CORRUPT, "the unwind table is damaged");
	*ret = table_over_image(image, size, &trailer);
	return NULL;
}

void unwind_table_destroy(struct unwind_table *table)
{
	if (table && table->owns_image)
		free((void *)table->image);
	free(table);
}

bool unwind_table_function_start(const struct unwind_table *table, uint64_t address, uint64_t *ret)
{
	uint64_t offset = address - table->layout.base;
	size_t low = 0, high = table->function_count;
	while (low < high) {
		size_t middle = (low + high) / 2;
		if (table->functions[middle].start <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low || offset >= table->functions[low - 1].end)
		return false;
	*ret = table->layout.base + table->functions[low - 1].start;
	return true;
}
