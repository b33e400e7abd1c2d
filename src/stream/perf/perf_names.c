#include "stream/perf/perf_names.h"

static const char *const hardware_names[] = {
	"cycles",
	"instructions",
	"cache-references",
	"cache-misses",
	"branches",
	"branch-misses",
	"bus-cycles",
	"stalled-cycles-frontend",
	"stalled-cycles-backend",
	"ref-cycles",
};

static const char *const software_names[] = {
	"cpu-clock",	"task-clock",	"page-faults",	    "context-switches", "cpu-migrations",
	"minor-faults", "major-faults", "alignment-faults", "emulation-faults", "dummy",
};

// Where there are several kinds of core, a hardware event has the number of one in its upper half.
static char *implied_name(const struct perf_event_attr *attr)
{
	uint32_t code = (uint32_t)attr->config, core = (uint32_t)(attr->config >> 32);
	if (attr->type == PERF_TYPE_SOFTWARE && attr->config < ARRAY_SIZE(software_names))
		return xstrdup(software_names[code]);
	if (attr->type != PERF_TYPE_HARDWARE || code >= ARRAY_SIZE(hardware_names))
		return xasprintf("type%u-config%#llx", attr->type, attr->config);
	return core ? xasprintf("cpu_%u/%s/", core, hardware_names[code])
		    : xstrdup(hardware_names[code]);
}

void perf_names_add(struct sampled_events *names, const struct perf_event_attr *attr)
{
	AUTO(heap) char *name = implied_name(attr);
	struct sampled_event *event = sampled_events_add(names, name);
	bool is_software = attr->type == PERF_TYPE_SOFTWARE;
	event->is_clock = is_software && attr->config <= PERF_COUNT_SW_TASK_CLOCK;
	event->is_dummy = is_software && attr->config == PERF_COUNT_SW_DUMMY;
	event->rate_hz = attr->freq ? attr->sample_freq : 0;
}

void perf_names_take_descriptions(struct sampled_events *names, const struct perf_events *events,
				  struct cursor body)
{
	uint32_t count = cursor_le32(&body), attr_size = cursor_le32(&body);
	for (uint32_t i = 0; i < count && !body.overrun; i++) {
		cursor_take(&body, attr_size);
		uint64_t id_count = cursor_le32(&body);
		struct cursor name = cursor_slice(&body, cursor_le32(&body));
		struct cursor ids = cursor_slice(&body, id_count * sizeof(uint64_t));
		const union map_value *index = map_find(&events->by_id, cursor_le64(&ids));
		sampled_events_rename(names, index && id_count ? index->number : i,
				      cursor_string(&name));
	}
}

void perf_names_take_update(struct sampled_events *names, const struct perf_events *events,
			    struct cursor body)
{
	enum { UPDATE_NAME = 2 };
	uint64_t kind = cursor_le64(&body);
	const union map_value *index = map_find(&events->by_id, cursor_le64(&body));
	if (kind == UPDATE_NAME && index)
		sampled_events_rename(names, index->number, cursor_string(&body));
}
