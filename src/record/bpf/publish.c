#include "record/bpf/publish.h"

#include "arch/host.h"
#include "base/notice.h"
#include "base/util.h"
#include "binary/unwind/range_index.h"
#include "record/bpf/hook_program.h"

#include <bpf/bpf.h>
#include <errno.h>

enum { MAX_GENERATED_FILES = 1024, MAX_KEYS_PER_FILE = 4, UPDATE_ATTEMPTS = 4 };

struct page_key {
	uint32_t module, page;
};

struct published {
	bool is_there;
	struct kernel_file file;
	uint32_t page_count; // the table's, then those of each index of sites
	const struct module_hooks *hooks;
};

// Two paths to one inode are two modules with the same content. The first is the one in the kernel.
struct published_key {
	struct file_key key;
	VEC(uint32_t) modules; // of the files that hold it
};

struct held_keys {
	struct file_stamp stamp; // when the file's own key was last added
	VEC(uint64_t) hashes;	 // oldest first
};

// The kernel's allocator for maps refills in the background, and can be empty for a moment.
static struct error *put_pages(int map_fd, uint32_t module, struct published *published,
			       const void *pages, uint32_t count)
{
	AUTO(heap) struct page_key *keys = xcalloc(count, sizeof(*keys));
	for (uint32_t i = 0; i < count; i++)
		keys[i] = (struct page_key){module, published->page_count + i};
	for (uint32_t done = 0, attempts = 0; done < count;) {
		uint32_t stored = count - done;
		int result = bpf_map_update_batch(
			map_fd, keys + done, (const char *)pages + (size_t)done * TABLE_PAGE_SIZE,
			&stored, NULL);
		attempts = stored ? 0 : attempts + 1;
		if (result < 0 && (result != -ENOMEM || attempts == UPDATE_ATTEMPTS))
			return error_from_errno(-result, "cannot load its unwind table");
		done += stored;
		published->page_count += stored;
	}
	return NULL;
}

static void describe_segments(const struct object *object, struct kernel_file *file)
{
	const struct object_layout *layout = object_layout(object);
	for (size_t i = 0, count = 0; i < layout->segment_count && count < MODULE_MAX_SEGMENTS;
	     i++) {
		const struct object_segment *segment = &layout->segments[i];
		uint64_t before = segment->offset % (uint64_t)getpagesize();
		if (segment->flags & PF_X)
			file->segments[count++] = (struct code_segment){segment->offset - before,
									segment->file_size + before,
									segment->address - before};
	}
	// A page that two segments share is the first of the later one. Where it is the first of
	// both, only user space can tell their mappings apart.
	struct code_segment *segments = file->segments;
	for (size_t i = 0; i + 1 < MODULE_MAX_SEGMENTS && segments[i + 1].size; i++) {
		uint64_t before_next = segments[i + 1].offset - segments[i].offset;
		segments[i].size = MIN(segments[i].size, before_next);
		segments[i + 1].is_in_doubt = !before_next;
	}
}

static struct error *put_table(struct publisher *publisher, struct module *module,
			       struct published *published)
{
	if (object_arch(module->object) != ARCH_HOST)
		return NULL;
	const struct unwind_table *table = module_table(module);
	if (!table)
		return NULL;
	published->file.module =
		(struct kernel_module){.layout = table->layout, .number = module->number};
	describe_segments(module->object, &published->file);
	TRY(put_pages(kernel_maps(publisher->kernel)->table_pages, module->number, published,
		      table->pages, table->layout.page_count));
	published->is_there = true;
	return NULL;
}

struct range_rows VEC_OF(struct range_row);

static int by_start(const void *a, const void *b)
{
	return COMPARE(((const struct range_row *)a)->start, ((const struct range_row *)b)->start);
}

// Each edge of a range switches its bit.
static void add_edges(struct range_rows *edges, uint64_t base, struct hook_range range,
		      uint32_t bit)
{
	uint64_t start = MAX(range.start, base) - base;
	uint64_t end = MIN(MAX(range.end, base) - base, RANGE_UNUSED - 1);
	if (start < end) {
		vec_push(edges, (struct range_row){(uint32_t)start, bit});
		vec_push(edges, (struct range_row){(uint32_t)end, bit});
	}
}

static void list_sites(const struct hook_list *hooks, uint64_t base, struct range_rows *rows)
{
	AUTO(vec) struct range_rows edges = {0};
	AUTO(map) struct map probed = {0};
	for (size_t i = 0; i < hooks->count; i++) {
		vec_for_each(range, &hooks->items[i].ranges)
			add_edges(&edges, base, *range, 1U << i);
		vec_for_each(entry, &hooks->items[i].entries)
			map_slot(&probed, *entry, NULL);
	}
	map_for_each(entry, &probed)
		add_edges(&edges, base, (struct hook_range){entry->key, entry->key + 1},
			  SITE_PROBED);
	vec_sort(&edges, by_start);
	vec_push(rows, (struct range_row){0, 0});
	vec_for_each(edge, &edges) {
		if (edge->start != vec_last(rows)->start)
			vec_push(rows, (struct range_row){edge->start, vec_last(rows)->value});
		vec_last(rows)->value ^= edge->value;
	}
}

static struct error *put_programs(struct publisher *publisher, const struct module_hooks *hooks,
				  uint16_t *program)
{
	for (uint16_t i = PROGRAM_FIRST_HOOKS; !*program && i < PROGRAM_COUNT; i++)
		if (!publisher->program_is_used[i])
			*program = i;
	if (!*program)
		return error_create(ERROR_UNSUPPORTED, "over %d files have recipes", PROGRAM_COUNT);
	publisher->program_is_used[*program] = true;
	const struct kernel_maps *maps = kernel_maps(publisher->kernel);
	for (enum prog_type prog_type = 0; prog_type < PROG_TYPE_COUNT; prog_type++) {
		if (maps->programs[prog_type] < 0)
			continue;
		AUTO(fd) int fd = -1;
		uint32_t key = *program;
		TRY(hook_program_load(maps, prog_type, hooks, &fd));
		if (bpf_map_update_elem(maps->programs[prog_type], &key, &fd, BPF_ANY) < 0)
			return error_from_errno(errno, "cannot install a BPF program");
	}
	return NULL;
}

static struct error *put_hooks(struct publisher *publisher, const struct module_hooks *hooks,
			       struct published *published)
{
	struct kernel_module *module = &published->file.module;
	module->sites = (struct range_index){0};
	module->step_sites = module->flags = 0;
	TRY(put_programs(publisher, hooks, &module->program));
	AUTO(vec) struct range_rows rows = {0};
	AUTO(buffer) struct buffer pages = {0};
	list_sites(&hooks->list, module->layout.base, &rows);
	struct range_index sites =
		range_index_build(rows.items, rows.count, published->page_count, &pages);
	TRY(put_pages(kernel_maps(publisher->kernel)->table_pages, module->number, published,
		      pages.data, (uint32_t)(pages.size / TABLE_PAGE_SIZE)));
	module->sites = sites;
	vec_for_each(hook, &hooks->list) {
		module->reach = (uint8_t)MAX(module->reach, fetch_program_reach(&hook->program));
		if (hook->kind == HOOK_STEP)
			module->step_sites |= 1U << (hook - hooks->list.items);
	}
	module->flags = module_flags_of(hooks);
	kernel_controls(publisher->kernel)->has_runtimes |= module->flags != 0;
	kernel_controls(publisher->kernel)->has_sample_hooks |= hooks->has_samples;
	return NULL;
}

static void send_key(struct publisher *publisher, const struct file_key *key, uint32_t module)
{
	const struct published *published = map_pointer(&publisher->by_module, module);
	int files = kernel_maps(publisher->kernel)->files;
	int result = bpf_map_update_elem(files, key, &published->file, BPF_NOEXIST);
	if (result == -EEXIST &&
	    (result = bpf_map_update_elem(files, key, &published->file, BPF_EXIST)) == 0)
		kernel_files_changed(publisher->kernel);
	if (result < 0)
		notice(NOTICE_WARNING, "the kernel has no room for more files, so stacks in the "
				       "rest cost more and lack script frames");
}

static void remove_key(struct publisher *publisher, const struct file_key *key)
{
	bpf_map_delete_elem(kernel_maps(publisher->kernel)->files, key);
	kernel_files_changed(publisher->kernel);
}

static bool is_vdso(const struct module *module)
{
	return streq(module->path, VDSO_NAME);
}

struct error *publish_module(struct publisher *publisher, struct module *module,
			     const struct module_hooks *hooks)
{
	struct published *published = map_pointer(&publisher->by_module, module->number);
	bool has_moved = published && module->has_moved_code && !published->file.has_moved_code;
	if (published ? (published->hooks == hooks && !has_moved) || !published->is_there
		      : !module->object)
		return NULL;
	AUTO(error) struct error *err = NULL;
	if (!published) {
		published = NEW(struct published);
		map_slot(&publisher->by_module, module->number, NULL)->pointer = published;
		err = put_table(publisher, module, published);
	}
	bool has_new_hooks = hooks && hooks != published->hooks;
	published->hooks = hooks;
	published->file.has_moved_code = module->has_moved_code;
	if (published->is_there) {
		err = has_new_hooks ? put_hooks(publisher, hooks, published) : NULL;
		if (is_vdso(module))
			send_key(publisher, &FILE_KEY_VDSO, module->number);
		map_for_each(entry, &publisher->by_key) {
			const struct published_key *known = entry->value.pointer;
			if (known->modules.items[0] == module->number)
				send_key(publisher, &known->key, module->number);
		}
	}
	return err ? error_wrap(TAKE(err), "%s", module->path) : NULL;
}

bool publisher_has(const struct publisher *publisher, const struct module *module)
{
	const struct published *published = map_pointer(&publisher->by_module, module->number);
	return published && published->is_there;
}

static void published_key_destroy(struct published_key *known)
{
	vec_drop(&known->modules);
	free(known);
}

static void release_key(struct publisher *publisher, uint64_t hash, uint32_t module)
{
	struct published_key *known = map_pointer(&publisher->by_key, hash);
	uint32_t *holder = known->modules.items, in_kernel = *holder;
	while (*holder != module)
		holder++;
	*holder = known->modules.items[--known->modules.count];
	if (!known->modules.count) {
		remove_key(publisher, &known->key);
		map_remove(&publisher->by_key, hash);
		published_key_destroy(known);
	} else if (known->modules.items[0] != in_kernel) {
		send_key(publisher, &known->key, known->modules.items[0]);
	}
}

static struct held_keys *keys_of(struct publisher *publisher, const struct open_file *file)
{
	union map_value *slot = map_slot(&publisher->by_file, (uintptr_t)file, NULL);
	return slot->pointer = slot->pointer ?: NEW(struct held_keys);
}

void publish_key(struct publisher *publisher, const struct open_file *file,
		 const struct file_key *key)
{
	if (!publisher_has(publisher, file->module) || !file->is_settled)
		return;
	struct held_keys *held = keys_of(publisher, file);
	uint64_t hash = hash_bytes(key, sizeof(*key), 0);
	vec_for_each(other, &held->hashes)
		if (*other == hash)
			return;
	if (held->hashes.count == MAX_KEYS_PER_FILE) {
		release_key(publisher, held->hashes.items[0], file->module->number);
		memmove(held->hashes.items, held->hashes.items + 1,
			--held->hashes.count * sizeof(hash));
		held->stamp = (struct file_stamp){0}; // that may have been its own
	}
	vec_push(&held->hashes, hash);
	union map_value *slot = map_slot(&publisher->by_key, hash, NULL);
	struct published_key *known = slot->pointer =
		slot->pointer ?: xmemdup(&(struct published_key){.key = *key}, sizeof(*known));
	vec_push(&known->modules, file->module->number);
	if (known->modules.count == 1)
		send_key(publisher, key, file->module->number);
}

void publish_file(struct publisher *publisher, struct open_file *file)
{
	if (!publisher_has(publisher, file->module))
		return;
	struct held_keys *held = keys_of(publisher, file);
	struct file_key key;
	// The content is confirmed last, so that it is the one which the key's times stand for.
	if (file_stamps_equal(held->stamp, file->checked) ||
	    !kernel_identify(publisher->kernel, file->fd, &key) || !open_file_is_current(file) ||
	    !file->is_settled)
		return;
	publish_key(publisher, file, &key);
	held->stamp = file->checked;
}

static void held_keys_destroy(struct held_keys *held)
{
	vec_drop(&held->hashes);
	free(held);
}

void publisher_withdraw_file(struct publisher *publisher, const struct open_file *file)
{
	struct held_keys *held = map_pointer(&publisher->by_file, (uintptr_t)file);
	if (!held)
		return;
	vec_for_each(hash, &held->hashes)
		release_key(publisher, *hash, file->module->number);
	map_remove(&publisher->by_file, (uintptr_t)file);
	held_keys_destroy(held);
}

void publish_generated_file(struct publisher *publisher, const struct file_key *key)
{
	if (publisher->generated_files < MAX_GENERATED_FILES &&
	    bpf_map_update_elem(kernel_maps(publisher->kernel)->files, key,
				&(struct kernel_file){0}, BPF_NOEXIST) == 0)
		publisher->generated_files++;
}

void publisher_withdraw(struct publisher *publisher, const struct module *module)
{
	AUTO(heap) struct published *published = map_pointer(&publisher->by_module, module->number);
	if (!published)
		return;
	map_remove(&publisher->by_module, module->number);
	if (published->is_there && is_vdso(module))
		remove_key(publisher, &FILE_KEY_VDSO);
	const struct kernel_maps *maps = kernel_maps(publisher->kernel);
	for (struct page_key key = {module->number, 0}; key.page < published->page_count;
	     key.page++)
		bpf_map_delete_elem(maps->table_pages, &key);
	uint32_t program = published->file.module.program;
	for (enum prog_type prog_type = 0; program && prog_type < PROG_TYPE_COUNT; prog_type++)
		bpf_map_delete_elem(maps->programs[prog_type], &program);
	publisher->program_is_used[program] = false;
}

void publisher_drop(struct publisher *publisher)
{
	map_for_each(entry, &publisher->by_module)
		free(entry->value.pointer);
	map_for_each(entry, &publisher->by_file)
		held_keys_destroy(entry->value.pointer);
	map_for_each(entry, &publisher->by_key)
		published_key_destroy(entry->value.pointer);
	map_drop(&publisher->by_module);
	map_drop(&publisher->by_file);
	map_drop(&publisher->by_key);
}
