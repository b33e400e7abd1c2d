// Go's stack switches on arm64, and what its code tells of the runtime's layout.
//
// x28 has the running goroutine. A frame starts with its return address.
include "arm64_code.inc";

function this_g() { return (struct g *)%x28; }

// gobuf.lr, which moved down in Go 1.25. Before that, the word in its place is 0.
function saved_link(struct g *g) { return ((u64 *)g)[11] ? ((u64 *)g)[11] : ((u64 *)g)[12]; }

function leave(struct g *g, u64 sp) { caller(pc: *(u64 *)sp, sp: sp + 16, x28: g); }

// A callback can move the goroutine's stack. So asmcgocall keeps g and its depth in that stack, or
// else 0 and the stack pointer.
step "runtime.asmcgocall", "runtime.asmcgocall.abi0" {
    if ($interrupted || $late || !is_indirect_call(instruction_at($pc - 4)))
        return;
    g = *(struct g **)$sp;
    kept = ((u64 *)$sp)[1];
    leave(g ? g : this_g() ?? g, g ? g->stack_high - kept : kept);
}

step "runtime.systemstack", "runtime.systemstack.abi0" {
    if ($interrupted || $late || !is_indirect_call(instruction_at($pc - 4)))
        return;
    g = goroutine(this_g());
    if (g)
        leave(g, g->sp);
}

// Otherwise it is a root: after a preemption, the thread's goroutine is another.
step "runtime.morestack", "runtime.morestack.abi0" {
    if ($interrupted || $late)
        return;
    g = goroutine(this_g());
    if (g && *status_in(g) == COPYING_STACK)
        caller(pc: g->pc, sp: g->sp, x28: g, x30: saved_link(g));
}

// A signal's handler makes it seem that the preempted code called this, and puts that code's link
// register in 16 bytes between the two frames.
step "runtime.asyncPreempt", "runtime.asyncPreempt.abi0" {
    code = (u32 *)assembly("runtime.asyncPreempt", "runtime.asyncPreempt.abi0");
    if ($pc == (u64)code)
        caller(pc: link_register(), sp: $sp + 16, x30: *(u64 *)$sp, same_others: true, interrupted: true);
    if ($interrupted || $late)
        incomplete("Go is preempting a goroutine");
    above = $sp - sp_change(code[0]) - sp_change(code[1]) - sp_change(code[2]);
    caller(pc: *(u64 *)$sp, sp: above + 16, x30: *(u64 *)above, x29: *(u64 *)($sp - 8),
           x28: this_g() ?? (struct g *)0, interrupted: true);
}

// What a load names together with the adrp that is one or two instructions before it, or NULL.
function loaded_from(u32 *at) {
    added = (at[-1] & 0xffc00000) == 0x91000000 ? bits(at[-1], 10, 12) : 0;
    page = at - 1 - (at[-1] >> 24 == 0x91);
    if ((*at & 0xffc00000) != 0xf9400000 || (*page & 0x9f000000) != 0x90000000)
        return (u8 *)0;
    return (u8 *)page - ((u64)page & 4095) +
           4096 * (signed_bits(*page, 5, 19) << 2 | bits(*page, 29, 2)) + added + 8 * bits(*at, 10, 12);
}

// runtime.allgs is a slice, whose address and length the runtime loads one after the other.
function find_all_goroutines() {
    code = (u32 *)find_function("runtime.forEachG");
    u8 *last = 0;
    for (i = 2; code && i < 64; i++) {
        loaded = loaded_from(code + i);
        if (last && (loaded == last + 8 || loaded == last - 8))
            return loaded < last ? loaded : last;
        last = loaded ? loaded : last;
    }
    return (u8 *)0;
}

// runtime_setProfLabel stores its argument in g, which is the one store at so large an offset.
function find_labels_offset() {
    code = (u32 *)find_function("runtime/pprof.runtime_setProfLabel");
    for (i = 0; i < 48; i++)
        if ((code[i] & 0xffc00000) == 0xf9000000 && bits(code[i], 10, 12) - 0x20 < 0x20)
            return 8 * bits(code[i], 10, 12);
    return 0;
}

function start_unless_started(struct g *g) {
    if (saved_link(g) == (u64)goexit + 4)
        caller(pc: g->pc, sp: g->sp, x30: saved_link(g), interrupted: true);
}
