#include "stacks/naming.h"

#include "base/notice.h"
#include "base/util.h"
#include "binary/symbols/kallsyms.h"
#include "binary/symbols/symbolize.h"
#include "binary/symbols/symbols.h"
#include "cache/cache.h"

#include <inttypes.h>

#define UNKNOWN "[unknown]"
enum { KERNEL_MODULE = 0 };

static char *stand_in(struct module *module, uint64_t pc)
{
	const struct unwind_table *table = module_table(module);
	const char *name = path_basename(module->path);
	uint64_t start;
	if (table && unwind_table_function_start(table, pc, &start))
		return xasprintf("%s+0x%" PRIx64, name, start);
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
	if (module->object && module->cache && namer->awaits_downloads)
		cache_await_debuginfo(module->cache, module->object);
	if (module->object)
		object_symbolize(module->object, pc, &found);
	else
		vec_push(&found.frames, (struct source_frame){0});
	vec_push(&namer->ids, (uint32_t)found.frames.count);
	vec_for_each(source, &found.frames) {
		AUTO(heap) char *unnamed = source->function ? NULL : stand_in(module, pc);
		struct frame frame = {
			.kind = source == found.frames.items ? FRAME_NATIVE : FRAME_INLINED,
			.name = source->function ? source->function : unnamed,
			.file = source->file,
			.line = source->line,
			.module = module->path,
			.build_id = module->object ? object_build_id(module->object) : NULL,
			.address = pc};
		vec_push(&namer->ids, profile_frame(namer->profile, &frame));
	}
}

static void name_kernel(struct namer *namer, uint64_t pc)
{
	if (!namer->kernel_tried)
		notice_error(kallsyms_load(&namer->kernel));
	namer->kernel_tried = true;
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
	uint64_t key = hash_bytes(&pc, sizeof(pc), module ? module->number : KERNEL_MODULE);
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

struct named_frames namer_native(struct namer *namer, struct module *module, uint64_t pc)
{
	if (module)
		return frames_at(namer, module, pc);
	namer->unknown = profile_frame(namer->profile, &(struct frame){.name = UNKNOWN});
	return (struct named_frames){&namer->unknown, 1};
}

uint32_t namer_kernel(struct namer *namer, uint64_t pc)
{
	return frames_at(namer, NULL, pc).ids[0];
}

void namer_restart(struct namer *namer, struct profile *profile)
{
	namer->profile = profile;
	map_drop(&namer->known);
	vec_drop(&namer->ids);
}

void namer_drop(struct namer *namer)
{
	namer_restart(namer, NULL);
	kallsyms_destroy(TAKE(namer->kernel));
}
