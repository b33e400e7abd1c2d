#include "stream/recorded_kernel.h"

#include "base/notice.h"
#include "profile/formats/read.h"

#include <errno.h>

enum { MAX_KALLSYMS_SIZE = 256 << 20 };

void recorded_kernel_note_mapping(struct recorded_kernel *kernel,
				  const struct recorded_files *files,
				  const struct mapped_code *mapping)
{
	if (!starts_with(mapping->path, KERNEL_MAPPING))
		return;
	const char *id = recorded_files_build_id(files, mapping);
	AUTO(object) struct object *running = NULL;
	bool is_same = id && succeeded(object_open_kernel(&running)) && object_build_id(running)
			       ? build_id_matches(id, object_build_id(running))
			       : !files->is_other_kernel;
	kernel->text = is_same ? mapping->offset : 0;
}

static struct error *parse_copy(struct recorded_kernel *kernel, bool is_gzipped)
{
	AUTO(buffer) struct buffer inflated = {0};
	const struct buffer *text = is_gzipped ? &inflated : &kernel->copy;
	if (kernel->copy.size > MAX_KALLSYMS_SIZE)
		return error_create(ERROR_FAILED, "it is over the limit of %d bytes",
				    MAX_KALLSYMS_SIZE);
	if (is_gzipped)
		TRY(gunzip(buffer_text(&kernel->copy), kernel->copy.size, MAX_KALLSYMS_SIZE,
			   &inflated));
	AUTO(stdio) FILE *stream = fmemopen((char *)buffer_text(text), text->size, "r");
	if (!stream)
		return error_from_errno(errno, "cannot read it");
	if (!succeeded(kallsyms_parse(stream, &kernel->symbols)))
		return error_create(ERROR_CORRUPT, "it has no addresses");
	return NULL;
}

void recorded_kernel_note_file(struct recorded_kernel *kernel, const char *path,
			       struct cursor piece, bool is_last)
{
	bool is_gzipped = streq(path, KALLSYMS_PATH ".gz");
	if (kernel->symbols || (!is_gzipped && !streq(path, KALLSYMS_PATH)))
		return;
	if (piece.size && kernel->copy.size <= MAX_KALLSYMS_SIZE)
		buffer_append(&kernel->copy, piece.data, piece.size);
	if (!is_last)
		return;
	struct error *err = parse_copy(kernel, is_gzipped);
	if (err)
		notice_error(error_wrap(err, "ignoring the capture's %s", path));
	buffer_drop(&kernel->copy);
}

const struct kallsyms *recorded_kernel_symbols(struct recorded_kernel *kernel)
{
	if (kernel->symbols || kernel->is_checked)
		return kernel->symbols;
	kernel->is_checked = true;
	AUTO(kallsyms) struct kallsyms *running = NULL;
	if (kernel->text)
		notice_error(kallsyms_load(&running));
	struct kernel_symbol symbol;
	if (running && kallsyms_at(running, kernel->text, &symbol) &&
	    symbol.address == kernel->text)
		kernel->symbols = TAKE(running);
	else
		notice(NOTICE_WARNING, "kernel frames have no names: the recording is not known to "
				       "be of the kernel that is running now");
	return kernel->symbols;
}

void recorded_kernel_drop(struct recorded_kernel *kernel)
{
	buffer_drop(&kernel->copy);
	kallsyms_destroy(TAKE(kernel->symbols));
}
