#include "binary/elf/own_section.h"

#include "binary/elf/internal.h"

bool object_own_section(struct object *object, const char *name, struct object_section *ret)
{
	return elf_file_has_bytes(object->file, name) && object_section(object, name, ret);
}

bool object_next_code_section(struct object *object, size_t *position, const char **name,
			      struct object_section *ret)
{
	const struct elf_file *file = object->file;
	while (file && *position < file->sections.count) {
		const struct elf_section *section = &file->sections.items[(*position)++];
		struct cursor bytes = elf_section_bytes(file, section);
		if (!(section->header.sh_flags & SHF_EXECINSTR) || !bytes.size)
			continue;
		*name = section->name;
		*ret = (struct object_section){section->header.sh_addr, bytes.data, bytes.size};
		return true;
	}
	return false;
}
