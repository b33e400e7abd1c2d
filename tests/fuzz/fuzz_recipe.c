// The input as a recipe, as a --frame flag, as stored hooks, as a hook's output and as a line
// table. What binds to a small program is run, against memory that is the input again.
#include "base/cursor.h"
#include "binary/elf/object.h"
#include "lang/fetch/interpret.h"
#include "lang/recipe/line_tables.h"
#include "lang/recipe/recipe_set.h"
#include "lang/recipe/script_frames.h"
#include "lang/recipe/stored_hooks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { MAX_STEPS = 200, MAX_OUTPUT = 1 << 16, MAX_PAUSES = 4 };

static bool read_input(void *context, uint64_t address, bool in_kernel, void *out, size_t size)
{
	const struct cursor *input = context;
	for (size_t i = 0; i < size; i++)
		((uint8_t *)out)[i] = input->data[(address + i) % input->size];
	return !in_kernel && address % 7;
}

// The second time fills the store of known frames, and the third takes them from there.
static void decode(const struct fetch_program *program, const void *items, size_t size)
{
	AUTO(table_store) struct table_store *tables = table_store_create();
	AUTO(known_frames) struct known_frames known = {0};
	AUTO(script_frames) struct script_frames decoded = {0};
	AUTO(buffer) struct buffer text = {0};
	for (int time = 0; time < 3; time++) {
		script_frames_decode(&decoded, program, items, size, FETCH_DONE,
				     &(struct yield_context){tables, time ? &known : NULL});
		vec_for_each(frame, &decoded.frames)
			buffer_printf(&text, "%s%s", frame->name, frame->file);
	}
}

static void run_hooks(const struct hook_list *hooks, struct cursor input)
{
	vec_for_each(hook, hooks) {
		struct interpreter_state state = {0};
		struct fetch_frame frame = {.registers.known = UINT64_MAX, .cfa = 1};
		AUTO(buffer) struct buffer out = {0};
		struct fetch_run run = {&(struct fetch_host){&input, read_input},
					&(struct fetch_thread){1},
					&frame,
					1,
					0,
					MAX_STEPS,
					&out,
					MAX_OUTPUT};
		for (int i = 0; i < MAX_PAUSES; i++)
			fetch_interpret(&hook->program, &state, &run);
		decode(&hook->program, out.data, out.size);
	}
}

// A file without DWARF, which would be indexed again for each input.
static struct object *binary(void)
{
	static struct object *object;
	if (!object && !succeeded(object_open(HOST_ROOT, "/bin/true", &object)))
		abort();
	return object;
}

static void try_as_source(const char *text, struct cursor input)
{
	AUTO(recipe_set) struct recipe_set *set = recipe_set_create();
	AUTO(heap) char *block = xasprintf("runtime block { frames * { %s } }", text);
	AUTO(heap) char *flag = xasprintf("*=%s", text);
	succeeded(recipe_set_add_text(set, "input", (const char *)input.data, input.size));
	succeeded(recipe_set_add_text(set, "block", block, strlen(block)));
	succeeded(recipe_set_add_frame(set, flag, false));
	AUTO(binding) struct binding binding = {0};
	if (succeeded(recipe_set_bind(set, binary(), (struct object_group){0},
				      (struct live_process){0}, &binding)))
		run_hooks(&binding.hooks, input);
}

static void try_as_line_table(struct cursor input)
{
	static const char *const formats[] = {"cpython-3.11", "cpython-3.10", "cpython-lnotab",
					      "signed-deltas"};
	int64_t start = (uint32_t)cursor_le64(&input), offset = (int64_t)cursor_le64(&input);
	struct cursor table = cursor_slice(&input, cursor_left(&input));
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		line_decoder_find(formats[i])(table, start, offset);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;
	struct cursor input = cursor_over(data, size);
	AUTO(heap) char *text = xstrndup((const char *)data, size);
	if (!memmem(data, size, "include", strlen("include"))) // which would read the host's files
		try_as_source(text, input);
	AUTO(hook_list) struct hook_list hooks = {0};
	if (succeeded(stored_hooks_read(NULL, data, size, &hooks)))
		run_hooks(&hooks, input);
	decode(&(struct fetch_program){0}, data, size);
	try_as_line_table(input);
	return 0;
}
