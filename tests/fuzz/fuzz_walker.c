// The walker and every built-in recipe, on real interpreters' code and on memory that is the input.
// TRUESTACK_FUZZ_PROGRAMS names the interpreters, with colons between.
#include "arch/host.h"
#include "base/util.h"
#include "stacks/pipeline.h"

enum { BIAS_SHIFT = 32, MAX_FRAMES = 8 };

static struct modules modules;
static struct bindings bindings;
static struct process process;
static VEC(uint64_t) hooked_places;

static void map_program(const char *path)
{
	struct open_file *file;
	struct module *module =
		succeeded(open_file_at_path(&modules, path, &file)) ? file->module : NULL;
	struct module_list group = {&module, 1};
	if (!module || !succeeded(bindings_bind(&bindings, module, &group, NULL)) ||
	    !bindings_of(&bindings, module)) {
		fprintf(stderr, "no recipe binds to %s\n", path);
		abort();
	}
	uint64_t bias = (uint64_t)module->number << BIAS_SHIFT;
	const struct object_layout *layout = object_layout(module->object);
	for (const struct object_segment *s = layout->segments;
	     s < layout->segments + layout->segment_count; s++)
		if (s->flags & PF_X)
			address_space_map(&process.space, bias + s->address,
					  bias + s->address + s->file_size, s->offset,
					  mapped_open_file(file));
	vec_for_each(hook, &bindings_of(&bindings, module)->list)
		if (hook->ranges.count)
			vec_push(&hooked_places,
				 bias + (hook->ranges.items[0].start + hook->ranges.items[0].end) /
						 2);
}

static void set_up(void)
{
	bindings.recipes = recipe_set_create();
	recipe_set_add_defaults(bindings.recipes);
	AUTO(heap) char *paths = xstrdup(getenv("TRUESTACK_FUZZ_PROGRAMS") ?: "/usr/bin/perl");
	for (char *rest = paths, *path; (path = strsep(&rest, ":"));)
		map_program(path);
}

// The input repeats through all of memory, so that any pointer leads somewhere.
static bool read_input(void *context, uint64_t address, void *out, size_t size)
{
	const struct buffer *input = context;
	for (size_t i = 0; i < size; i++)
		((char *)out)[i] = input->data[(address + i) % input->size];
	return address >= 4096 && address <= INT64_MAX;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!bindings.recipes)
		set_up();
	struct buffer input = {(char *)data, size};
	struct thread_view view = {ARCH_HOST, &process.space, .read = read_input,
				   .context = &input};
	if (size < sizeof(view.registers.value))
		return 0;
	memcpy(view.registers.value, data, sizeof(view.registers.value));
	view.registers.known = REGISTER_BIT(MAX_REGISTERS) - 1;
	__u64 *pc = &view.registers.value[X86_64_IP];
	if (!address_space_find(&process.space, *pc))
		*pc = hooked_places.items[*pc % hooked_places.count] +
		      (uint64_t)(int16_t)(*pc >> 8);

	AUTO(pipeline) struct pipeline pipeline;
	AUTO(finish_storage) struct finish_storage storage = {0};
	pipeline_init(&pipeline, &modules, &bindings, profile_create(PROFILE_CPU, 1), 1);
	enum walk_status status = walk_thread(&view, &storage.walked, NULL);
	storage.walked.count = MIN(storage.walked.count, MAX_FRAMES);
	struct fetch_thread thread = {view.registers.value[X86_64_AX], 1, 2, 2, 2, 2};
	run_hooks(&(struct hook_input){.context = pipeline_hooks(&pipeline, &thread),
				       .view = &view,
				       .frames = &storage.walked,
				       .is_complete = true},
		  &storage.output);
	struct raw_stack stack = {.live_count = storage.walked.count,
				  .status = data[0] & 1 ? WALK_COMPLETE : status,
				  .output = storage.output.data,
				  .output_size = storage.output.size};
	stack = finish_walked(&stack, &storage.walked, &storage);
	pipeline_add(&pipeline, &stack);
	return 0;
}
