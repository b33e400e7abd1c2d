#include "profile/tree.h"

#include "base/text.h"
#include "base/util.h"
#include "profile/app_view.h"
#include "profile/frame_labels.h"
#include "profile/labels.h"

#define NONE PAIR_NONE

const char *const view_names[] = {"mixed", "script", "native", "app", NULL};
const char *const entity_kind_names[] = {"native", "inlined", "kernel",	    "script",
					 "JIT",	   "process", "incomplete", "label"};
const char *const entity_suffixes[] = {"", "_[i]", "_[k]", "_[j]", "_[j]", "", "", ""};

bool view_shows(enum view view, const struct frame *frame)
{
	if (view == VIEW_NATIVE)
		return frame->kind != FRAME_SCRIPT;
	return !frame->replaced &&
	       (view != VIEW_SCRIPT || frame->kind == FRAME_SCRIPT || frame->kind == FRAME_JIT);
}

void format_frame(const struct frame *frame, bool lines, struct buffer *out)
{
	frame_labels_put(&(struct frame_labels){0}, frame, lines, out);
	buffer_puts(out, entity_suffixes[frame->kind]);
}

struct own_time {
	uint64_t now, base;
};

// The tree while it grows: a node's id is that of its (caller, entity) pair.
struct tree_builder {
	struct tree *tree;
	const struct write_options *options;
	struct frame_labels frame_labels;
	struct pairs edges;
	VEC(struct own_time) own_times;
	struct buffer key;
};

static void builder_drop(struct tree_builder *builder)
{
	frame_labels_drop(&builder->frame_labels);
	pairs_drop(&builder->edges);
	vec_drop(&builder->own_times);
	buffer_drop(&builder->key);
}

// Takes the label from builder->key, and empties that.
static uint32_t take_entity(struct tree_builder *builder, unsigned kind, bool is_function)
{
	struct tree *tree = builder->tree;
	// Folded files do not tell JIT from script frames, and are compared with profiles that do.
	char identity[] = {'\0', (char)(kind == FRAME_JIT ? FRAME_SCRIPT : kind)};
	buffer_append(&builder->key, identity, sizeof(identity));
	uint32_t id = intern(&tree->labels, builder->key.data, builder->key.size);
	buffer_truncate(&builder->key, 0);
	if (id == tree->entities.count)
		vec_push(&tree->entities, (struct entity){interned_data(&tree->labels, id), kind});
	tree->entities.items[id].is_function |= is_function;
	return id;
}

static uint32_t child_of(struct tree_builder *builder, uint32_t caller, uint32_t entity)
{
	uint32_t node = pairs_intern_child(&builder->edges, caller, entity);
	if (node == builder->own_times.count)
		vec_push(&builder->own_times, (struct own_time){0});
	return node;
}

static uint32_t process_node(struct tree_builder *builder, const char *name, bool is_function)
{
	text_put_printable(&builder->key, name, strlen(name));
	return child_of(builder, NONE, take_entity(builder, ENTITY_PROCESS, is_function));
}

// The node under which the frames of stacks with these labels hang.
static uint32_t root_of(struct tree_builder *builder, const struct labels *labels)
{
	uint32_t node = NONE;
	if (*labels->comm)
		node = process_node(builder, labels->comm, labels->comm_may_be_frame);
	vec_for_each(key, &builder->options->groups)
		if (labels_put_group(labels, *key, &builder->key))
			node = child_of(builder, node, take_entity(builder, ENTITY_LABEL, true));
	if (!*labels->incomplete)
		return node;
	buffer_puts(&builder->key, INCOMPLETE_PREFIX);
	text_put_printable(&builder->key, labels->incomplete, strlen(labels->incomplete));
	buffer_putc(&builder->key, ']');
	return child_of(builder, node, take_entity(builder, ENTITY_INCOMPLETE, false));
}

// What is known of one profile's ids, so that each is looked up once.
struct tree_source {
	const struct profile *profile;
	struct id_vec entities; // by frame; NONE if the view hides it
	struct placed {
		uint32_t root, node;
		bool known;
	} * placed; // by path: where it led when it last hung under `root`
	struct id_vec pending;
};

static void source_drop(struct tree_source *source)
{
	vec_drop(&source->entities);
	free(source->placed);
	vec_drop(&source->pending);
}

static uint32_t place_path(struct tree_builder *builder, struct tree_source *source, uint32_t root,
			   uint32_t path)
{
	const struct pair *paths = source->profile->paths.items;
	while (path != PROFILE_ROOT &&
	       !(source->placed[path].known && source->placed[path].root == root)) {
		vec_push(&source->pending, path);
		path = paths[path].first;
	}
	uint32_t node = path == PROFILE_ROOT ? root : source->placed[path].node;
	while (source->pending.count) {
		path = source->pending.items[--source->pending.count];
		uint32_t entity = source->entities.items[paths[path].second];
		if (entity != NONE)
			node = child_of(builder, node, entity);
		source->placed[path] = (struct placed){root, node, true};
	}
	return node;
}

static void add_profile(struct tree_builder *builder, const struct profile *profile, bool is_base)
{
	AUTO(source)
	struct tree_source source = {
		profile, .placed = xcalloc(profile->paths.count, sizeof(struct placed))};
	for (uint32_t i = 0; i < profile->frames.values.count; i++) {
		const struct frame *frame = profile_frame_at(profile, i);
		bool shown = view_shows(builder->options->view, frame);
		if (shown)
			frame_labels_put(&builder->frame_labels, frame, builder->options->lines,
					 &builder->key);
		vec_push(&source.entities, shown ? take_entity(builder, frame->kind, true) : NONE);
	}
	profile_for_each(entry, profile) {
		uint32_t root = root_of(builder, profile_labels_at(profile, entry.labels));
		uint32_t node = place_path(builder, &source, root, entry.path);
		if (node == NONE)
			node = process_node(builder, "[no frames]", false);
		if (!is_base)
			builder->tree->leaves.items[entry.id] = node;
		struct own_time *time = &builder->own_times.items[node];
		uint64_t *sum = is_base ? &time->base : &time->now;
		*sum = add_weights(*sum, entry.weight);
	}
}

static int compare_labels(const void *a, const void *b, void *entities)
{
	const struct entity *x = (struct entity *)entities + *(const uint32_t *)a;
	const struct entity *y = (struct entity *)entities + *(const uint32_t *)b;
	return strcmp(x->label, y->label) ?: COMPARE(x->kind, y->kind);
}

// A counting sort, so that only the entities are ever compared. The caller frees the result.
static uint32_t *sorted_by_label(const struct tree_builder *builder, const struct id_vec *nodes)
{
	size_t count = builder->tree->entities.count;
	AUTO(heap) uint32_t *entities = xcalloc(count, sizeof(uint32_t));
	for (uint32_t i = 0; i < count; i++)
		entities[i] = i;
	qsort_r(entities, count, sizeof(uint32_t), compare_labels, builder->tree->entities.items);

	const struct pair *edges = builder->edges.items;
	AUTO(heap) uint32_t *next = xcalloc(count, sizeof(uint32_t));
	vec_for_each(node, nodes)
		next[edges[*node].second]++;
	for (uint32_t i = 0, start = 0; i < count; i++) {
		uint32_t uses = next[entities[i]];
		next[entities[i]] = start;
		start += uses;
	}
	uint32_t *order = xcalloc(nodes->count, sizeof(uint32_t));
	vec_for_each(node, nodes)
		order[next[edges[*node].second]++] = *node;
	return order;
}

struct node_position {
	uint32_t descendants, filled, index;
};

// By node. An index counts from the caller's first callee. The caller frees the result.
static struct node_position *place_among_siblings(const struct tree_builder *builder)
{
	size_t count = builder->edges.count;
	const struct pair *edges = builder->edges.items;
	struct node_position *slots = xcalloc(count + 1, sizeof(struct node_position)),
			     *top = &slots[count];
	for (size_t i = count; i--;)
		if (edges[i].first != NONE)
			slots[edges[i].first].descendants += slots[i].descendants + 1;

	AUTO(vec) struct id_vec with_siblings = {0};
	for (uint32_t i = 0; i < count; i++)
		if (edges[i].first == NONE ||
		    slots[edges[i].first].descendants > slots[i].descendants + 1)
			vec_push(&with_siblings, i);
	AUTO(heap) uint32_t *order = sorted_by_label(builder, &with_siblings);
	for (size_t i = 0; i < with_siblings.count; i++) {
		uint32_t caller = edges[order[i]].first;
		struct node_position *parent = caller == NONE ? top : &slots[caller];
		slots[order[i]].index = parent->filled;
		parent->filled += slots[order[i]].descendants + 1;
	}
	return slots;
}

static void lay_out(const struct tree_builder *builder)
{
	size_t count = builder->edges.count;
	const struct pair *edges = builder->edges.items;
	AUTO(heap) struct node_position *slots = place_among_siblings(builder);
	struct tree *tree = builder->tree;
	vec_reserve(&tree->nodes, count);
	tree->nodes.count = count;
	for (size_t i = 0; i < count; i++) {
		uint32_t depth = 0;
		if (edges[i].first != NONE) {
			slots[i].index += slots[edges[i].first].index + 1;
			depth = tree->nodes.items[slots[edges[i].first].index].depth + 1;
		}
		struct own_time time = builder->own_times.items[i];
		tree->nodes.items[slots[i].index] =
			(struct tree_node){.entity = edges[i].second,
					   .depth = depth,
					   .caller = depth ? slots[edges[i].first].index : NONE,
					   .end = slots[i].index + slots[i].descendants + 1,
					   .now = {time.now, time.now},
					   .base = {time.base, time.base}};
		tree->depth = MAX(tree->depth, depth + 1);
	}
	vec_for_each(leaf, &tree->leaves)
		*leaf = *leaf == NONE ? NONE : slots[*leaf].index;
}

static void add_cost(struct cost *sum, struct cost cost, bool is_outermost)
{
	sum->self = add_weights(sum->self, cost.self);
	if (is_outermost)
		sum->total = add_weights(sum->total, cost.total);
}

static void sum_up(struct tree *tree)
{
	struct tree_node *nodes = tree->nodes.items;
	for (size_t i = tree->nodes.count; i--;) {
		for (size_t callee = i + 1; callee < nodes[i].end; callee = nodes[callee].end) {
			nodes[i].now.total =
				add_weights(nodes[i].now.total, nodes[callee].now.total);
			nodes[i].base.total =
				add_weights(nodes[i].base.total, nodes[callee].base.total);
		}
	}
	AUTO(heap) uint32_t *counted_until = xcalloc(tree->entities.count, sizeof(uint32_t));
	for (size_t i = 0; i < tree->nodes.count; i++) {
		struct entity *entity = &tree->entities.items[nodes[i].entity];
		bool is_outermost = i >= counted_until[nodes[i].entity];
		if (is_outermost)
			counted_until[nodes[i].entity] = nodes[i].end;
		add_cost(&entity->now, nodes[i].now, is_outermost);
		add_cost(&entity->base, nodes[i].base, is_outermost);
	}
}

static struct tree *build(const struct profile *profile, const struct write_options *options)
{
	AUTO(builder)
	struct tree_builder builder = {NEW(struct tree), options,
				       frame_labels_for(profile, options)};
	vec_reserve(&builder.tree->entities, 1); // qsort_r takes no NULL
	while (builder.tree->leaves.count < profile->stacks.count)
		vec_push(&builder.tree->leaves, NONE);
	add_profile(&builder, profile, false);
	if (options->base)
		add_profile(&builder, options->base, true);
	lay_out(&builder);
	sum_up(builder.tree);
	return builder.tree;
}

struct tree *tree_create(const struct profile *profile, const struct write_options *options)
{
	if (options->view != VIEW_APP || options->is_in_view)
		return build(profile, options);
	AUTO(heap) uint32_t *new_ids = xcalloc(profile->stacks.count, sizeof(uint32_t));
	AUTO(profile) struct profile *viewed = profile_in_app_view(profile, new_ids);
	AUTO(profile)
	struct profile *base = options->base ? profile_in_app_view(options->base, NULL) : NULL;
	struct write_options adapted = *options;
	adapted.base = base;
	struct tree *tree = build(viewed, &adapted);
	AUTO(vec) struct id_vec by_new_id = tree->leaves;
	tree->leaves = (struct id_vec){0};
	for (size_t id = 0; id < profile->stacks.count; id++)
		vec_push(&tree->leaves, by_new_id.count ? by_new_id.items[new_ids[id]] : NONE);
	return tree;
}

void tree_destroy(struct tree *tree)
{
	if (!tree)
		return;
	vec_drop(&tree->entities);
	vec_drop(&tree->nodes);
	vec_drop(&tree->leaves);
	interner_drop(&tree->labels);
	free(tree);
}

struct contest {
	struct entity *entities;
	enum ranking ranking;
};

static struct cost score(const struct contest *contest, const void *id)
{
	const struct entity *entity = &contest->entities[*(const uint32_t *)id];
	switch (contest->ranking) {
	case RANK_BY_SELF:
		return entity->now;
	case RANK_BY_TOTAL:
		return (struct cost){entity->now.total, entity->now.self};
	case RANK_BY_CHANGE:
		return (struct cost){distance(entity->now.self, entity->base.self),
				     distance(entity->now.total, entity->base.total)};
	default:
		return (struct cost){0};
	}
}

static int compare_scores(const void *a, const void *b, void *context)
{
	const struct contest *contest = context;
	struct cost x = score(contest, a), y = score(contest, b);
	return COMPARE(y.self, x.self)	   ?:
	       COMPARE(y.total, x.total) ?:
					   compare_labels(a, b, contest->entities);
}

void tree_rank(const struct tree *tree, enum ranking ranking, struct id_vec *out)
{
	for (uint32_t i = 0; i < tree->entities.count; i++) {
		const struct entity *entity = &tree->entities.items[i];
		if (entity->now.self || entity->base.self ||
		    (entity->is_function && (entity->now.total || entity->base.total)))
			vec_push(out, i);
	}
	struct contest contest = {tree->entities.items, ranking};
	if (out->count)
		qsort_r(out->items, out->count, sizeof(uint32_t), compare_scores, &contest);
}
