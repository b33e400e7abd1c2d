#include "bpf/file_links.h"

struct link_set {
	uint64_t key;
	const struct open_file *file;
	struct fd_list fds;
};

struct process_links VEC_OF(struct link_set);

struct fd_list *file_links_add(struct file_links *links, pid_t pid, uint64_t key,
			       const struct open_file *file)
{
	union map_value *slot = map_slot(&links->by_pid, (uint64_t)pid, NULL);
	struct process_links *sets = slot->pointer = slot->pointer ?: NEW(struct process_links);
	vec_for_each(set, sets) {
		if (set->key == key) {
			set->file = file;
			return NULL;
		}
	}
	return &vec_push(sets, (struct link_set){.key = key, .file = file})->fds;
}

static void close_sets(struct file_links *links, struct process_links *sets)
{
	vec_for_each(set, sets)
		closer_take(&links->closer, &set->fds);
	vec_drop(sets);
	free(sets);
}

void file_links_remove_process(struct file_links *links, pid_t pid)
{
	struct process_links *sets = map_pointer(&links->by_pid, (uint64_t)pid);
	if (sets)
		close_sets(links, sets);
	map_remove(&links->by_pid, (uint64_t)pid);
}

void file_links_remove_file(struct file_links *links, const struct open_file *file)
{
	map_for_each(entry, &links->by_pid) {
		struct process_links *sets = entry->value.pointer;
		for (size_t i = sets->count; i--;) {
			if (sets->items[i].file == file) {
				closer_take(&links->closer, &sets->items[i].fds);
				sets->items[i] = sets->items[--sets->count];
			}
		}
	}
}

void file_links_drop(struct file_links *links)
{
	map_for_each(entry, &links->by_pid)
		close_sets(links, entry->value.pointer);
	map_drop(&links->by_pid);
	closer_drop(&links->closer);
}
