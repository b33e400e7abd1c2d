// V8's frames and heap objects. The file's v8dbg_ constants give some offsets, and the rest go by
// version. A word with its lowest bit set points one byte into an object. Any other is a small
// integer, or Smi, in its upper half.

const ENTRY_FRAME = (int)v8dbg_frametype_EntryFrame;
const CONSTRUCT_ENTRY_FRAME = (int)v8dbg_frametype_ConstructEntryFrame;
const C_WASM_ENTRY_FRAME = (int)v8dbg_frametype_CWasmEntryFrame;
const FIRST_WASM_FRAME = (int)v8dbg_frametype_WasmFrame;
const LAST_WASM_FRAME = (int)v8dbg_frametype_WasmExitFrame;
const REGEXP_FRAME = version >= 1100 ? (int)v8dbg_frametype_IrregexpFrame : 0;
const MAX_FRAME_TYPE = 48;

const FIRST_NONSTRING_TYPE = (int)v8dbg_FirstNonstringType;
const SHARED_TYPE = (int)v8dbg_type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE;
const SCRIPT_TYPE = (int)v8dbg_type_Script__SCRIPT_TYPE;
const SCOPE_TYPE = (int)v8dbg_type_ScopeInfo__SCOPE_INFO_TYPE;
const BYTECODE_TYPE = (int)v8dbg_type_BytecodeArray__BYTECODE_ARRAY_TYPE;
const INTERPRETER_DATA_TYPE = (int)v8dbg_type_InterpreterData__INTERPRETER_DATA_TYPE;
const CODE_TYPE = (int)v8dbg_type_Code__CODE_TYPE;
const BYTES_TYPE = (int)v8dbg_type_ByteArray__BYTE_ARRAY_TYPE;
const has_trusted_space = has_symbol("v8dbg_type_TrustedByteArray__TRUSTED_BYTE_ARRAY_TYPE");
const TRUSTED_BYTES_TYPE =
	has_trusted_space ? (int)v8dbg_type_TrustedByteArray__TRUSTED_BYTE_ARRAY_TYPE : BYTES_TYPE;
const BASELINE_KIND = (int)v8dbg_CodeKindBaseline;

function is_object(word) { return (word & 7) == 1; }
function smi(word) { return (s64)word >> 32; }
function field(object, offset) { return *(u64 *)(object - 1 + offset); }

// Arrays of words and of bytes have a length, and then their elements.
function length_of(array) { return smi(field(array, 8)); }
function bytes_of(array) { return (u8 *)(array + 15); }
function element(array, index) {
	return (u64)index < length_of(array) ? field(array, 16 + 8 * index) : fail();
}

// An object starts with its map. Once the collector has copied it, the copy's address is there.
function type_of(object) {
	if (!is_object(object))
		return -1;
	map = field(object, 0);
	return *(u16 *)((map & 1 ? map : *(u64 *)map) - 1 + 12);
}

function is_string(word) { return (u64)type_of(word) < FIRST_NONSTRING_TYPE; }

// What the frame pointer points into. Only the interpreter's frames have the first two.
struct frame size 56 {
	@0 u64 place; // from the tagged pointer to the bytecode
	@8 u64 bytecode;
	@24 u64 closure;
	@32 u64 marker;
	@40 u64 caller;
	@48 u64 return_address;
};
const FRAME_LINK_SIZE = 16;
function frame_at(fp) { return (struct frame *)(fp - offsetof(struct frame, caller)); }

// A SharedFunctionInfo is what all the closures of one function literal have in common.
const shared_flags_at = (int)v8dbg_class_SharedFunctionInfo__flags__int;
struct shared size 64 {
	@0 u64 map;
	@8 u64 data; // its bytecode, its baseline code, or a Smi
	@(shared_flags_at - 32) u64 scope; // or its name, until it has been compiled
	@(shared_flags_at - 16) u64 script;
	@(shared_flags_at + 4) u32 literal_id;
};
function as_shared(shared) { return (struct shared *)(shared - 1); }

struct script size 128 {
	@0 u64 map;
	@8 u64 source;
	@16 u64 name;
	@24 u64 line_offset;
	@64 u64 id;
	@(version < 1100 ? 104 : 112) u64 source_url;
};

struct map size 16 { @12 u16 type; };

const SHARED_AT = (int)v8dbg_class_JSFunction__shared__SharedFunctionInfo;

// 0 if that is no function.
function shared_of(closure) {
	shared = is_object(closure) ?
		 field(closure, SHARED_AT) ?? 0 : 0;
	if (!is_object(shared))
		return 0;
	map = as_shared(shared)->map ?? 0;
	if (is_object(map) ? (((struct map *)(map - 1))->type ?? 0) == SHARED_TYPE : map != 0)
		return shared;
	return 0;
}

function is_builtin(shared) { return !is_object(as_shared(shared)->data); }

// In older versions, a debugger or code coverage puts its own object in between.
function script_of(shared) {
	script = (struct script *)(as_shared(shared)->script - 1);
	if (has_symbol("v8dbg_class_SharedFunctionInfo__script_or_debug_info__HeapObject") &&
	    (script->map & 1 ? ((struct map *)(script->map - 1))->type :
			       type_of((u64)script + 1)) != SCRIPT_TYPE)
		script = (struct script *)(field((u64)script + 1, 24) - 1);
	return script;
}

// No other function of the isolate has had this number, wherever either has been in memory.
function id_of(shared) { return script_of(shared)->id | as_shared(shared)->literal_id; }

const BYTECODE_START = (int)v8dbg_class_BytecodeArray__data__uintptr_t;
const BYTECODE_POSITIONS_AT = has_trusted_space ? 24 : 32;

// From V8 11, the instructions are in an object of their own, which points to this one.
const has_instruction_stream =
	has_symbol("v8dbg_type_InstructionStream__INSTRUCTION_STREAM_TYPE");
const INSTRUCTIONS_TYPE = has_instruction_stream ?
	(int)v8dbg_type_InstructionStream__INSTRUCTION_STREAM_TYPE : CODE_TYPE;
const INSTRUCTIONS_AT = has_instruction_stream ?
	(int)v8dbg_class_InstructionStream__instruction_start__uintptr_t :
	(int)v8dbg_class_Code__instruction_start__uintptr_t;
const code_data_at = version < 1104 ? 16 : 8;
const code_flags_at = has_symbol("v8dbg_class_Code__flags__uint32_t") ?
	(int)v8dbg_class_Code__flags__uint32_t : 48;
const code_size_at = has_symbol("v8dbg_class_Code__instruction_size__int") ?
	(int)v8dbg_class_Code__instruction_size__int : 56;
struct code size 64 {
	@(code_data_at) u64 data; // for deoptimisation; of baseline code, its bytecode
	@(code_data_at + 8) u64 positions;
	@(code_flags_at) u32 flags;
	@(code_size_at) u32 size;
	@(code_size_at + 4) u32 table_size; // of what follows the instructions
};
function kind_of(struct code *code) { return code->flags & 15; }

function bytecode_of(shared) {
	data = as_shared(shared)->data;
	if (type_of(data) == CODE_TYPE)
		data = ((struct code *)(data - 1))->data;
	if (type_of(data) == INTERPRETER_DATA_TYPE)
		data = field(data, 8);
	return type_of(data) == BYTECODE_TYPE ? data : 0;
}
