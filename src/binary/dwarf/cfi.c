#include "binary/dwarf/cfi.h"

#include "binary/elf/object.h"

#include <dwarf.h>

#define LENGTH_IS_64_BIT 0xffffffffU

enum { ENCODING_FORMAT = 0x0f, ENCODING_BASE = 0x70 };

static uint64_t read_encoded(struct cursor *c, uint8_t encoding, unsigned address_size)
{
	bool is_signed = encoding & DW_EH_PE_signed;
	switch (encoding & ENCODING_FORMAT & ~DW_EH_PE_signed) {
	case DW_EH_PE_absptr:
		return extend_bits(cursor_le(c, address_size), address_size * 8, is_signed);
	case DW_EH_PE_uleb128:
		return cursor_leb(c, is_signed);
	case DW_EH_PE_udata2:
		return extend_bits(cursor_le16(c), 16, is_signed);
	case DW_EH_PE_udata4:
		return extend_bits(cursor_le32(c), 32, is_signed);
	case DW_EH_PE_udata8:
		return cursor_le64(c);
	default:
		c->overrun = true;
		return 0;
	}
}

static uint64_t read_indirect(const struct cfi_section *section, uint64_t address,
			      struct cursor *failing)
{
	size_t size = 0;
	const uint8_t *bytes =
		section->object ? object_bytes_at(section->object, address, &size) : NULL;
	struct cursor c = cursor_over(bytes, bytes ? size : 0);
	uint64_t value = cursor_le(&c, section->arch->word_size);
	failing->overrun |= c.overrun;
	return value;
}

uint64_t cfi_read_pointer(const struct cfi_section *section, struct cursor *c, uint8_t encoding,
			  unsigned address_size, uint64_t function)
{
	uint64_t here = section->address + c->pos, base = 0;
	switch (encoding & ENCODING_BASE) {
	case DW_EH_PE_absptr:
		break;
	case DW_EH_PE_pcrel:
		base = here;
		break;
	case DW_EH_PE_textrel:
		base = section->text_base;
		break;
	case DW_EH_PE_datarel:
		base = section->data_base;
		break;
	case DW_EH_PE_funcrel:
		base = function;
		break;
	case DW_EH_PE_aligned:
		cursor_take(c, align_up(here, address_size) - here);
		break;
	default:
		c->overrun = true;
	}
	uint64_t value = extend_bits(base + read_encoded(c, encoding, address_size),
				     section->arch->word_size * 8U, false);
	return encoding & DW_EH_PE_indirect ? read_indirect(section, value, c) : value;
}

struct cfi_entry {
	enum { ENTRY_TERMINATOR, ENTRY_CIE, ENTRY_FDE } kind;
	uint64_t cie_offset;
	struct cursor body; // its size is the offset of the next entry
};

static bool read_entry(const struct cfi_section *section, uint64_t offset, struct cfi_entry *ret)
{
	struct cursor c = cursor_over(section->data, section->size);
	cursor_seek(&c, offset);
	uint64_t length = cursor_le32(&c);
	bool is_wide = length == LENGTH_IS_64_BIT;
	if (is_wide)
		length = cursor_le64(&c);
	if (c.overrun || length > cursor_left(&c))
		return false;
	c.size = c.pos + length;
	*ret = (struct cfi_entry){.kind = ENTRY_TERMINATOR, .body = c};
	if (!length)
		return true;
	unsigned id_size = is_wide ? 8 : 4;
	uint64_t id = cursor_le(&ret->body, id_size);
	bool is_cie = section->is_debug_frame ? id == extend_bits(UINT64_MAX, id_size * 8, false)
					      : id == 0;
	ret->kind = is_cie ? ENTRY_CIE : ENTRY_FDE;
	ret->cie_offset = section->is_debug_frame ? id : c.pos - id;
	return true;
}

// The letters after "z". What an unknown one means for those after it cannot be told.
static bool read_augmentation(const struct cfi_section *section, const char *letters,
			      struct cursor *data, struct cfi_cie *cie)
{
	for (; *letters; letters++) {
		if (*letters == 'R') {
			cie->pointer_encoding = cursor_u8(data);
		} else if (*letters == 'L') {
			cursor_u8(data);
		} else if (*letters == 'P') {
			uint8_t encoding = cursor_u8(data);
			if (encoding != DW_EH_PE_omit)
				cfi_read_pointer(section, data, encoding & ~DW_EH_PE_indirect,
						 cie->address_size, 0);
		} else if (*letters == 'S') {
			cie->initial.is_signal_frame = true;
		} else if (*letters != 'B' && *letters != 'G') {
			return cie->has_augmentation_data && !strpbrk(letters, "RS");
		}
	}
	return true;
}

static struct error *read_cie(const struct cfi_section *section, uint64_t offset,
			      struct cfi_cie *cie)
{
	struct cfi_entry entry;
	if (!read_entry(section, offset, &entry) || entry.kind != ENTRY_CIE)
		return error_create(ERROR_CORRUPT, "there is no CIE");
	struct cursor *c = &entry.body;
	unsigned version = cursor_u8(c);
	if (version != 1 && version != 3 && version != 4)
		return error_create(ERROR_UNSUPPORTED, "CIE version %u is unknown", version);
	const char *letters = cursor_string(c);
	cie->address_size = section->arch->word_size;
	if (starts_with(letters, "eh")) { // gcc 2's pointer to its exception table
		letters += strlen("eh");
		cursor_take(c, cie->address_size);
	}
	if (version == 4) {
		cie->address_size = cursor_u8(c);
		cie->segment_size = cursor_u8(c);
	}
	cie->code_factor = cursor_uleb(c);
	cie->data_factor = cursor_sleb(c);
	uint64_t column = version == 1 ? cursor_u8(c) : cursor_uleb(c);
	cie->has_augmentation_data = *letters == 'z';
	struct cursor data = *c;
	if (cie->has_augmentation_data) {
		uint64_t size = cursor_uleb(c);
		data = *c;
		cursor_take(c, size);
	}
	data.size = c->pos;
	TRY(cursor_error(c, "CIE"));
	if (column >= section->arch->register_count ||
	    (cie->address_size != 4 && cie->address_size != 8))
		return error_create(ERROR_CORRUPT, "the CIE is not for %s", section->arch->name);
	cie->initial.return_column = (uint8_t)column;
	if (!read_augmentation(section, letters + cie->has_augmentation_data, &data, cie))
		return error_create(ERROR_UNSUPPORTED, "the CIE's augmentation is unknown");
	TRY(cursor_error(&data, "CIE augmentation"));
	return cfi_run_initial(section, *c, cie);
}

static struct error *find_cie(struct cfi_section *section, uint64_t offset,
			      const struct cfi_cie **ret)
{
	bool is_new;
	union map_value *slot = map_slot(&section->cies, offset, &is_new);
	if (is_new) {
		AUTO(heap) struct cfi_cie *cie = NEW(struct cfi_cie);
		TRY(read_cie(section, offset, cie));
		slot->pointer = TAKE(cie);
	}
	*ret = slot->pointer;
	return *ret ? NULL : error_create(ERROR_CORRUPT, "its CIE is damaged");
}

static struct error *read_fde(struct cfi_section *section, struct cfi_entry entry,
			      struct cfi_fde *ret)
{
	struct cursor *c = &entry.body;
	const struct cfi_cie *cie;
	TRY(cursor_error(c, "FDE"));
	TRY(find_cie(section, entry.cie_offset, &cie));
	cursor_take(c, cie->segment_size);
	uint64_t start = cfi_read_pointer(section, c, cie->pointer_encoding, cie->address_size, 0);
	uint64_t size = read_encoded(c, cie->pointer_encoding, cie->address_size);
	TRY(cursor_error(c, "FDE"));
	if (cie->has_augmentation_data)
		cursor_take(c, cursor_uleb(c)); // an overrun here spoils only the rows
	*ret = (struct cfi_fde){cie, start, MIN(size, UINT64_MAX - start), *c};
	return NULL;
}

struct error *cfi_read_fde(struct cfi_section *section, size_t offset, struct cfi_fde *ret)
{
	struct cfi_entry entry;
	if (!read_entry(section, offset, &entry) || entry.kind != ENTRY_FDE)
		return error_create(ERROR_CORRUPT, "there is no FDE");
	return read_fde(section, entry, ret);
}

struct error *cfi_next_function(struct cfi_section *section, size_t *position,
				struct cfi_function *ret)
{
	*ret = (struct cfi_function){0};
	while (!ret->size && section->size - *position >= sizeof(uint32_t)) {
		size_t offset = *position;
		struct cfi_entry entry;
		if (!read_entry(section, offset, &entry)) {
			*position = section->size;
			return error_create(ERROR_CORRUPT, "the entry at offset %#zx is cut short",
					    offset);
		}
		*position = entry.body.size;
		if (entry.kind != ENTRY_FDE)
			continue;
		struct cfi_fde fde = {0};
		struct error *err = read_fde(section, entry, &fde);
		if (err)
			return error_wrap(err, "the FDE at offset %#zx", offset);
		*ret = (struct cfi_function){fde.start, fde.size, offset};
	}
	return NULL;
}

struct error *cfi_read_header(const struct cfi_section *header, struct map *listed,
			      struct cfi_header *ret)
{
	struct cursor c = cursor_over(header->data, header->size);
	unsigned word = header->arch->word_size;
	if (cursor_u8(&c) != 1)
		return error_create(ERROR_CORRUPT, "the version of .eh_frame_hdr is unknown");
	uint8_t of_pointer = cursor_u8(&c), of_count = cursor_u8(&c), of_table = cursor_u8(&c);
	struct cfi_header found = {.eh_frame = cfi_read_pointer(header, &c, of_pointer, word, 0)};
	bool has_table = of_count != DW_EH_PE_omit && of_table != DW_EH_PE_omit;
	uint64_t count = has_table ? cfi_read_pointer(header, &c, of_count, word, 0) : 0;
	for (; count && !c.overrun; count--) {
		cfi_read_pointer(header, &c, of_table, word, 0);
		uint64_t fde = cfi_read_pointer(header, &c, of_table, word, 0);
		found.last_fde = MAX(found.last_fde, fde);
		if (listed)
			map_slot(listed, fde, NULL);
	}
	TRY(cursor_error(&c, ".eh_frame_hdr"));
	*ret = found;
	return NULL;
}

void cfi_section_end_after(struct cfi_section *section, uint64_t offset)
{
	struct cfi_entry entry;
	if (read_entry(section, offset, &entry)) {
		section->size = entry.body.size;
		return;
	}
	size_t end = 0;
	while (read_entry(section, end, &entry) && entry.kind != ENTRY_TERMINATOR)
		end = entry.body.size;
	section->size = end;
}

void cfi_section_drop(struct cfi_section *section)
{
	map_for_each(entry, &section->cies)
		free(entry->value.pointer);
	map_drop(&section->cies);
}
