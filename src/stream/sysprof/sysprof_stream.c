// Goes through the frames of a Sysprof capture.
#include "stream/filter.h"

// In perf's numbering. A capture does not say which it has, but only arm64 has so many.
#define X86_REGISTERS 0xff01ff
#define ARM64_REGISTERS 0x1ffffffff
#define INDEX_TAG 0x53504958U

static void read_mapping(struct cursor *c, struct event *event)
{
	struct mapped_code *mapping = &event->mapping;
	mapping->start = cursor_le64(c);
	mapping->end = cursor_le64(c);
	mapping->offset = cursor_le64(c);
	mapping->inode = cursor_le64(c);
	mapping->path = cursor_string(c);
	event->kind = streq(mapping->path, "[stack]") ? EVENT_STACK_MAP : EVENT_MAP;
	struct cursor tail = *c;
	const char *id = cursor_u8(&tail) == '@' ? cursor_string(&tail) : "";
	if (strlen(id) < sizeof(mapping->build_id) && !id[strspn(id, "0123456789abcdef")])
		memcpy(mapping->build_id, id, strlen(id));
}

static void read_stack(struct cursor *c, struct event *event)
{
	struct recorded_sample *sample = &event->sample;
	uint64_t size = cursor_le64(c);
	event->tid = (int32_t)cursor_le64(c);
	sample->stack = cursor_slice(c, size);
	sample->stack_is_capped = size > 0;
	uint64_t count = cursor_le32(c), abi = cursor_le32(c);
	sample_set_registers(sample, abi,
			     count == arch_arm64.register_count ? ARM64_REGISTERS : X86_REGISTERS,
			     cursor_slice(c, count * sizeof(uint64_t)));
}

static void read_chain(struct cursor *c, struct event *event)
{
	uint16_t count = (uint16_t)cursor_le32(c);
	event->tid = (int32_t)cursor_le32(c);
	event->sample.chain = cursor_slice(c, count * sizeof(uint64_t));
}

// False if the frame does not hold its fields.
static bool decode(const uint8_t *data, size_t size, struct sysprof_frame *frame,
		   struct event *event)
{
	memcpy(frame, data, sizeof(*frame));
	struct cursor c = cursor_over(data, size);
	cursor_take(&c, sizeof(*frame));
	memset(event, 0, sizeof(*event));
	event->time = (uint64_t)MAX(frame->time, 0);
	event->pid = event->tid = frame->pid;
	event->cpu = frame->cpu;
	switch (frame->type) {
	case SYSPROF_STACK_USER:
	case SYSPROF_SAMPLE:
		event->kind = EVENT_SAMPLE;
		event->sample.weights = &event->sample.taken;
		event->sample.weight_count = 1;
		(frame->type == SYSPROF_SAMPLE ? read_chain : read_stack)(&c, event);
		event->tid = event->tid > 0 ? event->tid : event->pid;
		break;
	case SYSPROF_MAP:
		read_mapping(&c, event);
		break;
	case SYSPROF_PROCESS:
		event->kind = EVENT_NAME;
		event->name = cursor_string(&c);
		break;
	case SYSPROF_FORK:
		event->kind = EVENT_FORK;
		event->parent.pid = event->parent.tid = frame->pid;
		event->pid = event->tid = (int32_t)cursor_le32(&c);
		break;
	case SYSPROF_EXIT:
		event->kind = EVENT_EXIT;
		break;
	default:
		break;
	}
	return !c.overrun && frame->size == size && size % sizeof(uint64_t) == 0;
}

// Sysprof has a process's command line where perf has its name.
static char *program_name(const char *command)
{
	AUTO(heap) char *first = xstrndup(command, strcspn(command, " "));
	return xstrdup(*command == '/' || *command == '.' ? path_basename(first) : first);
}

static void handle_frame(void *context, const uint8_t *data, size_t size,
			 struct buffer *replacement)
{
	struct stream_filter *filter = context;
	struct sysprof_frame frame;
	struct event event;
	if (!decode(data, size, &frame, &event))
		return;
	AUTO(heap) char *name = event.kind == EVENT_NAME ? program_name(event.name) : NULL;
	if (name)
		event.name = name;
	const struct chain *chain = stream_filter_event(filter, &event);
	if (frame.type == SYSPROF_STACK_USER && filter->order.output) {
		event.time = (uint64_t)frame.time;
		sysprof_put_sample(replacement, &event, chain);
	}
}

static void note_file_chunk(struct stream_filter *filter, struct cursor c)
{
	cursor_take(&c, sizeof(struct sysprof_frame));
	bool is_last = cursor_le16(&c) & 1;
	uint16_t size = cursor_le16(&c);
	struct cursor path = cursor_slice(&c, SYSPROF_PATH_SIZE);
	recorded_kernel_note_file(&filter->kernel, cursor_string(&path), cursor_slice(&c, size),
				  is_last);
}

static struct error *take_frames(struct stream_filter *filter)
{
	struct input *input = &filter->input;
	struct sysprof_frame frame;
	while (!filter->output.write_errno) {
		if (!input_fill(input, sizeof(frame)))
			return input_end_error(input, "a frame");
		memcpy(&frame, input->window.data, sizeof(frame));
		if (!input_fill(input, frame.size))
			return input_cut_error(input, "a frame");
		struct event event;
		if (!decode(input->window.data, frame.size, &frame, &event))
			return error_create(ERROR_CORRUPT,
					    "damaged at byte offset %lu: a frame of type %u cannot "
					    "have %u bytes",
					    input->offset, frame.type, frame.size);
		if (frame.type == SYSPROF_FILE_CHUNK && filter->options.to == STREAM_PROFILE)
			note_file_chunk(filter, cursor_over(input->window.data, frame.size));
		// An index is left out, since frames move as their stacks become chains.
		if (event.kind != EVENT_NONE)
			order_add(&filter->order, &input->window, frame.size, event.time);
		else if (frame.type != SYSPROF_TIMESTAMP || frame.tag != INDEX_TAG)
			order_pass(&filter->order, &input->window, frame.size);
		input_consume(input, frame.size);
	}
	return NULL;
}

struct error *sysprof_stream_run(struct stream_filter *filter)
{
	struct input *input = &filter->input;
	if (!input_fill(input, sizeof(struct sysprof_header)))
		return input_cut_error(input, "the header");
	sampled_events_add(&filter->events, "")->is_clock = true;
	TRY(stream_filter_choose_event(filter));
	filter->replay.asks_live_processes = true;
	filter->order.handle = handle_frame;
	filter->order.context = filter;
	struct sysprof_header *header = xmemdup(input->window.data, sizeof(*header));
	header->last_index = 0;
	order_pass_changed(&filter->order, header, sizeof(*header));
	input_consume(input, sizeof(struct sysprof_header));
	filter->has_result = true;
	struct error *err = take_frames(filter);
	order_flush(&filter->order);
	return err;
}
