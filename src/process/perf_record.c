#include "process/perf_record.h"

#include <sys/sysmacros.h>

// These are newer than the oldest headers that are supported.
#define BRANCH_COUNTERS (1ULL << 19)
enum { RECORD_CALLCHAIN_DEFERRED = 22, FLAG_DEFER_CALLCHAIN = 38 };

enum { WORD = sizeof(uint64_t), MAX_EVENTS = 1 << 16, PERF_BUILD_ID_SIZE = 20 };

struct perf_event_attr perf_attr_of(const void *bytes, size_t size)
{
	struct perf_event_attr attr = {0};
	memcpy(&attr, bytes, MIN(size, sizeof(attr)));
	return attr;
}

bool perf_attr_copies_stacks(const struct perf_event_attr *attr)
{
	return (attr->sample_type & PERF_STACK_FIELDS) == PERF_STACK_FIELDS;
}

struct error *perf_events_add(struct perf_events *events, struct cursor attr, struct cursor ids)
{
	if (attr.size < PERF_ATTR_SIZE_VER0)
		return error_create(ERROR_CORRUPT, "an event's attributes are too short");
	if (events->attrs.count == MAX_EVENTS)
		return error_create(ERROR_UNSUPPORTED, "more than %d events", MAX_EVENTS);
	while (cursor_left(&ids) >= WORD)
		map_slot(&events->by_id, cursor_le64(&ids), NULL)->number = events->attrs.count;
	vec_push(&events->attrs, perf_attr_of(attr.data, attr.size));
	return NULL;
}

void perf_events_drop(struct perf_events *events)
{
	vec_drop(&events->attrs);
	map_drop(&events->by_id);
}

// The size of one word for each of these fields that is present.
static size_t words_of(uint64_t present, uint64_t fields)
{
	return WORD * (size_t)__builtin_popcountll(present & fields);
}

static struct cursor take_array(struct cursor *c, uint64_t count, size_t item_size)
{
	return cursor_slice(c, MIN(count, UINT16_MAX) * item_size);
}

// Every event has its id in the same place. Records that perf made up have the id 0.
static struct error *find_event(const struct perf_events *events, struct cursor c, bool is_sample,
				unsigned *ret)
{
	*ret = 0;
	if (!events->attrs.count)
		return error_create(ERROR_CORRUPT, "no event has been described");
	uint64_t type = events->attrs.items[0].sample_type;
	if (events->attrs.count == 1 || !(type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID)))
		return NULL;
	type = type & PERF_SAMPLE_IDENTIFIER ? 0 : type;
	if (is_sample)
		cursor_take(&c, words_of(type, PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
						       PERF_SAMPLE_ADDR));
	else
		cursor_seek(&c, c.size - WORD -
					words_of(type, PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU));
	uint64_t id = cursor_le64(&c);
	union map_value *index = map_find(&events->by_id, id);
	if (index)
		*ret = (unsigned)index->number;
	else if (is_sample && id && events->by_id.count)
		return error_create(ERROR_CORRUPT, "a sample is of an unknown event, %lu", id);
	return NULL;
}

static void read_task_and_time(struct cursor *c, uint64_t type, struct event *event)
{
	if (type & PERF_SAMPLE_TID) {
		event->pid = (int32_t)cursor_le32(c);
		event->tid = (int32_t)cursor_le32(c);
	}
	if (type & PERF_SAMPLE_TIME)
		event->time = cursor_le64(c);
}

static void read_counters(struct cursor *c, uint64_t format, struct recorded_sample *sample)
{
	uint64_t count = format & PERF_FORMAT_GROUP ? cursor_le64(c) : 1;
	cursor_take(c, words_of(format,
				PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
	sample->counter_size = WORD + words_of(format, PERF_FORMAT_ID | PERF_FORMAT_LOST);
	struct cursor counters = take_array(c, count, sample->counter_size);
	if ((format & PERF_FORMAT_GROUP) && (format & PERF_FORMAT_ID))
		sample->counters = counters;
}

// The chain of a deferred sample ends in a marker and a cookie, which is no address.
static void take_cookie(const struct perf_event_attr *attr, struct recorded_sample *sample)
{
	uint64_t flags, tail[2];
	memcpy(&flags, (const char *)attr + offsetof(struct perf_event_attr, read_format) + WORD,
	       sizeof(flags));
	if (!(flags >> FLAG_DEFER_CALLCHAIN & 1) || sample->chain.size < sizeof(tail))
		return;
	memcpy(tail, sample->chain.data + sample->chain.size - sizeof(tail), sizeof(tail));
	if (tail[0] != CONTEXT_USER_DEFERRED)
		return;
	sample->chain.size -= sizeof(tail);
	sample->is_deferred = sample->lacks_user_part = true;
	sample->cookie = tail[1];
}

static void skip_branches(struct cursor *c, uint64_t type)
{
	uint64_t count = cursor_le64(c);
	cursor_take(c, words_of(type, PERF_SAMPLE_BRANCH_HW_INDEX));
	take_array(c, count, sizeof(struct perf_branch_entry) + words_of(type, BRANCH_COUNTERS));
}

static void read_user_state(struct cursor *c, uint64_t mask, struct recorded_sample *sample)
{
	uint64_t abi = cursor_le64(c);
	sample_set_registers(sample, abi, mask, cursor_slice(c, abi ? words_of(mask, mask) : 0));
	sample->stack = cursor_slice(c, cursor_le64(c));
	uint64_t filled = sample->stack.size ? cursor_le64(c) : 0;
	c->overrun |= filled > sample->stack.size;
	sample->stack_is_capped = filled && filled == sample->stack.size;
	sample->stack.size = MIN(filled, sample->stack.size);
}

static void read_sample(struct cursor *c, const struct perf_event_attr *attr, struct event *event,
			struct perf_sample_layout *layout)
{
	struct recorded_sample *sample = &event->sample;
	uint64_t type = attr->sample_type;
	event->kind = EVENT_SAMPLE;
	cursor_take(c, words_of(type, PERF_SAMPLE_IDENTIFIER));
	sample->ip = type & PERF_SAMPLE_IP ? cursor_le64(c) : 0;
	read_task_and_time(c, type, event);
	cursor_take(c, words_of(type, PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID));
	if (type & PERF_SAMPLE_CPU)
		event->cpu = (int32_t)cursor_le64(c);
	sample->taken.period = type & PERF_SAMPLE_PERIOD ? cursor_le64(c)
			       : attr->freq		 ? 0
							 : attr->sample_period;
	if (type & PERF_SAMPLE_READ)
		read_counters(c, attr->read_format, sample);
	layout->chain = c->pos;
	if (type & PERF_SAMPLE_CALLCHAIN)
		sample->chain = take_array(c, cursor_le64(c), WORD);
	layout->after_chain = c->pos;
	layout->has_stack = perf_attr_copies_stacks(attr);
	if (!layout->has_stack) {
		sample->lacks_user_part =
			!(type & PERF_SAMPLE_CALLCHAIN) || attr->exclude_callchain_user;
		take_cookie(attr, sample);
		return;
	}
	if (type & PERF_SAMPLE_RAW)
		cursor_take(c, cursor_le32(c));
	if (type & PERF_SAMPLE_BRANCH_STACK)
		skip_branches(c, attr->branch_sample_type);
	layout->registers = c->pos;
	read_user_state(c, attr->sample_regs_user, sample);
	layout->after_stack = c->pos;
}

static void put_hex(struct cursor bytes, size_t size, char *out)
{
	for (size_t i = 0; i < size && cursor_left(&bytes); i++)
		snprintf(out + 2 * i, 3, "%02x", cursor_u8(&bytes));
}

static void read_mapping(struct cursor *c, struct perf_event_header header, struct event *event)
{
	struct mapped_code *mapping = &event->mapping;
	bool is_code = !(header.misc & PERF_RECORD_MISC_MMAP_DATA);
	read_task_and_time(c, PERF_SAMPLE_TID, event);
	mapping->start = cursor_le64(c);
	mapping->end = mapping->start + cursor_le64(c);
	mapping->offset = cursor_le64(c);
	if (header.type == PERF_RECORD_MMAP2) {
		if (header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
			uint8_t size = (uint8_t)cursor_le32(c);
			put_hex(cursor_slice(c, PERF_BUILD_ID_SIZE), size, mapping->build_id);
		} else {
			uint32_t major = cursor_le32(c), minor = cursor_le32(c);
			mapping->device = makedev(major, minor);
			mapping->inode = cursor_le64(c);
			mapping->generation = cursor_le64(c);
		}
		cursor_take(c, WORD); // the protection and the flags
	}
	mapping->path = cursor_string(c);
	event->kind = streq(mapping->path, "[stack]") ? EVENT_STACK_MAP
		      : is_code			      ? EVENT_MAP
						      : EVENT_NONE;
}

static void read_side_record(struct cursor *c, struct perf_event_header header, struct event *event)
{
	switch (header.type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		read_mapping(c, header, event);
		break;
	case PERF_RECORD_COMM:
		event->kind = header.misc & PERF_RECORD_MISC_COMM_EXEC ? EVENT_EXEC : EVENT_NAME;
		read_task_and_time(c, PERF_SAMPLE_TID, event);
		event->name = cursor_string(c);
		break;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		event->kind = header.type == PERF_RECORD_FORK ? EVENT_FORK : EVENT_EXIT;
		event->pid = (int32_t)cursor_le32(c);
		event->parent.pid = (int32_t)cursor_le32(c);
		event->tid = (int32_t)cursor_le32(c);
		event->parent.tid = (int32_t)cursor_le32(c);
		event->parent.shares_nothing = header.misc & PERF_RECORD_MISC_FORK_EXEC;
		break;
	case RECORD_CALLCHAIN_DEFERRED:
		event->kind = EVENT_DEFERRED_CHAIN;
		event->deferred.cookie = cursor_le64(c);
		event->deferred.chain = take_array(c, cursor_le64(c), WORD);
		break;
	case PERF_RECORD_LOST:
		event->kind = EVENT_LOST;
		cursor_take(c, WORD);
		event->lost = cursor_le64(c);
		break;
	default:
		break;
	}
}

static void read_trailer(struct cursor c, const struct perf_event_attr *attr, struct event *event)
{
	// Other records name their task themselves, and it need not be the one that wrote them.
	uint64_t wanted =
		attr->sample_type &
		(PERF_SAMPLE_TIME | (event->kind == EVENT_DEFERRED_CHAIN ? PERF_SAMPLE_TID : 0));
	size_t from_end =
		words_of(attr->sample_type, wanted | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
						    PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER);
	if (!attr->sample_id_all || from_end > cursor_left(&c))
		return;
	cursor_seek(&c, c.size - from_end);
	read_task_and_time(&c, wanted, event);
}

struct error *perf_record_decode(const struct perf_events *events, struct cursor record,
				 struct event *event, struct perf_sample_layout *layout)
{
	struct cursor *c = &record;
	struct perf_event_header header = {.type = cursor_le32(c)};
	header.misc = cursor_le16(c);
	cursor_le16(c);
	memset(event, 0, sizeof(*event));
	event->cpu = -1;
	*layout = (struct perf_sample_layout){0};
	unsigned index;
	if (header.type == PERF_RECORD_SAMPLE) {
		TRY(find_event(events, record, true, &index));
		read_sample(c, &events->attrs.items[index], event, layout);
		event->sample.taken.source = index;
		event->sample.ip_is_kernel =
			(header.misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER;
		// Without times in the other records, there is no order but the stream's.
		event->time = events->attrs.items[index].sample_id_all ? event->time : 0;
	} else {
		read_side_record(c, header, event);
		if (event->kind != EVENT_NONE &&
		    succeeded(find_event(events, record, false, &index)))
			read_trailer(record, &events->attrs.items[index], event);
	}
	if (c->overrun)
		return error_create(ERROR_CORRUPT, "a record of type %u does not hold its fields",
				    header.type);
	return NULL;
}

void perf_build_id_decode(struct cursor record, struct mapped_code *ret)
{
	enum { MISC_HAS_SIZE = 1 << 15 };
	*ret = (struct mapped_code){0};
	cursor_le32(&record);
	bool has_size = cursor_le16(&record) & MISC_HAS_SIZE;
	cursor_take(&record, sizeof(uint16_t) + sizeof(pid_t));
	struct cursor bytes = cursor_slice(&record, PERF_BUILD_ID_SIZE);
	uint8_t size = (uint8_t)cursor_le32(&record);
	put_hex(bytes, has_size ? size : PERF_BUILD_ID_SIZE, ret->build_id);
	ret->path = cursor_string(&record);
}
