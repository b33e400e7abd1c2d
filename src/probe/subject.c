#include "probe/subject.h"

#include "base/notice.h"
#include "base/util.h"
#include "cache/cache.h"
#include "object/kallsyms.h"
#include "unwind/walker.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

void subject_drop(struct subject *subject)
{
	debuginfo_destroy(subject->info);
	unwind_table_destroy(subject->table);
	kallsyms_destroy(subject->kallsyms);
	vec_drop(&subject->notes);
	vec_drop(&subject->swept);
}

bool object_is_kernel_image(struct object *object)
{
	return object_defines(object, "start_kernel") && object_defines(object, "linux_banner");
}

bool subject_is_bare_kernel(const struct subject *subject)
{
	return subject->in_kernel && !object_symbol_count(subject->object);
}

struct debuginfo *subject_debuginfo(struct subject *subject)
{
	if (subject->tried_info)
		return subject->info;
	subject->tried_info = true;
	if (subject->cache)
		cache_await_debuginfo(subject->cache, subject->object);
	struct error *err = (subject->prefers_index ? debuginfo_open_for_entries : debuginfo_open)(
		subject->object, &subject->info);
	if (err && subject->in_kernel && object_fd(subject->object) < 0) {
		error_destroy(err);
		err = debuginfo_open_btf(KERNEL_BTF, NULL, &subject->info);
	}
	if (err && err->kind == ERROR_NOT_FOUND)
		error_destroy(err);
	else
		notice_error(err);
	return subject->info;
}

void subject_prefer_index(struct subject *subject, bool prefers)
{
	subject->prefers_index = prefers;
	if (!prefers && subject->info && debuginfo_format(subject->info) == DEBUGINFO_INDEX) {
		debuginfo_destroy(TAKE(subject->info));
		subject->tried_info = false;
	}
}

const struct kallsyms *subject_kallsyms(struct subject *subject)
{
	if (!subject->tried_kallsyms)
		error_destroy(kallsyms_load(&subject->kallsyms));
	subject->tried_kallsyms = true;
	return subject->kallsyms;
}

const struct sdt_notes *subject_notes(struct subject *subject)
{
	struct object *object = subject->object;
	struct object_section notes, base;
	if (!subject->tried_notes && object_section(object, ".note.stapsdt", &notes) && notes.data)
		sdt_notes_parse(
			&(struct sdt_section){
				notes.data, notes.size, object_arch(object)->word_size,
				object_section(object, ".stapsdt.base", &base) ? base.address : 0,
				object_path(object)},
			&subject->notes);
	subject->tried_notes = true;
	return &subject->notes;
}

// C code that is linked in, and Go's assembly, keep to other conventions.
bool subject_is_go_function(struct subject *subject, uint64_t address)
{
	struct object_section section;
	struct symbol symbol;
	return object_arch(subject->object) == &arch_x86_64 &&
	       object_section(subject->object, ".go.buildinfo", &section) &&
	       object_symbol_at(subject->object, address, &symbol) &&
	       memchr(symbol.name, '.', symbol_stem_length(symbol.name)) &&
	       !ends_with(symbol.name, ".abi0");
}

static const struct unwind_table *unwind_table_of(struct subject *subject)
{
	if (!subject->tried_table)
		error_destroy(subject->cache
				      ? cache_unwind_table(subject->cache, subject->object,
							   &subject->table)
				      : unwind_table_create(subject->object, &subject->table));
	subject->tried_table = true;
	return subject->table;
}

static bool extent_around(struct subject *subject, uint64_t address, struct code_range *ret)
{
	struct symbol symbol;
	if (object_symbol_at(subject->object, address, &symbol) && symbol.size) {
		*ret = (struct code_range){symbol.address, symbol.address + symbol.size};
		return symbol.kind != SYMBOL_DATA;
	}
	const struct unwind_table *table = unwind_table_of(subject);
	for (size_t i = 0; table && i < table->function_count; i++) {
		*ret = (struct code_range){table->layout.base + table->functions[i].start,
					   table->layout.base + table->functions[i].end};
		if (address >= ret->start && address < ret->end)
			return true;
	}
	return false;
}

// The code from an address to the end of its segment.
static bool code_from(struct subject *subject, uint64_t address, struct code *ret)
{
	const struct object_segment *segment = object_segment_at(subject->object, address);
	*ret = (struct code){object_arch(subject->object), .address = address};
	return segment && (segment->flags & PF_X) &&
	       (ret->bytes = object_bytes_at(subject->object, address, &ret->size));
}

bool subject_code_around(struct subject *subject, uint64_t address, struct code *ret)
{
	struct code_range extent;
	if (!extent_around(subject, address, &extent) || !code_from(subject, extent.start, ret))
		return false;
	ret->size = MIN(ret->size, extent.end - extent.start);
	return address - ret->address < ret->size;
}

struct error *subject_instructions(struct subject *subject, uint64_t address,
				   const struct instruction_list **ret)
{
	struct code code;
	if (!subject_code_around(subject, address, &code))
		return error_create(ERROR_NOT_FOUND,
				    "neither a symbol nor CFI says which function holds %#lx",
				    address);
	if (!instruction_around(&subject->swept, address) ||
	    subject->swept.items[0].address != code.address) {
		vec_drop(&subject->swept);
		TRY(instruction_sweep(&code, &subject->swept));
	}
	*ret = &subject->swept;
	return NULL;
}

static struct error *check_boundary(struct subject *subject, uint64_t address, bool is_vouched)
{
	struct code code;
	if (subject_code_around(subject, address, &code) && code.address == address)
		return NULL;
	const struct instruction_list *list = NULL;
	AUTO(error) struct error *err = subject_instructions(subject, address, &list);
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

struct error *subject_check_address(struct subject *subject, uint64_t address, bool is_vouched)
{
	struct code code;
	struct instruction insn;
	if (!code_from(subject, address, &code))
		return error_create(ERROR_FAILED, "%#lx is not in the code of %s", address,
				    object_name(subject->object));
	TRY(check_boundary(subject, address, is_vouched));
	if (!instruction_decode(&code, address, &insn))
		return error_create(ERROR_FAILED, "the bytes at %#lx are no instruction", address);
	if (insn.hazard && !subject->in_kernel)
		return error_hint(error_create(ERROR_UNSUPPORTED, "cannot probe %#lx: %s", address,
					       insn.hazard),
				  "the next instruction is %d bytes on", insn.length);
	return NULL;
}

bool subject_frame_base(struct subject *subject, uint64_t address, struct frame_base *ret)
{
	const struct unwind_table *table = unwind_table_of(subject);
	if (!table)
		return false;
	struct walker walker = {.target = {table->layout, table->pages}};
	walker_find_rule(&walker, address);
	*ret = (struct frame_base){walker.rule.cfa_register, walker.rule.cfa_offset};
	return walker.rule.kind == RULE_PUSHED;
}
