// The name, file and lines of a function.

enum {
	STRING_FORM = 7, FLAT_STRING = 0, JOINED_STRING = 1, EXTERNAL_STRING = 2, SLICED_STRING = 3,
	HAS_ONE_BYTE_UNITS = 8, HAS_NO_DATA_POINTER = 16, MAX_STRING_DEPTH = 64
};

function size_of(string) { return *(u32 *)(string - 1 + 12); }

// A string is a tree of pieces. This finds the rest of the piece that has the unit `at`: its
// address and its length. It returns whether the units are single bytes.
function find_piece(string, at, piece) {
	piece[1] = size_of(string) - at;
	for (depth = 0; depth < MAX_STRING_DEPTH; depth++) {
		type = type_of(string);
		form = type & STRING_FORM;
		if ((u64)type >= FIRST_NONSTRING_TYPE ||
		    (form == EXTERNAL_STRING && type & HAS_NO_DATA_POINTER))
			break;
		if (form == FLAT_STRING || form == EXTERNAL_STRING) {
			is_narrow = (type & HAS_ONE_BYTE_UNITS) != 0;
			piece[0] = (form ? field(string, 24) : string + 15) + (at << !is_narrow);
			if (piece[1] > size_of(string) - at)
				piece[1] = size_of(string) - at;
			return piece[1] ? is_narrow : fail();
		}
		inner = field(string, 16);
		if (form == SLICED_STRING) {
			at += smi(field(string, 24));
		} else if (form == JOINED_STRING && at >= size_of(inner)) {
			at -= size_of(inner);
			inner = field(string, 24);
		}
		string = inner;
	}
	return fail();
}

function text_of(string, when_empty) {
	size = is_string(string) ? size_of(string) : 0;
	if (!size)
		return when_empty;
	u64 piece[2];
	for (at = 0; at < size && at < 1024; at += piece[1])
		append(find_piece(string, at, piece) ? latin1(piece[0], piece[1]) :
						       ucs2(piece[0], piece[1]));
}

// A compiled function's ScopeInfo has the names of its captured variables and their modes. Then
// come its own name, and one inferred from what it was assigned to.
const has_fixed_positions = (int)v8dbg_scopeinfo_idx_first_vars > 3;
const scope_variables_at = 8 + 8 * (int)v8dbg_scopeinfo_idx_first_vars;
enum { SCOPE_HAS_NAME = 3 << 12, SCOPE_HAS_INFERRED_NAME = 1 << 14, MAX_LISTED_VARIABLES = 75 };

function flags_of(scope) {
	word = field(scope, 8);
	return (u32)word ? (u32)word : word >> 32; // it was a Smi until V8 13
}

function names_at(scope) {
	count = smi(field(scope, 24));
	return scope_variables_at + 8 * (count + (count < MAX_LISTED_VARIABLES ? count : 1));
}

function name_string_of(shared) {
	scope = as_shared(shared)->scope;
	if (type_of(scope) != SCOPE_TYPE)
		return scope;
	flags = flags_of(scope);
	at = names_at(scope);
	if (flags & SCOPE_HAS_NAME) {
		name = field(scope, at);
		if (is_string(name) && size_of(name))
			return name;
		at += 16;
	}
	return flags & SCOPE_HAS_INFERRED_NAME ? field(scope, at) : 0;
}

function name_of(shared) { return text_of(name_string_of(shared), "(anonymous)"); }

function file_of(shared) {
	script = script_of(shared);
	return text_of(is_string(script->source_url) ? script->source_url : script->name, "");
}

// The offset in its script's source.
function start_of(shared) {
	scope = as_shared(shared)->scope;
	if (type_of(scope) != SCOPE_TYPE)
		return -1;
	if (has_fixed_positions)
		return smi(field(scope, 32));
	flags = flags_of(scope);
	return smi(field(scope, names_at(scope) + (flags & SCOPE_HAS_NAME ? 16 : 0) +
					(flags & SCOPE_HAS_INFERRED_NAME ? 8 : 0)));
}

function line_of(shared, offset) {
	script = script_of(shared);
	if (offset < 0 || offset > size_of(script->source))
		return 0;
	line = 1 + smi(script->line_offset);
	u64 piece[2];
	count = 0;
	for (at = 0; at < offset; at += count) {
		is_narrow = find_piece(script->source, at, piece);
		count = piece[1] < offset - at ? piece[1] : offset - at;
		line += is_narrow ? count_lines(latin1(piece[0], count), script->id) :
				    count_lines(ucs2(piece[0], count), script->id);
	}
	return line;
}

// `offset` is in the source, or is -1.
function yield_at(shared, offset) {
	yield(name: name_of(shared), file: file_of(shared), line: line_of(shared, offset) ?? 0,
	      start: line_of(shared, start_of(shared)) ?? 0);
}
