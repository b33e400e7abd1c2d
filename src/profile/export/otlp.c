// profile/export/otlp.c: OpenTelemetry's profiles over HTTP. See otlp.proto for the version.
//
// A request has a resource for each service and container, and in that a profile for each type of
// value. All other labels are attributes of the samples.
#include "base/util.h"
#include "profile/export/otlp_tables.h"
#include "profile/export/protocol.h"
#include "profile/labels.h"
#include "profile/weight.h"

#include <sys/random.h>
#include <zlib.h>

enum { PROFILE_ID_SIZE = 16, COMPRESSION = 4, GZIP_WINDOW = 16 + MAX_WBITS };

// Our keys, and the protocol's.
static const char *const resource_keys[][2] = {
	{LABEL_SERVICE, "service.name"},     {"container", "container.name"},
	{"container_id", "container.id"},    {"pod", "k8s.pod.name"},
	{"namespace", "k8s.namespace.name"}, {"unit", "systemd.unit"},
};

struct sample_times {
	VEC(uint64_t) times_ns;
	VEC(int64_t) weights;
};

struct otlp_resource {
	const struct labels *labels; // of its first stack
	VEC(Otlp__Sample *) samples[MAX_VALUES];
};

struct otlp_encoder {
	struct otlp_tables tables;
	struct sample_times *times; // by stack
	struct interner resource_values;
	VEC(struct otlp_resource) resources;
};

static void otlp_encoder_drop(struct otlp_encoder *e)
{
	for (size_t i = 0; i < e->tables.profile->stacks.count; i++) {
		vec_drop(&e->times[i].times_ns);
		vec_drop(&e->times[i].weights);
	}
	free(e->times);
	vec_for_each(resource, &e->resources)
		for (size_t i = 0; i < MAX_VALUES; i++)
			vec_drop(&resource->samples[i]);
	vec_drop(&e->resources);
	interner_drop(&e->resource_values);
	otlp_tables_drop(&e->tables);
}

static const char *value_of(const struct labels *labels, const char *key)
{
	return labels_value(labels, key, NULL);
}

static struct otlp_resource *resource_of(struct otlp_encoder *e, const struct labels *labels)
{
	const char *values[ARRAY_SIZE(resource_keys)]; // a profile has one copy of each
	for (size_t i = 0; i < ARRAY_SIZE(values); i++)
		values[i] = value_of(labels, resource_keys[i][0]);
	uint32_t index = intern(&e->resource_values, values, sizeof(values));
	return index < e->resources.count ? &e->resources.items[index]
					  : vec_push(&e->resources, (struct otlp_resource){labels});
}

static bool is_attribute(const char *key, bool has_link)
{
	for (size_t i = 0; i < ARRAY_SIZE(resource_keys); i++)
		if (streq(key, resource_keys[i][0]))
			return false;
	return !has_link || (!streq(key, "trace_id") && !streq(key, "span_id"));
}

static void set_attributes(struct otlp_tables *t, const struct labels *labels, Otlp__Sample *sample)
{
	bool has_states = streq(profile_measure(t->profile).type, "wall") || labels->state;
	AUTO(vec) struct label_list texts = {0};
	vec_push(&texts, (struct label){"process.executable.name", labels->comm});
	vec_push(&texts, (struct label){"thread.name", labels->thread});
	vec_push(&texts, (struct label){"process.linux.cgroup", labels->cgroup});
	vec_push(&texts, (struct label){"incomplete", labels->incomplete});
	vec_push(&texts, (struct label){"state", has_states ? value_of(labels, "state") : ""});
	vec_append(&texts, labels->others, labels->other_count);

	sample->link = otlp_link(t, value_of(labels, "trace_id"), value_of(labels, "span_id"));
	AUTO(vec) VEC(int32_t) indexes = {0};
	vec_for_each(label, &texts)
		if (*label->value && is_attribute(label->key, sample->link))
			vec_push(&indexes, otlp_attribute(t, label->key, label->value, 0));
	if (labels->pid)
		vec_push(&indexes, otlp_attribute(t, "process.pid", NULL, labels->pid));
	if (labels->tid)
		vec_push(&indexes, otlp_attribute(t, "thread.id", NULL, labels->tid));
	sample->n_attributes = indexes.count;
	sample->attributes = OTLP_KEEP(t, &indexes);
}

// A time has to lie within the profile's own.
static void gather_times(struct otlp_encoder *e, const struct profile *profile)
{
	AUTO(timeline) struct timeline sorted = timeline_sorted(&profile->timeline);
	int64_t start = (int64_t)profile->start_ns,
		last = start + (int64_t)profile->duration_ns - 1;
	vec_for_each(sample, &sorted.samples) {
		struct sample_times *own = &e->times[sample->stack];
		vec_push(&own->times_ns, MAX(MIN(timeline_time(&sorted, sample), last), start));
		vec_push(&own->weights, (int64_t)sample->weight);
	}
}

static void add_samples(struct otlp_encoder *e, const struct profile_entry *entry)
{
	struct otlp_tables *t = &e->tables;
	const struct labels *labels = profile_labels_at(t->profile, entry->labels);
	const struct sample_times *times = &e->times[entry->id];
	Otlp__Sample shared = OTLP__SAMPLE__INIT;
	shared.stack = otlp_stack(t, entry->path, labels->incomplete);
	set_attributes(t, labels, &shared);
	for (size_t i = 0; i < t->profile->value_count; i++) {
		if (!entry->values[i])
			continue;
		Otlp__Sample *sample = arena_memdup(&t->arena, &shared, sizeof(shared));
		sample->n_times_ns = i ? 0 : times->times_ns.count;
		sample->times_ns = times->times_ns.items;
		sample->n_values = sample->n_times_ns ?: 1;
		sample->values =
			sample->n_times_ns ? times->weights.items : (int64_t *)&entry->values[i];
		struct otlp_resource *resource = resource_of(e, labels);
		vec_push(&resource->samples[i], sample);
	}
}

static Otlp__ValueType *value_type(struct otlp_tables *t, const char *type, const char *unit)
{
	Otlp__ValueType *both = OTLP_NEW(t, ValueType, value_type);
	both->type_string = otlp_string(t, type);
	both->unit_string = otlp_string(t, unit);
	return both;
}

static Otlp__Profile *profile_for(struct otlp_tables *t, const struct otlp_resource *resource,
				  size_t value)
{
	const struct profile *from = t->profile;
	struct measure first = profile_measure(from);
	Otlp__Profile *profile = OTLP_NEW(t, Profile, profile);
	profile->sample_type =
		value ? value_type(t, from->types[value].name, from->types[value].unit)
		      : value_type(t, first.type, first.unit);
	profile->period_type = from->kind == PROFILE_CPU ? value_type(t, "cpu", "nanoseconds")
							 : profile->sample_type;
	profile->period = (int64_t)(from->period_ns ?: 1);
	profile->start_ns = from->start_ns;
	profile->duration_ns = from->duration_ns;
	profile->n_samples = resource->samples[value].count;
	profile->samples = resource->samples[value].items;
	profile->id.data = arena_alloc(&t->arena, PROFILE_ID_SIZE);
	if (getrandom(profile->id.data, PROFILE_ID_SIZE, 0) == PROFILE_ID_SIZE)
		profile->id.len = PROFILE_ID_SIZE;
	return profile;
}

static Otlp__Resource *describe(struct otlp_tables *t, const struct labels *labels,
				const struct label_list *common)
{
	AUTO(vec) struct label_list all = {0};
	for (size_t i = 0; i < ARRAY_SIZE(resource_keys); i++)
		vec_push(&all, (struct label){resource_keys[i][1],
					      value_of(labels, resource_keys[i][0])});
	vec_for_each(label, common)
		vec_push(&all, (struct label){streq(label->key, "host") ? "host.name" : label->key,
					      label->value});
	Otlp__Resource *resource = OTLP_NEW(t, Resource, resource);
	resource->attributes = arena_alloc(&t->arena, all.count * sizeof(void *));
	vec_for_each(label, &all) {
		if (!*label->value)
			continue;
		Otlp__KeyValue *pair = OTLP_NEW(t, KeyValue, key_value);
		pair->key = (char *)label->key;
		pair->value = otlp_value(t, label->value, 0);
		resource->attributes[resource->n_attributes++] = pair;
	}
	return resource;
}

static Otlp__ResourceProfiles *profiles_for(struct otlp_tables *t, const struct otlp_resource *from,
					    const struct label_list *common)
{
	Otlp__ScopeProfiles *scope = OTLP_NEW(t, ScopeProfiles, scope_profiles);
	scope->scope = OTLP_NEW(t, Scope, scope);
	scope->scope->name = "truestack";
	scope->scope->version = TRUESTACK_VERSION;
	scope->profiles = arena_alloc(&t->arena, MAX_VALUES * sizeof(void *));
	for (size_t i = 0; i < MAX_VALUES; i++)
		if (from->samples[i].count)
			scope->profiles[scope->n_profiles++] = profile_for(t, from, i);
	Otlp__ResourceProfiles *all = OTLP_NEW(t, ResourceProfiles, resource_profiles);
	all->resource = describe(t, from->labels, common);
	all->n_scopes = 1;
	all->scopes = arena_memdup(&t->arena, &scope, sizeof(void *));
	return all;
}

static void put_gzipped(const struct buffer *plain, struct buffer *out)
{
	z_stream gzip = {.next_in = (Bytef *)plain->data, .avail_in = (uInt)plain->size};
	if (deflateInit2(&gzip, COMPRESSION, Z_DEFLATED, GZIP_WINDOW, MAX_MEM_LEVEL - 1,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		abort(); // out of memory, as in xmalloc()
	gzip.avail_out = (uInt)deflateBound(&gzip, plain->size);
	AUTO(heap) Bytef *packed = gzip.next_out = xmalloc(gzip.avail_out);
	deflate(&gzip, Z_FINISH);
	buffer_append(out, packed, gzip.total_out);
	deflateEnd(&gzip);
}

static size_t encode(const struct profile *profile, const struct label_list *common,
		     struct buffer *query, struct buffer *body)
{
	(void)query;
	AUTO(otlp_encoder)
	struct otlp_encoder e = {.times = xcalloc(profile->stacks.count, sizeof(*e.times))};
	otlp_tables_init(&e.tables, profile);
	if (profile_has_times(profile))
		gather_times(&e, profile);
	profile_for_each_valued(entry, profile)
		add_samples(&e, &entry);

	Otlp__Request request = OTLP__REQUEST__INIT;
	request.resources = arena_alloc(&e.tables.arena, e.resources.count * sizeof(void *));
	vec_for_each(resource, &e.resources)
		request.resources[request.n_resources++] =
			profiles_for(&e.tables, resource, common);
	request.dictionary = otlp_dictionary(&e.tables);
	AUTO(buffer) struct buffer plain = {0};
	otlp__request__pack(&request,
			    buffer_extend(&plain, otlp__request__get_packed_size(&request)));
	put_gzipped(&plain, body);
	return plain.size;
}

// A success may still say that profiles were rejected.
static enum verdict judge(const struct http_reply *reply, struct buffer *said)
{
	const uint8_t *body = (const uint8_t *)reply->body;
	long status = reply->status;
	if (status / 100 == 2) {
		Otlp__Response *response = otlp__response__unpack(NULL, reply->size, body);
		bool is_rejected = response && response->rejection && response->rejection->profiles;
		if (is_rejected)
			buffer_puts(said, response->rejection->reason);
		protobuf_c_message_free_unpacked((ProtobufCMessage *)response, NULL);
		return is_rejected ? VERDICT_REFUSED : VERDICT_ACCEPTED;
	}
	Otlp__Status *failure = otlp__status__unpack(NULL, reply->size, body);
	const char *reason = failure && *failure->reason ? failure->reason : reply->body;
	buffer_append(said, reason, strcspn(reason, "\r\n"));
	protobuf_c_message_free_unpacked((ProtobufCMessage *)failure, NULL);
	if (status == 404)
		buffer_puts(said, " (does the receiver have a profiles pipeline?)");
	return status == 429 || (status >= 502 && status <= 504) ? VERDICT_TRY_LATER
								 : VERDICT_REFUSED;
}

// A collector passes a request on by gRPC, whose default limit is 4 MiB.
const struct push_protocol protocol_otlp = {
	.flag = "--otlp",
	.example_url = "http://localhost:4318",
	.path = "/v1development/profiles",
	.headers = {"Content-Type: application/x-protobuf", "Content-Encoding: gzip"},
	.off_cpu_type = "off_cpu",
	.max_stacks = 16000,
	.max_bytes = 3 << 20,
	.max_frames = SIZE_MAX,
	.encode = encode,
	.judge = judge,
};
