// The output files of base/file.h. The folder is opened once, and all that follows happens in it.
#include "base/file.h"

#include "base/path_walk.h"
#include "base/text.h"
#include "base/util.h"

#include <errno.h>
#include <fcntl.h>

// Root itself, or the user who ran sudo.
static bool acts_for(uid_t user)
{
	uint64_t caller;
	return user == 0 || user == geteuid() ||
	       (text_to_number(getenv("SUDO_UID") ?: "", UINT32_MAX, &caller) && caller == user);
}

// The links on an output's path that belong to other users.
struct foreign_links {
	char *first;
	uid_t owner;
	bool has_several_owners;
};

static void foreign_links_drop(struct foreign_links *links)
{
	free(links->first);
}

static struct error *note_link(void *context, const char *path, const struct stat *status)
{
	struct foreign_links *links = context;
	if (!S_ISLNK(status->st_mode) || acts_for(status->st_uid))
		return NULL;
	links->has_several_owners |= links->first && links->owner != status->st_uid;
	links->first = links->first ?: xstrdup(path);
	links->owner = status->st_uid;
	return NULL;
}

// Another user's link may lead root only to where that user could have written anyway.
static struct error *check_place(const struct path_place *place, const struct foreign_links *links)
{
	struct stat folder;
	if (fstat(place->folder, &folder) < 0)
		return error_from_errno(errno, "cannot look at its folder");
	if (links->first && geteuid() == 0 &&
	    (links->has_several_owners || folder.st_uid != links->owner))
		return error_hint(error_create(ERROR_PERMISSION,
					       "the link %s belongs to user %u, and leads out of "
					       "that user's folders",
					       links->first, links->owner),
				  "if you mean to write there, give the path that it leads to");
	uid_t owner = place->status.st_uid;
	if (place->exists && S_ISFIFO(place->status.st_mode) && (folder.st_mode & S_IWOTH) &&
	    owner != folder.st_uid && !acts_for(owner))
		return error_hint(
			error_create(ERROR_PERMISSION,
				     "it is a FIFO that user %u has put in a shared folder", owner),
			"choose another name");
	return NULL;
}

static char *temporary_name(void)
{
	return xasprintf(".truestack-%d-%llx.tmp", getpid(), (unsigned long long)monotonic_ns());
}

// An unnamed file leaves nothing behind, even after kill -9.
static int open_beside(struct output_file *file)
{
	int fd = openat(file->folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
	if (fd >= 0 || (errno != EOPNOTSUPP && errno != EISDIR))
		return fd;
	file->temporary = temporary_name();
	return openat(file->folder, file->temporary, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);
}

// Another user's file can make the new one more private, and never less.
static void inherit_mode(int fd, const struct stat *old)
{
	struct stat new;
	if (fstat(fd, &new) == 0)
		fchmod(fd, old->st_mode & ACCESSPERMS &
				   (acts_for(old->st_uid) ? ACCESSPERMS : new.st_mode));
}

static int open_in_place(const struct path_place *place)
{
	int flags = place->is_kernel_link ? 0 : O_NOFOLLOW;
	flags |= S_ISREG(place->status.st_mode) ? O_APPEND : 0;
	AUTO(fd)
	int fd = openat(place->folder, place->name, O_WRONLY | O_NOCTTY | O_CLOEXEC | flags);
	struct stat opened;
	if (fd < 0 || fstat(fd, &opened) < 0)
		return -1;
	errno = ESTALE; // something else has taken its place
	return opened.st_dev == place->status.st_dev && opened.st_ino == place->status.st_ino
		       ? TAKE_FD(fd)
		       : -1;
}

static int open_destination(struct path_place *place, struct output_file *file)
{
	errno = ENOENT;
	if (place->lacks_folder || !*file->path)
		return -1;
	file->in_place =
		place->exists && (place->is_kernel_link || !S_ISREG(place->status.st_mode));
	if (file->in_place)
		return open_in_place(place);
	if (place->exists && faccessat(place->folder, place->name, W_OK, AT_EACCESS) < 0)
		return -1;
	file->folder = place->folder;
	file->name = TAKE(place->name);
	int fd = open_beside(file);
	if (fd >= 0 && place->exists)
		inherit_mode(fd, &place->status);
	return fd;
}

struct error *output_file_open(const char *path, struct output_file *ret)
{
	AUTO(output_file) struct output_file file = {.path = xstrdup(path)};
	AUTO(path_place) struct path_place place = {0};
	AUTO(foreign_links) struct foreign_links links = {0};
	bool is_stdout = file.in_place = streq(path, "-") || streq(path, "/dev/stdout");
	struct error *err =
		is_stdout ? NULL
			  : path_walk(path, note_link, &links, &place) ?: check_place(&place, &links);
	if (err)
		return error_wrap(err, "cannot write %s", path);
	AUTO(fd)
	int fd = is_stdout ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
			   : open_destination(&place, &file);
	if (fd < 0 || !(file.stream = fdopen(fd, "w")))
		return error_from_errno(errno, "cannot write %s", path);
	TAKE_FD(fd);
	*ret = file;
	file = (struct output_file){0};
	return NULL;
}

struct error *output_file_check_apart(const struct output_file *file, const char *input)
{
	struct stat in, out;
	bool has_input = (streq(input, "-") ? fstat(STDIN_FILENO, &in) : stat(input, &in)) == 0;
	bool has_output = (file->in_place ? fstat(fileno(file->stream), &out)
					  : fstatat(file->folder, file->name, &out, 0)) == 0;
	if (!has_input || !has_output || !S_ISREG(in.st_mode) || in.st_dev != out.st_dev ||
	    in.st_ino != out.st_ino)
		return NULL;
	return error_hint(
		error_create(ERROR_FAILED, "the output is the same file as the input %s", input),
		"name another with -o");
}

// The file that is about to be replaced, if there is one, becomes NAME.old.
static bool rename_keeping_old(struct output_file *file)
{
	int folder = file->folder;
	AUTO(heap) char *old = xasprintf("%s.old", file->name);
	bool has_moved = renameat(folder, file->name, folder, old) == 0;
	if ((has_moved || errno == ENOENT) &&
	    renameat(folder, file->temporary, folder, file->name) == 0)
		return true;
	int cause = errno;
	if (has_moved)
		renameat(folder, old, folder, file->name);
	errno = cause;
	return false;
}

static bool move_into_place(struct output_file *file)
{
	if (fsync(fileno(file->stream)) < 0)
		return false;
	if (!file->temporary) {
		AUTO(heap) char *link = xasprintf("/proc/self/fd/%d", fileno(file->stream));
		file->temporary = temporary_name();
		if (linkat(AT_FDCWD, link, file->folder, file->temporary, AT_SYMLINK_FOLLOW) < 0)
			return false;
	}
	if (file->keeps_old ? !rename_keeping_old(file)
			    : renameat(file->folder, file->temporary, file->folder, file->name) < 0)
		return false;
	free(TAKE(file->temporary));
	return true;
}

struct error *output_file_commit(struct output_file *file)
{
	if (fflush(file->stream) != 0 || ferror(file->stream) ||
	    (!file->in_place && !move_into_place(file)))
		return error_from_errno(errno ? errno : EIO, "cannot write %s", file->path);
	return NULL;
}

void output_file_drop(struct output_file *file)
{
	if (file->stream)
		fclose(file->stream);
	if (file->temporary)
		unlinkat(file->folder, file->temporary, 0);
	if (file->name)
		close(file->folder);
	free(file->temporary);
	free(file->name);
	free(file->path);
	*file = (struct output_file){0};
}
