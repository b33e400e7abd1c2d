#include "profile/export/outgoing.h"

#include "base/notice.h"
#include "base/text.h"
#include "base/util.h"
#include "profile/labels.h"
#include "profile/merge.h"
#include "profile/weight.h"

#include <ctype.h>

// Pyroscope takes 30 labels of 2,048 bytes, and counts a series for 20 minutes after its last use.
enum { MAX_OWN_LABELS = 8, MAX_VALUE_LENGTH = 256 };
#define SERIES_LIFE_NS (NS_PER_SECOND * 60 * 20)

void outgoing_drop(struct outgoing *outgoing)
{
	interner_drop(&outgoing->dropped_keys);
	map_drop(&outgoing->series);
}

char *outgoing_name(const char *text, const char *allowed)
{
	char *name = xstrdup(text);
	for (char *c = name; *c; c++)
		if (!isalnum((unsigned char)*c) && !strchr(allowed, *c))
			*c = '_';
	return name;
}

// A scope, such as session-7.scope, has a new name each time. So has kworker/1:2.
static char *service_of(const struct labels *labels)
{
	struct label_text room;
	const char *container = labels_value(labels, "container", &room),
		   *space = labels_value(labels, "namespace", &room),
		   *unit = labels_value(labels, "unit", &room);
	if (*container)
		return xasprintf("%s%s%s", space, *space ? "/" : "", container);
	if (ends_with(unit, ".service"))
		return xstrndup(unit, strlen(unit) - strlen(".service"));
	return xstrndup(labels->comm, strcspn(labels->comm, "/"));
}

static bool is_wanted(const struct outgoing *outgoing, const char *key)
{
	static const char *const fleeting[] = {"thread",   "tid",     LABEL_KERNEL_THREAD, "task",
					       "trace_id", "span_id", "container_id"};
	for (size_t i = 0; outgoing->protocol->keeps_series && i < ARRAY_SIZE(fleeting); i++)
		if (streq(key, fleeting[i]))
			return false;
	uint32_t id;
	return !streq(key, LABEL_SERVICE) &&
	       !interner_find(&outgoing->dropped_keys, key, strlen(key), &id);
}

// A key that begins with a digit is refused, and one that begins with __ is the server's own.
static struct label series_label(struct profile *into, struct label label)
{
	AUTO(heap) char *name = outgoing_name(label.key, "");
	AUTO(heap) char *key = xasprintf("%s%s", isalpha((unsigned char)*name) ? "" : "x", name);
	AUTO(buffer) struct buffer value = {0};
	text_put_fitted(&value, label.value, MAX_VALUE_LENGTH);
	return (struct label){profile_string(into, key), profile_string(into, buffer_text(&value))};
}

static bool admit(struct outgoing *outgoing, const struct labels *labels, size_t limit)
{
	const char *texts[] = {labels->comm, labels->cgroup, labels->incomplete,
			       thread_state_names[labels->state]};
	uint64_t hash = 0;
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		hash = hash_bytes(texts[i] ?: "", strlen(texts[i] ?: "") + 1, hash);
	for (const struct label *label = labels->others;
	     label < labels->others + labels->other_count; label++)
		hash = hash_bytes(label->value, strlen(label->value),
				  hash ^ hash_string(label->key));
	if (!map_find(&outgoing->series, hash) && outgoing->series.count >= limit)
		return false;
	map_slot(&outgoing->series, hash, NULL)->number = monotonic_ns();
	return true;
}

static void forget_old_series(struct outgoing *outgoing)
{
	struct map kept = {0};
	uint64_t now = monotonic_ns();
	map_for_each(entry, &outgoing->series)
		if (now - entry->value.number < SERIES_LIFE_NS)
			*map_slot(&kept, entry->key, NULL) = entry->value;
	map_drop(&outgoing->series);
	outgoing->series = kept;
}

static uint32_t overflow_labels(struct outgoing *outgoing, struct profile *into,
				const char *service)
{
	notice(NOTICE_WARNING,
	       "nearly all of the %zu series are in use, so some samples lose their labels: "
	       "see --drop-label and --max-series",
	       outgoing->max_series);
	struct label few[] = {{LABEL_SERVICE, service}, {"overflow", "true"}};
	struct labels labels = {.others = few, .other_count = ARRAY_SIZE(few)};
	if (!admit(outgoing, &labels, outgoing->max_series - 1))
		few[0].value = outgoing->service ?: "other";
	return profile_labels(into, &labels);
}

static uint32_t convert_labels(struct outgoing *outgoing, struct profile *into,
			       struct labels labels)
{
	bool keeps_series = outgoing->protocol->keeps_series;
	AUTO(heap)
	char *service = outgoing->service ? xstrdup(outgoing->service) : service_of(&labels);
	AUTO(vec) struct label_list others = {0};
	vec_push(&others, (struct label){LABEL_SERVICE, *service ? service : "other"});
	for (size_t i = 0; i < labels.other_count; i++)
		if (is_wanted(outgoing, labels.others[i].key) &&
		    (!keeps_series || others.count <= MAX_OWN_LABELS))
			vec_push(&others, keeps_series ? series_label(into, labels.others[i])
						       : labels.others[i]);
	labels = (struct labels){.comm = is_wanted(outgoing, "comm") ? labels.comm : NULL,
				 .thread = is_wanted(outgoing, "thread") ? labels.thread : NULL,
				 .cgroup = is_wanted(outgoing, "cgroup") ? labels.cgroup : NULL,
				 .incomplete = labels.incomplete,
				 .pid = is_wanted(outgoing, "pid") ? labels.pid : 0,
				 .tid = is_wanted(outgoing, "tid") ? labels.tid : 0,
				 .state = labels.state,
				 .others = others.items,
				 .other_count = others.count};
	return !keeps_series || admit(outgoing, &labels, outgoing->max_series * 3 / 4)
		       ? profile_labels(into, &labels)
		       : overflow_labels(outgoing, into, others.items->value);
}

// Servers show a time only if it is in nanoseconds. Gives what to multiply the weights by.
static uint64_t convert_measure(const struct push_protocol *protocol, struct profile *into)
{
	struct measure measure = profile_measure(into);
	if (into->kind == PROFILE_CPU || into->value_count > 1)
		return 1;
	// Pyroscope takes any type with "cpu" in its name for CPU time.
	bool hides_cpu = protocol->keeps_series && starts_with(measure.type, "cpu-");
	AUTO(heap)
	char *type = outgoing_name(into->kind == PROFILE_OFF_CPU
					   ? protocol->off_cpu_type
					   : measure.type + (hides_cpu ? strlen("cpu-") : 0),
				   "");
	into->kind = PROFILE_OTHER;
	profile_set_types(
		into, &(struct value_type){type, measure.unit_ns ? "nanoseconds" : measure.unit},
		1);
	return measure.unit_ns ?: 1;
}

struct profile *outgoing_profile(struct outgoing *outgoing, const struct profile *profile)
{
	const struct push_protocol *protocol = outgoing->protocol;
	struct profile *into = profile_create_like(profile);
	uint64_t scale = convert_measure(protocol, into);
	AUTO(copier) struct copier copier = copier_between(into, profile);
	copier.drops_addresses = protocol->keeps_series;
	AUTO(vec) struct id_vec frames = {0};
	AUTO(map) struct map converted = {0};
	forget_old_series(outgoing);
	profile_for_each_valued(entry, profile) {
		profile_path_frames(profile, entry.path, &frames);
		size_t kept = 0;
		vec_for_each(frame, &frames)
			if (!profile_frame_at(profile, *frame)->replaced)
				frames.items[kept++] = copier_frame(&copier, *frame);
		struct labels labels = *profile_labels_at(profile, entry.labels);
		bool is_cut = kept > protocol->max_frames, is_new;
		if (is_cut)
			labels.incomplete = "deeper than the server allows";
		union map_value *id = map_slot(&converted, entry.labels * 2ULL + is_cut, &is_new);
		if (is_new)
			id->number = convert_labels(outgoing, into, labels);
		kept = MIN(kept, protocol->max_frames);
		// A stack that has lost its labels must still show that it is not whole.
		if (*labels.incomplete && !*profile_labels_at(into, id->number)->incomplete) {
			AUTO(heap)
			char *mark = xasprintf(INCOMPLETE_PREFIX "%s]", labels.incomplete);
			frames.count = kept++;
			vec_push(&frames, profile_frame(into, &(struct frame){.name = mark}));
		}
		struct sample sample = {profile_stack(into, id->number, frames.items, kept)};
		memcpy(sample.values, entry.values, profile->value_count * sizeof(uint64_t));
		sample.values[0] *= scale;
		profile_add_sample(into, &sample);
		if (copier.moves)
			copier.moves[entry.id] =
				(struct moved_stack){sample.stack, entry.weight, sample.values[0]};
	}
	if (!protocol->keeps_series)
		copier_add_times(&copier);
	return into;
}
