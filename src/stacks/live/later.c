#include "stacks/live/later.h"

#include <string.h>

enum { MAX_STEPS = 1 << 20, MAX_OUTPUT = 1 << 18 };

static bool run_once(struct live_reader *reader, const struct fetch_program *later,
		     const struct registers *arguments, struct buffer *out)
{
	struct fetch_run run = {.steps_left = MAX_STEPS, .out = out, .out_limit = MAX_OUTPUT};
	remote_memory_unwatch(&reader->memory);
	return live_reader_run(reader, later, arguments, &run) == FETCH_DONE;
}

bool later_run(struct later_runner *runner, uint32_t module, const struct fetch_program *later,
	       const struct registers *arguments, struct buffer *out)
{
	struct live_reader *reader = &runner->reader;
	if (runner->module != module) {
		later_runner_drop(runner);
		if (!live_reader_init(reader, runner->stack->process, module,
				      (pid_t)runner->stack->labels.tid, runner->tables))
			return false;
		reader->watches = true;
		runner->module = module;
	}
	if (!run_once(reader, later, arguments, out))
		return false;
	if (remote_memory_is_unchanged(&reader->memory))
		return true;
	AUTO(buffer) struct buffer again = {0};
	live_reader_refresh(reader);
	return run_once(reader, later, arguments, &again) && out->size == again.size &&
	       !memcmp(buffer_text(out), buffer_text(&again), again.size);
}

void later_runner_drop(struct later_runner *runner)
{
	live_reader_drop(&runner->reader);
	runner->module = 0;
}
