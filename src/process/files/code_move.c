#include "process/files/code_move.h"

#include "arch/host.h"
#include "arch/instruction.h"
#include "base/notice.h"
#include "binary/elf/own_section.h"
#include "binary/symbols/symbols.h"
#include "process/launch/php_settings.h"
#include "process/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

enum { MAX_ARGUMENTS = 5, SETUP_BYTES = 96 };
enum { NEIGHBOURHOOD = 4096 }; // bytes of code that are taken for one job

enum memory_call { CALL_MMAP, CALL_MREMAP, CALL_MPROTECT, CALL_SYSCALL, CALL_OTHER };
enum { MAKES_CODE = 1 << 0, REPLACES = 1 << 1 };

// A function, a PLT stub or a slot of the GOT.
struct callee {
	enum memory_call call;
	uint64_t address;
};
struct callees VEC_OF(struct callee);

static const struct {
	const char *name;
	enum memory_call call;
} wrappers[] = {{"mmap", CALL_MMAP},
		{"mmap64", CALL_MMAP},
		{"mremap", CALL_MREMAP},
		{"mprotect", CALL_MPROTECT},
		{"syscall", CALL_SYSCALL}};

static void add_symbols(struct object *object, const char *name, enum memory_call call,
			struct callees *out)
{
	AUTO(vec) struct symbol_list symbols = {0};
	object_find_symbols(object, name, &symbols);
	vec_for_each(symbol, &symbols)
		vec_push(out, (struct callee){call, symbol->address});
}

// A library that defines them is the C library or the dynamic linker, which map only files.
static void find_callees(struct object *object, struct callees *out)
{
	struct object_relocation relocation;
	for (size_t position = 0; object_next_relocation(object, &position, &relocation);) {
		for (size_t i = 0; *relocation.symbol && i < ARRAY_SIZE(wrappers); i++) {
			if (!streq(relocation.symbol, wrappers[i].name))
				continue;
			AUTO(heap) char *stub = xasprintf("%s@plt", wrappers[i].name);
			add_symbols(object, stub, wrappers[i].call, out);
			vec_push(out, (struct callee){wrappers[i].call, relocation.address});
		}
	}
	const struct object_linkage *linkage = object_linkage(object);
	for (size_t i = 0;
	     linkage->is_program && !linkage->needed_count && i < ARRAY_SIZE(wrappers); i++)
		add_symbols(object, wrappers[i].name, wrappers[i].call, out);
}

// What is not known to be a constant is 0.
struct constants {
	uint32_t registers[64];
	uint32_t pushed[MAX_ARGUMENTS]; // the last first
};

static void follow(const struct instruction *insn, struct constants *known)
{
	const struct instruction_effect *effect = &insn->effect;
	uint32_t value = insn->immediate;
	if (effect->source != NO_REGISTER &&
	    (effect->action == ACTION_COPY_PART || effect->action == ACTION_PUSH ||
	     (effect->action == ACTION_COPY && !effect->constant)))
		value = known->registers[effect->source];
	for (unsigned i = 0; i < ARRAY_SIZE(known->registers); i++)
		if (effect->written >> i & 1)
			known->registers[i] = i == effect->destination ? value : 0;
	if (effect->action == ACTION_PUSH) {
		memmove(known->pushed + 1, known->pushed, sizeof(known->pushed) - sizeof(value));
		known->pushed[0] = value;
	}
	if (insn->flow != FLOW_NEXT && insn->flow != FLOW_BRANCH)
		*known = (struct constants){0};
}

// Decoding that starts in the middle of an instruction soon finds its step. Fails unless it ends
// at a call or jump that holds `site`.
static bool read_arguments(const struct code *code, uint64_t site, uint32_t *arguments)
{
	struct constants known = {0};
	struct instruction insn;
	for (uint64_t at = site - MIN(site - code->address, SETUP_BYTES);; at += insn.length) {
		if (!instruction_decode(code, at, &insn))
			insn = (struct instruction){.length = 1, .flow = FLOW_TRAP};
		if (at + insn.length > site)
			break;
		follow(&insn, &known);
	}
	const struct register_list *in_registers = &code->arch->arguments;
	for (unsigned i = 0; i < MAX_ARGUMENTS; i++)
		arguments[i] = i < in_registers->count ? known.registers[in_registers->numbers[i]]
						       : known.pushed[i];
	return insn.flow == FLOW_CALL || insn.flow == FLOW_JUMP || insn.flow == FLOW_INDIRECT_JUMP;
}

static unsigned effects_of(const struct arch *arch, enum memory_call call,
			   const uint32_t *arguments)
{
	if (call == CALL_SYSCALL) {
		uint32_t number = *arguments++;
		call = number == arch->memory_calls.mmap       ? CALL_MMAP
		       : number == arch->memory_calls.mremap   ? CALL_MREMAP
		       : number == arch->memory_calls.mprotect ? CALL_MPROTECT
							       : CALL_OTHER;
	}
	uint32_t protection = arguments[2], flags = arguments[3];
	if (call == CALL_OTHER)
		return 0;
	if (call == CALL_MREMAP)
		return flags & MREMAP_FIXED ? REPLACES : 0;
	// A JIT gives pages back by mapping others over them with no access.
	return (protection & PROT_EXEC ? MAKES_CODE : 0) |
	       (call == CALL_MMAP && protection && flags & MAP_FIXED ? REPLACES : 0);
}

struct addresses VEC_OF(uint64_t);

static void find_calls(const struct code *code, const struct callees *callees, unsigned effect,
		       struct addresses *out)
{
	vec_for_each(callee, callees) {
		if (effect == REPLACES && callee->call == CALL_MPROTECT)
			continue;
		AUTO(vec) struct code_references references = {0};
		code->arch->find_references(code, callee->address, false, &references);
		uint32_t arguments[MAX_ARGUMENTS];
		vec_for_each(reference, &references)
			if (read_arguments(code, reference->address, arguments) &&
			    effects_of(code->arch, callee->call, arguments) & effect)
				vec_push(out, reference->address);
	}
}

static bool has_moving_code(struct object *object)
{
	const struct object_layout *layout = object_layout(object);
	AUTO(vec) struct callees callees = {0};
	AUTO(vec) struct addresses replacing = {0}, making = {0};
	find_callees(object, &callees);
	for (size_t i = 0; callees.count && i < layout->segment_count; i++) {
		struct code code = {layout->arch, .address = layout->segments[i].address};
		code.bytes = object_bytes_at(object, code.address, &code.size);
		if (!code.bytes || !(layout->segments[i].flags & PF_X))
			continue;
		replacing.count = 0;
		find_calls(&code, &callees, REPLACES, &replacing);
		vec_for_each(site, &replacing) {
			struct code near = code_between(&code, *site - MIN(*site, NEIGHBOURHOOD),
							*site + NEIGHBOURHOOD);
			find_calls(&near, &callees, MAKES_CODE, &making);
		}
	}
	return making.count;
}

// Files about which the search would be wrong, or too late. Each is known by a symbol.
static const struct known_runtime {
	const char *symbol;
	const char *request; // the option without which its code stays; NULL if it always does
	bool reads_php_ini;
} known_runtimes[] = {
	{"node_module_register", "largepages"},
	{"execute_ex", "opcache.huge_code_pages", true},
	{"zend_extension_entry"}, // opcache moves PHP's code, a moment after it is loaded
	{"gHotSpotVMStructs"},	  // it maps over space that it has kept for its JIT
};

static const struct known_runtime *find_runtime(struct object *object)
{
	for (size_t i = 0; i < ARRAY_SIZE(known_runtimes); i++)
		if (object_defines(object, known_runtimes[i].symbol))
			return &known_runtimes[i];
	return NULL;
}

// BOLT's code calls the kernel directly, but a note has the command line that added it.
static bool is_hugified(struct object *object)
{
	struct object_section note;
	return object_own_section(object, ".note.bolt_info", &note) && note.data &&
	       memmem(note.data, note.size, "-hugify", strlen("-hugify"));
}

bool code_move_is_possible(struct object *object)
{
	const struct known_runtime *runtime = find_runtime(object);
	if (runtime)
		return runtime->request;
	const char *soname = object_linkage(object)->soname;
	return is_hugified(object) || (soname && starts_with(soname, "libhugetlbfs.")) ||
	       has_moving_code(object);
}

static bool mentions(const struct buffer *text, const char *word)
{
	return text->size && memmem(text->data, text->size, word, strlen(word));
}

bool code_move_is_declined(struct object *object, pid_t pid, const struct buffer *words,
			   const struct buffer *environment)
{
	const struct known_runtime *runtime = find_runtime(object);
	if (!runtime || !runtime->request || mentions(words, runtime->request) ||
	    mentions(environment, runtime->request))
		return false;
	return !runtime->reads_php_ini ||
	       !php_setting_may_be_on(runtime->request, pid, object_path(object), words,
				      environment);
}

bool code_move_clean_copy(pid_t tid, struct object *object, uint64_t address, uint64_t bias,
			  bool was_probed)
{
	uint8_t live[16];
	size_t size;
	const uint8_t *original = object_bytes_at(object, address, &size);
	if (!original)
		return false;
	size = MIN(size, sizeof(live));
	struct code code = {object_arch(object), live, size, address};
	struct instruction insn;
	if (!procfs_read_memory(tid, address + bias, live, size) ||
	    !instruction_decode(&code, address, &insn))
		return false;
	size_t replaced = insn.flow == FLOW_BREAKPOINT ? insn.length : 0;
	if (memcmp(live + replaced, original + replaced, size - replaced) != 0)
		return false;
	if (!replaced || !was_probed)
		return true;
	AUTO(heap) char *path = xasprintf("/proc/%d/mem", tid);
	AUTO(fd) int memory = open(path, O_WRONLY | O_CLOEXEC);
	if (memory < 0 || pwrite(memory, original, replaced, (off_t)(address + bias)) < 0)
		notice_error(error_from_errno(
			errno, "process %d has copied a breakpoint, which cannot be taken out",
			tid));
	return true;
}
