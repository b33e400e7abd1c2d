#include "binary/elf/decompress.h"

#include <errno.h>
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>

enum {
	PIECE_SIZE = 128 * 1024,
	COMPRESS_TYPE_ZSTD = 2, // older <elf.h> lacks ELFCOMPRESS_ZSTD
	MAX_XZ_MEMORY = 128 << 20,
	// The limit of deflate itself. DWARF shrinks by 3 to 10 times.
	MAX_RATIO = 1032,
};

struct unpacking {
	struct packed_bytes packed;
	uint8_t *piece;
	uint64_t done;
	byte_sink *sink;
	void *context;
	int sink_errno;
};

struct error *elf_section_packing(const struct elf_file *file, const struct elf_section *section,
				  struct packed_bytes *ret)
{
	struct cursor c = elf_section_bytes(file, section);
	struct packed_bytes packed = {.size = c.size};
	if (c.size && (section->header.sh_flags & SHF_COMPRESSED)) {
		uint32_t type = (uint32_t)cursor_le(&c, file->word_size);
		packed.size = cursor_le(&c, file->word_size);
		cursor_take(&c, file->word_size);
		if (type != ELFCOMPRESS_ZLIB && type != COMPRESS_TYPE_ZSTD)
			return error_create(ERROR_UNSUPPORTED, "%s has unknown compression type %u",
					    section->name, type);
		packed.compression = type == ELFCOMPRESS_ZLIB ? COMPRESSION_ZLIB : COMPRESSION_ZSTD;
	} else if (c.size && starts_with(section->name, ".zdebug_")) {
		cursor_take(&c, strlen("ZLIB"));
		packed.size = __builtin_bswap64(cursor_le64(&c));
		packed.compression = COMPRESSION_ZLIB;
	}
	TRY(cursor_error(&c, section->name));
	if (packed.size / MAX_RATIO > c.size)
		return error_create(ERROR_CORRUPT, "%s claims to unpack to over %d times its size",
				    section->name, MAX_RATIO);
	packed.bytes = cursor_slice(&c, cursor_left(&c));
	*ret = packed;
	return NULL;
}

static bool pass_on(struct unpacking *u, const void *data, size_t size)
{
	u->done += size;
	if (u->done > u->packed.size)
		return false;
	if (!size || u->sink(u->context, data, size))
		return true;
	u->sink_errno = errno;
	return false;
}

static bool unpack_zlib(struct unpacking *u)
{
	z_stream stream = {0};
	int status = inflateInit(&stream);
	while (status == Z_OK) {
		if (!stream.avail_in) {
			stream.avail_in = MIN(cursor_left(&u->packed.bytes), PIECE_SIZE);
			stream.next_in = (Bytef *)cursor_take(&u->packed.bytes, stream.avail_in);
		}
		stream.next_out = u->piece;
		stream.avail_out = PIECE_SIZE;
		status = inflate(&stream, Z_NO_FLUSH);
		if (!pass_on(u, u->piece, PIECE_SIZE - stream.avail_out))
			status = Z_ERRNO;
	}
	inflateEnd(&stream);
	return status == Z_STREAM_END;
}

static bool unpack_zstd(struct unpacking *u)
{
	ZSTD_DStream *stream = ZSTD_createDStream();
	ZSTD_inBuffer in = {u->packed.bytes.data, u->packed.bytes.size};
	bool ok = stream != NULL;
	// Linkers write several frames in a row.
	for (size_t wanted = 1; ok && (wanted || in.pos < in.size);) {
		ZSTD_outBuffer out = {u->piece, PIECE_SIZE};
		size_t before = in.pos;
		wanted = ZSTD_decompressStream(stream, &out, &in);
		ok = !ZSTD_isError(wanted) && (out.pos || in.pos > before) &&
		     pass_on(u, u->piece, out.pos);
	}
	ZSTD_freeDStream(stream);
	return ok;
}

static bool unpack_xz(struct unpacking *u)
{
	lzma_stream stream = LZMA_STREAM_INIT;
	lzma_ret status = lzma_stream_decoder(&stream, MAX_XZ_MEMORY, 0);
	stream.next_in = u->packed.bytes.data;
	stream.avail_in = u->packed.bytes.size;
	while (status == LZMA_OK) {
		stream.next_out = u->piece;
		stream.avail_out = PIECE_SIZE;
		status = lzma_code(&stream, LZMA_FINISH);
		if (!pass_on(u, u->piece, PIECE_SIZE - stream.avail_out))
			status = LZMA_DATA_ERROR;
	}
	lzma_end(&stream);
	return status == LZMA_STREAM_END;
}

static bool unpack(struct unpacking *u)
{
	switch (u->packed.compression) {
	case COMPRESSION_ZLIB:
		return unpack_zlib(u) && u->done == u->packed.size;
	case COMPRESSION_ZSTD:
		return unpack_zstd(u) && u->done == u->packed.size;
	case COMPRESSION_XZ:
		return unpack_xz(u);
	default:
		return pass_on(u, u->packed.bytes.data, u->packed.bytes.size);
	}
}

struct error *decompress(struct packed_bytes packed, byte_sink *sink, void *context)
{
	AUTO(heap) uint8_t *piece = xmalloc(PIECE_SIZE);
	struct unpacking u = {.packed = packed, .piece = piece, .sink = sink, .context = context};
	if (unpack(&u))
		return NULL;
	if (u.sink_errno)
		return error_from_errno(u.sink_errno, "cannot keep what is unpacked");
	return error_create(ERROR_CORRUPT, "its compressed data is damaged");
}

bool sink_into_buffer(void *buffer, const void *data, size_t size)
{
	buffer_append(buffer, data, size);
	return true;
}

struct error *decompress_to_buffer(struct packed_bytes packed, struct buffer *out)
{
	return decompress(packed, sink_into_buffer, out);
}
