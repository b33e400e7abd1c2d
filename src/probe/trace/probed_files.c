#include "probe/trace/probed_files.h"

#include "base/notice.h"
#include "bpf/kernel.h"

#include <sys/stat.h>

struct probed_file {
	struct open_file *file;
	const struct uprobes *uprobes;
};

static uint64_t inode_key(const struct probed_files *files, const struct open_file *file)
{
	struct file_key key;
	struct stat status = {0};
	if (kernel_identify(session_kernel(files->session), file->fd, &key))
		return hash_bytes(&key.inode, sizeof(key.inode), file->module->content_hash);
	fstat(file->fd, &status);
	return hash_bytes(&status.st_ino, sizeof(status.st_ino), file->module->content_hash);
}

bool probed_files_have(const struct probed_files *files, const struct open_file *file)
{
	return map_find(&files->by_inode, inode_key(files, file));
}

struct error *probed_files_add(struct probed_files *files, struct open_file *file,
			       const struct uprobes *uprobes, pid_t pid)
{
	if (!open_file_is_current(file))
		return NULL;
	uint64_t key = inode_key(files, file);
	union map_value *slot = map_slot(&files->by_inode, key, NULL);
	slot->pointer = slot->pointer
				?: xmemdup(&(struct probed_file){file, uprobes},
					   sizeof(struct probed_file));
	return pid ? process_probes_add(session_probes(files->session), pid, key, file, uprobes)
		   : NULL;
}

struct error *probed_files_add_everywhere(struct probed_files *files, struct open_file *file,
					  const struct uprobes *uprobes)
{
	if (!open_file_is_current(file))
		return NULL;
	bool is_new;
	uint64_t key = inode_key(files, file);
	map_slot(&files->by_inode, key, &is_new);
	return is_new ? process_probes_add(session_probes(files->session), 0, key, file, uprobes)
		      : NULL;
}

struct error *probed_files_start(struct probed_files *files, pid_t pid)
{
	// On a whole host, that would be many probes for nothing.
	const struct target *target = session_recording(files->session)->options.target;
	if (!target->command && !target->pids.count)
		return NULL;
	AUTO(error) struct error *first = NULL;
	map_for_each(entry, &files->by_inode) {
		const struct probed_file *each = entry->value.pointer;
		if (!each || each->file->is_rewritten)
			continue;
		struct error *err = process_probes_add(session_probes(files->session), pid,
						       entry->key, each->file, each->uprobes);
		if (first)
			notice_error(err);
		else
			first = err;
	}
	return TAKE(first);
}

void probed_files_close(struct probed_files *files, const struct open_file *file)
{
	map_for_each(entry, &files->by_inode) {
		struct probed_file *each = entry->value.pointer;
		if (each && each->file == file) {
			free(each);
			map_remove(&files->by_inode, entry->key);
			return;
		}
	}
}

void probed_files_drop(struct probed_files *files)
{
	map_for_each(entry, &files->by_inode)
		free(entry->value.pointer);
	map_drop(&files->by_inode);
}
