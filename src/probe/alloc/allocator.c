#include "probe/alloc/allocator.h"

#include "base/notice.h"
#include "base/util.h"
#include "bpf/kernel_abi.h"
#include "probe/bind/exits.h"

#include <string.h>

enum { MAX_SKIPPED_INSTRUCTIONS = 12, MAX_TAIL_CALLS = 3, MAX_SEARCHED_BYTES = 32 << 20 };

struct allocator_function {
	const char *name;
	enum allocator_operation operation;
};

// C++'s operators, in all their forms: for arrays, aligned, sized and with nothrow.
static const char *const operators[] = {"_Znwm", "_Znam", "_ZdlPv", "_ZdaPv"};
static const char *const operator_suffixes[] = {
	"",  "RKSt9nothrow_t",	"St11align_val_t", "St11align_val_tRKSt9nothrow_t",
	"m", "mSt11align_val_t"};

static const char *const prefixes[] = {"", "je_", "_rjem_", "tc_", "mi_"};
static const struct allocator_function functions[] = {
	{"malloc", ALLOCATOR_MALLOC},
	{"valloc", ALLOCATOR_MALLOC},
	{"pvalloc", ALLOCATOR_MALLOC},
	{"mallocx", ALLOCATOR_MALLOC},
	{"zalloc", ALLOCATOR_MALLOC},
	{"malloc_aligned", ALLOCATOR_MALLOC},
	{"zalloc_aligned", ALLOCATOR_MALLOC},
	{"memalign", ALLOCATOR_MEMALIGN},
	{"aligned_alloc", ALLOCATOR_MEMALIGN},
	{"posix_memalign", ALLOCATOR_POSIX_MEMALIGN},
	{"calloc", ALLOCATOR_CALLOC},
	{"realloc", ALLOCATOR_REALLOC},
	{"rallocx", ALLOCATOR_REALLOC},
	{"realloc_aligned", ALLOCATOR_REALLOC},
	{"reallocarray", ALLOCATOR_REALLOCARRAY},
	{"free", ALLOCATOR_FREE},
	{"free_sized", ALLOCATOR_FREE},
	{"free_aligned_sized", ALLOCATOR_FREE},
	{"dallocx", ALLOCATOR_FREE},
	{"sdallocx", ALLOCATOR_FREE},
	{"mmap", ALLOCATOR_MMAP},
	{"mremap", ALLOCATOR_MREMAP},
	{"munmap", ALLOCATOR_MUNMAP},
};

struct entry {
	uint64_t address;
	const char *name;
	enum allocator_operation operation;
	bool may_throw;
};
struct entry_list VEC_OF(struct entry);

static const struct entry *entry_at(const struct entry_list *entries, uint64_t address)
{
	vec_for_each(entry, entries)
		if (entry->address == address)
			return entry;
	return NULL;
}

static void add_entry(struct object *object, const char *name, struct entry entry,
		      struct entry_list *out)
{
	struct symbol symbol;
	if (!object_defines(object, name) || !object_find_symbol(object, name, &symbol) ||
	    symbol.kind != SYMBOL_FUNCTION || entry_at(out, symbol.address))
		return;
	entry.address = symbol.address;
	vec_push(out, entry);
}

// The operators come first, since a function that may throw under any of its names may throw.
static void list_entries(struct object *object, struct entry_list *out)
{
	for (size_t i = 0; object_defines(object, "malloc") &&
			   i < ARRAY_SIZE(operators) * ARRAY_SIZE(operator_suffixes);
	     i++) {
		const char *stem = operators[i % ARRAY_SIZE(operators)];
		AUTO(heap)
		char *name = xasprintf("%s%s", stem, operator_suffixes[i / ARRAY_SIZE(operators)]);
		bool is_new = starts_with(stem, "_Zn");
		add_entry(object, name,
			  (struct entry){.name = is_new ? "operator new" : "operator delete",
					 .operation = is_new ? ALLOCATOR_MALLOC : ALLOCATOR_FREE,
					 .may_throw = is_new},
			  out);
	}
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		AUTO(heap) char *malloc_name = xasprintf("%smalloc", prefixes[i]);
		AUTO(heap) char *free_name = xasprintf("%sfree", prefixes[i]);
		if (!object_defines(object, malloc_name) || !object_defines(object, free_name))
			continue;
		for (const struct allocator_function *each = functions;
		     each < functions + ARRAY_SIZE(functions); each++) {
			AUTO(heap) char *name = xasprintf("%s%s", prefixes[i], each->name);
			add_entry(object, name,
				  (struct entry){.name = each->name, .operation = each->operation},
				  out);
		}
	}
}

static bool is_jump_target(const struct instruction_list *code, uint64_t address)
{
	vec_for_each(insn, code)
		if (instruction_jumps_directly(insn) && insn->target == address)
			return true;
	return false;
}

static unsigned argument_count(enum allocator_operation operation)
{
	return operation == ALLOCATOR_MALLOC || operation == ALLOCATOR_FREE ? 1
	       : operation == ALLOCATOR_MMAP				    ? 4
									    : 3;
}

// The first instruction that is cheap to probe, if the arguments and the stack are still as they
// came. Else the entry itself. NULL if the function cannot be decoded.
static const struct instruction *cheapest_start(struct probe_binary *binary,
						const struct entry *entry)
{
	const struct arch *arch = object_arch(binary->object);
	const struct instruction_list *code = NULL;
	if (!succeeded(probe_binary_instructions(binary, entry->address, &code)))
		return NULL;
	uint64_t needed =
		REGISTER_BIT(arch->sp) | (arch->link == NO_REGISTER ? 0 : REGISTER_BIT(arch->link));
	for (unsigned i = 0; i < argument_count(entry->operation); i++)
		needed |= REGISTER_BIT(arch->arguments.numbers[i]);
	const struct instruction *first = instruction_around(code, entry->address);
	for (const struct instruction *insn = first;
	     insn <= vec_last(code) && insn < first + MAX_SKIPPED_INSTRUCTIONS; insn++) {
		if (insn != first && is_jump_target(code, insn->address))
			break;
		if (insn->is_emulated && !insn->hazard)
			return insn;
		if (insn->flow != FLOW_NEXT || insn->effect.written & needed)
			break;
	}
	return first;
}

static void add_probe(struct object *object, struct uprobe probe, struct uprobes *out)
{
	vec_for_each(other, &out->list)
		if (other->address == probe.address && other->cookie == probe.cookie)
			return;
	if (object_address_to_offset(object, probe.address, &probe.offset))
		vec_push(&out->list, probe);
}

// The function of the same file that a jump goes to through the PLT, or 0.
static uint64_t own_target(struct probe_binary *binary, uint64_t jump)
{
	struct code code;
	struct instruction insn;
	struct symbol stub, function;
	if (!probe_binary_code_around(binary, jump, &code) ||
	    !instruction_decode(&code, jump, &insn) || insn.flow != FLOW_JUMP ||
	    !object_symbol_at(binary->object, insn.target, &stub) || stub.kind != SYMBOL_PLT)
		return 0;
	AUTO(heap) char *name = xstrndup(stub.name, strcspn(stub.name, "@"));
	return object_find_symbol(binary->object, name, &function) &&
			       function.kind == SYMBOL_FUNCTION
		       ? function.address
		       : 0;
}

struct exit_search {
	struct probe_binary *binary;
	const struct entry_list *entries;
	struct uprobe probe;
	struct uprobes *out;
};

// A call that leaves for another probed function is counted there.
static struct error *add_exits(struct exit_search *search, uint64_t function, unsigned depth)
{
	AUTO(function_exits) struct function_exits exits = {0};
	TRY(function_exits_find(search->binary, function, &exits));
	vec_for_each(exit, &exits.list) {
		uint64_t next = exit->kind == EXIT_LEAVE && depth < MAX_TAIL_CALLS
					? own_target(search->binary, exit->address)
					: 0;
		if (next && !entry_at(search->entries, next)) {
			TRY(add_exits(search, next, depth + 1));
		} else if (exit->kind >= EXIT_RETURN) {
			search->probe.address = exit->address;
			search->probe.cookie =
				exit->kind == EXIT_RETURN ? ALLOCATOR_RETURNING : ALLOCATOR_LEAVING;
			add_probe(search->binary->object, search->probe, search->out);
		}
	}
	return NULL;
}

// An exception cannot pass the kernel's return probe, so a function that may throw gets plain ones.
static struct error *add_function(struct probe_binary *binary, const struct entry_list *entries,
				  const struct entry *entry, struct allocator_options options,
				  struct uprobes *out)
{
	const struct instruction *start = cheapest_start(binary, entry);
	if (start && start->flow == FLOW_JUMP && start->address == entry->address &&
	    entry_at(entries, start->target))
		return NULL; // it is another name for that one
	struct uprobe probe = {.address = start ? start->address : entry->address,
			       .program_fd = options.program_fd,
			       .cookie = entry->operation,
			       .label = entry->name};
	TRY(probe_binary_check_address(binary, probe.address, true));
	if (entry->operation < ALLOCATOR_FREE && (entry->may_throw || !options.has_return_probes)) {
		TRY(add_exits(&(struct exit_search){binary, entries, probe, out}, entry->address,
			      0));
	} else if (entry->operation < ALLOCATOR_FREE) {
		struct uprobe returned = probe;
		returned.cookie = ALLOCATOR_RETURNED;
		returned.is_return = true;
		add_probe(binary->object, returned, out);
	}
	add_probe(binary->object, probe, out);
	return NULL;
}

// They are set in this order, so that no call begins whose end would be missed.
static int ends_first(const void *left, const void *right)
{
	const struct uprobe *a = left, *b = right;
	return COMPARE(b->is_return, a->is_return) ?: COMPARE(b->cookie, a->cookie) ?: COMPARE(a->address, b->address);
}

void allocator_find_probes(struct probe_binary *binary, struct allocator_options options,
			   struct uprobes *out)
{
	AUTO(vec) struct entry_list entries = {0};
	list_entries(binary->object, &entries);
	vec_for_each(entry, &entries) {
		struct error *err = add_function(binary, &entries, entry, options, out);
		if (err)
			notice_error(error_wrap(err, "calls of %s in %s are not seen", entry->name,
						object_name(binary->object)));
	}
	vec_sort(&out->list, ends_first);
}

void allocator_check_stripped(struct object *program)
{
	static const char *const messages[] = {"<jemalloc>: ", "tcmalloc: ", "mimalloc: "};
	struct object_section data;
	bool has_own = !object_linkage(program)->interpreter;
	if (!has_own && object_section(program, ".rodata", &data) && data.data &&
	    data.size <= MAX_SEARCHED_BYTES)
		for (size_t i = 0; i < ARRAY_SIZE(messages); i++)
			has_own |= memmem(data.data, data.size, messages[i], strlen(messages[i])) !=
				   NULL;
	if (has_own)
		notice(NOTICE_WARNING,
		       "%s has an allocator of its own with no symbol for malloc, so its calls are "
		       "not seen\n"
		       "  use a build that is not stripped, or -e page-faults to see where memory "
		       "grows",
		       object_path(program));
}
