// profile/formats/firefox_write.c: the Firefox Profiler's "processed" format, in its version 47,
// which later viewers upgrade. Each thread has tables of its own, as columns of equal length.
#include "base/util.h"
#include "profile/formats/writers.h"
#include "profile/threads.h"
#include "profile/tree.h"
#include "profile/weight.h"

static const char *const category_colours[ENTITY_KINDS] = {
	[FRAME_NATIVE] = "orange",   [FRAME_INLINED] = "yellow", [FRAME_KERNEL] = "blue",
	[FRAME_SCRIPT] = "green",    [FRAME_JIT] = "green",	 [ENTITY_PROCESS] = "grey",
	[ENTITY_INCOMPLETE] = "red", [ENTITY_LABEL] = "purple"};

// The nodes and entities of the tree that one thread has, numbered afresh.
struct thread_tables {
	const struct tree *tree;
	struct map stack_by_node, frame_by_entity;
	struct id_vec nodes, entities, pending;
};

static void thread_tables_drop(struct thread_tables *tables)
{
	map_drop(&tables->stack_by_node);
	map_drop(&tables->frame_by_entity);
	vec_drop(&tables->nodes);
	vec_drop(&tables->entities);
	vec_drop(&tables->pending);
}

// A caller has to come before its callees.
static void add_stack(struct thread_tables *tables, uint32_t node)
{
	const struct tree_node *nodes = tables->tree->nodes.items;
	for (; node != PAIR_NONE && !map_find(&tables->stack_by_node, node);
	     node = nodes[node].caller)
		vec_push(&tables->pending, node);
	while (tables->pending.count) {
		node = tables->pending.items[--tables->pending.count];
		map_slot(&tables->stack_by_node, node, NULL)->number = tables->nodes.count;
		vec_push(&tables->nodes, node);
		if (map_find(&tables->frame_by_entity, nodes[node].entity))
			continue;
		map_slot(&tables->frame_by_entity, nodes[node].entity, NULL)->number =
			tables->entities.count;
		vec_push(&tables->entities, nodes[node].entity);
	}
}

// Writes `"name":[...],` with the format's arguments worked out for each i below the count.
#define PUT_COLUMN(out, name, count, ...)              \
	do {                                           \
		fprintf(out, "\"%s\":[", name);        \
		for (size_t i = 0; i < (count); i++) { \
			fputs(i ? "," : "", out);      \
			fprintf(out, __VA_ARGS__);     \
		}                                      \
		fputs("],\n", out);                    \
	} while (0)

// Each is "NAME=VALUE", and has that value in all rows.
static void end_table(const char *const *constants, size_t count, FILE *out)
{
	for (; *constants; constants++) {
		AUTO(heap) char *name = xstrndup(*constants, strcspn(*constants, "="));
		PUT_COLUMN(out, name, count, "%s", strchr(*constants, '=') + 1);
	}
	fprintf(out, "\"length\":%zu},\n", count);
}

static unsigned kind_at(const struct thread_tables *tables, size_t frame)
{
	return tables->tree->entities.items[tables->entities.items[frame]].kind;
}

static void put_frames(const struct thread_tables *tables, FILE *out)
{
	size_t count = tables->entities.count;
	fputs("\"frameTable\":{", out);
	PUT_COLUMN(out, "func", count, "%zu", i);
	PUT_COLUMN(out, "category", count, "%u", kind_at(tables, i));
	end_table((const char *[]){"address=-1", "inlineDepth=0", "subcategory=0",
				   "nativeSymbol=null", "innerWindowID=0", "implementation=null",
				   "line=null", "column=null", NULL},
		  count, out);
	fputs("\"funcTable\":{", out);
	PUT_COLUMN(out, "name", count, "%zu", i);
	// Its "JavaScript only" then shows the script frames of any language.
	PUT_COLUMN(out, "isJS", count, "%s",
		   kind_at(tables, i) == FRAME_SCRIPT || kind_at(tables, i) == FRAME_JIT ? "true"
											 : "false");
	end_table((const char *[]){"relevantForJS=false", "resource=-1", "fileName=null",
				   "lineNumber=null", "columnNumber=null", NULL},
		  count, out);
	fputs("\"stringArray\":[", out);
	for (size_t i = 0; i < count; i++)
		writer_print_json(i ? "," : "",
				  tables->tree->entities.items[tables->entities.items[i]].label,
				  out);
	fputs("],\n", out);
}

static void put_stacks(const struct thread_tables *tables, FILE *out)
{
	const struct tree_node *nodes = tables->tree->nodes.items;
	const uint32_t *own = tables->nodes.items;
	size_t count = tables->nodes.count;
	fputs("\"stackTable\":{\"prefix\":[", out);
	for (size_t i = 0; i < count; i++) {
		const union map_value *caller =
			map_find(&tables->stack_by_node, nodes[own[i]].caller);
		fputs(i ? "," : "", out);
		if (caller)
			fprintf(out, "%lu", caller->number);
		else
			fputs("null", out);
	}
	fputs("],\n", out);
	PUT_COLUMN(out, "frame", count, "%lu",
		   map_find(&tables->frame_by_entity, nodes[own[i]].entity)->number);
	PUT_COLUMN(out, "category", count, "%u",
		   tables->tree->entities.items[nodes[own[i]].entity].kind);
	end_table((const char *[]){"subcategory=0", NULL}, count, out);
}

static void put_samples(const struct profile *profile, const struct thread_tables *tables,
			const struct timeline *timeline, FILE *out)
{
	struct measure measure = profile_measure(profile);
	const struct timed_sample *samples = timeline->samples.items;
	size_t count = timeline->samples.count;
	int64_t start_ns = profile_has_times(profile) ? (int64_t)profile->start_ns : 0;
	double scale = measure.unit_ns ? (double)measure.unit_ns / NS_PER_MS : 1;
	fprintf(out, "\"samples\":{\"weightType\":\"%s\",",
		measure.unit_ns		       ? "tracing-ms"
		: streq(measure.unit, "bytes") ? "bytes"
					       : "samples");
	PUT_COLUMN(out, "stack", count, "%lu",
		   map_find(&tables->stack_by_node, tables->tree->leaves.items[samples[i].stack])
			   ->number);
	PUT_COLUMN(out, "time", count, "%.1f",
		   (double)(timeline_time(timeline, &samples[i]) - start_ns) / NS_PER_MS);
	PUT_COLUMN(out, "weight", count, "%.15g", (double)samples[i].weight * scale);
	end_table((const char *[]){NULL}, count, out);
}

static void put_thread(const struct profile *profile, const struct tree *tree,
		       const struct labels *labels, const struct timeline *timeline, FILE *out)
{
	AUTO(thread_tables) struct thread_tables tables = {tree};
	vec_for_each(sample, &timeline->samples)
		add_stack(&tables, tree->leaves.items[sample->stack]);
	writer_print_json("{\"name\":", *labels->thread ? labels->thread : labels->comm, out);
	writer_print_json(",\"processName\":", labels->comm, out);
	fprintf(out,
		",\"pid\":\"%u\",\"tid\":%u,\"isMainThread\":%s,\"processType\":\"default\",\n"
		"\"processStartupTime\":0,\"processShutdownTime\":null,\"registerTime\":0,"
		"\"unregisterTime\":null,\"pausedRanges\":[],\n",
		labels->pid, labels->tid, labels->pid == labels->tid ? "true" : "false");
	put_samples(profile, &tables, timeline, out);
	put_stacks(&tables, out);
	put_frames(&tables, out);
	fputs("\"markers\":{\"data\":[],\"name\":[],\"startTime\":[],\"endTime\":[],\"phase\":[],"
	      "\"category\":[],\"length\":0},\n"
	      "\"resourceTable\":{\"lib\":[],\"name\":[],\"host\":[],\"type\":[],\"length\":0},\n"
	      "\"nativeSymbols\":{\"libIndex\":[],\"address\":[],\"name\":[],\"functionSize\":[],"
	      "\"length\":0}}",
	      out);
}

void firefox_write(const struct profile *profile, const struct write_options *options, FILE *out)
{
	writer_print_json("{\"meta\":{\"product\":", writer_title(profile, options), out);
	fprintf(out,
		",\"version\":27,\"preprocessedProfileVersion\":47,\"interval\":%.6g,"
		"\"startTime\":%lu,\"processType\":0,\"stackwalk\":1,\"symbolicated\":true,"
		"\"markerSchema\":[],\"usesOnlyOneStackType\":false,\"categories\":[",
		profile->period_ns ? (double)profile->period_ns / NS_PER_MS : 1,
		(uint64_t)(profile->start_ns / NS_PER_MS));
	for (int kind = 0; kind < ENTITY_KINDS; kind++)
		fprintf(out, "%s{\"name\":\"%s\",\"color\":\"%s\",\"subcategories\":[\"Other\"]}",
			kind ? "," : "", entity_kind_names[kind], category_colours[kind]);
	fputs("]},\n\"libs\":[],\"pages\":[],\"threads\":[", out);
	AUTO(tree) struct tree *tree = tree_create(profile, options);
	AUTO(profile_threads) struct profile_threads threads = profile_threads_of(profile);
	AUTO(heap) struct timeline *timelines = profile_thread_timelines(profile, &threads);
	for (size_t i = 0; i < threads.list.count; i++) {
		fputs(i ? ",\n" : "\n", out);
		put_thread(profile, tree, threads.list.items[i].labels, &timelines[i], out);
		timeline_drop(&timelines[i]);
	}
	fputs("]}\n", out);
}
