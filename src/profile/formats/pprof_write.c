#include "base/text.h"
#include "base/util.h"
#include "profile/formats/pprof.h"
#include "profile/formats/writers.h"
#include "profile/labels.h"
#include "profile/weight.h"

#include <zlib.h>

enum { CHUNK = 32 * 1024, COMPRESSION = 4, GZIP_WINDOW = 16 + MAX_WBITS, LABEL_FIELDS = 7 };
enum { TIMES_IN_PIECE = 1 << 16 };

struct mapping_key {
	uint32_t file, build_id;
};

// A location is a frame with those inlined into it. This is the one in which a path ends.
struct path_end {
	uint32_t chain;	 // in encoder.chains
	uint32_t caller; // the path before the location
	uint32_t length; // of the chain
};

struct encoder {
	const struct profile *profile;
	FILE *out;
	z_stream gzip;
	struct buffer packed, text;

	// An id in the file is the id here plus one.
	struct interner strings, functions, mappings;
	VEC(uint64_t) mapping_limits;
	struct pairs chains; // (the chain outside it, a frame)
	struct path_end *path_ends;
	uint32_t *chain_locations; // 0 until it is written
	struct map marker_locations;
	uint32_t location_count;
	VEC(uint64_t) locations, replaced;
};

static void encoder_drop(struct encoder *encoder)
{
	deflateEnd(&encoder->gzip);
	buffer_drop(&encoder->packed);
	buffer_drop(&encoder->text);
	interner_drop(&encoder->strings);
	interner_drop(&encoder->functions);
	interner_drop(&encoder->mappings);
	vec_drop(&encoder->mapping_limits);
	pairs_drop(&encoder->chains);
	free(encoder->path_ends);
	free(encoder->chain_locations);
	map_drop(&encoder->marker_locations);
	vec_drop(&encoder->locations);
	vec_drop(&encoder->replaced);
}

static void compress_packed(struct encoder *encoder, int flush)
{
	z_stream *gzip = &encoder->gzip;
	gzip->next_in = (Bytef *)encoder->packed.data;
	gzip->avail_in = (uInt)encoder->packed.size;
	do {
		Bytef chunk[CHUNK];
		gzip->next_out = chunk;
		gzip->avail_out = sizeof(chunk);
		deflate(gzip, flush);
		fwrite(chunk, 1, sizeof(chunk) - gzip->avail_out, encoder->out);
	} while (!gzip->avail_out);
	buffer_truncate(&encoder->packed, 0);
}

static void emit(struct encoder *encoder, const Pprof__Profile *piece)
{
	pprof__profile__pack(
		piece, buffer_extend(&encoder->packed, pprof__profile__get_packed_size(piece)));
	if (encoder->packed.size >= CHUNK)
		compress_packed(encoder, Z_NO_FLUSH);
}

#define EMIT(encoder, field, value)                           \
	do {                                                  \
		Pprof__Profile piece_ = PPROF__PROFILE__INIT; \
		__typeof__(value) value_ = (value);           \
		piece_.n_##field = 1;                         \
		piece_.field = &value_;                       \
		emit(encoder, &piece_);                       \
	} while (0)

// Strings are made printable: strict readers refuse invalid UTF-8, and others print what they read.
static uint32_t string_index(struct encoder *encoder, const char *text)
{
	buffer_truncate(&encoder->text, 0);
	text_put_printable(&encoder->text, text, strlen(text));
	return intern(&encoder->strings, buffer_text(&encoder->text), encoder->text.size);
}

static uint32_t function_id(struct encoder *encoder, const struct frame *frame)
{
	uint32_t key[] = {string_index(encoder, frame->name),
			  string_index(encoder, frame->file),
			  frame->first_line,
			  frame->role,
			  string_index(encoder, frame->alias ?: ""),
			  string_index(encoder, frame->signature ?: ""),
			  string_index(encoder, frame->wait_cause ?: "")};
	size_t known = encoder->functions.values.count;
	uint32_t id = intern(&encoder->functions, key, sizeof(key)) + 1;
	if (id > known) {
		// With a system_name, pprof would "simplify" a name such as <module> to nothing.
		Pprof__Function function = PPROF__FUNCTION__INIT;
		function.id = id;
		function.name = key[0];
		function.file = key[1];
		function.first_line = key[2];
		function.role = key[3];
		function.alias = key[4];
		function.signature = key[5];
		function.wait_cause = key[6];
		EMIT(encoder, functions, &function);
	}
	return id;
}

static uint32_t mapping_id(struct encoder *encoder, const struct frame *frame)
{
	const char *file = *frame->module		 ? frame->module
			   : frame->kind == FRAME_SCRIPT ? PPROF_SCRIPT_MAPPING
			   : frame->kind == FRAME_JIT	 ? PPROF_JIT_MAPPING
							 : "";
	if (!*file && !*frame->build_id)
		return 0;
	struct mapping_key key = {string_index(encoder, file),
				  string_index(encoder, frame->build_id)};
	uint32_t index = intern(&encoder->mappings, &key, sizeof(key));
	if (index == encoder->mapping_limits.count)
		vec_push(&encoder->mapping_limits, 0);
	uint64_t *limit = &encoder->mapping_limits.items[index];
	*limit = MAX(*limit, add_weights(frame->address, 1));
	return index + 1;
}

// frames[0] is the innermost.
static uint32_t emit_location(struct encoder *encoder, const struct frame *frames, size_t count,
			      Pprof__Kind kind)
{
	AUTO(heap) Pprof__Line *lines = xcalloc(count, sizeof(Pprof__Line));
	AUTO(heap) Pprof__Line **pointers = xcalloc(count, sizeof(void *));
	for (size_t i = 0; i < count; i++) {
		pprof__line__init(&lines[i]);
		lines[i].function = function_id(encoder, &frames[i]);
		lines[i].line = frames[i].line;
		pointers[i] = &lines[i];
	}
	Pprof__Location location = PPROF__LOCATION__INIT;
	location.id = ++encoder->location_count;
	location.mapping = mapping_id(encoder, &frames[count - 1]);
	location.address = frames->address;
	location.n_lines = count;
	location.lines = pointers;
	location.kind = kind;
	EMIT(encoder, locations, &location);
	return encoder->location_count;
}

static uint32_t chain_location(struct encoder *encoder, uint32_t chain)
{
	if (!encoder->chain_locations[chain]) {
		AUTO(vec) VEC(struct frame) frames = {0};
		uint32_t link = chain;
		do {
			struct pair pair = encoder->chains.items[link];
			vec_push(&frames, *profile_frame_at(encoder->profile, pair.second));
			link = pair.first;
		} while (link != PAIR_NONE);
		encoder->chain_locations[chain] =
			emit_location(encoder, frames.items, frames.count,
				      PPROF__KIND__KIND_NATIVE + vec_last(&frames)->kind);
	}
	return encoder->chain_locations[chain];
}

// A root that stands for a label, so that every tool shows it.
static void push_marker(struct encoder *encoder, const char *name, Pprof__Kind kind)
{
	uint64_t key = (uint64_t)string_index(encoder, name) << 8 | kind;
	union map_value *location = map_slot(&encoder->marker_locations, key, NULL);
	struct frame frame = {.name = name, .file = "", .module = "", .build_id = ""};
	if (!location->number)
		location->number = emit_location(encoder, &frame, 1, kind);
	vec_push(&encoder->locations, location->number);
}

static bool shares_location(const struct frame *frame, const struct frame *caller)
{
	return frame->kind == FRAME_INLINED && caller->kind <= FRAME_KERNEL &&
	       frame->address == caller->address && frame->module == caller->module &&
	       frame->build_id == caller->build_id && frame->replaced == caller->replaced;
}

static void find_path_ends(struct encoder *encoder)
{
	const struct profile *profile = encoder->profile;
	const struct pair *paths = profile->paths.items;
	struct path_end *ends = xcalloc(profile->paths.count, sizeof(*ends));
	for (size_t i = 0; i < profile->paths.count; i++) {
		uint32_t caller = paths[i].first;
		struct path_end outer = {PAIR_NONE, caller};
		if (caller != PROFILE_ROOT && ends[caller].length < PPROF_MAX_LOCATION_FRAMES &&
		    shares_location(profile_frame_at(profile, paths[i].second),
				    profile_frame_at(profile, paths[caller].second)))
			outer = ends[caller];
		ends[i].chain = pairs_intern(&encoder->chains, outer.chain, paths[i].second);
		ends[i].caller = outer.caller;
		ends[i].length = outer.length + 1;
	}
	encoder->path_ends = ends;
	encoder->chain_locations = xcalloc(encoder->chains.count, sizeof(uint32_t));
}

static void gather_locations(struct encoder *encoder, uint32_t path, const struct labels *labels)
{
	const struct profile *profile = encoder->profile;
	encoder->locations.count = encoder->replaced.count = 0;
	for (; path != PROFILE_ROOT; path = encoder->path_ends[path].caller) {
		uint32_t chain = encoder->path_ends[path].chain;
		uint32_t location = chain_location(encoder, chain);
		if (profile_frame_at(profile, encoder->chains.items[chain].second)->replaced) {
			vec_push(&encoder->replaced, encoder->locations.count);
			vec_push(&encoder->replaced, location);
		} else {
			vec_push(&encoder->locations, location);
		}
	}
	if (*labels->incomplete) {
		AUTO(heap) char *name = xasprintf(INCOMPLETE_PREFIX "%s]", labels->incomplete);
		push_marker(encoder, name, PPROF__KIND__KIND_UNSAID);
	}
	if (labels->comm_may_be_frame)
		push_marker(encoder, labels->comm, PPROF__KIND__KIND_ROOT);
}

static void add_label(struct encoder *encoder, Pprof__Sample *sample, const char *key,
		      const char *text, uint32_t number)
{
	if (!*text && !number)
		return;
	Pprof__Label *label = sample->labels[sample->n_labels++];
	pprof__label__init(label);
	label->key = string_index(encoder, key);
	label->text = string_index(encoder, text);
	label->number = number;
}

static bool has_cpu_time(const struct profile *profile)
{
	return profile->kind == PROFILE_CPU && profile->period_ns;
}

static void emit_sample(struct encoder *encoder, const struct profile_entry *entry)
{
	const struct profile *profile = encoder->profile;
	const struct labels *labels = profile_labels_at(profile, entry->labels);
	gather_locations(encoder, entry->path, labels);

	int64_t values[MAX_VALUES + 1];
	size_t count = 0, max_labels = LABEL_FIELDS + labels->other_count;
	for (; count < profile->value_count; count++)
		values[count] = (int64_t)MIN(entry->values[count], INT64_MAX);
	if (__builtin_mul_overflow(entry->weight, profile->period_ns, &values[count]))
		values[count] = INT64_MAX;
	AUTO(heap) Pprof__Label *storage = xcalloc(max_labels, sizeof(Pprof__Label));
	AUTO(heap) Pprof__Label **pointers = xcalloc(max_labels, sizeof(void *));
	for (size_t i = 0; i < max_labels; i++)
		pointers[i] = &storage[i];
	Pprof__Sample sample = PPROF__SAMPLE__INIT;
	sample.n_locations = encoder->locations.count;
	sample.locations = encoder->locations.items;
	sample.n_replaced = encoder->replaced.count;
	sample.replaced = encoder->replaced.items;
	sample.n_values = count + has_cpu_time(profile);
	sample.values = values;
	sample.labels = pointers;
	add_label(encoder, &sample, "comm", labels->comm, 0);
	add_label(encoder, &sample, "pid", "", labels->pid);
	add_label(encoder, &sample, "tid", "", labels->tid);
	add_label(encoder, &sample, "thread", labels->thread, 0);
	add_label(encoder, &sample, "cgroup", labels->cgroup, 0);
	add_label(encoder, &sample, "incomplete", labels->incomplete, 0);
	if (labels->state != STATE_ON_CPU || streq(profile_measure(profile).type, "wall"))
		add_label(encoder, &sample, "state", thread_state_names[labels->state], 0);
	for (size_t i = 0; i < labels->other_count; i++)
		add_label(encoder, &sample, labels->others[i].key, labels->others[i].value, 0);
	EMIT(encoder, samples, &sample);
}

static Pprof__ValueType value_type(struct encoder *encoder, const char *type, const char *unit)
{
	Pprof__ValueType result = PPROF__VALUE_TYPE__INIT;
	result.type = string_index(encoder, type);
	result.unit = string_index(encoder, unit);
	return result;
}

static void emit_header(struct encoder *encoder, const char *title)
{
	const struct profile *profile = encoder->profile;
	struct measure measure = profile_measure(profile);
	Pprof__ValueType own = value_type(encoder, measure.type, measure.unit), period = own;
	if (has_cpu_time(profile))
		period = value_type(encoder, "cpu", "nanoseconds");
	else if (profile->period_ns)
		period = value_type(encoder, measure.type, "nanoseconds");
	else if (starts_with(measure.type, "alloc_")) // as viewers know it from Go
		period = value_type(encoder, "space", "bytes");
	Pprof__ValueType others[MAX_VALUES], *types[MAX_VALUES + 1] = {&own};
	for (size_t i = 1; i < profile->value_count; i++) {
		others[i] = value_type(encoder, profile->types[i].name, profile->types[i].unit);
		types[i] = &others[i];
	}
	types[profile->value_count] = &period;
	uint64_t comment = string_index(encoder, title ?: "");

	Pprof__Profile header = PPROF__PROFILE__INIT;
	header.n_sample_types = profile->value_count + has_cpu_time(profile);
	header.default_type = profile->value_count > 1 ? own.type : 0;
	header.sample_types = types;
	header.period_type = &period;
	header.period = profile->period_ns ?: 1;
	header.start_ns = profile->start_ns;
	header.duration_ns = profile->duration_ns;
	header.n_comments = comment != 0;
	header.comments = &comment;
	header.version = PPROF_VERSION;
	header.lost = profile->lost;
	emit(encoder, &header);
}

// Tools take the first mapping for the program.
static void put_program_first(struct encoder *encoder)
{
	vec_for_each(path, &encoder->profile->paths) {
		const struct frame *frame = profile_frame_at(encoder->profile, path->second);
		if (frame->kind == FRAME_NATIVE && *frame->module && *frame->module != '[' &&
		    !strstr(path_basename(frame->module), ".so")) {
			mapping_id(encoder, frame);
			return;
		}
	}
}

// Each says that it is fully named, or pprof would open the file and name it again.
static void emit_mappings(struct encoder *encoder)
{
	for (uint32_t i = 0; i < encoder->mapping_limits.count; i++) {
		const struct mapping_key *key = interned_data(&encoder->mappings, i);
		Pprof__Mapping mapping = PPROF__MAPPING__INIT;
		mapping.id = i + 1;
		mapping.limit = encoder->mapping_limits.items[i];
		mapping.file = key->file;
		mapping.build_id = key->build_id;
		mapping.has_functions = mapping.has_files = true;
		mapping.has_lines = mapping.has_inlined = true;
		EMIT(encoder, mappings, &mapping);
	}
}

// Each is a column of its own, which compresses best.
static void emit_some_times(struct encoder *encoder, const struct timeline *timeline,
			    const struct timed_sample *first, size_t count, const uint32_t *indexes)
{
	AUTO(heap) uint32_t *ticks = xcalloc(count, sizeof(uint32_t));
	AUTO(heap) uint32_t *samples = xcalloc(count, sizeof(uint32_t));
	AUTO(heap) uint64_t *weights = xcalloc(count, sizeof(uint64_t));
	Pprof__Times times = PPROF__TIMES__INIT;
	for (size_t i = 0; i < count; i++) {
		ticks[i] = i ? first[i].tick - first[i - 1].tick : 0;
		samples[i] = indexes[first[i].stack];
		weights[i] = first[i].weight;
		times.n_weights = weights[i] == 1 ? times.n_weights : count;
	}
	times.first_ns = timeline_time(timeline, first) - (int64_t)encoder->profile->start_ns;
	times.tick_ns = timeline->tick_ns;
	times.n_ticks = times.n_samples = count;
	times.ticks = ticks;
	times.samples = samples;
	times.weights = weights;
	EMIT(encoder, times, &times);
}

static void emit_times(struct encoder *encoder)
{
	const struct profile *profile = encoder->profile;
	AUTO(heap) uint32_t *indexes = xcalloc(profile->stacks.count, sizeof(uint32_t));
	uint32_t written = 0;
	profile_for_each_valued(entry, profile)
		indexes[entry.id] = written++;
	AUTO(timeline) struct timeline sorted = timeline_sorted(&profile->timeline);
	for (size_t at = 0; at < sorted.samples.count; at += TIMES_IN_PIECE)
		emit_some_times(encoder, &sorted, sorted.samples.items + at,
				MIN(sorted.samples.count - at, TIMES_IN_PIECE), indexes);
}

size_t pprof_encode(const struct profile *profile, const char *title, FILE *out)
{
	AUTO(encoder) struct encoder encoder = {profile, out};
	if (deflateInit2(&encoder.gzip, COMPRESSION, Z_DEFLATED, GZIP_WINDOW, MAX_MEM_LEVEL - 1,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		abort(); // out of memory, as in xmalloc()
	string_index(&encoder, "");
	emit_header(&encoder, title);
	find_path_ends(&encoder);
	put_program_first(&encoder);
	profile_for_each_valued(entry, profile)
		emit_sample(&encoder, &entry);
	emit_mappings(&encoder);
	if (profile_has_times(profile))
		emit_times(&encoder);
	vec_for_each(string, &encoder.strings.values)
		EMIT(&encoder, strings,
		     ((ProtobufCBinaryData){string->size, (uint8_t *)string->data}));
	compress_packed(&encoder, Z_FINISH);
	return encoder.gzip.total_in;
}

void pprof_write(const struct profile *profile, const struct write_options *options, FILE *out)
{
	pprof_encode(profile, options->title, out);
}
