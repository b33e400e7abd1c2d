// From DWARF's location expressions to the pieces and operations of
// binary/debuginfo/variable_location.h.
#include "base/cursor.h"
#include "binary/debuginfo/convention/convention.h"
#include "binary/debuginfo/from_dwarf/reader.h"

enum { MAX_OPS = 1024, MAX_PIECE_SIZE = 1 << 27 }; // bytes

struct location_translation {
	struct debuginfo *info;
	Dwarf_Attribute *attribute;
	const struct location_piece *frame_base; // or NULL
	const struct type *go_type;		 // of a Go variable, else NULL
	VEC(struct location_op) ops;		 // of the piece in hand
	VEC(struct location_piece) pieces;
};

static void translation_drop(struct location_translation *t)
{
	vec_drop(&t->ops);
	vec_drop(&t->pieces);
}

static bool put(struct location_translation *t, enum location_opcode code, uint64_t value)
{
	vec_push(&t->ops, (struct location_op){code, (int64_t)value});
	return true;
}

static bool put_offset(struct location_translation *t, uint64_t offset)
{
	return !offset || put(t, LOCATION_OFFSET, offset);
}

// Vector and floating-point registers are out of reach.
static bool put_register(struct location_translation *t, enum location_opcode code, uint64_t number)
{
	return number < t->info->arch->register_count && put(t, code, number);
}

static bool put_frame_address(struct location_translation *t, uint64_t offset)
{
	if (!t->frame_base)
		return false;
	vec_append(&t->ops, t->frame_base->ops, t->frame_base->op_count);
	if (vec_last(&t->ops)->code == LOCATION_OFFSET)
		offset += (uint64_t)t->ops.items[--t->ops.count].value;
	return put_offset(t, offset);
}

static bool put_conversion(struct location_translation *t, const Dwarf_Op *op, uint64_t type_offset)
{
	if (!type_offset)
		return put(t, LOCATION_CONVERT, 0);
	Dwarf_Die die;
	if (dwarf_getlocation_die(t->attribute, op, &die) != 0)
		return false;
	const struct type *type = die_as_type(dwarf_reader_of(t->info), &die);
	uint64_t bits = die_number(&die, DW_AT_bit_size, type->size * 8);
	// clang states the width of a truncation only in the name: DW_ATE_unsigned_1.
	if (type->name && starts_with(type->name, "DW_ATE_"))
		bits = strtoul(strrchr(type->name, '_') + 1, NULL, 10);
	return type->kind == TYPE_INTEGER && bits && bits <= 64 &&
	       put(t, LOCATION_CONVERT, type->is_signed ? -bits : bits);
}

static bool put_indexed(struct location_translation *t, const Dwarf_Op *op,
			enum location_opcode code)
{
	Dwarf_Attribute entry;
	Dwarf_Addr value;
	if (dwarf_getlocation_attr(t->attribute, op, &entry) != 0)
		return false;
	// libdw goes by the class of the ELF image that it was shown, not by the unit's word.
	entry.form = t->info->arch->word_size == 4 ? DW_FORM_data4 : DW_FORM_data8;
	return dwarf_formudata(&entry, &value) == 0 && put(t, code, value);
}

static bool put_typed_constant(struct location_translation *t, const Dwarf_Op *op)
{
	Dwarf_Attribute value;
	Dwarf_Block block;
	if (dwarf_getlocation_attr(t->attribute, op, &value) != 0 ||
	    dwarf_formblock(&value, &block) != 0 || block.length > 8)
		return false;
	struct cursor bytes = cursor_over(block.data, block.length);
	return put(t, LOCATION_CONSTANT, cursor_le(&bytes, block.length)) &&
	       put_conversion(t, op, op->number);
}

static bool put_entry_value(struct location_translation *t, const Dwarf_Op *op)
{
	Dwarf_Attribute inner;
	Dwarf_Op *ops;
	size_t count;
	if (dwarf_getlocation_attr(t->attribute, op, &inner) != 0 ||
	    dwarf_getlocation(&inner, &ops, &count) != 0 || count != 1)
		return false;
	if (ops->atom >= DW_OP_reg0 && ops->atom <= DW_OP_reg31)
		return put_register(t, LOCATION_ENTRY_REGISTER, ops->atom - DW_OP_reg0);
	return ops->atom == DW_OP_regx && put_register(t, LOCATION_ENTRY_REGISTER, ops->number);
}

static bool put_parameter(struct location_translation *t, const Dwarf_Op *op)
{
	Dwarf_Die die;
	return dwarf_getlocation_die(t->attribute, op, &die) == 0 &&
	       put(t, LOCATION_ENTRY_PARAMETER, (uintptr_t)die_origin(&die).addr);
}

static bool make_thread_local(struct location_translation *t)
{
	struct location_op *offset = t->ops.count ? vec_last(&t->ops) : NULL;
	if (!offset || !t->info->object ||
	    (offset->code != LOCATION_CONSTANT && offset->code != LOCATION_ADDRESS))
		return false;
	offset->code = LOCATION_THREAD_ADDRESS;
	// In split DWARF, gcc gives the address of the variable's initial value.
	const struct object_segment *block = &object_layout(t->info->object)->tls;
	uint64_t value = offset->value;
	if (value >= block->memory_size && value - block->address < block->memory_size)
		offset->value = (int64_t)(value - block->address);
	return true;
}

static bool put_plain(struct location_translation *t, uint8_t atom)
{
	static const uint8_t codes[UINT8_MAX + 1] = {
		[DW_OP_call_frame_cfa] = LOCATION_CFA,
		[DW_OP_dup] = LOCATION_PICK,
		[DW_OP_drop] = LOCATION_DROP,
		[DW_OP_swap] = LOCATION_SWAP,
		[DW_OP_rot] = LOCATION_ROTATE,
		[DW_OP_abs] = LOCATION_ABSOLUTE,
		[DW_OP_neg] = LOCATION_NEGATE,
		[DW_OP_not] = LOCATION_NOT,
		[DW_OP_plus] = LOCATION_ADD,
		[DW_OP_minus] = LOCATION_SUBTRACT,
		[DW_OP_mul] = LOCATION_MULTIPLY,
		[DW_OP_and] = LOCATION_AND,
		[DW_OP_or] = LOCATION_OR,
		[DW_OP_xor] = LOCATION_XOR,
		[DW_OP_shl] = LOCATION_SHIFT_LEFT,
		[DW_OP_shr] = LOCATION_SHIFT_RIGHT,
		[DW_OP_shra] = LOCATION_SHIFT_RIGHT_SIGNED,
		[DW_OP_div] = LOCATION_DIVIDE,
		[DW_OP_mod] = LOCATION_MODULO,
		[DW_OP_eq] = LOCATION_EQUAL,
		[DW_OP_ne] = LOCATION_NOT_EQUAL,
		[DW_OP_lt] = LOCATION_LESS,
		[DW_OP_le] = LOCATION_LESS_EQUAL,
		[DW_OP_gt] = LOCATION_GREATER,
		[DW_OP_ge] = LOCATION_GREATER_EQUAL,
	};
	return codes[atom] && put(t, codes[atom], 0);
}

static bool translate_op(struct location_translation *t, const Dwarf_Op *op)
{
	switch (op->atom) {
	case DW_OP_lit0 ... DW_OP_lit31:
		return put(t, LOCATION_CONSTANT, op->atom - DW_OP_lit0);
	case DW_OP_const1u ... DW_OP_consts:
		return put(t, LOCATION_CONSTANT, op->number);
	case DW_OP_constx:
	case DW_OP_GNU_const_index:
		return put_indexed(t, op, LOCATION_CONSTANT);
	case DW_OP_const_type:
	case DW_OP_GNU_const_type:
		return put_typed_constant(t, op);
	case DW_OP_addr:
		return put(t, LOCATION_ADDRESS, op->number);
	case DW_OP_addrx:
	case DW_OP_GNU_addr_index:
		return put_indexed(t, op, LOCATION_ADDRESS);
	case DW_OP_form_tls_address:
	case DW_OP_GNU_push_tls_address:
		return make_thread_local(t);
	case DW_OP_reg0 ... DW_OP_reg31:
		return put_register(t, LOCATION_REGISTER, op->atom - DW_OP_reg0);
	case DW_OP_regx:
		return put_register(t, LOCATION_REGISTER, op->number);
	case DW_OP_breg0 ... DW_OP_breg31:
		return put_register(t, LOCATION_REGISTER, op->atom - DW_OP_breg0) &&
		       put_offset(t, op->number);
	case DW_OP_bregx:
		return put_register(t, LOCATION_REGISTER, op->number) && put_offset(t, op->number2);
	case DW_OP_regval_type:
	case DW_OP_GNU_regval_type:
		return put_register(t, LOCATION_REGISTER, op->number) &&
		       put_conversion(t, op, op->number2);
	case DW_OP_fbreg:
		return put_frame_address(t, op->number);
	case DW_OP_entry_value:
	case DW_OP_GNU_entry_value:
		return put_entry_value(t, op);
	case DW_OP_GNU_parameter_ref:
		return put_parameter(t, op);
	case DW_OP_over:
		return put(t, LOCATION_PICK, 1);
	case DW_OP_pick:
		return put(t, LOCATION_PICK, op->number);
	case DW_OP_plus_uconst:
		return put_offset(t, op->number);
	case DW_OP_deref:
		return put(t, LOCATION_LOAD, t->info->arch->word_size);
	case DW_OP_deref_size:
		return put(t, LOCATION_LOAD, op->number);
	case DW_OP_deref_type:
	case DW_OP_GNU_deref_type:
		return put(t, LOCATION_LOAD, op->number) && put_conversion(t, op, op->number2);
	case DW_OP_convert:
	case DW_OP_GNU_convert:
	case DW_OP_reinterpret:
	case DW_OP_GNU_reinterpret:
		return put_conversion(t, op, op->number);
	case DW_OP_skip:
	case DW_OP_bra: // for now to a byte offset
		return put(t, op->atom == DW_OP_skip ? LOCATION_JUMP : LOCATION_BRANCH,
			   op->offset + 3 + (int16_t)op->number);
	case DW_OP_nop:
	case DW_OP_stack_value:
		return true;
	default:
		return put_plain(t, op->atom);
	}
}

static bool translate_ops(struct location_translation *t, const Dwarf_Op *ops, size_t count)
{
	uint32_t starts[MAX_OPS + 1];
	t->ops.count = 0;
	if (count > MAX_OPS)
		return false;
	for (size_t i = 0; i < count; i++) {
		starts[i] = t->ops.count;
		if (!translate_op(t, &ops[i]))
			return false;
	}
	starts[count] = t->ops.count;
	vec_for_each(op, &t->ops) {
		if (op->code != LOCATION_JUMP && op->code != LOCATION_BRANCH)
			continue;
		size_t target = 0;
		while (target < count && ops[target].offset < (uint64_t)op->value)
			target++;
		op->value = starts[target];
	}
	return t->ops.count > 0;
}

static void put_piece(struct location_translation *t, uint32_t bit_offset, uint32_t bit_size,
		      bool in_memory)
{
	vec_push(&t->pieces, (struct location_piece){.bit_offset = bit_offset,
						     .bit_size = bit_size,
						     .in_memory = in_memory,
						     .ops = KEEP(t->info, &t->ops),
						     .op_count = t->ops.count});
}

static void put_bytes(struct location_translation *t, Dwarf_Block block, uint32_t bit_offset,
		      uint32_t bit_size)
{
	struct cursor bytes =
		cursor_over(block.data, MIN(MIN(block.length, bit_size / 8), MAX_OPS));
	while (cursor_left(&bytes)) {
		uint32_t at = bit_offset + bytes.pos * 8, size = MIN(cursor_left(&bytes), 8);
		t->ops.count = 0;
		put(t, LOCATION_CONSTANT, cursor_le(&bytes, size));
		put_piece(t, at, size * 8, false);
	}
}

static bool names_register(const Dwarf_Op *op)
{
	return (op->atom >= DW_OP_reg0 && op->atom <= DW_OP_reg31) || op->atom == DW_OP_regx;
}

// A piece that cannot be read, such as an implicit pointer, is left out.
static void translate_piece(struct location_translation *t, const Dwarf_Op *ops, size_t count,
			    uint32_t bit_offset, uint32_t bit_size, uint64_t shift)
{
	Dwarf_Block block;
	if (count == 1 && ops->atom == DW_OP_implicit_value) {
		if (!shift && dwarf_getlocation_implicit_value(t->attribute, ops, &block) == 0)
			put_bytes(t, block, bit_offset, bit_size);
		return;
	}
	if (!translate_ops(t, ops, count))
		return;
	bool in_memory =
		!names_register(&ops[count - 1]) && ops[count - 1].atom != DW_OP_stack_value;
	// The linker discarded the variable.
	uint64_t address = t->ops.items[0].code == LOCATION_ADDRESS ? t->ops.items[0].value : 1;
	if (!address || address == UINT64_MAX || (shift && in_memory))
		return;
	if (shift) {
		put(t, LOCATION_CONSTANT, shift);
		put(t, LOCATION_SHIFT_RIGHT, 0);
	}
	put_piece(t, bit_offset, bit_size, in_memory);
}

static struct location translate(struct location_translation *t, const Dwarf_Op *ops, size_t count,
				 struct code_range range)
{
	t->pieces.count = 0;
	uint64_t bit_offset = 0;
	size_t first = 0;
	for (size_t i = 0; i < count && bit_offset < MAX_PIECE_SIZE; i++) {
		bool in_bits = ops[i].atom == DW_OP_bit_piece;
		if (!in_bits && ops[i].atom != DW_OP_piece)
			continue;
		uint64_t bit_size = MIN(ops[i].number, MAX_PIECE_SIZE) * (in_bits ? 1 : 8);
		translate_piece(t, ops + first, i - first, bit_offset, bit_size,
				in_bits ? ops[i].number2 : 0);
		bit_offset += bit_size;
		first = i + 1;
	}
	if (first == 0)
		translate_piece(t, ops, count, 0, LOCATION_WHOLE, 0);
	struct location location = {range.start, range.end, KEEP(t->info, &t->pieces),
				    t->pieces.count};
	return t->go_type && first ? go_restore_padding(t->info, t->go_type, location, bit_offset)
				   : location;
}

static bool uses_frame_base(const Dwarf_Op *ops, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (ops[i].atom == DW_OP_fbreg)
			return true;
	return false;
}

// An expression that uses the frame base is translated once for each of the base's own ranges.
static void read_locations(struct debuginfo *info, Dwarf_Attribute *attribute,
			   const struct location_list *bases, const struct type *go_type,
			   struct location_list *out)
{
	AUTO(translation) struct location_translation t = {info, attribute, .go_type = go_type};
	// Go writes expressions as blocks, which libdw refuses from DWARF 4 on. Up to 127 bytes,
	// the two forms are the same.
	Dwarf_Block block;
	if (attribute->form == DW_FORM_block1 && dwarf_formblock(attribute, &block) == 0 &&
	    block.length <= INT8_MAX)
		attribute->form = DW_FORM_exprloc;
	Dwarf_Addr base, start, end;
	Dwarf_Op *ops;
	size_t count;
	for (ptrdiff_t at = 0;
	     (at = dwarf_getlocations(attribute, at, &base, &start, &end, &ops, &count)) > 0;) {
		if (!uses_frame_base(ops, count) || !bases) {
			vec_push(out, translate(&t, ops, count, (struct code_range){start, end}));
			continue;
		}
		vec_for_each(frame, bases) {
			struct code_range range = {MAX(start, frame->start), MIN(end, frame->end)};
			t.frame_base = frame->pieces;
			if (range.start < range.end || (start == end && range.start == range.end))
				vec_push(out, translate(&t, ops, count, range));
		}
	}
}

static void read_frame_bases(const struct function *function, struct location_list *out)
{
	Dwarf_Attribute attribute;
	if (function && dwarf_attr(function_die(function->real), DW_AT_frame_base, &attribute))
		read_locations(function->info, &attribute, NULL, NULL, out);
}

int function_base_register(const struct function *function)
{
	AUTO(vec) struct location_list bases = {0};
	read_frame_bases(function, &bases);
	if (bases.count != 1 || !bases.items->piece_count)
		return -1;
	struct location_op first = bases.items->pieces->ops[0];
	return first.code == LOCATION_REGISTER ? (int)first.value : -1;
}

static void read_constant(struct debuginfo *info, Dwarf_Attribute *attribute,
			  struct location_list *out)
{
	AUTO(translation) struct location_translation t = {info, attribute};
	Dwarf_Block block;
	Dwarf_Word number;
	if (dwarf_formblock(attribute, &block) == 0) {
		put_bytes(&t, block, 0, LOCATION_WHOLE);
	} else if (dwarf_formudata(attribute, &number) == 0) {
		put(&t, LOCATION_CONSTANT, number);
		put_piece(&t, 0, 64, false);
	}
	vec_push(out, (struct location){0, UINT64_MAX, KEEP(info, &t.pieces), t.pieces.count});
}

struct variable die_as_variable(struct dwarf_reader *reader, Dwarf_Die *die,
				const struct function *function)
{
	AUTO(vec) struct location_list bases = {0};
	AUTO(vec) struct location_list locations = {0};
	Dwarf_Attribute attribute;
	Dwarf_Block block;
	bool is_blanket = true;
	if (!dwarf_hasattr(die, DW_AT_const_value) &&
	    dwarf_attr_integrate(die, DW_AT_location, &attribute)) {
		is_blanket = dwarf_formblock(&attribute, &block) == 0;
		read_frame_bases(function, &bases);
		read_locations(&reader->info, &attribute, &bases,
			       die_language(reader, die) == LANGUAGE_GO ? die_type(reader, die)
									: NULL,
			       &locations);
	} else if (dwarf_attr_integrate(die, DW_AT_const_value, &attribute)) {
		read_constant(&reader->info, &attribute, &locations);
	}
	return (struct variable){
		.name = dwarf_diename(die),
		.type = die_type(reader, die),
		.function = function,
		.is_blanket = is_blanket,
		.locations = KEEP(&reader->info, &locations),
		.location_count = locations.count,
		.key = (uintptr_t)die_origin(die).addr,
	};
}

bool attribute_as_value(const struct function *function, Dwarf_Attribute *attribute, uint64_t pc,
			struct location_piece *ret)
{
	AUTO(vec) struct location_list bases = {0};
	AUTO(vec) struct location_list locations = {0};
	read_frame_bases(function, &bases);
	read_locations(function->info, attribute, &bases, NULL, &locations);
	vec_for_each(location, &locations) {
		if (pc < location->start || pc >= location->end || location->piece_count != 1)
			continue;
		*ret = location->pieces[0];
		ret->in_memory = false;
		return true;
	}
	return false;
}

bool function_cfa_rule(const struct function *function, uint64_t pc, unsigned *number,
		       int64_t *offset)
{
	struct debuginfo *info = function->info;
	struct dwarf_reader *reader = dwarf_reader_of(info);
	if (pc == function->real->entry) {
		*number = info->arch->sp;
		*offset = info->arch->entry_cfa_offset;
		return true;
	}
	struct cfi_row row;
	if (!info->object || !cfi_index_row_at(&reader->cfi, info->object, pc, &row))
		return false;
	*number = row.cfa.number;
	*offset = row.cfa.offset;
	return row.cfa.how == CFI_IS_REGISTER && *number < info->arch->register_count;
}
