// profile/formats/pprof_read.c: any tool's pprof file. Its tables may lie in any order, so each has
// a pass.
#include "base/cursor.h"
#include "base/notice.h"
#include "profile/formats/pprof.h"
#include "profile/formats/readers.h"
#include "profile/labels.h"
#include "profile/weight.h"

enum { WIRE_VARINT = 0, WIRE_64 = 1, WIRE_BYTES = 2, WIRE_32 = 5 };
enum {
	FIELD_SAMPLES = 2,
	FIELD_MAPPINGS = 3,
	FIELD_LOCATIONS = 4,
	FIELD_FUNCTIONS = 5,
	FIELD_STRINGS = 6,
	FIELD_TIMES = 1003,
};

struct decoded_location {
	uint32_t first, count;	// its frames in decoder.frames, innermost first
	const char *incomplete; // the reason, if it only says that a stack is incomplete
	bool is_folded_root;
};

struct decoder {
	struct profile *profile;
	struct cursor file;
	struct arena arena;
	struct buffer header_fields; // all that is not in the tables below
	VEC(const char *) strings;
	struct map mappings, functions, locations; // by id
	struct id_vec frames, stack;
	VEC(struct label) other_labels; // of the sample at hand
	// For each sample of the file. Its first value is the weight that the times are parts of.
	VEC(struct moved_stack) samples;
	struct timeline times; // by the index of the sample
	uint64_t start_ns;
	size_t column, columns, negative;
	bool bad_string; // an index was out of range
};

static void decoder_drop(struct decoder *decoder)
{
	arena_drop(&decoder->arena);
	buffer_drop(&decoder->header_fields);
	vec_drop(&decoder->strings);
	map_drop(&decoder->mappings);
	map_drop(&decoder->functions);
	map_drop(&decoder->locations);
	vec_drop(&decoder->frames);
	vec_drop(&decoder->stack);
	vec_drop(&decoder->other_labels);
	vec_drop(&decoder->samples);
	timeline_drop(&decoder->times);
}

static void message_drop(void *message)
{
	protobuf_c_message_free_unpacked(*(ProtobufCMessage **)message, NULL);
}

static struct error *damaged(const char *what, uint64_t number)
{
	return error_create(ERROR_CORRUPT, "pprof: %s %lu", what, number);
}

// Steps over one field of the outer message. *body is its content, if it has a length.
static struct error *next_field(struct cursor *file, uint64_t *number, struct cursor *body)
{
	size_t start = file->pos;
	uint64_t key = cursor_uleb(file), wire = key & 7;
	*number = key >> 3;
	*body = (struct cursor){0};
	if (wire == WIRE_BYTES)
		*body = cursor_slice(file, cursor_uleb(file));
	else if (wire == WIRE_VARINT)
		cursor_uleb(file);
	else if (wire == WIRE_64 || wire == WIRE_32)
		cursor_take(file, wire == WIRE_64 ? 8 : 4);
	else
		*number = 0;
	TRY(cursor_error(file, "pprof"));
	if (!*number || (*number <= FIELD_STRINGS && wire != WIRE_BYTES))
		return damaged("there is no valid field at offset", start);
	return NULL;
}

static struct error *read_strings_and_header(struct decoder *decoder)
{
	for (struct cursor file = decoder->file, body; cursor_left(&file);) {
		size_t start = file.pos;
		uint64_t number;
		TRY(next_field(&file, &number, &body));
		if (number == FIELD_STRINGS)
			vec_push(
				&decoder->strings,
				arena_strndup(&decoder->arena, (const char *)body.data, body.size));
		else if (number < FIELD_SAMPLES ||
			 (number > FIELD_STRINGS && number != FIELD_TIMES))
			buffer_append(&decoder->header_fields, file.data + start, file.pos - start);
	}
	if (!decoder->strings.count || *decoder->strings.items[0])
		return error_create(ERROR_CORRUPT, "pprof: it has no table of strings");
	return NULL;
}

static const char *string_at(struct decoder *decoder, uint64_t index)
{
	decoder->bad_string |= index >= decoder->strings.count;
	return index < decoder->strings.count ? decoder->strings.items[index] : "";
}

typedef struct error *entry_reader(struct decoder *decoder, const void *entry);

static struct error *read_table(struct decoder *decoder, uint64_t field,
				const ProtobufCMessageDescriptor *type, entry_reader *read_entry)
{
	for (struct cursor file = decoder->file, body; cursor_left(&file);) {
		size_t start = file.pos;
		uint64_t number;
		TRY(next_field(&file, &number, &body));
		if (number != field)
			continue;
		AUTO(message)
		void *entry = protobuf_c_message_unpack(type, NULL, body.size, body.data);
		if (!entry)
			return damaged("there is a damaged entry at offset", start);
		TRY(read_entry(decoder, entry));
		if (decoder->bad_string)
			return damaged("there is a string index out of range at offset", start);
	}
	return NULL;
}

static struct error *read_mapping(struct decoder *decoder, const void *entry)
{
	const Pprof__Mapping *mapping = entry;
	struct frame *frame = ARENA_NEW(&decoder->arena, struct frame);
	const char *file = string_at(decoder, mapping->file);
	frame->kind = streq(file, PPROF_SCRIPT_MAPPING) ? FRAME_SCRIPT
		      : streq(file, PPROF_JIT_MAPPING)	? FRAME_JIT
		      : starts_with(file, "[kernel") || starts_with(path_basename(file), "vmlinux")
			      ? FRAME_KERNEL
			      : FRAME_NATIVE;
	frame->module = frame->kind >= FRAME_SCRIPT ? "" : file;
	frame->build_id = string_at(decoder, mapping->build_id);
	frame->address = mapping->start - mapping->offset; // what to take off each address
	map_slot(&decoder->mappings, mapping->id, NULL)->pointer = frame;
	return NULL;
}

static struct error *read_function(struct decoder *decoder, const void *entry)
{
	const Pprof__Function *function = entry;
	struct frame *frame = ARENA_NEW(&decoder->arena, struct frame);
	frame->name = string_at(decoder, function->name ?: function->system_name);
	frame->file = string_at(decoder, function->file);
	frame->first_line = function->first_line <= UINT32_MAX ? function->first_line : 0;
	frame->role = function->role < FRAME_ROLES ? function->role : ROLE_ORDINARY;
	frame->alias = string_at(decoder, function->alias);
	frame->signature = string_at(decoder, function->signature);
	frame->wait_cause = string_at(decoder, function->wait_cause);
	map_slot(&decoder->functions, function->id, NULL)->pointer = frame;
	return NULL;
}

static void push_frame(struct decoder *decoder, const struct frame *frame,
		       struct decoded_location *location)
{
	vec_push(&decoder->frames, profile_frame(decoder->profile, frame));
	location->count++;
}

static struct error *read_lines(struct decoder *decoder, const Pprof__Location *stored,
				struct frame frame, struct decoded_location *location)
{
	enum frame_kind outermost = frame.kind;
	for (size_t i = 0; i < stored->n_lines; i++) {
		const Pprof__Line *line = stored->lines[i];
		const struct frame *function = map_pointer(&decoder->functions, line->function);
		if (!function)
			return damaged("there is no function", line->function);
		frame.name = function->name;
		frame.file = function->file;
		frame.first_line = function->first_line;
		frame.role = function->role;
		frame.alias = function->alias;
		frame.signature = function->signature;
		frame.wait_cause = function->wait_cause;
		frame.line = line->line <= UINT32_MAX ? line->line : 0;
		frame.kind = i + 1 < stored->n_lines ? FRAME_INLINED : outermost;
		push_frame(decoder, &frame, location);
	}
	struct text_slice reason = {frame.name, strlen(frame.name)};
	if (stored->kind == PPROF__KIND__KIND_UNSAID &&
	    slice_take_prefix(&reason, INCOMPLETE_PREFIX) && slice_take_suffix(&reason, "]"))
		location->incomplete = arena_strndup(&decoder->arena, reason.text, reason.size);
	return NULL;
}

static struct error *read_location(struct decoder *decoder, const void *entry)
{
	const Pprof__Location *stored = entry;
	const struct frame *mapping = map_pointer(&decoder->mappings, stored->mapping);
	struct frame frame = mapping ? *mapping : (struct frame){.module = ""};
	frame.address = stored->address ? stored->address - frame.address : 0;
	if (stored->kind >= PPROF__KIND__KIND_NATIVE && stored->kind <= PPROF__KIND__KIND_JIT)
		frame.kind = stored->kind - PPROF__KIND__KIND_NATIVE;

	struct decoded_location *location = ARENA_NEW(&decoder->arena, struct decoded_location);
	location->first = (uint32_t)decoder->frames.count;
	location->is_folded_root = stored->kind == PPROF__KIND__KIND_ROOT;
	map_slot(&decoder->locations, stored->id, NULL)->pointer = location;
	if (stored->n_lines)
		return read_lines(decoder, stored, frame, location);
	frame.name = arena_printf(&decoder->arena, "%s%s%#lx", path_basename(frame.module),
				  *frame.module ? "+" : "", frame.address);
	push_frame(decoder, &frame, location);
	return NULL;
}

static enum thread_state state_named(const char *name)
{
	for (int state = 0; thread_state_names[state]; state++)
		if (streq(name, thread_state_names[state]))
			return state;
	return STATE_ON_CPU;
}

static struct labels read_labels(struct decoder *decoder, const Pprof__Sample *sample)
{
	struct labels labels = {0};
	decoder->other_labels.count = 0;
	for (size_t i = 0; i < sample->n_labels; i++) {
		const char *key = string_at(decoder, sample->labels[i]->key);
		const char *text = string_at(decoder, sample->labels[i]->text);
		uint64_t number = sample->labels[i]->number;
		slice_to_count((struct text_slice){text, strlen(text)}, &number);
		if (streq(key, "comm"))
			labels.comm = text;
		else if (streq(key, "thread") || streq(key, "thread name") ||
			 streq(key, "thread_name"))
			labels.thread = text;
		else if (streq(key, "cgroup"))
			labels.cgroup = text;
		else if (streq(key, "incomplete"))
			labels.incomplete = text;
		else if (streq(key, "state"))
			labels.state = state_named(text);
		else if (streq(key, "pid"))
			labels.pid = (uint32_t)number;
		else if (streq(key, "tid") || streq(key, "thread id") || streq(key, "thread_id"))
			labels.tid = (uint32_t)number;
		else if (*key)
			vec_push(&decoder->other_labels, (struct label){key, text});
	}
	labels.others = decoder->other_labels.items;
	labels.other_count = decoder->other_labels.count;
	return labels;
}

static struct error *push_location(struct decoder *decoder, uint64_t id, bool replaced,
				   struct labels *labels)
{
	const struct decoded_location *location = map_pointer(&decoder->locations, id);
	if (!location)
		return damaged("there is no location", id);
	if (location->incomplete)
		labels->incomplete = location->incomplete;
	labels->comm_may_be_frame |= location->is_folded_root && labels->comm && *labels->comm;
	if (location->incomplete || location->is_folded_root)
		return NULL;
	if (location->count > PPROF_MAX_LOCATION_FRAMES)
		return error_create(ERROR_FAILED, "a location is over the limit of %d frames",
				    PPROF_MAX_LOCATION_FRAMES);
	if (decoder->stack.count + location->count > READ_MAX_PATHS)
		return error_create(ERROR_FAILED, "a stack is over the limit of %d frames",
				    READ_MAX_PATHS);
	for (uint32_t i = 0; i < location->count; i++) {
		uint32_t frame = decoder->frames.items[location->first + i];
		if (replaced) {
			struct frame hidden = *profile_frame_at(decoder->profile, frame);
			hidden.replaced = true;
			frame = profile_frame(decoder->profile, &hidden);
		}
		vec_push(&decoder->stack, frame);
	}
	return NULL;
}

static struct error *read_sample(struct decoder *decoder, const void *entry)
{
	const Pprof__Sample *sample = entry;
	if (sample->n_values != decoder->columns)
		return damaged("a sample has the wrong number of values:", sample->n_values);
	int64_t weight = sample->values[decoder->column];
	decoder->negative += weight < 0;
	struct moved_stack *moved = vec_push(&decoder->samples, (struct moved_stack){0});
	if (weight <= 0)
		return NULL;

	struct labels labels = read_labels(decoder, sample);
	decoder->stack.count = 0;
	for (size_t i = 0, next = 0; i <= sample->n_locations; i++) {
		for (; next + 1 < sample->n_replaced && sample->replaced[next] == i; next += 2)
			TRY(push_location(decoder, sample->replaced[next + 1], true, &labels));
		if (i < sample->n_locations)
			TRY(push_location(decoder, sample->locations[i], false, &labels));
	}
	struct profile *profile = decoder->profile;
	*moved = (struct moved_stack){
		.stack = profile_stack(profile, profile_labels(profile, &labels),
				       decoder->stack.items, decoder->stack.count),
		.old_weight = (uint64_t)sample->values[0],
		.new_weight = (uint64_t)weight};
	profile_add(profile, moved->stack, moved->new_weight);
	if (profile->paths.count > READ_MAX_PATHS)
		return error_create(ERROR_FAILED, "its call tree is over the limit of %d nodes",
				    READ_MAX_PATHS);
	return NULL;
}

static struct error *read_times(struct decoder *decoder, const void *entry)
{
	const Pprof__Times *times = entry;
	if (times->n_samples != times->n_ticks ||
	    (times->n_weights && times->n_weights != times->n_ticks))
		return damaged("its times do not fit their samples, of which there are",
			       times->n_samples);
	if (!decoder->times.samples.count)
		decoder->times.tick_ns =
			MAX(MIN(times->tick_ns, NS_PER_SECOND << 16), TIMELINE_FINEST_TICK_NS);
	uint64_t time_ns = decoder->start_ns + (uint64_t)times->first_ns;
	for (size_t i = 0; i < times->n_ticks; i++) {
		if (times->samples[i] >= decoder->samples.count)
			return damaged("there is a time for a sample that is not there:",
				       times->samples[i]);
		time_ns += times->ticks[i] * times->tick_ns;
		timeline_add(&decoder->times, (int64_t)time_ns, times->samples[i],
			     times->n_weights ? times->weights[i] : 1);
	}
	return NULL;
}

static size_t find_column(struct decoder *decoder, const Pprof__Profile *header, const char *type)
{
	size_t i = 0;
	while (i < header->n_sample_types &&
	       !streq(string_at(decoder, header->sample_types[i]->type), type))
		i++;
	return i;
}

// A CPU profile is read as its samples, like one of our own.
static struct error *choose_column(struct decoder *decoder, const Pprof__Profile *header,
				   const char *wanted)
{
	size_t count = decoder->columns = header->n_sample_types;
	if (!count)
		return error_create(ERROR_CORRUPT, "pprof: it has no sample types");
	decoder->column =
		find_column(decoder, header, wanted ?: string_at(decoder, header->default_type));
	if (wanted && decoder->column == count) {
		AUTO(buffer) struct buffer known = {0};
		for (size_t i = 0; i < count; i++)
			buffer_printf(&known, "%s%s", i ? ", " : "",
				      string_at(decoder, header->sample_types[i]->type));
		return error_create(ERROR_NOT_FOUND, "it has no sample type '%s', only %s", wanted,
				    known.data);
	}
	decoder->column = MIN(decoder->column, count - 1);
	size_t samples = find_column(decoder, header, "samples");
	if (!wanted && samples < count && decoder->column == find_column(decoder, header, "cpu"))
		decoder->column = samples;
	return NULL;
}

static void describe(struct decoder *decoder, const Pprof__Profile *header)
{
	struct profile *profile = decoder->profile;
	const char *type = string_at(decoder, header->sample_types[decoder->column]->type);
	const char *unit = string_at(decoder, header->sample_types[decoder->column]->unit);
	if (header->period_type &&
	    streq(string_at(decoder, header->period_type->unit), "nanoseconds"))
		profile->period_ns = header->period;
	profile->start_ns = MIN(header->start_ns, TIMELINE_MAX_TIME_NS);
	profile->duration_ns = MIN(header->duration_ns, TIMELINE_MAX_TIME_NS);
	profile->lost = header->lost;
	if (header->version && header->n_comments)
		profile->title = profile_string(profile, string_at(decoder, header->comments[0]));
	for (profile->kind = PROFILE_CPU; profile->kind < PROFILE_OTHER; profile->kind++) {
		struct measure own = profile_measure(profile);
		if (streq(own.type, type) && streq(own.unit, unit) &&
		    (profile->kind != PROFILE_CPU || profile->period_ns))
			return;
	}
	if (!streq(type, "samples") || !streq(unit, "count"))
		profile_set_types(profile, &(struct value_type){type, unit}, 1);
}

struct error *pprof_read(const void *data, size_t size, const char *sample_type,
			 struct profile *profile)
{
	AUTO(decoder) struct decoder decoder = {profile, cursor_over(data, size)};
	TRY(read_strings_and_header(&decoder));
	AUTO(message)
	Pprof__Profile *header =
		pprof__profile__unpack(NULL, decoder.header_fields.size,
				       (const uint8_t *)buffer_text(&decoder.header_fields));
	if (!header)
		return error_create(ERROR_CORRUPT, "pprof: its header is damaged");
	if (header->version > PPROF_VERSION)
		return error_create(
			ERROR_UNSUPPORTED,
			"it is in format %u, which needs a newer truestack than this one",
			header->version);
	decoder.start_ns = header->start_ns;
	TRY(choose_column(&decoder, header, sample_type));
	TRY(read_table(&decoder, FIELD_MAPPINGS, &pprof__mapping__descriptor, read_mapping));
	TRY(read_table(&decoder, FIELD_FUNCTIONS, &pprof__function__descriptor, read_function));
	TRY(read_table(&decoder, FIELD_LOCATIONS, &pprof__location__descriptor, read_location));
	TRY(read_table(&decoder, FIELD_SAMPLES, &pprof__sample__descriptor, read_sample));
	if (header->version)
		TRY(read_table(&decoder, FIELD_TIMES, &pprof__times__descriptor, read_times));
	timeline_add_moved(&profile->timeline, &decoder.times, decoder.samples.items);
	describe(&decoder, header);
	if (decoder.negative)
		notice(NOTICE_WARNING,
		       "%zu samples with negative values are left out; to compare profiles, use "
		       "--base",
		       decoder.negative);
	return NULL;
}
