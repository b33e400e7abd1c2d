// From a place in bytecode or in compiled code to a line, and to the calls that are inlined there.
// All of this runs later, in user space.

// Seven bits a byte, lowest first. cursor[0] is moved past it.
function next_unsigned(cursor) {
	u64 value = 0;
	shift = 0;
	do {
		byte = *(u8 *)cursor[0];
		cursor[0] += 1;
		value |= (u64)(byte & 127) << shift;
		shift += 7;
	} while (byte & 128);
	return value;
}

function next_signed(cursor) {
	value = next_unsigned(cursor);
	return (s64)(value >> 1 ^ -(value & 1));
}

// A position is an offset in the source, and says in which inlined call that is. 0 is none.
function offset_in(position) { return position & 1 ? -1 : (s64)(position >> 1 & 0x3fffffff) - 1; }
function inlining_in(position) { return (s64)(position >> 31 & 0xffff) - 1; }

function is_table(word) { return type_of(word) == BYTES_TYPE || type_of(word) == TRUSTED_BYTES_TYPE; }

// The table is pairs of changes: in the code's offset, with flags, and in the position.
function position_at(table, s64 wanted) {
	if (!is_table(table))
		return 0;
	u64 cursor[1];
	cursor[0] = (u64)bytes_of(table);
	end = cursor[0] + length_of(table);
	position = 0;
	for (s64 offset = -1; cursor[0] < end; position += next_signed(cursor)) {
		offset += next_unsigned(cursor) >> (version >= 1400 ? 2 : 1);
		if (offset > wanted)
			break;
	}
	return position;
}

function offset_of_bytecode(bytecode, s64 at) {
	if (!bytecode || at >= length_of(bytecode))
		return -1;
	return offset_in(position_at(field(bytecode, BYTECODE_POSITIONS_AT), at));
}

// The size of each bytecode, in three rows: plain, after the prefix 0, and after the prefix 1.
// Newer builds have no symbol for it, but its first entries have not changed.
const bytecode_sizes = find_text("\1\1\1\1\1\2\3\4\5\5\6\2\1\2\1\1");

function count_bytecodes() {
	for (count = 128; count < 256; count++)
		if (*(u64 *)(bytecode_sizes + count) == 0x0705030101010101)
			return count;
	return 0;
}
const bytecode_count = bytecode_sizes ? count_bytecodes() : 0;

// Baseline code has the length of its prologue, and then of the code for each bytecode.
function offset_of_baseline(struct code *code, bytecode, wanted) {
	if (!bytecode_count)
		return -1;
	u64 cursor[1];
	cursor[0] = (u64)bytes_of(code->positions);
	table_end = cursor[0] + length_of(code->positions);
	s64 at = -1;
	next = 0;
	for (end = next_unsigned(cursor); end <= wanted && cursor[0] < table_end;) {
		end += next_unsigned(cursor);
		at = next;
		byte = (u8 *)(bytecode - 1 + BYTECODE_START + at);
		next += byte[0] > 1 ? bytecode_sizes[byte[0]] :
				      1 + bytecode_sizes[(byte[0] + 1) * bytecode_count + byte[1]];
	}
	return offset_of_bytecode(bytecode, at);
}

// A function does not lead to the code that is running, as it may have newer code, or some for one
// loop. But an object's header lies before its instructions. Returns where those start.
function find_instructions(pc) {
	for (start = pc & -CODE_ALIGNMENT; pc - start < 2 << 20; start -= CODE_ALIGNMENT) {
		header = start - INSTRUCTIONS_AT + 1;
		map = field(header, 0);
		if (map >> 47 || map < 1 << 16 || (map & 6))
			continue;
		if ((type_of(header) ?? -1) == INSTRUCTIONS_TYPE)
			return start;
	}
	return fail();
}

function code_of(start) {
	header = start - INSTRUCTIONS_AT + 1;
	return (struct code *)((has_instruction_stream ? field(header, 8) : header) - 1);
}

// The elements of optimised code's data.
const has_indexes = has_symbol("v8dbg_DeoptimizationDataLiteralArrayIndex");
const LITERALS = has_indexes ? (int)v8dbg_DeoptimizationDataLiteralArrayIndex : 2;
const INLININGS = has_indexes ? (int)v8dbg_DeoptimizationDataInliningPositionsIndex : 7;
const OWNER = INLININGS - 1;
const FIRST_EXIT = INLININGS + 1;
const EAGER_EXIT_COUNT = INLININGS + 2;
const LAZY_EXIT_COUNT = INLININGS + 3;

struct inlining size 16 {
	@0 u64 position; // of the call
	@8 int literal;  // the function; -1 for the owner
};

function owner_of(struct code *code) {
	owner = element(code->data, OWNER);
	return type_of(owner) == SHARED_TYPE ? owner : field(owner, 8); // it is wrapped
}

function number_at(address, size) { return *(u64 *)address & ~(-1L << 8 * size); }
function bytes_needed(number) { return number < 1 << 8 ? 1 : number < 1 << 16 ? 2 : 3; }
function reversed_at(u8 *at) { return (s64)(s32)(at[0] << 24 | at[1] << 16 | at[2] << 8 | at[3]); }

// Optimised code ends with exits to the interpreter: eager ones for checks that fail, and then a
// lazy one for each call, to which it returns if the code has become invalid meanwhile.
//
// The relocations, which are written backwards, have four records for each exit: its offset in the
// source, its inlined call, a reason and its number. Their tags vary, but are always consecutive.
function position_of_exit(struct code *code, start, exit) {
	table = field(version < 1104 ? (u64)code + 1 : start - INSTRUCTIONS_AT + 1,
		      version < 1104 ? 8 : 16);
	for (at = bytes_of(table); at + 21 <= bytes_of(table) + length_of(table); at++) {
		tag = at[20];
		if ((tag & 3) == 3 && at[14] == tag + 4 && at[8] == tag + 8 && at[5] == tag + 12 &&
		    !(at[13] | at[7] | at[4]) && reversed_at(at) == exit)
			return (reversed_at(at + 15) + 1 << 1) | (reversed_at(at + 9) + 1 << 31);
	}
	return fail();
}

// The exit of the call at this offset, or else of the next call or check. -1 if there is none.
//
// A table of calls follows the instructions. Its form varies, but an entry always starts with the
// offset after the call, its exit's number + 1 and that exit's offset + 1.
function next_exit(struct code *code, start, offset, first, count) {
	size = bytes_needed(first + EXIT_SIZE * (count - 1) + 1);
	number_size = bytes_needed(count);
	table = start + code->size;
	s64 exit = -1;
	end = first;
	for (at = table; at < table + code->table_size && exit < 0; at++) {
		number = number_at(at + size, number_size) - 1;
		if (number < count && number_at(at, size) > offset && number_at(at, size) <= first &&
		    number_at(at + size + number_size, size) == first + EXIT_SIZE * number + 1) {
			exit = number;
			end = number_at(at, size);
		}
	}
	for (at = start + offset; at + 1 < start + end && at < start + offset + 512; at++) {
		to = branch_target(at) - start - first;
		if (to < EXIT_SIZE * count && to % EXIT_SIZE == 0)
			return to / EXIT_SIZE;
	}
	return exit;
}

// The Maglev compiler makes no table of positions, so there the exits stand in.
function position_in_code(struct code *code, start, s64 offset) {
	first = smi(element(code->data, FIRST_EXIT));
	eager = smi(element(code->data, EAGER_EXIT_COUNT));
	count = eager + smi(element(code->data, LAZY_EXIT_COUNT));
	s64 exit = -1;
	if (count && offset + 1 >= first + EXIT_SIZE * eager)
		exit = (offset + 1 - first) / EXIT_SIZE;
	else if (count && offset >= first)
		exit = (offset - first) / EXIT_SIZE;
	else if (is_table(code->positions) && length_of(code->positions))
		return position_at(code->positions, offset);
	else if (count)
		exit = next_exit(code, start, offset, first, count);
	return (u64)exit < count ? position_of_exit(code, start, exit) : 0;
}

// Finds the function of an inlined call, and puts the position of that call in position[0].
function inlined_at(struct code *code, position) {
	inlinings = element(code->data, INLININGS);
	index = inlining_in(position[0]);
	if ((index + 1) * sizeof(struct inlining) > length_of(inlinings))
		fail();
	call = (struct inlining *)bytes_of(inlinings) + index;
	position[0] = call->position;
	if (call->literal < 0)
		return owner_of(code);
	shared = element(element(code->data, LITERALS), call->literal) & ~2; // it may be weak
	return type_of(shared) == SHARED_TYPE ? shared : fail();
}

function is_still(shared, id) { return type_of(shared) == SHARED_TYPE && id_of(shared) == id; }

// `place` is an address in code, or minus the interpreter's place. The frame's size only helps to
// tell the code from an earlier compilation at the same address.
function describe(s64 place, shared, id, frame_size) {
	s64 offset = -1;
	struct code *code = 0;
	if (place > 0 && !is_in_file(place)) {
		start = find_instructions(place);
		code = code_of(start);
		if (place - start >= code->size)
			fail();
	}
	if (code && kind_of(code) > BASELINE_KIND) {
		shared = owner_of(code);
		if (!is_still(shared, id))
			fail();
		u64 position[1];
		position[0] = position_in_code(code, start, place - start);
		while (inlining_in(position[0]) >= 0) {
			offset = offset_in(position[0]);
			inlined = inlined_at(code, position);
			if (!is_builtin(inlined))
				yield_at(inlined, offset);
		}
		offset = offset_in(position[0]);
	} else if (!is_still(shared, id)) {
		fail();
	} else if (place < 0) {
		offset = offset_of_bytecode(bytecode_of(shared), -place + 1 - BYTECODE_START);
	} else if (!code) {
		yield(pc: place); // a builtin that is making or ending the function's frame
	} else if (kind_of(code) == BASELINE_KIND) {
		bytecode = bytecode_of(shared);
		if (bytecode != (type_of(code->data) == BYTECODE_TYPE ? code->data : field(code->data, 8)))
			fail();
		offset = offset_of_baseline(code, bytecode, place - start);
	}
	yield_at(shared, offset);
}
