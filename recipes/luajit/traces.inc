// Finds the calls that a trace has inlined. All but shape_of() runs later.
//
// A trace has a snapshot for each of its exits: the bytecode pc there, and the stack slots that the
// interpreter would need, which include the links of the inlined calls. A snapshot stands for the
// machine code from its own offset to the next one's. A call that begins and ends in that stretch
// leaves no sign.

struct SnapShot size 12 {
    @0 u32 mapofs;
    @4 u16 ref; // its first IR instruction
    @6 u16 mcofs;
    @10 u8 nent;
};

struct GCtrace {
    @9 u8 gct;
    @10 u16 nsnap;
    @12 u32 nins;
    @32 u64 *ir;
    @48 struct SnapShot *snap;
    @56 u32 *snapmap;
    @72 u32 *startpc;
    @84 u32 szmcode;
    @88 u8 *mcode;
    @96 u32 mcloop;
    @102 u16 spadjust;
};

// A part of jit_State.
struct trace_list {
    @0 struct GCtrace **trace;
    @12 u32 sizetrace;
};

const SNAP_FRAME = 0x10000;
enum { IR_CNEWI = 84, IR_CONV = 91, IR_CALLXS = 99 };

function is_in_trace(struct GCtrace *T, u8 *code) {
    return (u64)(code - T->mcode) < T->szmcode;
}

// After a flush, new code is put at a random address. This tells traces apart if that is the same.
function shape_of(struct GCtrace *T) {
    return mix(mix((u64)T->startpc, (u64)T->mcode), (u64)T->nins << 32 | T->szmcode) | 1;
}

// Each trace's code is put just below the last one's, so the nearest one above is a little older.
function likely_number(struct trace_list *list, u8 *code) {
    let best = 1;
    u64 nearest = -1;
    for (let i = 1; i < list->sizetrace; i += 24) {
        u64 distance = list->trace[i] ? list->trace[i]->mcode - code ?? -1 : -1;
        if (distance < nearest) {
            nearest = distance;
            best = i;
        }
    }
    return best;
}

// `number` and `shape` are 0 if the sample could not tell which trace it was in.
function find_trace(struct trace_list *list, u8 *code, number, shape) {
    let first = number ? number : likely_number(list, code);
    for (let i = 0; i < (number ? 1 : list->sizetrace); i++) {
        // Outwards from there, to either side in turn.
        let T = list->trace[(first + list->sizetrace + (i & 1 ? (i + 1) / 2 : -i / 2)) % list->sizetrace];
        if (T && (T->gct == TYPE_TRACE && is_in_trace(T, code) ?? 0))
            return !shape || shape_of(T) == shape ? T : (struct GCtrace *)0;
    }
    return (struct GCtrace *)0;
}

function snapshot_at(struct GCtrace *T, u8 *code) {
    let snapshot = T->snap + T->nsnap - 1;
    while (snapshot > T->snap && CODE_UNIT * snapshot->mcofs > code - T->mcode)
        snapshot--;
    return snapshot;
}

// A snapshot ends with its pc, and how many slots the innermost call's base lies above the trace's.
function last_word(struct GCtrace *T, struct SnapShot *snapshot) {
    return *(u64 *)(T->snapmap + snapshot->mapofs + snapshot->nent);
}

function pc_of(struct GCtrace *T, struct SnapShot *snapshot) {
    return (u32 *)(last_word(T, snapshot) >> 8);
}

// Slots count from the function of the trace's own call. It is 0 if the slot has not changed.
function entry_for(struct GCtrace *T, struct SnapShot *snapshot, slot) {
    let entries = T->snapmap + snapshot->mapofs;
    for (let i = snapshot->nent; i--;)
        if (entries[i] >> 24 == slot)
            return entries[i];
    return (u32)0;
}

// A link is a constant, whose value follows its IR instruction.
function link_in(struct GCtrace *T, struct SnapShot *snapshot, slot) {
    let entry = entry_for(T, snapshot, slot);
    return entry ? T->ir[(entry & 0xffff) + 1] : fail();
}

// Of the call that is `out` calls from a snapshot's innermost one: a pc, as it would be in a link,
// shifted left by 8, and its base. The pc is 0 for a function like pcall.
function inlined_call(struct GCtrace *T, struct SnapShot *snapshot, out) {
    let pc = pc_of(T, snapshot) + 1;
    s64 base = last_word(T, snapshot) & 0xff;
    while (base > 0) {
        let link = link_in(T, snapshot, base + 1);
        if ((link & 7) == LINK_VARARG) {
            base -= link >> 3;
            continue;
        }
        if (!out--)
            break;
        pc = (u32 *)(!(link & 3) ? link :
                     (link & 7) == LINK_CONTINUATION ? link_in(T, snapshot, base - 1) : 0);
        base -= link & 3 ? link >> 3 : arg_a(pc[-1]) + 2;
    }
    return base < 0 ? fail() : (u64)pc << 8 | base;
}

function inlined_pc(struct GCtrace *T, struct SnapShot *snapshot, out) {
    return (u32 *)(inlined_call(T, snapshot, out) >> 8);
}

// How many calls lie above the trace's own.
function inlined_count(struct GCtrace *T, struct SnapShot *snapshot) {
    let count = 0;
    while (inlined_call(T, snapshot, count) & 0xff)
        count++;
    return count;
}

// The first instruction of a function is its header. NULL for a function that is not Lua's.
function proto_around(u32 *pc) {
    if (!pc)
        return (struct GCproto *)0;
    let at = pc - 1;
    while (opcode(*at) < OP_FUNCF)
        at--;
    let p = (struct GCproto *)at - 1;
    return opcode(*at) < OP_FUNCC && p->gct == TYPE_PROTO && holds(p, pc) ? p : (struct GCproto *)0;
}

// How many of a snapshot's innermost calls have ended at the next one.
function calls_ended(struct GCtrace *T, struct SnapShot *snapshot, count) {
    let next = snapshot + 1;
    if (next == T->snap + T->nsnap)
        return count;
    let next_count = inlined_count(T, next);
    let kept = 0;
    while (kept < count && kept < next_count &&
           inlined_pc(T, snapshot, count - kept) == inlined_pc(T, next, next_count - kept))
        kept++;
    return count - kept;
}

// The function of the trace's own call, at a snapshot. It is not `p` after a tail call. It is NULL
// if the two do not fit, which is so for a moment when the trace returns from its own call.
function own_proto(struct GCtrace *T, struct SnapShot *snapshot, struct GCproto *p) {
    let pc = inlined_pc(T, snapshot, inlined_count(T, snapshot));
    return pc && holds(p, pc) ? p : entry_for(T, snapshot, 1) & SNAP_FRAME ? proto_around(pc) :
                                                                             (struct GCproto *)0;
}

function ir_opcode(struct GCtrace *T, ref) {
    return T->ir[ref] >> 40 & 0xff;
}

// The pc after a call that comes just before `pc`, with no jump between them. Or NULL.
function call_just_before(u32 *pc, struct GCproto *p) {
    for (let at = pc; at > pc - 4 && at > code_of(p) + 1 && opcode(at[-1]) != OP_JMP; at--)
        if (is_call(at[-1]))
            return at;
    return (u32 *)0;
}

// A snapshot that comes straight after a call of the FFI tells where that was made, if it is still
// in the same function. This gives the pc there, or NULL. The snapshot of a test has the pc of the
// branch that was not taken.
function ffi_call_before(struct GCtrace *T, struct SnapShot *snapshot) {
    let ref = snapshot->ref - 1;
    if (ir_opcode(T, ref) == IR_CONV || ir_opcode(T, ref) == IR_CNEWI) // of its result
        ref--;
    let pc = pc_of(T, snapshot);
    let p = proto_around(pc + 1);
    if (ir_opcode(T, ref) != IR_CALLXS || !p)
        return (u32 *)0;
    let is_branch = 0;
    for (let at = pc; at > code_of(p) + 2; at--) {
        if (opcode(at[-1]) == OP_JMP && opcode(at[-2]) <= OP_ISF &&
            (at == pc || at + arg_d(at[-1]) - 0x8000 == pc)) {
            if (call_just_before(at - 2, p))
                return call_just_before(at - 2, p);
            is_branch = 1;
        }
    }
    return !is_branch && is_call(pc[-1]) ? pc : (u32 *)0;
}

// Whether there is room from `code` to `end` only for taking a call's result.
function is_last_call(u8 *code, u8 *end) {
    if ((u64)(end - code) > 48)
        return 0;
    for (let at = code + 2; at <= end; at++)
        if (at - code >= length_of_call(at) && target_of_call(at))
            return 0;
    return 1;
}

// A loop's body is a copy of the code before it, with fewer snapshots. This gives the return
// address of the call there that matches the one in the loop.
function same_call_before_loop(struct GCtrace *T, u8 *end) {
    let loop = T->mcode + T->mcloop;
    let target = target_of_call(end);
    if (!T->mcloop || end <= loop || !target)
        return end;
    let earlier = 0;
    let unmatched = 0;
    for (let at = loop + 1; at <= T->mcode + T->szmcode; at++) {
        if (target_of_call(at) == target) {
            earlier += at < end;
            unmatched++;
        }
    }
    let same = end;
    for (let at = T->mcode + 5; at <= loop; at++) {
        if (target_of_call(at) == target) {
            same = earlier-- ? same : at;
            unmatched--;
        }
    }
    return unmatched ? end : same;
}

// `code` is where the trace was interrupted, or else is in a call of native code.
function describe_trace(struct trace_list *list, u8 *code, is_in_call, number, shape, u64 place,
                        u64 site, u64 stamps) {
    let p = proto_in(place);
    if (!is_unchanged(p, stamps))
        fail();
    let T = find_trace(list, code, number, shape);
    struct GCproto *own = 0;
    u32 *own_pc = 0;
    if (T && !has_left_trace(T, code)) {
        if (is_in_call)
            code = same_call_before_loop(T, code + 1) - 1;
        let snapshot = snapshot_at(T, code);
        let ffi_pc = is_in_call && snapshot + 1 < T->snap + T->nsnap &&
                     is_last_call(code + 1, T->mcode + CODE_UNIT * snapshot[1].mcofs) ?
                         ffi_call_before(T, snapshot + 1) : (u32 *)0;
        snapshot += ffi_pc != 0;
        own = own_proto(T, snapshot, p);
        let count = own ? inlined_count(T, snapshot) : -1;
        // Any other native call is put under the calls that are there both before and after it.
        let first = own && is_in_call && !ffi_pc ? calls_ended(T, snapshot, count) : 0;
        for (let out = first; out <= count; out++) {
            let pc = ffi_pc && !out ? ffi_pc : inlined_pc(T, snapshot, out);
            let line_pc = out == first && first ? 0 : pc; // it may have gone on from that call
            if (out == count) {
                own_pc = line_pc;
            } else if (proto_around(pc)) {
                let from = inlined_pc(T, snapshot, out + 1);
                let outer = proto_around(from);
                yield_function(proto_around(pc), line_pc,
                               outer ? callee_name(outer, from) : (char *)0);
            }
        }
    } else if (is_in_call) {
        yield(name: "[unknown]"); // the trace is gone, and it may have had calls inlined
    }
    yield_function(own ? own : p, own_pc, name_at_site(site, stamps >> 32));
}
