#include "stacks/later.h"

#include "stacks/live_reader.h"

#include <string.h>

enum { MAX_STEPS = 1 << 20, MAX_OUTPUT = 1 << 18 };

static bool run_afresh(struct live_reader *reader, const struct fetch_program *later,
		       const struct registers *arguments, struct buffer *out)
{
	struct fetch_run run = {.steps_left = MAX_STEPS, .out = out, .out_limit = MAX_OUTPUT};
	live_reader_refresh(reader);
	return live_reader_run(reader, later, arguments, &run) == FETCH_DONE;
}

bool later_run(const struct fetch_program *later, const struct registers *arguments,
	       const struct raw_stack *stack, uint32_t module, struct table_store *tables,
	       struct buffer *out)
{
	AUTO(live_reader) struct live_reader reader = {0};
	AUTO(buffer) struct buffer again = {0};
	return live_reader_init(&reader, stack->process, module, (pid_t)stack->labels.tid,
				tables) &&
	       run_afresh(&reader, later, arguments, out) &&
	       run_afresh(&reader, later, arguments, &again) && out->size == again.size &&
	       !memcmp(buffer_text(out), buffer_text(&again), again.size);
}
