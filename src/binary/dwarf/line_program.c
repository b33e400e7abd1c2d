#include "binary/dwarf/line_program.h"

#include <dwarf.h>

struct header {
	const struct line_sections *sections;
	unsigned version, offset_size;
	uint8_t instruction_size, line_range, opcode_base;
	int8_t line_base;
	bool starts_as_statement;
	const uint8_t *operand_counts;
	VEC(const char *) folders;
};

struct field {
	const char *text;
	uint64_t number;
};

static const char *string_at(struct cursor strings, uint64_t offset)
{
	cursor_seek(&strings, offset);
	return cursor_string(&strings);
}

static struct field read_field(struct cursor *c, const struct header *header, uint64_t form)
{
	struct field field = {""};
	switch (form) {
	case DW_FORM_string:
		field.text = cursor_string(c);
		break;
	case DW_FORM_line_strp:
		field.text = string_at(header->sections->line_strings,
				       cursor_le(c, header->offset_size));
		break;
	case DW_FORM_strp:
		field.text =
			string_at(header->sections->strings, cursor_le(c, header->offset_size));
		break;
	case DW_FORM_udata:
		field.number = cursor_uleb(c);
		break;
	case DW_FORM_data1:
		field.number = cursor_u8(c);
		break;
	case DW_FORM_data2:
		field.number = cursor_le16(c);
		break;
	case DW_FORM_data4:
		field.number = cursor_le32(c);
		break;
	case DW_FORM_data8:
		field.number = cursor_le64(c);
		break;
	case DW_FORM_data16:
		cursor_take(c, 16);
		break;
	case DW_FORM_block:
		cursor_take(c, cursor_uleb(c));
		break;
	default:
		c->overrun = true;
	}
	return field;
}

static void add_file(struct line_program *program, const struct header *header, const char *name,
		     uint64_t folder)
{
	vec_push(&program->files,
		 (struct line_file){folder < header->folders.count ? header->folders.items[folder]
								   : "",
				    name});
}

// Version 5 describes the fields of folders and files before it lists them.
static void read_described_list(struct cursor *c, struct header *header, bool is_files,
				struct line_program *program)
{
	uint8_t field_count = cursor_u8(c);
	struct cursor descriptions = *c;
	for (unsigned i = 0; i < field_count * 2U; i++)
		cursor_uleb(c);
	for (uint64_t left = cursor_uleb(c); left && field_count && !c->overrun; left--) {
		struct cursor description = descriptions;
		struct field entry = {""};
		for (unsigned i = 0; i < field_count; i++) {
			uint64_t content = cursor_uleb(&description);
			struct field field = read_field(c, header, cursor_uleb(&description));
			if (content == DW_LNCT_path)
				entry.text = field.text;
			else if (content == DW_LNCT_directory_index)
				entry.number = field.number;
		}
		if (is_files)
			add_file(program, header, entry.text, entry.number);
		else
			vec_push(&header->folders, entry.text);
	}
}

static void read_old_lists(struct cursor *c, struct header *header, struct line_program *program)
{
	vec_push(&header->folders, "");
	for (const char *folder; *(folder = cursor_string(c));)
		vec_push(&header->folders, folder);
	add_file(program, header, "", 0);
	for (const char *name; *(name = cursor_string(c));) {
		add_file(program, header, name, cursor_uleb(c));
		cursor_uleb(c); // time
		cursor_uleb(c); // size
	}
}

// Leaves c over the opcodes.
static bool read_header(struct cursor *c, struct header *header, struct line_program *program)
{
	uint64_t length = cursor_le32(c);
	header->offset_size = length == UINT32_MAX ? 8 : 4;
	*c = cursor_slice(c, length == UINT32_MAX ? cursor_le64(c) : length);
	header->version = cursor_le16(c);
	if (header->version < 2 || header->version > 5)
		return false;
	cursor_take(c, header->version >= 5 ? 2 : 0); // sizes of an address and a segment
	struct cursor fields = cursor_slice(c, cursor_le(c, header->offset_size));
	header->instruction_size = cursor_u8(&fields);
	cursor_take(&fields, header->version >= 4); // operations per instruction
	header->starts_as_statement = cursor_u8(&fields);
	header->line_base = (int8_t)cursor_u8(&fields);
	header->line_range = cursor_u8(&fields);
	header->opcode_base = cursor_u8(&fields);
	header->operand_counts = cursor_take(&fields, header->opcode_base - 1ULL);
	if (header->version >= 5) {
		read_described_list(&fields, header, false, program);
		read_described_list(&fields, header, true, program);
		// Folder 0 is the base itself.
		vec_for_each(file, &program->files)
			if (header->folders.count && file->folder == header->folders.items[0] &&
			    streq(file->folder, program->base_folder))
				file->folder = "";
	} else {
		read_old_lists(&fields, header, program);
	}
	return !fields.overrun && header->line_range;
}

struct line_machine {
	struct line_program *program;
	struct line_row row, first_state;
	size_t first_row; // of the open sequence
};

static void add_row(struct line_machine *m)
{
	struct line_program *program = m->program;
	if (!program->keeps_all_rows && program->rows.count > m->first_row &&
	    vec_last(&program->rows)->address == m->row.address)
		program->rows.count--;
	vec_push(&program->rows, m->row);
	m->row.ends_prologue = false;
}

static void run_extended(struct line_machine *m, struct cursor c)
{
	struct line_program *program = m->program;
	uint8_t opcode = cursor_u8(&c);
	if (opcode == DW_LNE_set_address)
		m->row.address = cursor_le(&c, MIN(cursor_left(&c), sizeof(uint64_t)));
	if (opcode != DW_LNE_end_sequence)
		return;
	if (program->rows.count > m->first_row)
		vec_push(&program->sequences,
			 (struct line_sequence){program->rows.items[m->first_row].address,
						m->row.address, m->first_row,
						program->rows.count - m->first_row});
	m->first_row = program->rows.count;
	m->row = m->first_state;
}

static uint64_t address_step(const struct header *header, uint8_t opcode)
{
	return (uint64_t)(opcode - header->opcode_base) / header->line_range *
	       header->instruction_size;
}

static void run_standard(struct line_machine *m, struct cursor *c, const struct header *header,
			 uint8_t opcode)
{
	switch (opcode) {
	case 0:
		run_extended(m, cursor_slice(c, cursor_uleb(c)));
		break;
	case DW_LNS_copy:
		add_row(m);
		break;
	case DW_LNS_advance_pc:
		m->row.address += cursor_uleb(c) * header->instruction_size;
		break;
	case DW_LNS_advance_line:
		m->row.line += (uint32_t)cursor_sleb(c);
		break;
	case DW_LNS_set_file:
		m->row.file = (uint32_t)cursor_uleb(c);
		break;
	case DW_LNS_negate_stmt:
		m->row.is_statement ^= true;
		break;
	case DW_LNS_set_prologue_end:
		m->row.ends_prologue = true;
		break;
	case DW_LNS_const_add_pc:
		m->row.address += address_step(header, UINT8_MAX);
		break;
	case DW_LNS_fixed_advance_pc:
		m->row.address += cursor_le16(c);
		break;
	default:
		for (unsigned i = 0; i < header->operand_counts[opcode - 1]; i++)
			cursor_uleb(c);
	}
}

// Gives the opcodes, which are empty if the header is damaged.
static struct cursor begin_program(struct header *header, uint64_t offset, const char *base_folder,
				   struct line_program *out)
{
	out->base_folder = base_folder ? base_folder : "";
	struct cursor c = header->sections->line;
	cursor_seek(&c, offset);
	c.overrun |= !read_header(&c, header, out);
	vec_drop(&header->folders);
	return c;
}

void line_program_read_files(const struct line_sections *sections, uint64_t offset,
			     const char *base_folder, struct line_program *out)
{
	begin_program(&(struct header){sections}, offset, base_folder, out);
}

void line_program_read(const struct line_sections *sections, uint64_t offset,
		       const char *base_folder, struct line_program *out)
{
	struct header header = {sections};
	struct cursor c = begin_program(&header, offset, base_folder, out);
	struct line_row first = {.file = 1, .line = 1, .is_statement = header.starts_as_statement};
	for (struct line_machine m = {out, first, first}; cursor_left(&c);) {
		uint8_t opcode = cursor_u8(&c);
		if (opcode < header.opcode_base) {
			run_standard(&m, &c, &header, opcode);
			continue;
		}
		m.row.address += address_step(&header, opcode);
		m.row.line += header.line_base + (opcode - header.opcode_base) % header.line_range;
		add_row(&m);
	}
}

void line_program_drop(struct line_program *program)
{
	vec_drop(&program->files);
	vec_drop(&program->rows);
	vec_drop(&program->sequences);
}

char *line_program_path(const struct line_program *program, uint64_t file)
{
	if (file >= program->files.count || !*program->files.items[file].name)
		return NULL;
	const char *name = program->files.items[file].name;
	const char *folder = *name == '/' ? "" : program->files.items[file].folder;
	const char *base = *name == '/' || *folder == '/' ? "" : program->base_folder;
	return xasprintf("%.*s%s%.*s%s%.*s", PATH_MAX, base, *base ? "/" : "", PATH_MAX, folder,
			 *folder ? "/" : "", PATH_MAX, name);
}
