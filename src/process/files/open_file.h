// process/files/open_file.h: the files that truestack holds open, and the module that each one
// holds.
//
// What stat says of a file is only a hint. It is believed because the file is held open, so that no
// other can get its inode, and because every write changes its ctime. When the hint is new or has
// changed, the content decides.
//
// An open file keeps its volume mounted and its space in use. So it is closed soon after the last
// mapping of it has gone, unless it is on truestack's own root volume and still has a name.
#pragma once

#include "base/util.h"
#include "process/files/module.h"

#include <sys/stat.h>

// What a write changes.
struct file_stamp {
	uint64_t size, modified_ns, changed_ns;
};

struct open_file {
	int fd;
	int root_fd; // where its debug files are looked for; may be HOST_ROOT
	struct module *module;
	uint64_t hint;
	struct file_stamp opened;
	struct file_stamp checked; // when its content was last confirmed
	// It was confirmed after the clock had moved on, so that another write would show in its
	// stamp.
	bool is_settled;
	bool is_rewritten, is_on_own_root;
	unsigned mappings;
	uint64_t unmapped_ns; // when that last fell to 0; or 0 if it has had none
	uint64_t opened_ns;
};

// Finds or adds the file behind fd. Neither descriptor is consumed. See object_open_fd().
MUST_USE struct error *open_file_add(struct modules *modules, int fd, const char *path, int root_fd,
				     struct open_file **ret);
MUST_USE struct error *open_file_at_path(struct modules *modules, const char *path,
					 struct open_file **ret);
// Whether a mapping of it still has its module's content. Mostly that costs one fstat.
bool open_file_is_current(struct open_file *file);
// Whether holding it keeps a volume from being unmounted, or a deleted file's space in use.
bool open_file_is_in_the_way(const struct open_file *file);

// Appends those that it is time to close. Returns whether others will be very soon. In a hurry,
// each counts as being in the way.
bool open_files_due(const struct modules *modules, uint64_t now_ns, bool hurries,
		    struct open_file_list *out);
// Lets the module read another file, if it reads this one. False if there is no other.
bool open_file_hand_over(struct modules *modules, struct open_file *file);
// Frees what has been made of the file, which is made again or mapped from the cache when it is
// next needed. A file that has been overwritten keeps it.
void open_file_forget_analysis(struct open_file *file);
// If it was the last of its module, that has no object until the content is opened again.
void open_file_close(struct modules *modules, struct open_file *file);
void open_file_destroy(struct open_file *file); // for modules_drop()

static inline bool file_stamps_equal(struct file_stamp a, struct file_stamp b)
{
	return a.size == b.size && a.modified_ns == b.modified_ns && a.changed_ns == b.changed_ns;
}
