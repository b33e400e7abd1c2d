// LuaJIT's objects, as a build with 64-bit references (GC64) lays them out, and its bytecode.

enum { TYPE_THREAD = 6, TYPE_PROTO, TYPE_FUNCTION, TYPE_TRACE };

struct GCstr size 24 {
    @12 u64 identity; // a serial number and a hash
};

// Its bytecode follows it.
struct GCproto size 104 {
    @9 u8 gct;
    @12 u32 sizebc;
    @32 u64 *k; // the constants that are objects lie before this
    @56 u32 sizept;
    @64 struct GCstr *chunkname;
    @72 s32 firstline; // -1 for a library function that is written in Lua
    @76 s32 numline;
    @80 u8 *lineinfo;
    @88 char *uvinfo;
    @96 u8 *varinfo;
};

struct GCfunc {
    @10 u8 ffid; // 0 for a Lua function
    @32 u32 *pc;
};

struct lua_State {
    @9 u8 gct;
    @11 u8 status;
    @16 u64 glref;
    @32 u64 *base;
    @48 u64 *maxstack;
    @56 u64 *stack;
    @80 u64 cframe; // the innermost C frame, and two flags
};
const LUA_YIELD = 1;

// The slots below a call's base. The first two are there only if its link is a LINK_CONTINUATION.
struct call {
    u64 continuation;
    u32 *continuation_pc;
    u64 callee;
    u64 link;
};

function callee_at(u64 *base) { return ((struct call *)(base - 4))->callee; }
function link_at(u64 *base) { return ((struct call *)(base - 4))->link; }
function continuation_at(u64 *base) { return ((struct call *)(base - 4))->continuation; }
function continuation_pc_at(u64 *base) { return ((struct call *)(base - 4))->continuation_pc; }

// With its low two bits clear, a link is the caller's pc. Any other has one of these in its low
// three bits, and the distance to the caller's base in the rest.
enum { LINK_C = 1, LINK_CONTINUATION, LINK_VARARG };
const FFI_CALLBACK = 1; // a continuation

function is_of_type(u64 value, type) {
    return ~value >> 47 == type;
}

function function_in(u64 value) {
    return (struct GCfunc *)(value & (1L << 47) - 1);
}

function text_of(struct GCstr *string) {
    return (char *)(string + 1);
}

function has_calls(struct lua_State *L, u64 *base) {
    return base > L->stack + 2;
}

// Bytecode

enum {
    OP_ISLT, OP_ISGE, OP_ISLE, OP_ISGT, OP_ISNEP = 11, OP_ISTC, OP_ISFC, OP_ISF = 15, OP_MOV = 18,
    OP_UNM = 20, OP_LEN, OP_ADDVN, OP_POW = 37, OP_CAT, OP_KPRI = 43, OP_KNIL, OP_UGET,
    OP_FNEW = 51, OP_GGET = 54, OP_GSET, OP_TGETV, OP_TGETS, OP_TGETR = 59, OP_TSETM = 63, OP_TSETR,
    OP_CALLM, OP_CALL, OP_ITERC = 69, OP_ITERN, OP_RETM = 73, OP_FORI = 77, OP_JITERL = 84,
    OP_JMP = 88
};

function opcode(u32 i) { return i & 0xff; }
function arg_a(u32 i) { return i >> 8 & 0xff; }
function arg_c(u32 i) { return i >> 16 & 0xff; }
function arg_d(u32 i) { return i >> 16; }

function is_call(u32 i) {
    return opcode(i) == OP_CALL || opcode(i) == OP_CALLM;
}

struct eight_instructions {
    u32 at[8];
};

function instructions_before(u32 *pc) {
    return (struct eight_instructions *)(pc - 8);
}

function code_of(struct GCproto *p) {
    return (u32 *)(p + 1);
}

// NULL unless it is a Lua function.
function proto_of(struct GCfunc *f) {
    return f->ffid ? (struct GCproto *)0 : (struct GCproto *)f->pc - 1;
}

// A pc points after the instruction that is running.
function holds(struct GCproto *p, u32 *pc) {
    return (u64)pc - (u64)code_of(p) <= 4 * (u64)p->sizebc;
}

// The name that a GGET or a TGETS looks up.
function key_of(struct GCproto *p, u32 i) {
    return (struct GCstr *)p->k[-1 - (s64)(opcode(i) == OP_GGET ? arg_d(i) : arg_c(i))];
}
