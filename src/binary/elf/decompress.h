// binary/elf/decompress.h: the compressed parts of ELF files, unpacked a piece at a time.
#pragma once

#include "binary/elf/elf_file.h"

enum compression { COMPRESSION_NONE, COMPRESSION_ZLIB, COMPRESSION_ZSTD, COMPRESSION_XZ };

struct packed_bytes {
	enum compression compression;
	struct cursor bytes;
	uint64_t size; // unpacked; for xz, which does not say, the most to accept
};

MUST_USE struct error *elf_section_packing(const struct elf_file *file,
					   const struct elf_section *section,
					   struct packed_bytes *ret);

// Returns false, with errno set, if it cannot take the bytes.
typedef bool byte_sink(void *context, const void *data, size_t size);
byte_sink sink_into_buffer; // its context is a struct buffer

MUST_USE struct error *decompress(struct packed_bytes packed, byte_sink *sink, void *context);
MUST_USE struct error *decompress_to_buffer(struct packed_bytes packed, struct buffer *out);
