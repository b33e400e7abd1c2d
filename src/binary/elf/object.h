// binary/elf/object.h: one ELF file: its identity, its layout and its bytes.
//
// Opening reads only the headers; the rest is read when it is first asked for. An object keeps
// its file open, so deleting the file changes nothing. If the file is cut or rewritten in place,
// what was not yet read is unknown from then on, and object_is_intact() says so.
//
// Addresses are link-time ones. Whatever these functions return belongs to the object and lasts
// as long as it does. One thread at a time may use an object.
//
// See also attachment.h, symbols/symbols.h, symbols/symbolize.h and dwarf/dwarf.h.
#pragma once

#include "arch/arch.h"
#include "base/file.h"
#include "base/vec.h"

#include <elf.h>

struct object;

// Neither descriptor is consumed. root_fd is HOST_ROOT or the directory that the file's process
// has as its root. path is the file's name under that root, where its debug files are looked for.
MUST_USE struct error *object_open_fd(int fd, const char *path, int root_fd, struct object **ret);
MUST_USE struct error *object_open(int root_fd, const char *path, struct object **ret);
// Copies the bytes.
MUST_USE struct error *object_open_memory(const void *data, size_t size, const char *name,
					  struct object **ret);
// The running kernel. It has an id and no bytes; its vmlinux, if installed, is its debug file.
MUST_USE struct error *object_open_kernel(struct object **ret);
#define OBJECT_KERNEL_PATH "[kernel]"
// A file that this host lacks: it has no bytes, and knows only what is attached to it.
struct object_layout;
NEVER_NULL struct object *object_create_absent(const char *id, const char *path,
					       const struct object_layout *layout);
void object_destroy(struct object *object); // NULL is fine
DEFINE_DROP(object)

// Ask after reading bytes, before believing or storing what was made of them.
bool object_is_intact(struct object *object);

enum { OBJECT_MAX_ID_LENGTH = 128 }; // characters
#define OBJECT_HASH_PREFIX "hash-"

// The GNU build id in hex. Without one, "hash-" and a hash of the contents that survives strip.
const char *object_id(struct object *object);
const char *object_build_id(const struct object *object); // NULL if there is none
// A hash of samples of the code, which tells apart files that were given the same build id.
// It survives strip, and is 0 for a file without a .text section.
uint64_t object_fingerprint(struct object *object);
// The identity of the file itself: see binary/elf/identity.c. 0 if there is no file.
uint64_t object_content_hash(struct object *object);
// 0 for a file of this host's root or user. For any other, a mark of that very inode, since its
// owner could have made it to pass for another file.
uint64_t object_origin(const struct object *object);
// Of the symbols and lines that the file holds itself. 0 if it is stripped.
uint64_t object_names_hash(struct object *object);

const char *object_path(const struct object *object);
const char *object_name(const struct object *object); // the path's last part
int object_fd(const struct object *object);	      // -1 if there is no file
bool object_is_on_host(const struct object *object);  // and not under another root
// A program or plugin is often deployed by copying the next one over it, and then it is too late to
// read it. Package managers replace their files, which does no harm.
bool object_may_be_overwritten(const struct object *object);

struct object_segment {
	uint64_t address, memory_size;
	uint64_t offset, file_size;
	uint64_t alignment;
	uint32_t flags; // PF_R, PF_W, PF_X
};

struct object_layout {
	const struct arch *arch;
	uint64_t entry;
	bool is_relocatable; // a PIE or a shared library, which is loaded with a bias
	const struct object_segment *segments; // PT_LOAD, in the file's order
	size_t segment_count;
	// These have a memory_size of 0 where the file has none.
	struct object_segment tls, eh_frame_header;
};

const struct object_layout *object_layout(const struct object *object);

static inline const struct arch *object_arch(const struct object *object)
{
	return object_layout(object)->arch;
}

// What the dynamic linker reads. An absent string is NULL.
struct object_linkage {
	const char *interpreter, *soname, *rpath, *runpath;
	const char *const *needed;
	size_t needed_count;
	bool is_program; // and not a library
};

const struct object_linkage *object_linkage(struct object *object);

const struct object_segment *object_segment_at(const struct object *object, uint64_t address);
bool object_address_to_offset(const struct object *object, uint64_t address, uint64_t *ret);
// The link-time address of the first byte of an mmap of the file, which may lie before its
// segment. Segments can share a page of the file, so it matters whether the mapping is code.
bool object_mapping_address(const struct object *object, uint64_t offset, bool is_executable,
			    uint64_t *ret);

bool object_has_bytes(const struct object *object); // a debug file and an absent file have none
// The file's bytes from address to the end of their segment, or NULL.
const uint8_t *object_bytes_at(struct object *object, uint64_t address, size_t *size);
// Whether a process holds the same bytes there as the file: not writable, and not relocated.
bool object_is_read_only(struct object *object, uint64_t address);

struct object_section {
	uint64_t address;
	const uint8_t *data; // uncompressed; NULL for a section without bytes, such as .bss
	size_t size;
};

// Looks in the file, then in its debug file.
bool object_section(struct object *object, const char *name, struct object_section *ret);

struct object_relocation {
	uint64_t address; // of the slot
	uint32_t type;	  // R_X86_64_TPOFF64 and so on
	int64_t addend;
	const char *symbol; // "" if there is none
};

// Goes through the dynamic relocations. Start with *position at 0.
bool object_next_relocation(struct object *object, size_t *position, struct object_relocation *ret);
// The few of them that have a symbol.
struct object_relocations VEC_OF(struct object_relocation);
const struct object_relocations *object_named_relocations(struct object *object);
