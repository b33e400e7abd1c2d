#include "record/event_name.h"

#include "base/alloc.h"
#include "base/util.h"

// Each is in the order of the kernel's numbers, and has a name and perhaps another.
static const char *const hardware[][2] = {
	{"cycles", "cpu-cycles"},
	{"instructions"},
	{"cache-references"},
	{"cache-misses"},
	{"branches", "branch-instructions"},
	{"branch-misses"},
	{"bus-cycles"},
	{"stalled-cycles-frontend"},
	{"stalled-cycles-backend"},
	{"ref-cycles"},
};
static const char *const software[][2] = {
	{"cpu-clock"},
	{"task-clock"},
	{"page-faults", "faults"},
	{"context-switches", "cs"},
	{"cpu-migrations", "migrations"},
	{"minor-faults"},
	{"major-faults"},
	{"alignment-faults"},
	{"emulation-faults"},
};
static const char *const caches[] = {"L1-dcache", "L1-icache", "LLC", "dTLB",
				     "iTLB",	  "branch",    "node"};
static const char *const accesses[][2] = {
	{"loads", "load-misses"}, {"stores", "store-misses"}, {"prefetches", "prefetch-misses"}};

static bool find_generic(const char *name, const char *const (*names)[2], size_t count, __u64 *ret)
{
	for (*ret = 0; *ret < count; ++*ret)
		if (streq(name, names[*ret][0]) || (names[*ret][1] && streq(name, names[*ret][1])))
			return true;
	return false;
}

static bool find_cache_event(const char *name, __u64 *ret)
{
	for (size_t cache = 0; cache < ARRAY_SIZE(caches); cache++) {
		const char *rest = name + strlen(caches[cache]);
		__u64 access;
		if (starts_with(name, caches[cache]) && *rest++ == '-' &&
		    find_generic(rest, accesses, ARRAY_SIZE(accesses), &access)) {
			*ret = cache | access << 8 | (__u64)streq(rest, accesses[access][1]) << 16;
			return true;
		}
	}
	return false;
}

static bool find_raw(const char *name, __u64 *ret)
{
	size_t digits = *name == 'r' ? strspn(name + 1, "0123456789abcdefABCDEF") : 0;
	if (!digits || digits > 16 || name[1 + digits])
		return false;
	*ret = strtoull(name + 1, NULL, 16);
	return true;
}

struct error *event_name_parse(const char *name, struct perf_event_attr *ret)
{
	AUTO(heap) char *bare = xstrdup(name);
	char *level = strrchr(bare, ':');
	*ret = (struct perf_event_attr){.exclude_kernel = level && streq(level, ":u"),
					.exclude_user = level && streq(level, ":k")};
	if (level && !ret->exclude_kernel && !ret->exclude_user)
		return error_hint(error_create(ERROR_USAGE, "-e cannot take '%s'", name),
				  "an event may end in :u or :k; for a tracepoint, use 'truestack "
				  "trace -k %s --stack -o FILE'",
				  name);
	bare[level ? level - bare : (ptrdiff_t)strlen(bare)] = '\0';
	if (find_generic(bare, hardware, ARRAY_SIZE(hardware), &ret->config))
		ret->type = PERF_TYPE_HARDWARE;
	else if (find_generic(bare, software, ARRAY_SIZE(software), &ret->config))
		ret->type = PERF_TYPE_SOFTWARE;
	else if (find_cache_event(bare, &ret->config))
		ret->type = PERF_TYPE_HW_CACHE;
	else if (find_raw(bare, &ret->config))
		ret->type = PERF_TYPE_RAW;
	else
		return error_hint(
			error_create(ERROR_USAGE, "there is no event '%s'", name),
			"try page-faults, cycles or cache-misses: 'perf list hw sw cache' "
			"has the others, and rNNN is a raw one");
	return NULL;
}
