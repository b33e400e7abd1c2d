#include "process/files/moved_code.h"

#include "base/util.h"
#include "process/mapped_code.h"
#include "process/procfs.h"

enum { COMPARED_SAMPLES = 16, COMPARED_SAMPLE_SIZE = 256 };

struct adoption {
	struct modules *modules;
	pid_t pid;
	struct address_space *space;
	uint64_t program_start, program_end; // of its code
};

static struct adoption adoption_of(struct modules *modules, pid_t pid, struct address_space *space)
{
	struct adoption adoption = {modules, pid, space};
	procfs_program_code(pid, &adoption.program_start, &adoption.program_end);
	return adoption;
}

// Code that has been patched here and there is still the file's.
static bool holds_bytes(pid_t pid, uint64_t address, const uint8_t *bytes, size_t size)
{
	size_t stride = MAX(size / COMPARED_SAMPLES, COMPARED_SAMPLE_SIZE), tried = 0, equal = 0;
	for (size_t at = 0; at < size; at += stride, tried++) {
		uint8_t live[COMPARED_SAMPLE_SIZE];
		size_t length = MIN(size - at, sizeof(live));
		equal += procfs_read_memory(pid, address + at, live, length) &&
			 memcmp(live, bytes + at, length) == 0;
	}
	return equal * 4 > tried * 3;
}

static const struct mapping *try_file(const struct adoption *adoption, struct mapping anonymous,
				      struct open_file *file, uint64_t bias)
{
	struct object *object = file->module->object;
	const struct object_layout *layout = object ? object_layout(object) : NULL;
	uint64_t page = (uint64_t)getpagesize();
	for (size_t i = 0; layout && i < layout->segment_count; i++) {
		const struct object_segment *segment = &layout->segments[i];
		uint64_t start = MAX(anonymous.start, bias + segment->address), offset;
		uint64_t end = MIN(anonymous.end, bias + segment->address + segment->file_size);
		size_t size;
		const uint8_t *bytes = segment->flags & PF_X && start < end
					       ? object_bytes_at(object, start - bias, &size)
					       : NULL;
		if (!bytes || !object_address_to_offset(object, start - bias, &offset) ||
		    !holds_bytes(adoption->pid, start, bytes, MIN(size, end - start)))
			continue;
		struct mapping *mapping = address_space_map(
			adoption->space, start - start % page, align_up(end, page),
			offset - start % page, mapped_open_file(file));
		if (!mapping || !mapping->module)
			return NULL;
		mapping->bias = bias;
		mapping->replaced_other = false;
		mapping->is_moved_library =
			start >= adoption->program_end || end <= adoption->program_start;
		file->module->has_moved_code = true;
		return mapping;
	}
	return NULL;
}

static const struct mapping *try_program(const struct adoption *adoption, struct mapping anonymous)
{
	if (anonymous.start >= adoption->program_end || anonymous.end <= adoption->program_start)
		return NULL;
	AUTO(heap) char *link = xasprintf("/proc/%d/exe", adoption->pid);
	char target[PATH_MAX] = "";
	AUTO(fd) int fd = -1;
	AUTO(fd) int root = procfs_open_root(adoption->pid);
	if (root < 0 || readlink(link, target, sizeof(target) - 1) < 0 ||
	    !succeeded(file_open_regular(HOST_ROOT, link, &fd)))
		return NULL;
	AUTO(heap) char *path = mapped_code_path(&(struct mapped_code){.path = target});
	struct open_file *file;
	if (!succeeded(open_file_add(adoption->modules, fd, path, root, &file)) ||
	    !file->module->object)
		return NULL;
	const struct object_layout *layout = object_layout(file->module->object);
	for (size_t i = 0; i < layout->segment_count; i++)
		if (layout->segments[i].flags & PF_X)
			return try_file(adoption, anonymous, file,
					adoption->program_start - layout->segments[i].address);
	return NULL;
}

// What is left of a file's own mapping lies right beside the copy.
static const struct mapping *adopt(const struct adoption *adoption, struct mapping anonymous)
{
	const uint64_t beside[] = {anonymous.start - 1, anonymous.end};
	for (size_t i = 0; i < ARRAY_SIZE(beside); i++) {
		const struct mapping *rest = address_space_find(adoption->space, beside[i]);
		const struct mapping *adopted =
			rest && rest->file ? try_file(adoption, anonymous, rest->file, rest->bias)
					   : NULL;
		if (adopted)
			return adopted;
	}
	return try_program(adoption, anonymous);
}

const struct mapping *moved_code_adopt(struct modules *modules, pid_t pid,
				       struct address_space *space, uint64_t start)
{
	const struct mapping *mapping = address_space_find(space, start);
	if (!mapping || mapping->module)
		return NULL;
	struct adoption adoption = adoption_of(modules, pid, space);
	return adopt(&adoption, *mapping);
}

void moved_code_adopt_all(struct modules *modules, pid_t pid, struct address_space *space)
{
	AUTO(vec) VEC(struct mapping) anonymous = {0};
	vec_for_each(mapping, space)
		if (!mapping->module && mapping->start <= INT64_MAX) // not [vsyscall]
			vec_push(&anonymous, *mapping);
	if (!anonymous.count)
		return;
	struct adoption adoption = adoption_of(modules, pid, space);
	vec_for_each(mapping, &anonymous)
		adopt(&adoption, *mapping);
}
