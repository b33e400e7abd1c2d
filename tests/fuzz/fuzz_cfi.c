// Builds a table from any bytes, taken as CFI and as the code that it describes.
#include "arch/way_out.h"
#include "base/cursor.h"
#include "binary/unwind/scan.h"
#include "binary/unwind/stubs.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { CODE = 0x1000 };

static bool read_code(void *context, uint64_t address, void *out, size_t size)
{
	struct cursor code = *(struct cursor *)context;
	cursor_seek(&code, address - CODE);
	const uint8_t *bytes = cursor_take(&code, size);
	return bytes && memcpy(out, bytes, size);
}

static void build(const struct arch *arch, const uint8_t *data, size_t size)
{
	struct code code = {arch, data, size, CODE};
	way_out_find(arch, CODE + size / 2, read_code, &(struct cursor){data, size});
	AUTO(table_builder) struct table_builder builder;
	table_builder_init(&builder, arch, &(struct code_list){&code, 1});
	struct cfi_section section = {arch, data, size, CODE};
	struct cfi_header header;
	if (succeeded(cfi_read_header(&section, NULL, &header)))
		cfi_section_end_after(&section, header.last_fde - header.eh_frame);
	table_builder_add_cfi(&builder, &section);
	section.is_debug_frame = true;
	table_builder_add_cfi(&builder, &section);
	AUTO(vec) struct code_list gaps = {0};
	table_builder_gaps(&builder, &gaps);
	vec_for_each(gap, &gaps) {
		stubs_claim_plt(&builder, gap);
		stubs_claim_system_calls(&builder, gap);
		stubs_claim_entry(&builder, gap, true);
		if (size % 2)
			scan_function(&builder, gap);
	}
	gaps.count = 0;
	table_builder_gaps(&builder, &gaps);
	AUTO(scan_hints) struct scan_hints hints = {0};
	vec_push(&hints.entries, CODE);
	scan_gaps(&builder, &gaps, &hints);
	AUTO(unwind_table) struct unwind_table *table = table_builder_finish(&builder);
	AUTO(unwind_table) struct unwind_table *copy = NULL;
	if (!succeeded(unwind_table_from_image(table->image, table->image_size, &copy)))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	build(&arch_x86_64, data, size);
	build(&arch_i386, data, size);
	build(&arch_arm64, data, size);
	return 0;
}
