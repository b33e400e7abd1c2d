#include "stacks/stack_table.h"

#include "base/util.h"
#include "binary/symbols/symbolize.h"

#define IS_ADDRESS (1U << 31)
#define NOT_NAMED_YET (PROFILE_ROOT - 1)
enum { INNERMOST = UINT8_MAX };

enum address_kind { ADDRESS_NATIVE, ADDRESS_GENERATED, ADDRESS_KERNEL, ADDRESS_KERNEL_OR_OURS };

// Script frames can come between the calls inlined at one address, so this is a range of those.
struct address {
	uint64_t pc;
	uint32_t module; // or, for generated code, its struct jit
	uint8_t kind;
	uint8_t from, to; // inline depths
	bool is_replaced;
};

static void unnamed_stacks_drop(struct unnamed_stacks *unnamed)
{
	profile_destroy(unnamed->profile);
	interner_drop(&unnamed->addresses);
	vec_drop(&unnamed->named_paths);
}

void tally_init(struct tally *tally, struct modules *modules, const struct bindings *bindings,
		struct profile *profile, uint64_t weight_unit)
{
	*tally = (struct tally){.modules = modules,
				.weave = {.bindings = bindings, .tables = table_store_create()},
				.unnamed = {profile_create_like(profile)},
				.namer = {.profile = profile},
				.weight_unit = weight_unit};
}

void tally_drop(struct tally *tally)
{
	unnamed_stacks_drop(&tally->unnamed);
	profile_destroy(tally->namer.profile);
	namer_drop(&tally->namer);
	table_store_destroy(tally->weave.tables);
	weave_drop(&tally->weave);
	jits_drop(&tally->jits);
}

static uint32_t add_address(struct unnamed_stacks *unnamed, uint32_t path, struct address address)
{
	uint32_t id = intern(&unnamed->addresses, &address, sizeof(address));
	return profile_path(unnamed->profile, path, id | IS_ADDRESS);
}

static uint32_t add_script_frames(struct tally *tally, uint32_t path, const struct segment *segment)
{
	for (uint32_t i = segment->count; i--;)
		path = profile_path(tally->unnamed.profile, path,
				    tally->weave.frames.items[segment->first + i]);
	return path;
}

static uint32_t add_segments_at(struct tally *tally, uint32_t path, size_t depth, size_t *next)
{
	const struct weave *weave = &tally->weave;
	for (; *next < weave->segments.count && weave->segments.items[*next].depth >= depth;
	     ++*next)
		path = add_script_frames(tally, path, &weave->segments.items[*next]);
	return path;
}

static uint32_t add_generated(struct tally *tally, uint32_t path, uint64_t pc)
{
	uint32_t id;
	if (tally->jit && jit_frame(tally->jit, pc, tally->unnamed.profile, &id))
		return profile_path(tally->unnamed.profile, path, id);
	struct address address = {.kind = ADDRESS_GENERATED};
	if (tally->jit)
		address = (struct address){pc, tally->jit->number, ADDRESS_GENERATED};
	return add_address(&tally->unnamed, path, address);
}

// Finds the stack's JIT, and returns how many of its native frames can be believed.
static size_t look_for_jit(struct tally *tally, const struct raw_stack *stack)
{
	tally->jit = NULL;
	for (size_t depth = 0; stack->process && depth < stack->native->count; depth++) {
		if (!stack->native->items[depth].module) {
			tally->jit = jits_of(&tally->jits, stack->process);
			tally->jit->is_sampled = true;
			return tally->jit->lacks_frame_pointers ? depth + 1 : stack->native->count;
		}
	}
	return stack->native->count;
}

// Adds one native frame, with the segments from *next on that belong to it.
static uint32_t add_native(struct tally *tally, uint32_t path, const struct native_frame *frame,
			   size_t depth, size_t *next)
{
	if (!frame->module)
		return add_generated(tally, add_segments_at(tally, path, depth, next), frame->pc);
	struct address rest = {.pc = frame->pc, .module = frame->module->number, .to = INNERMOST};
	for (; *next < tally->weave.segments.count; ++*next) {
		const struct segment *segment = &tally->weave.segments.items[*next];
		if (segment->depth != depth)
			break;
		if (segment->inline_depth >= rest.from && segment->inline_depth < INNERMOST) {
			struct address outer = rest;
			outer.to = (uint8_t)segment->inline_depth;
			outer.is_replaced = !segment->keeps_native;
			path = add_address(&tally->unnamed, path, outer);
			rest.from = outer.to + 1;
		}
		path = add_script_frames(tally, path, segment);
	}
	return add_address(&tally->unnamed, path, rest);
}

uint32_t tally_stack(struct tally *tally, const struct raw_stack *stack)
{
	struct profile *profile = tally->unnamed.profile;
	struct weave *weave = &tally->weave;
	weave_stack(weave, stack, profile);
	size_t next = 0, believed = look_for_jit(tally, stack);
	uint32_t path = add_segments_at(tally, PROFILE_ROOT, believed, &next);
	for (size_t depth = believed; depth--;)
		path = add_native(tally, path, &stack->native->items[depth], depth, &next);
	for (size_t depth = stack->kernel_count; depth--;) {
		bool is_return_address = depth || stack->from_tracepoint;
		struct address address = {.pc = stack->kernel[depth] - is_return_address,
					  .kind = stack->from_tracepoint ? ADDRESS_KERNEL_OR_OURS
									 : ADDRESS_KERNEL};
		path = add_address(&tally->unnamed, path, address);
	}
	struct labels labels = stack->labels;
	labels.incomplete = stack->status == WALK_COMPLETE ? weave->incomplete
							   : walk_status_text(stack->status);
	if (believed < stack->native->count)
		labels.incomplete = "JIT code keeps no frame pointer";
	return profile_stack_at(profile, profile_labels(profile, &labels), path);
}

static const struct labels *labels_of(const struct profile *profile, uint32_t stack)
{
	return profile_labels_at(profile, profile->stacks.items[stack].second);
}

void tally_count(struct tally *tally, uint32_t stack)
{
	tally->counts.samples++;
	tally->counts.complete += !*labels_of(tally->unnamed.profile, stack)->incomplete;
}

void tally_weigh(struct tally *tally, uint32_t stack, uint64_t weight)
{
	profile_add(tally->unnamed.profile, stack, weight);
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

static uint32_t name_address(struct tally *tally, uint32_t path, const struct address *address)
{
	struct profile *profile = tally->namer.profile;
	if (address->kind == ADDRESS_GENERATED) {
		struct jit *jit = jits_at(&tally->jits, address->module);
		uint32_t id;
		if (!jit || !jit_frame(jit, address->pc, profile, &id))
			id = namer_native(&tally->namer, NULL, 0).ids[0];
		return profile_path(profile, path, id);
	}
	if (address->kind != ADDRESS_NATIVE) {
		uint32_t id = namer_kernel(&tally->namer, address->pc);
		bool is_ours = address->kind == ADDRESS_KERNEL_OR_OURS &&
			       is_tracing_code(profile_frame_at(profile, id)->name);
		return is_ours ? path : profile_path(profile, path, id);
	}
	struct named_frames named = namer_native(
		&tally->namer, modules_at(tally->modules, address->module), address->pc);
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

// Extends a path of `to` by one frame of a path of `from`.
typedef uint32_t frame_mover(struct tally *tally, uint32_t path, const struct address *address);

static struct profile_entry move_stack(struct tally *tally, struct unnamed_stacks *from,
				       uint32_t stack, struct profile *to,
				       frame_mover *move_address)
{
	const struct pairs *paths = &from->profile->paths;
	while (from->named_paths.count < paths->count)
		vec_push(&from->named_paths, NOT_NAMED_YET);
	uint32_t *moved = from->named_paths.items, known = from->profile->stacks.items[stack].first;
	AUTO(vec) struct id_vec pending = {0};
	for (; known != PROFILE_ROOT && moved[known] == NOT_NAMED_YET;
	     known = paths->items[known].first)
		vec_push(&pending, known);

	uint32_t path = known == PROFILE_ROOT ? PROFILE_ROOT : moved[known];
	while (pending.count) {
		uint32_t step = pending.items[--pending.count], id = paths->items[step].second;
		if (id & IS_ADDRESS)
			path = move_address(tally, path,
					    interned_data(&from->addresses, id & ~IS_ADDRESS));
		else
			path = profile_path(to, path,
					    profile_frame(to, profile_frame_at(from->profile, id)));
		moved[step] = path;
	}
	uint32_t labels = profile_labels(to, labels_of(from->profile, stack));
	return (struct profile_entry){profile_stack_at(to, labels, path), path, labels, 0};
}

struct profile_entry tally_name(struct tally *tally, uint32_t stack)
{
	return move_stack(tally, &tally->unnamed, stack, tally->namer.profile, name_address);
}

static uint32_t keep_address(struct tally *tally, uint32_t path, const struct address *address)
{
	return add_address(&tally->unnamed, path, *address);
}

static void count_names(struct tally *tally, uint32_t path, uint64_t weight)
{
	const struct profile *profile = tally->namer.profile;
	for (; path != PROFILE_ROOT; path = profile->paths.items[path].first) {
		const struct frame *frame =
			profile_frame_at(profile, profile->paths.items[path].second);
		tally->counts.frames += frame->replaced ? 0 : (double)weight;
		tally->counts.named_frames +=
			frame->replaced || !frame_is_named(frame) ? 0 : (double)weight;
	}
}

void tally_flush(struct tally *tally, const struct stack_ids *held)
{
	jits_update(&tally->jits);
	profile_for_each(entry, tally->unnamed.profile) {
		struct profile_entry named = tally_name(tally, entry.id);
		profile_add(tally->namer.profile, named.id,
			    (entry.weight + tally->weight_unit / 2) / tally->weight_unit);
		count_names(tally, named.path, entry.weight);
	}
	AUTO(unnamed_stacks) struct unnamed_stacks old = tally->unnamed;
	old.named_paths.count = 0;
	tally->unnamed = (struct unnamed_stacks){profile_create_like(old.profile)};
	vec_for_each(id, held)
		**id = move_stack(tally, &old, **id, tally->unnamed.profile, keep_address).id;
	jits_forget_ended(&tally->jits, true);
}

struct profile *tally_take(struct tally *tally)
{
	struct profile *profile = tally->namer.profile;
	namer_restart(&tally->namer, profile_create_like(profile));
	return profile;
}
