#include "probe/trace/hit_maps.h"

#include "base/util.h"

#include <bpf/bpf.h>

enum { SPARE_SCRATCHES = 256, MAX_CALLS = 1 << 16 };
enum map_kind { MAP_COUNTERS, MAP_COUNTS, MAP_CALLS, MAP_SCRATCHES };

uint32_t hit_scratch_count(void)
{
	return (uint32_t)MAX(cpu_count(), 1) + SPARE_SCRATCHES;
}

static struct error *find_map(struct hit_maps *maps, enum map_kind kind, uint32_t value_size,
			      int *ret)
{
	const struct {
		enum bpf_map_type type;
		const char *name;
		uint32_t key_size, entries, flags;
	} shape = (__typeof__(shape)[]){
		{BPF_MAP_TYPE_ARRAY, "hit_counters", sizeof(uint32_t), 1, BPF_F_MMAPABLE},
		{BPF_MAP_TYPE_HASH, "hit_counts", sizeof(uint64_t), MAX_COUNTED_KEYS,
		 BPF_F_NO_PREALLOC},
		// A call that an exception or longjmp ends is never removed, so old ones make way.
		{BPF_MAP_TYPE_LRU_HASH, "calls", sizeof(struct call_key), MAX_CALLS},
		{BPF_MAP_TYPE_ARRAY, "hit_scratches", sizeof(uint32_t), hit_scratch_count()},
	}[kind];
	union map_value *fd = map_slot(&maps->fds, (uint64_t)kind << 32 | value_size, NULL);
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = shape.flags);
	*ret = fd->number ? (int)fd->number
			  : bpf_map_create(shape.type, shape.name, shape.key_size, value_size,
					   shape.entries, &options);
	if (*ret < 0)
		return error_from_errno(-*ret, "cannot create the BPF map %s", shape.name);
	fd->number = (uint64_t)*ret;
	return NULL;
}

struct error *hit_maps_counters(struct hit_maps *maps, int *ret)
{
	return find_map(maps, MAP_COUNTERS, sizeof(struct hit_counters), ret);
}

struct error *hit_maps_counts(struct hit_maps *maps, int *ret)
{
	return find_map(maps, MAP_COUNTS, maps->has_stats ? sizeof(struct tally) : sizeof(uint64_t),
			ret);
}

struct error *hit_maps_calls(struct hit_maps *maps, uint32_t size, int *ret)
{
	return find_map(maps, MAP_CALLS, size, ret);
}

struct error *hit_maps_scratches(struct hit_maps *maps, uint32_t size, int *ret)
{
	return find_map(maps, MAP_SCRATCHES, size, ret);
}

void hit_maps_drop(struct hit_maps *maps)
{
	map_for_each(entry, &maps->fds)
		if (entry->value.number)
			close((int)entry->value.number);
	map_drop(&maps->fds);
}
