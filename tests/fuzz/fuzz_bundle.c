// A bundle, an entry, and the sections in it. Checksums would stop nearly every input, so it is
// also tried as each inner layer, with the outer ones made right.
#include "arch/host.h"
#include "base/map.h"
#include "binary/elf/attachment.h"
#include "binary/symbols/symbolize.h"
#include "binary/symbols/symbols.h"
#include "binary/unwind/table.h"
#include "cache/bundle.h"
#include "cache/manage.h"
#include "probe/bind/stored.h"
#include "process/walk.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { TABLE_SIZE_OFFSET = 12, TABLE_OFFSET = 24, CODE_START = 0x1000, CODE_END = 0x1400 };

static struct error *accept_binding(struct object *object, const char *name, const void *data,
				    size_t size)
{
	(void)object, (void)name, (void)data, (void)size;
	return NULL;
}

static void try_as_bundle(const struct buffer *input)
{
	succeeded(cache_check_bundle(cursor_over(input->data, input->size), accept_binding));
	AUTO(buffer) struct buffer bundle = {0};
	bundle_finish(input, &bundle);
	succeeded(cache_check_bundle(cursor_over(bundle.data, bundle.size), accept_binding));
}

static void try_as_indexes(const struct buffer *input)
{
	AUTO(object)
	struct object *object =
		object_create_absent("hash-00", "input", &(struct object_layout){ARCH_HOST});
	object_attach(object, ATTACHMENT_SYMBOLS, input->data, input->size);
	object_attach(object, ATTACHMENT_LINES, input->data, input->size);
	AUTO(vec) struct symbol_list parts = {0};
	object_find_function(object, "main", &parts);
	AUTO(source_frames) struct source_frames frames = {0};
	for (uint64_t address = CODE_START; address < CODE_END; address += 31)
		object_symbolize(object, address, &frames);
}

static void try_as_probe(const struct buffer *input)
{
	struct object_segment all = {.memory_size = 1 << 20, .file_size = 1 << 20, .flags = PF_X};
	struct object_layout layout = {ARCH_HOST, .segments = &all, .segment_count = 1};
	AUTO(object) struct object *object = object_create_absent("hash-00", "input", &layout);
	succeeded(stored_probe_check(object, input->data, input->size));
}

static void try_as_unwind_table(const struct buffer *input)
{
	AUTO(unwind_table) struct unwind_table *table = NULL;
	if (!succeeded(unwind_table_from_image(input->data, input->size, &table)))
		return;
	struct module module = {.table = table};
	for (uint64_t address = CODE_START; address < CODE_END; address += 31) {
		unwind_table_function_start(table, address, &(uint64_t){0});
		module_rule_at(&module, address);
	}
	free(module.recent_rules);
}

static void try_as_entry(struct buffer *input)
{
	struct cursor c = cursor_over(input->data, input->size);
	cursor_seek(&c, TABLE_SIZE_OFFSET);
	uint32_t table_size = cursor_le32(&c);
	cursor_seek(&c, TABLE_OFFSET);
	const uint8_t *table = cursor_take(&c, table_size);
	if (!table)
		return;
	uint64_t checksum = hash_bytes(table, table_size, 0);
	memcpy(input->data + TABLE_OFFSET - sizeof(checksum), &checksum, sizeof(checksum));
	AUTO(entry) struct entry entry = {0};
	if (!succeeded(entry_parse(cursor_over(input->data, input->size), &entry)))
		return;
	vec_for_each(section, &entry.sections) {
		AUTO(buffer) struct buffer bytes = {0};
		buffer_append(&bytes, section->bytes.data, section->bytes.size);
		try_as_indexes(&bytes);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(buffer) struct buffer input = {0};
	buffer_append(&input, data, size);
	try_as_bundle(&input);
	try_as_indexes(&input);
	try_as_probe(&input);
	try_as_unwind_table(&input);
	try_as_entry(&input);
	return 0;
}
