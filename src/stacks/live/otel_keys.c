#include "stacks/live/otel_keys.h"

#include "base/util.h"
#include "process/procfs.h"
#include "stacks/otel_keys.pb-c.h"

#define NAME "OTEL_CTX"
#define RETRY_INTERVAL_NS NS_PER_SECOND
enum { VERSION = 2, MAX_PAYLOAD = 1 << 20, MAX_KEY_LENGTH = 256 };

struct context_header {
	char signature[8];
	uint32_t version, size;
	uint64_t published_ns; // 0 during an update
	uint64_t payload;
};

static bool read_payload(pid_t pid, struct buffer *out)
{
	uint64_t address = procfs_find_mapping(pid, NAME);
	struct context_header header, again;
	return address && procfs_read_memory(pid, address, &header, sizeof(header)) &&
	       !memcmp(header.signature, NAME, sizeof(header.signature)) &&
	       header.version == VERSION && header.published_ns && header.size <= MAX_PAYLOAD &&
	       procfs_read_memory(pid, header.payload, buffer_extend(out, header.size),
				  header.size) &&
	       procfs_read_memory(pid, address, &again, sizeof(again)) &&
	       !memcmp(&header, &again, sizeof(header));
}

static uint64_t key_of(const struct process *process, size_t number)
{
	return (uint64_t)process->space_number << 8 | number;
}

static void take_names(struct otel_keys *keys, const struct process *process,
		       Otel__Attribute *const *attributes, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const Otel__Value *value = attributes[i]->value;
		if (!streq(attributes[i]->key, "threadlocal.attribute_key_map") || !value ||
		    !value->array)
			continue;
		for (size_t n = 0; n < value->array->n_values && n <= UINT8_MAX; n++) {
			const char *name = value->array->values[n]->text;
			union map_value *slot = map_slot(&keys->by_key, key_of(process, n), NULL);
			slot->pointer = slot->pointer
						?: arena_strndup(&keys->arena, name,
								 strnlen(name, MAX_KEY_LENGTH));
		}
	}
}

// The list only grows, so it is read again only for a number that is not in it.
const char *otel_keys_find(struct otel_keys *keys, const struct process *process, uint8_t number)
{
	const char *known = map_pointer(&keys->by_key, key_of(process, number));
	uint64_t *read_ns = &map_slot(&keys->read_ns, process->space_number, NULL)->number;
	if (known || (*read_ns && monotonic_ns() - *read_ns < RETRY_INTERVAL_NS))
		return known;
	*read_ns = monotonic_ns();
	AUTO(buffer) struct buffer payload = {0};
	Otel__ProcessContext *context =
		read_payload(process->pid, &payload)
			? otel__process_context__unpack(NULL, payload.size,
							(const uint8_t *)payload.data)
			: NULL;
	if (!context)
		return NULL;
	take_names(keys, process, context->attributes, context->n_attributes);
	if (context->resource)
		take_names(keys, process, context->resource->attributes,
			   context->resource->n_attributes);
	otel__process_context__free_unpacked(context, NULL);
	return map_pointer(&keys->by_key, key_of(process, number));
}

void otel_keys_drop(struct otel_keys *keys)
{
	map_drop(&keys->by_key);
	map_drop(&keys->read_ns);
	arena_drop(&keys->arena);
}
