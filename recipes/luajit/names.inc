// Names a Lua function as debug.getinfo does: by the instructions that fetched and called it.
//
// That is done later, when the function may have been freed and another put in its place. A
// prototype has no id, so the sample carries stamps: digests of what the frame will be made from.

function mix(u64 digest, u64 word) {
    digest = (digest ^ word) * 0x9e3779b97f4a7c15;
    return digest ^ digest >> 32;
}

// Covers the function's chunk and its place there.
function stamp_of(struct GCproto *p) {
    return mix(mix(p->chunkname->identity, (u64)p->sizept << 32 | p->sizebc),
               (u64)p->firstline << 32 | (u32)p->numline);
}

struct eight_words {
    u64 at[8];
};

// The last 256 bytes at most. Up to 7 before `start` count too, which never change either.
function digest_of(u64 start, u64 end) {
    u64 digest = 0;
    for (let reads = 4; reads && end > start; reads--) {
        let words = (struct eight_words *)(end - 64);
        let size = end - start;
        digest = mix(digest, words->at[7] + (size > 8 ? words->at[6] * 3 : 0));
        if (size > 16)
            digest = mix(digest, words->at[5] + (size > 24 ? words->at[4] * 3 : 0));
        if (size > 32)
            digest = mix(digest, words->at[3] + (size > 40 ? words->at[2] * 3 : 0));
        if (size > 48)
            digest = mix(digest, words->at[1] + (size > 56 ? words->at[0] * 3 : 0));
        if (size <= 64)
            break;
        end -= 64;
    }
    return digest;
}

// The last of the first seven that has the slot as its A, or 0.
function setter_among(struct eight_instructions *code, slot) {
    return arg_a(code->at[6]) == slot ? code->at[6] : arg_a(code->at[5]) == slot ? code->at[5] :
           arg_a(code->at[4]) == slot ? code->at[4] : arg_a(code->at[3]) == slot ? code->at[3] :
           arg_a(code->at[2]) == slot ? code->at[2] : arg_a(code->at[1]) == slot ? code->at[1] :
           arg_a(code->at[0]) == slot ? code->at[0] : 0;
}

// Covers the name of what is called before pc, far more cheaply than finding it.
function site_stamp_of(struct GCproto *p, u32 *pc) {
    let call = instructions_before(pc)->at[7];
    if (!is_call(call))
        return (u64)(opcode(call) == OP_ITERN ? OP_ITERC : opcode(call)); // LuaJIT swaps these
    u32 setter = 0;
    for (let reads = 8; !(setter = setter_among(instructions_before(pc), arg_a(call))) && --reads;)
        pc -= 7;
    let op = opcode(setter);
    if (op == OP_GGET || op == OP_TGETS)
        return *(u64 *)((char *)key_of(p, setter) + offsetof(struct GCstr, identity));
    if (op != OP_UGET && op != OP_MOV || !p->varinfo)
        return (u64)0;
    return setter ^ digest_of(op == OP_UGET ? (u64)p->uvinfo : (u64)p->varinfo,
                              op == OP_UGET ? (u64)p->varinfo : (u64)p + p->sizept);
}

// A function and a pc there, in one word. An address has 47 bits, of which the low three are clear.
// A pc of NULL, or past the first million instructions, becomes NULL.
function place_of(struct GCproto *p, u32 *pc) {
    let index = (u64)pc - (u64)code_of(p) >> 2;
    return (u64)p >> 3 | (index >> 20 ? 0 : index << 44);
}

function proto_in(u64 place) {
    return (struct GCproto *)(place << 20 >> 17);
}

function pc_in(u64 place) {
    return place >> 44 ? code_of(proto_in(place)) + (place >> 44) : (u32 *)0;
}

// The rest runs later. A name is a C string, or one of these in its place.

const FOR_GENERATOR = 4; // as in the list of locals, where 1 to 6 stand for the names of a `for`
const LAST_BUILT_IN_LOCAL = 6;
const METAMETHOD = 0x100; // plus an opcode

function after_text(u8 *at) {
    while (*at++) {}
    return at;
}

function after_uleb(u8 *at) {
    while (*at++ & 0x80) {}
    return at;
}

function uleb(u8 *at) {
    let value = 0;
    for (let shift = 0; shift < 35; shift += 7) {
        value |= (u64)(*at & 0x7f) << shift;
        if (!(*at++ & 0x80))
            break;
    }
    return value;
}

// Each local has a name, a start that counts from the last one's, and a length. Those that are
// alive at an instruction have the first slots, in order.
function local_name(struct GCproto *p, index, slot) {
    let start = 0;
    for (let at = p->varinfo; at && *at;) {
        let name = *at <= LAST_BUILT_IN_LOCAL ? (char *)(u64)*at : (char *)at;
        at = *at <= LAST_BUILT_IN_LOCAL ? at + 1 : after_text(at);
        start += uleb(at);
        if (start > index)
            break;
        at = after_uleb(at);
        if (index < start + uleb(at) && slot-- == 0)
            return name;
        at = after_uleb(at);
    }
    return (char *)0;
}

function upvalue_name(struct GCproto *p, index) {
    let at = (u8 *)p->uvinfo;
    while (at && index--)
        at = after_text(at);
    return (char *)at;
}

// Whether it may set any slot from its A on.
function sets_slots_from_a(op) {
    return op == OP_KNIL || op == OP_TSETM || op >= OP_CALLM && op <= OP_RETM ||
           op >= OP_FORI && op <= OP_JITERL;
}

function sets_slot_a(op) {
    return op == OP_ISTC || op == OP_ISFC || op >= OP_MOV && op <= OP_KPRI || op == OP_UGET ||
           op >= OP_FNEW && op <= OP_TGETR && op != OP_GSET || op > OP_JMP;
}

function slot_name(struct GCproto *p, s64 index, slot) {
    let name = local_name(p, index, slot);
    while (!name && --index > 0) {
        let i = code_of(p)[index];
        let op = opcode(i);
        if (sets_slots_from_a(op) && slot >= arg_a(i) && (op != OP_KNIL || slot <= arg_d(i)))
            break;
        if (!sets_slot_a(op) || arg_a(i) != slot)
            continue;
        if (op == OP_GGET || op == OP_TGETS)
            return text_of(key_of(p, i));
        if (op == OP_UGET)
            return upvalue_name(p, arg_d(i));
        if (op != OP_MOV)
            break;
        slot = arg_d(i);
        name = local_name(p, index, slot);
    }
    return name;
}

function may_call_metamethod(op) {
    return op <= OP_ISNEP || op >= OP_UNM && op <= OP_CAT || op >= OP_GGET && op <= OP_TSETR;
}

function metamethod_name(op) {
    let operation = (op - OP_ADDVN) % 5;
    return op <= OP_ISGE ? "__lt" : op <= OP_ISGT ? "__le" : op <= OP_ISNEP ? "__eq" :
           op == OP_UNM ? "__unm" : op == OP_LEN ? "__len" : op == OP_POW ? "__pow" :
           op == OP_CAT ? "__concat" : op == OP_GSET || op > OP_TGETR ? "__newindex" :
           op >= OP_GGET ? "__index" : operation == 0 ? "__add" : operation == 1 ? "__sub" :
           operation == 2 ? "__mul" : operation == 3 ? "__div" : "__mod";
}

// Of what the instruction before pc calls.
function callee_name(struct GCproto *p, u32 *pc) {
    let op = opcode(pc[-1]);
    if (op == OP_ITERC || op == OP_ITERN)
        return (char *)FOR_GENERATOR;
    if (is_call(pc[-1]))
        return slot_name(p, pc - 1 - code_of(p), arg_a(pc[-1]));
    return (char *)(may_call_metamethod(op) ? METAMETHOD + op : 0);
}

function line_before(struct GCproto *p, u32 *pc) {
    let index = pc - code_of(p) - 2; // the function's header has no entry
    if (!pc || !p->lineinfo)
        return 0;
    return p->firstline + (index < 0          ? 0 :
                           p->numline < 256   ? p->lineinfo[index] :
                           p->numline < 65536 ? ((u16 *)p->lineinfo)[index] :
                                                ((u32 *)p->lineinfo)[index]);
}

function is_quoted(char *chunk) {
    return *chunk != '@' && *chunk != '=';
}

// A path is kept whole. A chunk that was loaded from a string is quoted as LuaJIT does it.
function chunk_name(struct GCproto *p) {
    let chunk = text_of(p->chunkname);
    if (!is_quoted(chunk))
        return chunk + 1;
    if (p->firstline == -1)
        return concat("[builtin:", chunk, "]");
    let length = 0;
    while (length < 48 && (u8)chunk[length] >= ' ')
        length++;
    return concat("[string \"", utf8(chunk, chunk[length] && length > 45 ? 45 : length),
                  chunk[length] ? "...\"]" : "\"]");
}

function is_main_chunk(struct GCproto *p) {
    return !p->firstline && p->numline;
}

function yield_function(struct GCproto *p, u32 *pc, char *name) {
    let code = (u64)name;
    let is_built_in = p->firstline == -1;
    yield(name: code == FOR_GENERATOR ? "(for generator)" :
                code >> 8 == METAMETHOD >> 8 ? metamethod_name(code - METAMETHOD) :
                code > LAST_BUILT_IN_LOCAL && *name ? name :
                is_built_in ? text_of(p->chunkname) :
                is_main_chunk(p) ? "main chunk" :
                concat("function <", chunk_name(p), ":", p->firstline, ">"),
          file: chunk_name(p), line: is_built_in ? 0 : line_before(p, pc),
          start: is_built_in ? 0 : p->firstline);
}

function is_unchanged(struct GCproto *p, u32 stamp) {
    return p->gct == TYPE_PROTO && (u32)stamp_of(p) == stamp ?? 0;
}

function name_at_site(u64 site, u32 stamp) {
    let p = proto_in(site);
    return pc_in(site) && (is_unchanged(p, stamp ^ site_stamp_of(p, pc_in(site))) ?? 0) ?
               callee_name(p, pc_in(site)) : (char *)0;
}

// The low half of `stamps` is for `place`, and the high half for `site`.
function describe_call(u64 place, u64 site, u64 stamps) {
    if (!is_unchanged(proto_in(place), stamps))
        fail();
    yield_function(proto_in(place), pc_in(place), name_at_site(site, stamps >> 32));
}
