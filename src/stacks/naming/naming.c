#include "stacks/naming/naming.h"

#include "base/notice.h"
#include "base/util.h"
#include "binary/symbols/kallsyms.h"
#include "binary/symbols/symbolize.h"
#include "binary/symbols/symbols.h"
#include "cache/cache.h"
#include "stacks/raw_stack.h"

#include <inttypes.h>

#define UNKNOWN "[unknown]"

// The real function first, then each call inlined into the one before.
struct named_frames {
	const uint32_t *ids;
	size_t count;
};

// *start is set to that of the function, if that is known.
static char *stand_in(struct module *module, uint64_t pc, uint64_t *start)
{
	const struct unwind_table *table = module_table(module);
	const char *name = path_basename(module->path);
	if (table && unwind_table_function_start(table, pc, start))
		return xasprintf("%s+0x%" PRIx64, name, *start);
	return name[0] == '[' ? xstrdup(name) : xasprintf("[%s]", name);
}

bool frame_is_named(const struct frame *frame)
{
	const char *module = path_basename(frame->module);
	if (frame->kind == FRAME_SCRIPT || frame->kind == FRAME_JIT)
		return true;
	return frame->name[0] != '[' && !(starts_with(frame->name, module) &&
					  starts_with(frame->name + strlen(module), "+0x"));
}

static void name_native(struct namer *namer, struct module *module, uint64_t pc)
{
	AUTO(source_frames) struct source_frames found = {0};
	if (module->object && module->cache)
		(namer->awaits_downloads ? cache_await_debuginfo
					 : cache_poll_debuginfo)(module->cache, module->object);
	if (module->object)
		object_symbolize(module->object, pc, &found);
	else
		vec_push(&found.frames, (struct source_frame){0});
	vec_push(&namer->ids, (uint32_t)found.frames.count);
	vec_for_each(source, &found.frames) {
		AUTO(heap)
		char *unnamed = source->function ? NULL : stand_in(module, pc, &found.start);
		AUTO(heap)
		char *signature = source == found.frames.items && found.symbol
					  ? symbol_signature(found.symbol)
					  : NULL;
		struct frame frame = {
			.kind = source == found.frames.items ? FRAME_NATIVE : FRAME_INLINED,
			.name = source->function ? source->function : unnamed,
			.file = source->file,
			.line = source->line,
			.module = module->path,
			.build_id = module->object ? object_build_id(module->object) : NULL,
			.address = pc,
			.signature = signature};
		roles_mark_native(&namer->roles, module, found.start, &frame);
		vec_push(&namer->ids, profile_frame(namer->profile, &frame));
	}
}

const struct kallsyms *namer_kernel(struct namer *namer)
{
	if (!namer->kernel_tried) {
		namer->kernel_modules = kallsyms_modules_hash();
		notice_error(kallsyms_load(&namer->kernel));
	}
	namer->kernel_tried = true;
	return namer->kernel;
}

void namer_use_kernel(struct namer *namer, struct kallsyms *symbols)
{
	kallsyms_destroy(namer->kernel);
	namer->kernel = symbols;
	namer->kernel_tried = namer->kernel_is_given = true;
}

void namer_check_kernel(struct namer *namer)
{
	if (namer->kernel && !namer->kernel_is_given &&
	    namer->kernel_modules != kallsyms_modules_hash()) {
		kallsyms_destroy(TAKE(namer->kernel));
		namer->kernel_tried = false;
	}
}

static void name_kernel(struct namer *namer, uint64_t pc)
{
	struct kernel_symbol symbol;
	bool found = namer->kernel && kallsyms_at(namer->kernel, pc, &symbol);
	AUTO(heap) char *name = found ? symbol_display_name(symbol.name) : xstrdup(UNKNOWN);
	AUTO(heap)
	char *module = xasprintf("[%s]", found && *symbol.module ? symbol.module : "kernel");
	// The address is left out: it would tell any reader of the profile where the kernel lies.
	struct frame frame = {.kind = FRAME_KERNEL, .name = name, .module = module};
	vec_push(&namer->ids, 1);
	vec_push(&namer->ids, profile_frame(namer->profile, &frame));
}

static struct named_frames frames_at(struct namer *namer, struct module *module, uint64_t pc)
{
	bool is_new;
	uint64_t key = hash_bytes(&pc, sizeof(pc), module ? module->number : namer->kernel_modules);
	union map_value *first = map_slot(&namer->known, key, &is_new);
	if (is_new) {
		first->number = namer->ids.count;
		if (module)
			name_native(namer, module, pc);
		else
			name_kernel(namer, pc);
	}
	const uint32_t *run = namer->ids.items + first->number;
	return (struct named_frames){run + 1, run[0]};
}

void namer_remember(struct namer *namer, struct module *module, uint64_t pc)
{
	frames_at(namer, module, pc);
}

uint32_t namer_add_named(struct namer *namer, uint32_t path, const struct frame *frame)
{
	bool is_new;
	union map_value *id = map_slot(&namer->marked, (uintptr_t)frame, &is_new);
	if (is_new) {
		struct frame marked = *frame;
		roles_mark_named(&namer->roles, &marked);
		id->number = profile_frame(namer->profile, &marked);
	}
	return profile_path(namer->profile, path, (uint32_t)id->number);
}

static bool is_tracing_code(const char *name)
{
	static const char *const prefixes[] = {"bpf_prog_",    "bpf_trace_run", "__bpf_trace_",
					       "__traceiter_", "bpf_get_stack", "trace_call_bpf",
					       "perf_trace_"};
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (starts_with(name, prefixes[i]))
			return true;
	return false;
}

static uint32_t add_stand_in(struct profile *profile, uint32_t path, enum frame_kind kind,
			     const char *name)
{
	return profile_path(profile, path,
			    profile_frame(profile, &(struct frame){.kind = kind, .name = name}));
}

static uint32_t add_kernel(struct namer *namer, uint32_t path, const struct address *address)
{
	if (address->pc == KERNEL_CODE_UNNAMED)
		return add_stand_in(namer->profile, path, FRAME_KERNEL, "[kernel]");
	namer_kernel(namer);
	uint32_t id = frames_at(namer, NULL, address->pc).ids[0];
	bool is_ours = address->kind == ADDRESS_KERNEL_OR_OURS &&
		       is_tracing_code(profile_frame_at(namer->profile, id)->name);
	return is_ours ? path : profile_path(namer->profile, path, id);
}

static uint32_t add_generated(struct namer *namer, uint32_t path, const struct address *address)
{
	struct jit *jit = jits_at(namer->jits, address->owner);
	uint32_t id;
	if (jit && jit_frame(jit, address->pc, namer->profile, &id) &&
	    !perf_map_was_reused(&jit->map, address->pc)) {
		struct frame marked = *profile_frame_at(namer->profile, id);
		roles_mark_named(&namer->roles, &marked);
		return profile_path(namer->profile, path, profile_frame(namer->profile, &marked));
	}
	if (jit)
		jit->has_unnamed_code = true;
	static const struct frame generated = {.name = "[generated code]"};
	return address->pc ? namer_add_named(namer, path, &generated)
			   : add_stand_in(namer->profile, path, FRAME_NATIVE, UNKNOWN);
}

static uint32_t add_native(struct namer *namer, uint32_t path, const struct address *address)
{
	struct profile *profile = namer->profile;
	struct module *module = modules_at(namer->modules, address->owner);
	if (!module)
		return add_stand_in(profile, path, FRAME_NATIVE, UNKNOWN);
	struct named_frames named = frames_at(namer, module, address->pc);
	for (size_t depth = address->from; depth <= address->to && depth < named.count; depth++) {
		uint32_t id = named.ids[depth];
		if (address->is_replaced && depth == address->to) {
			struct frame frame = *profile_frame_at(profile, id);
			frame.replaced = true;
			id = profile_frame(profile, &frame);
		}
		path = profile_path(profile, path, id);
	}
	return path;
}

uint32_t namer_extend_path(struct namer *namer, uint32_t path, const struct address *address)
{
	return address->kind == ADDRESS_NATIVE	    ? add_native(namer, path, address)
	       : address->kind == ADDRESS_GENERATED ? add_generated(namer, path, address)
						    : add_kernel(namer, path, address);
}

void namer_restart(struct namer *namer, struct profile *profile)
{
	namer->profile = profile;
	map_drop(&namer->known);
	map_drop(&namer->marked);
	vec_drop(&namer->ids);
}

void namer_drop(struct namer *namer)
{
	namer_restart(namer, NULL);
	roles_drop(&namer->roles);
	kallsyms_destroy(TAKE(namer->kernel));
}
