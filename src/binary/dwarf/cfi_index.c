#include "binary/dwarf/cfi_index.h"

#include "binary/elf/own_section.h"

static struct cfi_section cfi_over(struct object *object, struct object_section section)
{
	struct object_section text = {0}, got = {0};
	object_own_section(object, ".text", &text);
	if (!object_own_section(object, ".got.plt", &got))
		object_own_section(object, ".got", &got);
	return (struct cfi_section){.arch = object_arch(object),
				    .data = section.data,
				    .size = section.data ? section.size : 0,
				    .address = section.address,
				    .text_base = text.address,
				    .data_base = got.address,
				    .object = object};
}

static struct cfi_section cfi_at(struct object *object, uint64_t address)
{
	struct object_section section = {.address = address};
	section.data = object_bytes_at(object, address, &section.size);
	return cfi_over(object, section);
}

static struct error *read_header(struct object *object, struct map *listed, struct cfi_header *ret)
{
	uint64_t address = object_layout(object)->eh_frame_header.address;
	struct cfi_section section = cfi_at(object, address);
	section.data_base = address;
	return cfi_read_header(&section, listed, ret);
}

void object_listed_fdes(struct object *object, struct map *ret)
{
	struct cfi_header header;
	if (object && object_layout(object)->eh_frame_header.memory_size &&
	    !succeeded(read_header(object, ret, &header)))
		map_drop(ret);
}

struct error *object_eh_frame(struct object *object, struct cfi_section *ret)
{
	const struct object_segment *segment = &object_layout(object)->eh_frame_header;
	struct object_section section = {0};
	bool has_section = object_own_section(object, ".eh_frame", &section);
	*ret = cfi_over(object, section);
	if (has_section || !segment->memory_size)
		return NULL;
	struct cfi_header header;
	TRY(read_header(object, NULL, &header));
	*ret = cfi_at(object, header.eh_frame);
	cfi_section_end_after(ret, header.last_fde - header.eh_frame);
	return NULL;
}

struct cfi_section object_debug_frame(struct object *object)
{
	struct object_section section = {0};
	object_section(object, ".debug_frame", &section);
	struct cfi_section cfi = cfi_over(object, section);
	cfi.is_debug_frame = true;
	return cfi;
}

static int by_start(const void *a, const void *b)
{
	return COMPARE(((const struct cfi_function *)a)->start,
		       ((const struct cfi_function *)b)->start);
}

static void drop_superseded(struct indexed_section *section)
{
	struct cfi_function *functions = section->functions.items;
	bool overlaps = false;
	for (size_t i = 1; i < section->functions.count; i++)
		overlaps |= functions[i].start - functions[i - 1].start < functions[i - 1].size;
	AUTO(map) struct map listed = {0};
	if (overlaps && !section->cfi.is_debug_frame)
		object_listed_fdes(section->cfi.object, &listed);
	size_t kept = 0;
	vec_for_each(function, &section->functions)
		if (!listed.count || map_find(&listed, section->cfi.address + function->offset))
			functions[kept++] = *function;
	section->functions.count = kept;
}

static void list_functions(struct indexed_section *section)
{
	for (size_t position = 0;;) {
		struct cfi_function function;
		if (succeeded(cfi_next_function(&section->cfi, &position, &function)) &&
		    !function.size)
			break;
		if (function.start) // the linker leaves discarded ones at 0
			vec_push(&section->functions, function);
	}
	vec_sort(&section->functions, by_start);
	drop_superseded(section);
}

static int address_against_function(const void *key, const void *element)
{
	uint64_t address = *(const uint64_t *)key;
	const struct cfi_function *function = element;
	return address < function->start ? -1 : address - function->start >= function->size;
}

struct row_search {
	uint64_t address;
	struct cfi_row *row;
	bool is_found;
};

static void keep_row(void *context, uint64_t address, const struct cfi_row *row)
{
	struct row_search *search = context;
	if (address > search->address)
		return;
	search->is_found = row;
	if (row)
		*search->row = *row;
}

bool cfi_index_row_at(struct cfi_index *index, struct object *object, uint64_t address,
		      struct cfi_row *ret)
{
	struct indexed_section *sections = index->sections;
	if (!index->is_filled) {
		error_destroy(object_eh_frame(object, &sections[0].cfi));
		sections[1].cfi = object_debug_frame(object);
		list_functions(&sections[0]);
		list_functions(&sections[1]);
		index->is_filled = true;
	}
	struct row_search search = {address, ret};
	for (struct indexed_section *s = sections; s < sections + 2 && !search.is_found; s++) {
		const struct cfi_function *function =
			s->functions.count
				? bsearch(&address, s->functions.items, s->functions.count,
					  sizeof(*function), address_against_function)
				: NULL;
		if (function)
			error_destroy(cfi_run(&s->cfi, function->offset, keep_row, &search));
	}
	return search.is_found;
}

void cfi_index_drop(struct cfi_index *index)
{
	for (size_t i = 0; i < ARRAY_SIZE(index->sections); i++) {
		cfi_section_drop(&index->sections[i].cfi);
		vec_drop(&index->sections[i].functions);
	}
}

struct cfi_function object_described_function(struct object *object, uint64_t address)
{
	AUTO(cfi_section) struct cfi_section cfi = {0};
	struct cfi_function function;
	bool has_section = succeeded(object_eh_frame(object, &cfi));
	for (size_t position = 0; has_section;)
		if (succeeded(cfi_next_function(&cfi, &position, &function)) &&
		    (!function.size || address - function.start < function.size))
			return function.size ? function : (struct cfi_function){0};
	return (struct cfi_function){0};
}
