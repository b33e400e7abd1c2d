// Go's stack switches on x86-64, and what its code tells of the runtime's layout.

const PUSH_FP = 0x55;
const has_frames = *assembly("runtime.asmcgocall", "runtime.asmcgocall.abi0") == PUSH_FP;

// morestack starts by loading g, as a program, a PIE or a library does it.
const LOAD_G = 0x8b4864;      // mov %fs:N, ...
const SET_OFFSET = 0xc1c748;  // mov $N, %rcx
const LOAD_OFFSET = 0x0d8b48; // mov N(%rip), %rcx
const load = *(u32 *)morestack & 0xffffff;
const displacement = *(s32 *)(morestack + (load == LOAD_G ? 5 : 3));
function this_g() {
    offset = load == LOAD_OFFSET ? *(s64 *)(morestack + 7 + displacement) : displacement;
    return *(struct g **)($thread_pointer + offset);
}

function leave(return_slot) {
    caller(pc: *(u64 *)return_slot, sp: return_slot + 8);
}

// A callback can move the goroutine's stack, and then C's copy of the frame pointer is
// stale. So asmcgocall keeps g and its depth in that stack, and returns to their loads.
step "runtime.asmcgocall", "runtime.asmcgocall.abi0" {
    if ($interrupted || $late)
        return;
    // In a PIE or a library, the offset of g among the thread-locals is loaded first.
    first = *(u32 *)$pc & 0xffffff;
    at = first == LOAD_OFFSET || first == SET_OFFSET ? $pc + 7 : $pc;
    code = *(u32 *)at;
    slot = $sp + *(u8 *)(at + 4);
    if (code == 0x247c8b48) // mov N(%rsp), %rdi
        leave((*(struct g **)slot)->stack_high - *(u64 *)(slot - 8) + 8 * has_frames);
    else if (code == 0x24748b48 && !has_frames) // mov N(%rsp), %rsi: it did not switch
        leave(*(u64 *)slot);
}

step "runtime.systemstack", "runtime.systemstack.abi0" {
    if (has_frames || $interrupted || $late || *(u16 *)($pc - 2) != 0xd7ff) // call *%rdi
        return;
    g = goroutine(this_g());
    if (g)
        leave(g->sp);
}

// Otherwise it is a root: after a preemption, the thread's goroutine is another.
step "runtime.morestack", "runtime.morestack.abi0" {
    if ($interrupted || $late)
        return;
    g = goroutine(this_g());
    if (g && *status_in(g) == COPYING_STACK)
        caller(pc: g->pc, sp: g->sp);
}

// runtime.allgs is a slice, whose address and length the runtime loads one after the other.
function find_all_goroutines() {
    code = find_function("runtime.forEachG");
    u8 *last = 0;
    for (i = 0; code && i < 256; i++) {
        if ((code[i] & 0xfb) != 0x48 || code[i + 1] != 0x8b || (code[i + 2] & 0xc7) != 5) // mov N(%rip), ...
            continue;
        loaded = code + i + 7 + *(s32 *)(code + i + 3);
        if (last && (loaded == last + 8 || loaded == last - 8))
            return loaded < last ? loaded : last;
        last = loaded;
    }
    return (u8 *)0;
}

// runtime_setProfLabel stores its argument in g, which is the one store at so large an offset.
function find_labels_offset() {
    code = find_function("runtime/pprof.runtime_setProfLabel");
    for (i = 0; i < 160; i++) {
        offset = *(u32 *)(code + i + 3);
        if ((code[i] & 0xf8) == 0x48 && code[i + 1] == 0x89 && code[i + 2] >> 6 == 2 &&
            offset - 0x100 < 0x100 && offset % 8 == 0)
            return offset;
    }
    return 0;
}
function start_unless_started(struct g *g) {
    if (*(u64 *)g->sp == (u64)goexit + 1)
        caller(pc: g->pc, sp: g->sp, interrupted: true);
}
