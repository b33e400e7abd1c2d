#include "probe/bind/probe_binary.h"

#include "base/notice.h"
#include "base/util.h"
#include "binary/symbols/kallsyms.h"
#include "binary/unwind/walker/walker.h"
#include "cache/cache.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

void probe_binary_drop(struct probe_binary *binary)
{
	debuginfo_destroy(binary->info);
	unwind_table_destroy(binary->table);
	kallsyms_destroy(binary->kallsyms);
	vec_drop(&binary->notes);
	vec_drop(&binary->swept);
}

bool object_is_kernel_image(struct object *object)
{
	return object_defines(object, "start_kernel") && object_defines(object, "linux_banner");
}

bool probe_binary_is_bare_kernel(const struct probe_binary *binary)
{
	return binary->in_kernel && !object_symbol_count(binary->object);
}

struct debuginfo *probe_binary_debuginfo(struct probe_binary *binary)
{
	if (binary->tried_info)
		return binary->info;
	binary->tried_info = true;
	if (binary->cache)
		cache_await_debuginfo(binary->cache, binary->object);
	struct error *err = (binary->prefers_index ? debuginfo_open_for_entries
						   : debuginfo_open)(binary->object, &binary->info);
	if (err && binary->in_kernel && object_fd(binary->object) < 0) {
		error_destroy(err);
		err = debuginfo_open_btf(KERNEL_BTF, NULL, &binary->info);
	}
	if (err && err->kind == ERROR_NOT_FOUND)
		error_destroy(err);
	else
		notice_error(err);
	return binary->info;
}

void probe_binary_prefer_index(struct probe_binary *binary, bool prefers)
{
	binary->prefers_index = prefers;
	if (!prefers && binary->info && debuginfo_format(binary->info) == DEBUGINFO_INDEX) {
		debuginfo_destroy(TAKE(binary->info));
		binary->tried_info = false;
	}
}

const struct function *probe_binary_function_at(struct probe_binary *binary, uint64_t address,
						bool innermost)
{
	AUTO(vec) struct function_list around = {0};
	if (probe_binary_debuginfo(binary))
		debuginfo_functions_at(binary->info, address, &around);
	return around.count ? around.items[innermost ? around.count - 1 : 0] : NULL;
}

const struct kallsyms *probe_binary_kallsyms(struct probe_binary *binary)
{
	if (!binary->tried_kallsyms)
		error_destroy(kallsyms_load(&binary->kallsyms));
	binary->tried_kallsyms = true;
	return binary->kallsyms;
}

const struct sdt_notes *probe_binary_notes(struct probe_binary *binary)
{
	if (!binary->tried_notes)
		object_sdt_notes(binary->object, &binary->notes);
	binary->tried_notes = true;
	return &binary->notes;
}

// C code that is linked in, and Go's assembly, keep to other conventions.
bool probe_binary_is_go_function(struct probe_binary *binary, uint64_t address)
{
	struct object_section section;
	struct symbol symbol;
	return object_arch(binary->object)->go &&
	       object_section(binary->object, ".go.buildinfo", &section) &&
	       object_symbol_at(binary->object, address, &symbol) &&
	       memchr(symbol.name, '.', symbol_stem_length(symbol.name)) &&
	       !ends_with(symbol.name, ".abi0");
}

static const struct unwind_table *unwind_table_of(struct probe_binary *binary)
{
	if (!binary->tried_table)
		error_destroy(binary->cache ? cache_unwind_table(binary->cache, binary->object,
								 &binary->table)
					    : unwind_table_create(binary->object, &binary->table));
	binary->tried_table = true;
	return binary->table;
}

static bool extent_around(struct probe_binary *binary, uint64_t address, struct code_range *ret)
{
	struct symbol symbol;
	if (object_symbol_at(binary->object, address, &symbol) && symbol.size) {
		*ret = (struct code_range){symbol.address, symbol.address + symbol.size};
		return symbol.kind != SYMBOL_DATA;
	}
	const struct unwind_table *table = unwind_table_of(binary);
	for (size_t i = 0; table && i < table->function_count; i++) {
		*ret = (struct code_range){table->layout.base + table->functions[i].start,
					   table->layout.base + table->functions[i].end};
		if (address >= ret->start && address < ret->end)
			return true;
	}
	return false;
}

// The code from an address to the end of its segment.
static bool code_from(struct probe_binary *binary, uint64_t address, struct code *ret)
{
	const struct object_segment *segment = object_segment_at(binary->object, address);
	*ret = (struct code){object_arch(binary->object), .address = address};
	return segment && (segment->flags & PF_X) &&
	       (ret->bytes = object_bytes_at(binary->object, address, &ret->size));
}

bool probe_binary_code_around(struct probe_binary *binary, uint64_t address, struct code *ret)
{
	struct code_range extent;
	if (!extent_around(binary, address, &extent) || !code_from(binary, extent.start, ret))
		return false;
	ret->size = MIN(ret->size, extent.end - extent.start);
	return address - ret->address < ret->size;
}

struct error *probe_binary_instructions(struct probe_binary *binary, uint64_t address,
					const struct instruction_list **ret)
{
	struct code code;
	if (!probe_binary_code_around(binary, address, &code))
		return error_create(ERROR_NOT_FOUND,
				    "neither a symbol nor CFI says which function holds %#lx",
				    address);
	if (!instruction_around(&binary->swept, address) ||
	    binary->swept.items[0].address != code.address) {
		vec_drop(&binary->swept);
		TRY(instruction_sweep(&code, &binary->swept));
	}
	*ret = &binary->swept;
	return NULL;
}

static struct error *check_boundary(struct probe_binary *binary, uint64_t address, bool is_vouched)
{
	struct code code;
	if (probe_binary_code_around(binary, address, &code) && code.address == address)
		return NULL;
	const struct instruction_list *list = NULL;
	AUTO(error) struct error *err = probe_binary_instructions(binary, address, &list);
	if (err)
		return is_vouched
			       ? NULL
			       : error_wrap(TAKE(err),
					    "cannot tell whether %#lx is an instruction boundary",
					    address);
	const struct instruction *insn = instruction_around(list, address);
	if (insn->address == address)
		return NULL;
	uint64_t before = insn->address - list->items[0].address;
	return error_hint(error_create(ERROR_FAILED,
				       "%#lx is not at an instruction boundary, and a probe there "
				       "would corrupt the code",
				       address),
			  "instructions start at +%lu and +%lu in that function", before,
			  before + insn->length);
}

struct error *probe_binary_check_address(struct probe_binary *binary, uint64_t address,
					 bool is_vouched)
{
	struct code code;
	struct instruction insn;
	if (!code_from(binary, address, &code))
		return error_create(ERROR_FAILED, "%#lx is not in the code of %s", address,
				    object_name(binary->object));
	TRY(check_boundary(binary, address, is_vouched));
	if (!instruction_decode(&code, address, &insn))
		return error_create(ERROR_FAILED, "the bytes at %#lx are no instruction", address);
	if (insn.hazard && !binary->in_kernel)
		return error_hint(error_create(ERROR_UNSUPPORTED, "cannot probe %#lx: %s", address,
					       insn.hazard),
				  "the next instruction is %d bytes on", insn.length);
	return NULL;
}

bool probe_binary_cfa_rule(struct probe_binary *binary, uint64_t address, struct cfa_rule *ret)
{
	const struct unwind_table *table = unwind_table_of(binary);
	if (!table)
		return false;
	struct walker walker = {.target = {table->layout, table->pages}};
	walker_find_rule(&walker, address);
	*ret = (struct cfa_rule){walker.rule.cfa_register, walker.rule.cfa_offset};
	return walker.rule.kind == RULE_PUSHED || walker.rule.kind == RULE_LINKED;
}
