#include "stacks/pipeline.h"

#include "base/notice.h"
#include "base/util.h"
#include "cache/cache.h"
#include "stacks/finish/unclaimed.h"

static uint32_t name_address(void *namer, uint32_t path, const struct address *address)
{
	return namer_extend_path(namer, path, address);
}

static uint32_t copy_named_frame(void *namer, uint32_t path, const struct frame *frame)
{
	return namer_add_named(namer, path, frame);
}

void pipeline_init(struct pipeline *pipeline, struct modules *modules,
		   const struct bindings *bindings, struct profile *profile, uint64_t weight_unit)
{
	*pipeline = (struct pipeline){.bindings = bindings,
				      .tables = table_store_create(),
				      .namer = {.profile = profile,
						.modules = modules,
						.roles = {bindings},
						.jits = &pipeline->jits},
				      .named_paths = {.address = name_address,
						      .frame = copy_named_frame,
						      .context = &pipeline->namer},
				      .weight_unit = weight_unit};
	stack_table_init(&pipeline->table, profile);
}

void pipeline_set_types(struct pipeline *pipeline, const struct value_type *types, size_t count)
{
	pipeline_profile(pipeline)->kind = PROFILE_OTHER;
	profile_set_types(pipeline_profile(pipeline), types, count);
	profile_set_types(pipeline->table.parts, types, count);
}

void pipeline_drop(struct pipeline *pipeline)
{
	stack_table_drop(&pipeline->table);
	vec_drop(&pipeline->named_paths.done);
	profile_destroy(pipeline->namer.profile);
	namer_drop(&pipeline->namer);
	table_store_destroy(pipeline->tables);
	interleaving_drop(&pipeline->interleaving);
	inferred_steps_drop(&pipeline->inferred_steps);
	failed_reads_drop(&pipeline->failed_reads);
	label_values_drop(&pipeline->label_values);
	jits_drop(&pipeline->jits);
}

// Builds one stack's path in the table, from the root inwards.
struct path_builder {
	struct pipeline *pipeline;
	struct stack_table *table;
	const struct interleaving *scripts;
	const struct process *process;
	struct jit *jit; // NULL until a perf map is needed
	size_t next_segment;
	uint32_t path;
};

static void add_address(struct path_builder *b, struct address address)
{
	b->path = stack_table_add_address(b->table, b->path, address);
}

// Takes the next segment, if it belongs at that depth or further out.
static const struct segment *take_segment(struct path_builder *b, size_t depth)
{
	const struct interleaving *scripts = b->scripts;
	if (b->next_segment == scripts->segments.count ||
	    scripts->segments.items[b->next_segment].depth < depth)
		return NULL;
	return &scripts->segments.items[b->next_segment++];
}

static struct jit *jit_of(struct path_builder *b)
{
	if (!b->jit && b->process) {
		b->jit = jits_of(&b->pipeline->jits, b->process);
		b->jit->is_sampled = true;
	}
	return b->jit;
}

static void add_script_frames(struct path_builder *b, const struct segment *segment)
{
	for (uint32_t i = segment->count; i--;) {
		const struct yielded_frame *yielded = &b->scripts->frames.items[segment->first + i];
		struct module *module =
			yielded->module ? modules_at(b->pipeline->namer.modules, yielded->module)
					: NULL;
		if (module) {
			module->is_sampled = true;
			add_address(b, (struct address){.pc = yielded->pc,
							.owner = module->number,
							.to = INNERMOST_INLINED});
		} else if (!yielded->module) {
			uint32_t frame = yielded->frame;
			if (yielded->pc && jit_of(b))
				jit_frame(b->jit, yielded->pc, b->table->parts, &frame);
			b->path = stack_table_add_frame(b->table, b->path, frame);
		}
	}
}

static void add_generated_code(struct path_builder *b, uint64_t pc)
{
	struct jit *jit = pc ? jit_of(b) : NULL;
	uint32_t frame;
	if (jit && jit_frame(jit, pc, b->table->parts, &frame))
		b->path = stack_table_add_frame(b->table, b->path, frame);
	else
		add_address(b, (struct address){.kind = ADDRESS_GENERATED,
						.pc = jit ? pc : !!pc,
						.owner = jit ? jit->number : 0});
}

// The frames of a step block take its place. Others were only found to lie outside it.
static void add_generated(struct path_builder *b, uint64_t pc, size_t depth)
{
	bool is_placed = false;
	for (const struct segment *segment; (segment = take_segment(b, depth));) {
		if (segment->is_step && segment->keeps_native && !is_placed)
			add_generated_code(b, pc);
		is_placed |= segment->is_step;
		add_script_frames(b, segment);
	}
	if (!is_placed)
		add_generated_code(b, pc);
}

static void show_printed(const struct buffer *printed)
{
	AUTO(heap) char *lines = xstrdup(buffer_text(printed));
	for (char *rest = lines, *line; (line = strsep(&rest, "\n")) && *line;)
		notice(NOTICE_INFO, "%s", line);
}

// Adds a native frame, cut where script frames take the place of a call that was inlined into it.
static void add_native(struct path_builder *b, const struct native_frame *frame, size_t depth)
{
	frame->module->is_sampled = true;
	struct address rest = {
		.pc = frame->pc, .owner = frame->module->number, .to = INNERMOST_INLINED};
	for (const struct segment *segment; (segment = take_segment(b, depth));) {
		if (segment->inline_depth >= rest.from &&
		    segment->inline_depth < INNERMOST_INLINED) {
			struct address outer = rest;
			outer.to = (uint8_t)segment->inline_depth;
			outer.is_replaced = !segment->keeps_native;
			add_address(b, outer);
			rest.from = outer.to + 1;
		}
		add_script_frames(b, segment);
	}
	add_address(b, rest);
}

static void add_kernel_frames(struct path_builder *b, const struct raw_stack *stack)
{
	for (size_t depth = stack->kernel_count; depth--;) {
		uint64_t pc = stack->kernel[depth];
		bool is_return_address =
			pc != KERNEL_CODE_UNNAMED && (depth || stack->from_tracepoint);
		add_address(b,
			    (struct address){.pc = pc - is_return_address,
					     .kind = stack->from_tracepoint ? ADDRESS_KERNEL_OR_OURS
									    : ADDRESS_KERNEL});
	}
}

// How many of the native frames can be believed, and if not all, why.
static size_t count_believed(struct path_builder *b, const struct raw_stack *stack,
			     const char **why)
{
	size_t first = b->scripts->unclaimed_depth;
	if (first == stack->native_count || !jit_of(b))
		return stack->native_count;
	jit_needs_map(b->jit, stack->process, b->pipeline->bindings);
	if (b->scripts->was_not_offered) { // so the walk went on by a guess
		*why = walk_status_text(WALK_RECIPE_NOT_LOADED);
		return first + 1;
	}
	for (size_t depth = first; depth < stack->native_count; depth++) {
		if (unclaimed_step_was_wrong(b->jit, (pid_t)stack->labels.tid,
					     &stack->native[depth])) {
			*why = "JIT code keeps no frame pointer";
			return depth + 1;
		}
	}
	return stack->native_count;
}

// Frameless code has a process's walks left to user space, which is too late for some recipes.
static void note_late_step(struct pipeline *pipeline, const struct process *process,
			   const char *why)
{
	struct jit *jit = process && why && streq(why, walk_status_text(WALK_RECIPE_NOT_LOADED))
				  ? map_pointer(&pipeline->jits.by_space, process->space_number)
				  : NULL;
	if (jit && jit->has_frameless_code)
		jit->needs_live_walk = true;
}

struct added_stack pipeline_add(struct pipeline *pipeline, const struct raw_stack *stack)
{
	struct interleaving *scripts = &pipeline->interleaving;
	table_store_set_owner(pipeline->tables, stack->process ? (uint64_t)stack->process->pid : 0);
	interleave(stack,
		   &(struct interleave_context){pipeline->bindings, pipeline->tables,
						pipeline->table.parts},
		   scripts);
	struct labels labels = stack->labels;
	runtime_labels_add(&pipeline->label_values, stack->process, &scripts->labels, &labels);
	bool recipe_knows_why = stack->status == WALK_COMPLETE ||
				(stack->status == WALK_STEP_FAILED && scripts->incomplete);
	labels.incomplete =
		recipe_knows_why ? scripts->incomplete : walk_status_text(stack->status);
	note_late_step(pipeline, stack->process, scripts->incomplete);
	if (scripts->failed.origin)
		failed_reads_add(&pipeline->failed_reads, scripts->failed);
	if (pipeline->shows_prints)
		show_printed(&scripts->printed);

	struct path_builder b = {.pipeline = pipeline,
				 .table = &pipeline->table,
				 .scripts = scripts,
				 .process = stack->process,
				 .path = PROFILE_ROOT};
	size_t believed = count_believed(&b, stack, &labels.incomplete);
	size_t checked = inferred_steps_check(&pipeline->inferred_steps, pipeline->bindings, stack);
	if (checked < believed) {
		believed = checked;
		labels.incomplete = "no call leads here";
	}
	for (const struct segment *segment; (segment = take_segment(&b, believed));)
		add_script_frames(&b, segment);
	for (size_t depth = believed; depth--;) {
		if (stack->native[depth].module)
			add_native(&b, &stack->native[depth], depth);
		else
			add_generated(&b, stack->native[depth].pc, depth);
	}
	add_kernel_frames(&b, stack);
	return (struct added_stack){.id = stack_table_add_stack(b.table, b.path, &labels),
				    .is_repeatable = !b.jit && !scripts->missing_tables.count &&
						     !scripts->failed.origin,
				    .has_run_later = scripts->has_run_later,
				    .has_frameless_code = b.jit && b.jit->has_frameless_code,
				    .missing_tables = scripts->missing_tables.items,
				    .missing_table_count = scripts->missing_tables.count};
}

void pipeline_note_taken(struct pipeline *pipeline, uint32_t stack)
{
	pipeline->counts.samples++;
	pipeline->counts.complete += !*stack_table_labels(&pipeline->table, stack)->incomplete;
}

void pipeline_count(struct pipeline *pipeline, const struct sample *sample)
{
	stack_table_count(&pipeline->table, sample);
}

struct profile_entry pipeline_name(struct pipeline *pipeline, uint32_t stack)
{
	struct profile *profile = pipeline_profile(pipeline);
	uint32_t path = stack_table_translate(&pipeline->table, stack, &pipeline->named_paths);
	uint32_t labels = profile_labels(profile, stack_table_labels(&pipeline->table, stack));
	return (struct profile_entry){
		.id = profile_stack_at(profile, labels, path), .path = path, .labels = labels};
}

void pipeline_name_module(struct pipeline *pipeline, struct module *module)
{
	if (!module->is_sampled)
		return;
	module->is_sampled = false;
	vec_for_each(each, &pipeline->table.addresses.values) {
		const struct address *address = each->data;
		if (address->kind == ADDRESS_NATIVE && address->owner == module->number)
			namer_remember(&pipeline->namer, module, address->pc);
	}
}

void pipeline_close_file(struct pipeline *pipeline, struct open_file *file)
{
	struct module *module = file->module;
	if (!open_file_hand_over(pipeline->namer.modules, file)) {
		pipeline_name_module(pipeline, module);
		if (module->cache)
			cache_store(module->cache, module->object);
	}
	open_file_close(pipeline->namer.modules, file);
}

static void count_names(struct pipeline *pipeline, uint32_t path, uint64_t weight)
{
	const struct profile *profile = pipeline_profile(pipeline);
	for (; path != PROFILE_ROOT; path = profile->paths.items[path].first) {
		const struct frame *frame =
			profile_frame_at(profile, profile->paths.items[path].second);
		pipeline->counts.frames += frame->replaced ? 0 : (double)weight;
		pipeline->counts.named_frames +=
			frame->replaced || !frame_is_named(frame) ? 0 : (double)weight;
	}
}

static uint32_t keep_address(void *table, uint32_t path, const struct address *address)
{
	return stack_table_add_address(table, path, *address);
}

static uint32_t keep_frame(void *context, uint32_t path, const struct frame *frame)
{
	struct stack_table *table = context;
	return stack_table_add_frame(table, path, profile_frame(table->parts, frame));
}

static void restart_table(struct pipeline *pipeline, const struct stack_ids *held)
{
	struct stack_table *table = &pipeline->table;
	AUTO(stack_table) struct stack_table old = *table;
	stack_table_init(table, old.parts);
	vec_drop(&pipeline->named_paths.done);
	map_drop(&pipeline->namer.marked);
	known_frames_drop(&pipeline->interleaving.known);
	struct path_translation kept = {
		.address = keep_address, .frame = keep_frame, .context = table};
	vec_for_each(id, held)
		**id = stack_table_add_stack(table, stack_table_translate(&old, **id, &kept),
					     stack_table_labels(&old, **id));
	vec_drop(&kept.done);
}

void pipeline_flush(struct pipeline *pipeline, const struct stack_ids *held)
{
	jits_update(&pipeline->jits);
	namer_check_kernel(&pipeline->namer);
	AUTO(heap)
	struct moved_stack *moves = xcalloc(pipeline->table.stacks.count, sizeof(*moves));
	for (uint32_t stack = 0; stack < pipeline->table.stacks.count; stack++) {
		struct sample sum = stack_table_sum(&pipeline->table, stack);
		if (!values_have_any(sum.values, MAX_VALUES))
			continue;
		struct profile_entry named = pipeline_name(pipeline, stack);
		count_names(pipeline, named.path, sum.values[0]);
		sum.stack = named.id;
		moves[stack] = (struct moved_stack){
			.stack = named.id,
			.old_weight = sum.values[0],
			.new_weight = (sum.values[0] + pipeline->weight_unit / 2) /
				      pipeline->weight_unit};
		sum.values[0] = moves[stack].new_weight;
		profile_add_sample(pipeline_profile(pipeline), &sum);
	}
	timeline_add_moved(&pipeline_profile(pipeline)->timeline, &pipeline->table.timeline, moves);
	restart_table(pipeline, held);
	jits_report_stale_maps(&pipeline->jits);
	jits_forget_ended(&pipeline->jits);
}

struct profile *pipeline_take(struct pipeline *pipeline)
{
	struct profile *profile = pipeline_profile(pipeline);
	namer_restart(&pipeline->namer, profile_create_like(profile));
	label_values_drop(&pipeline->label_values);
	return profile;
}
