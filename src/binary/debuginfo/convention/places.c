// Making and taking apart the simple locations that conventions give.
#include "binary/debuginfo/convention/convention.h"

struct location convention_in_register(struct debuginfo *info, unsigned number,
				       bool is_pointer_to_it)
{
	return *location_create_simple(
		&info->arena, (struct location_op){LOCATION_REGISTER, number}, is_pointer_to_it);
}

struct location convention_on_stack(struct debuginfo *info, uint64_t offset, bool is_pointer_to_it)
{
	struct location_op ops[] = {{LOCATION_REGISTER, info->arch->sp},
				    {LOCATION_OFFSET, (int64_t)offset},
				    {LOCATION_LOAD, info->arch->word_size}};
	return *location_create(&info->arena, ops, is_pointer_to_it ? 3 : 2, true);
}

void pieces_add(struct piece_list *pieces, struct location whole, uint64_t offset, uint64_t size)
{
	if (!whole.piece_count || !size || offset >= LOCATION_WHOLE / 16 ||
	    size >= LOCATION_WHOLE / 16)
		return;
	struct location_piece *piece = vec_push(pieces, *whole.pieces);
	piece->bit_offset = offset * 8;
	piece->bit_size = size * 8;
}

struct location pieces_keep(struct debuginfo *info, const struct piece_list *pieces)
{
	return (struct location){0, UINT64_MAX, KEEP(info, pieces), pieces->count};
}

struct location location_at_exit(struct debuginfo *info, struct location location)
{
	AUTO(vec) struct piece_list pieces = {0};
	vec_append(&pieces, location.pieces, location.piece_count);
	vec_for_each(piece, &pieces) {
		struct location_op *ops =
			arena_memdup(&info->arena, piece->ops, piece->op_count * sizeof(*ops));
		for (size_t i = 0; i < piece->op_count; i++)
			if (ops[i].code == LOCATION_REGISTER)
				ops[i].code = LOCATION_EXIT_REGISTER;
		piece->ops = ops;
	}
	return pieces_keep(info, &pieces);
}

static struct origin piece_origin(const struct arch *arch, const struct location_piece *piece,
				  uint64_t byte)
{
	const struct location_op *op = piece->ops, *end = op + piece->op_count;
	bool is_cfa = op->code == LOCATION_CFA;
	if (!is_cfa && op->code != LOCATION_REGISTER)
		return (struct origin){0};
	uint8_t number = is_cfa ? arch->sp : op->value;
	uint64_t offset = is_cfa ? arch->entry_cfa_offset : 0;
	while (++op < end && op->code == LOCATION_OFFSET)
		offset += op->value;
	if (number != arch->sp)
		return op < end || (offset &&
				    (!piece->in_memory || offset != piece->bit_offset / 8))
			       ? (struct origin){0}
			       : (struct origin){ORIGIN_REGISTER, piece->in_memory, number,
						 piece->in_memory ? 0 : byte};
	bool is_loaded = op < end && op->code == LOCATION_LOAD &&
			 (op + 1 == end ||
			  (op + 2 == end && op[1].code == LOCATION_OFFSET && piece->in_memory));
	if ((op < end && !is_loaded) || (op == end && !piece->in_memory))
		return (struct origin){0};
	bool is_pointer_to_it = is_loaded && piece->in_memory;
	return (struct origin){ORIGIN_STACK, is_pointer_to_it,
			       .offset = (int32_t)(offset + (is_pointer_to_it ? 0 : byte))};
}

struct origin location_origin(const struct arch *arch, const struct location *location,
			      uint64_t byte)
{
	for (size_t i = 0; i < location->piece_count; i++) {
		const struct location_piece *piece = &location->pieces[i];
		if (byte * 8 - piece->bit_offset < piece->bit_size)
			return piece_origin(arch, piece, byte - piece->bit_offset / 8);
	}
	return (struct origin){0};
}
