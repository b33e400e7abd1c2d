#include "cache/bundle.h"

#include "base/map.h"

#include <inttypes.h>
#include <zstd.h>

#define BUNDLE_MAGIC "TSTKBNDL"
#define MAX_ENTRY_SIZE (4ULL << 30)

enum {
	MAX_RATIO = 1000, // real entries shrink by 3 to 20 times
	// Level 19 is a tenth smaller than level 9, and takes ten times as long.
	SMALL_ENTRY_SIZE = 16 << 20,
	LEVEL_FOR_SMALL = 19,
	LEVEL_FOR_LARGE = 9,
};

struct error *bundle_pack_entry(const struct entry *entry, struct buffer *body)
{
	AUTO(buffer) struct buffer plain = {0};
	entry_write(entry, sink_into_buffer, &plain);
	if (plain.size > MAX_ENTRY_SIZE)
		return error_create(ERROR_FAILED, "the entry for %s is over the limit of 4 GiB",
				    entry->path);
	size_t capacity = ZSTD_compressBound(plain.size);
	AUTO(heap) void *packed = xmalloc(capacity);
	size_t size =
		ZSTD_compress(packed, capacity, plain.data, plain.size,
			      plain.size < SMALL_ENTRY_SIZE ? LEVEL_FOR_SMALL : LEVEL_FOR_LARGE);
	if (ZSTD_isError(size))
		return error_create(ERROR_FAILED, "cannot compress: %s", ZSTD_getErrorName(size));
	buffer_put_le(body, plain.size, sizeof(uint64_t));
	buffer_put_le(body, size, sizeof(uint64_t));
	buffer_append(body, packed, size);
	return NULL;
}

void bundle_finish(const struct buffer *body, struct buffer *out)
{
	buffer_puts(out, BUNDLE_MAGIC);
	buffer_put_le(out, CACHE_FORMAT_VERSION, sizeof(uint32_t));
	buffer_put_le(out, body->size, sizeof(uint64_t));
	buffer_put_le(out, hash_bytes(body->data, body->size, 0), sizeof(uint64_t));
	buffer_append(out, body->data, body->size);
}

static struct error *read_entry(struct cursor *body, struct map *ids, entry_visitor *visit,
				void *context)
{
	struct packed_bytes packed = {COMPRESSION_ZSTD, .size = cursor_le64(body)};
	packed.bytes = cursor_slice(body, cursor_le64(body));
	TRY(cursor_error(body, "its bytes"));
	if (packed.size > MAX_ENTRY_SIZE || packed.size / MAX_RATIO > packed.bytes.size)
		return error_create(ERROR_CORRUPT,
				    "it claims %" PRIu64 " bytes, over the limit of 4 GiB or %d "
				    "times its packed size",
				    packed.size, MAX_RATIO);
	AUTO(buffer) struct buffer plain = {0};
	TRY(decompress_to_buffer(packed, &plain));
	AUTO(entry) struct entry entry = {0};
	TRY(entry_parse(cursor_over(plain.data, plain.size), &entry));
	vec_for_each(section, &entry.sections)
		if (!section_is_sound(section))
			return error_create(ERROR_CORRUPT, "its \"%s\" section fails its checksum",
					    section->name);
	bool is_new;
	map_slot(ids, hash_string(entry.id), &is_new);
	if (!is_new)
		return error_create(ERROR_CORRUPT, "its id, %s, comes twice", entry.id);
	return visit(context, &entry);
}

struct error *bundle_check_start(struct cursor start)
{
	return format_check_start(&start, BUNDLE_MAGIC, "bundle");
}

struct error *bundle_read(struct cursor bytes, entry_visitor *visit, void *context)
{
	TRY(format_check_start(&bytes, BUNDLE_MAGIC, "bundle"));
	uint64_t size = cursor_le64(&bytes), checksum = cursor_le64(&bytes);
	if (bytes.overrun)
		return error_create(ERROR_CORRUPT, "it is cut short, within its header");
	if (size != cursor_left(&bytes))
		return error_create(
			ERROR_CORRUPT,
			"it is %s: %zu bytes follow its header, which promises %" PRIu64,
			size > cursor_left(&bytes) ? "cut short" : "altered", cursor_left(&bytes),
			size);
	struct cursor body = cursor_slice(&bytes, size);
	if (hash_bytes(body.data, body.size, 0) != checksum)
		return error_create(ERROR_CORRUPT,
				    "it is altered or damaged: its checksum is wrong");
	AUTO(map) struct map ids = {0};
	for (size_t number = 1; cursor_left(&body); number++) {
		struct error *err = read_entry(&body, &ids, visit, context);
		if (err)
			return error_wrap(err, "entry %zu", number);
	}
	return NULL;
}
