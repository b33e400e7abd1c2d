// The walker and a runtime's recipe, on stacks of a real program whose memory the input damages.
//
//	fuzz_walker [FLAG]... [CORPUS]... -ignore_remaining_args=1 COMMAND [ARGUMENT]...
//
// A recipe gives up at its first check on memory that is all noise. So the command is recorded
// first, and every word that a stack needed is kept. An input picks one of those stacks, changes
// some of its words, and stands in for all other memory. The stacks differ from run to run, so a
// failing input need not fail again: keep the sanitizer's report.
#include "base/cursor.h"
#include "record/engine.h"
#include "stacks/live/tasks.h"

#include <signal.h>

#define PATIENCE_NS (120 * NS_PER_SECOND) // for the first scene
#define RECORDING_NS (6 * NS_PER_SECOND)  // from then on
enum { WORD = 8, MAX_SCENES = 300, RATE_HZ = 100, MAX_NOISE_WORDS = 4096 };

struct span {
	uint64_t address, size;
};

// What one thread's stack, or one look at the tasks, was made from.
struct scene {
	struct process process;
	struct thread_view view;
	struct fetch_thread thread;
	const struct hook *tasks; // NULL for a thread
	uint64_t tasks_bias;
	struct map words; // by address
	VEC(struct span) reads;
};

struct damage {
	struct cursor noise;
	size_t noise_left;
	struct map words;
	uint64_t unreadable; // a word's address, or 0
	bool forgets_all;
};

static struct session *session;
static struct pipeline lasting; // so that each file is prepared for naming only once
static VEC(struct scene *) scenes;
static struct scene *scene;   // that is being played
static struct damage *damage; // NULL while the scene is taken from the real program

// The linker sends the product's calls of these to the __wrap_ functions.
typeof(remote_memory_read) __real_remote_memory_read, __wrap_remote_memory_read;
typeof(remote_memory_watch) __wrap_remote_memory_watch;
typeof(finish_walk) __real_finish_walk, __wrap_finish_walk;
typeof(task_look_list) __real_task_look_list, __wrap_task_look_list;

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// Memory

static bool real_word(struct remote_memory *memory, uint64_t address, uint64_t *ret)
{
	if (!__real_remote_memory_read(memory, address, ret, WORD))
		return false;
	map_slot(&scene->words, address, NULL)->number = *ret;
	return true;
}

static bool damaged_word(uint64_t address, uint64_t *ret)
{
	const union map_value *known = map_find(&damage->words, address);
	if (!known && !damage->forgets_all)
		known = map_find(&scene->words, address);
	if (known) {
		*ret = known->number;
		return address != damage->unreadable;
	}
	if (!damage->noise_left || address < 4096 || address > INT64_MAX)
		return false;
	damage->noise_left--;
	cursor_seek(&damage->noise, address % (damage->noise.size - WORD + 1));
	*ret = cursor_le64(&damage->noise);
	return true;
}

bool __wrap_remote_memory_read(void *memory, uint64_t address, void *out, size_t size)
{
	if (!scene)
		return __real_remote_memory_read(memory, address, out, size);
	for (size_t done = 0, part; done < size; done += part) {
		uint64_t offset = (address + done) % WORD, start = address + done - offset, word;
		if (!(damage ? damaged_word(start, &word) : real_word(memory, start, &word)))
			return false;
		part = MIN(size - done, WORD - offset);
		memcpy((char *)out + done, (char *)&word + offset, part);
	}
	if (!damage && size)
		vec_push(&scene->reads, (struct span){address, size});
	return true;
}

bool __wrap_remote_memory_watch(struct remote_memory *memory, uint64_t address, void *out,
				size_t size)
{
	return __wrap_remote_memory_read(memory, address, out, size);
}

// Playing a scene

static void play_tasks(struct pipeline *pipeline)
{
	AUTO(task_look)
	struct task_look look = {.pipeline = pipeline,
				 .hook = scene->tasks,
				 .reader = {.process = &scene->process,
					    .tables = pipeline->tables,
					    .memory.tid = scene->process.pid,
					    .bias = scene->tasks_bias},
				 .wants_awaiters = true};
	__real_task_look_list(&look);
	task_look_read(&look, 0, look.starts.count / 64 + 1);
	vec_for_each(stack, &look.stacks)
		pipeline_count(pipeline, &(struct sample){*stack, .values = {1}});
}

static void play_thread(struct pipeline *pipeline, const struct registers *registers)
{
	AUTO(remote_memory) struct remote_memory memory = {.tid = (pid_t)scene->thread.tid};
	AUTO(finish_storage) struct finish_storage storage = {0};
	struct thread_view view = scene->view;
	view.registers = *registers;
	view.context = &memory;
	struct raw_stack stack = {.labels = {.pid = scene->thread.pid, .tid = scene->thread.tid},
				  .process = &scene->process};
	struct hook_context hooks = pipeline_hooks(pipeline, &scene->thread);
	stack = __real_finish_walk(&stack, &view, &hooks, &storage);
	if (stack.output_size) // or else no recipe had a part in it
		pipeline_count(pipeline,
			       &(struct sample){pipeline_add(pipeline, &stack).id, .values = {1}});
}

static void play(struct pipeline *pipeline, struct scene *which, const struct registers *registers)
{
	scene = which;
	if (scene->tasks)
		play_tasks(pipeline);
	else
		play_thread(pipeline, registers);
	scene = NULL;
}

static void start_pipeline(struct pipeline *pipeline)
{
	struct recording *recording = session_recording(session);
	pipeline_init(pipeline, &recording->modules, &recording->bindings,
		      profile_create(PROFILE_CPU, 1), 1);
}

// Taking scenes

static void take(struct scene taken, const struct process *process)
{
	struct scene *copy = xmemdup(&taken, sizeof(taken));
	copy->process = *process;
	copy->process.space = (struct address_space){0};
	address_space_copy(&copy->process.space, &process->space);
	copy->view.space = &copy->process.space;
	AUTO(pipeline) struct pipeline pipeline; // a new one, which has nothing cached
	start_pipeline(&pipeline);
	play(&pipeline, copy, &copy->view.registers);
	if (pipeline.table.stacks.count && copy->reads.count) {
		copy->process.pid = getpid(); // the command's is soon free for another process
		vec_push(&scenes, copy);
		return;
	}
	address_space_drop(&copy->process.space);
	map_drop(&copy->words);
	vec_drop(&copy->reads);
	free(copy);
}

struct raw_stack __wrap_finish_walk(const struct raw_stack *begun, const struct thread_view *rest,
				    const struct hook_context *hooks,
				    struct finish_storage *storage)
{
	if (!scene && hooks->thread.tid)
		take((struct scene){.view = *rest, .thread = hooks->thread}, begun->process);
	return __real_finish_walk(begun, rest, hooks, storage);
}

void __wrap_task_look_list(struct task_look *look)
{
	take((struct scene){.tasks = look->hook, .tasks_bias = look->reader.bias},
	     look->reader.process);
	__real_task_look_list(look);
}

static struct error *record(char **command)
{
	static struct target target;
	target.command = command;
	struct session_options options = {.target = &target,
					  .recipes = recipe_set_create(),
					  .engine = ENGINE_PTRACE,
					  .kind = PROFILE_WALL,
					  .rate_hz = RATE_HZ,
					  .samples_tasks = true};
	recipe_set_add_defaults(options.recipes);
	TRY(session_create(&options, &session));
	TRY(session_start(session));
	uint64_t end_ns = monotonic_ns() + PATIENCE_NS;
	while (!session_target_has_ended(session) && scenes.count < MAX_SCENES &&
	       monotonic_ns() < end_ns) {
		session_poll(session, 100, -1);
		if (scenes.count)
			end_ns = MIN(end_ns, monotonic_ns() + RECORDING_NS);
	}
	session_stop(session);
	if (!session_target_has_ended(session))
		kill(session_launch(session)->pid, SIGKILL);
	return scenes.count ? NULL : error_create(ERROR_FAILED, "no recipe ran on %s", *command);
}

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
	int last_flag = 0;
	while (last_flag < *argc && !streq((*argv)[last_flag], "-ignore_remaining_args=1"))
		last_flag++;
	struct error *err = last_flag + 1 < *argc ? record(*argv + last_flag + 1)
						  : error_create(ERROR_USAGE, "no command");
	if (err) {
		fprintf(stderr, "%s\n", err->message);
		abort();
	}
	start_pipeline(&lasting);
	size_t of_tasks = 0, reads = 0;
	vec_for_each(each, &scenes) {
		of_tasks += !!(*each)->tasks;
		reads += (*each)->reads.count;
	}
	fprintf(stderr, "Took %zu stacks and %zu looks at tasks, of %zu reads on average\n",
		scenes.count - of_tasks, of_tasks, reads / scenes.count);
	return 0;
}

// Damage

static uint64_t pick_byte(const struct scene *from, struct cursor *input)
{
	uint32_t number = cursor_le32(input);
	struct span read = from->reads.items[number % from->reads.count];
	return read.address + number / from->reads.count % read.size;
}

static uint64_t word_at(const struct scene *from, uint64_t address)
{
	return map_find(&from->words, address - address % WORD)->number;
}

static void add_damage(const struct scene *to, struct cursor *input, struct registers *registers)
{
	enum { SET, FLIP, NUDGE, COPY, POINT, HIDE, SET_REGISTER, NUDGE_REGISTER, FORGET, KINDS };
	uint8_t kind = cursor_u8(input) % KINDS, small = cursor_u8(input);
	uint64_t byte = pick_byte(to, input), address = byte - byte % WORD;
	uint64_t *word = &map_slot(&damage->words, address, NULL)->number;
	*word = word_at(to, byte);
	switch (kind) {
	case SET:
		*word = cursor_le64(input);
		break;
	case FLIP:
		*word ^= (uint64_t)small << byte % WORD * 8;
		break;
	case NUDGE:
		*word += (uint64_t)(int8_t)small;
		break;
	case COPY: // which makes cycles, and objects of the wrong type
		*word = word_at(to, pick_byte(to, input));
		break;
	case POINT:
		*word = pick_byte(to, input) - small;
		break;
	case HIDE:
		damage->unreadable = address;
		break;
	case SET_REGISTER:
		registers->value[small % MAX_REGISTERS] = *word;
		break;
	case NUDGE_REGISTER:
		registers->value[small % MAX_REGISTERS] += (uint64_t)(int16_t)cursor_le16(input);
		break;
	default:
		damage->forgets_all = small < 32;
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < WORD)
		return 0;
	struct cursor input = cursor_over(data, size);
	struct scene *which = scenes.items[cursor_le16(&input) % scenes.count];
	struct registers registers = which->view.registers;
	damage = &(struct damage){.noise = cursor_over(data, size), .noise_left = MAX_NOISE_WORDS};
	for (unsigned count = cursor_u8(&input) % 8; count--;)
		add_damage(which, &input, &registers);
	play(&lasting, which, &registers);
	map_drop(&damage->words);
	pipeline_flush(&lasting, &(struct stack_ids){0});
	profile_destroy(pipeline_take(&lasting));
	table_store_destroy(lasting.tables); // or else a damaged table would not be read
	lasting.tables = table_store_create();
	return 0;
}
