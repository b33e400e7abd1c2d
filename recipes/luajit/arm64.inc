// What is particular to arm64: the interpreter's code and registers, and the code of traces.
//
// The interpreter keeps the running call's base in x19, its pc in x21 and the global state in x22.
// Traces keep x22, and leave x29 in the C frame. LuaJIT exports no layout, but the interpreter is
// written in assembler, so its own instructions give the offsets that differ between builds.
include "arm64_code.inc";

const CODE_UNIT = 4; // of the offsets in snapshots

// ldr w16, [x21], #4; add x9, x22, w16, uxtb #3
const next_instruction = find_code("b04640b8 c90e308b");
const vm = function_start(next_instruction);
const vm_end = function_end(next_instruction);
when !vm {
    unsupported("this LuaJIT is not a build with unwind tables");
}

const SAVE_REGISTERS = "ff4303d1 fd7b0ca9";   // sub sp, sp, #208; stp x29, x30, [sp, #192]
const SAVE_BYTES = 48;
const vm_return_from_pcall = find_code("36 35825ff8", vm) - 3;  // tbz; ldur x21, [x17, #-8]
const vm_has_set_base = find_code("f11200f9", vm_return_from_pcall) + 4;
const vm_leave = find_code("fd7b4ca9 ff430391", vm_has_set_base) + 4;
const vm_resume = find_code(SAVE_REGISTERS, vm);
const vm_pcall = find_code(SAVE_REGISTERS, vm_resume + 4);
const vm_call = find_code(SAVE_REGISTERS, vm_pcall + 4);
const vm_cpcall = find_code(SAVE_REGISTERS, vm_call + 4);
const vm_call_dispatch = find_code("62025ff8", vm_call);           // ldur x2, [x19, #-16]
const vm_rethrow = find_code("1f000091", vm_leave);                // mov sp, x0
const cont_dispatch = find_code("22025ff8 60025ef8", vm_cpcall);
const fallback_call = find_code("40003fd6 f31240f9", cont_dispatch); // blr x2; ldr x19, [x23, #32]
const vm_modi = find_code("0300014a 7f000071", fallback_call);
when !(vm_return_from_pcall > vm && vm_resume && vm_pcall && vm_call && vm_cpcall && cont_dispatch &&
       fallback_call && vm_modi && vm_modi < vm_end && vm_leave < vm_rethrow &&
       vm_rethrow < vm_resume && vm_call_dispatch < vm_cpcall) {
    unsupported("the interpreter of this LuaJIT is not like those that are known");
}

// A build may lack the FFI or the compiler.
const vm_ffi_callback = find_code(SAVE_REGISTERS, vm_modi);
const has_ffi = vm_ffi_callback && vm_ffi_callback < vm_end;
const ffi_call_return = find_code("fd7b41a9 f44fc2a8", vm_end) + 4;
const cont_ffi_callback = find_code("f30e02a9", vm_ffi_callback) - 4;  // stp x19, x3, [x23, #32]
when has_ffi && !(ffi_call_return > vm_end && ffi_call_return < vm_end + 256 && cont_ffi_callback < vm_end) {
    unsupported("the FFI of this LuaJIT is not like those that are known");
}
const trace_entry = find_code("ff4300d1 60031fd6", vm);  // sub sp, sp, #16; br x27
const has_jit = trace_entry != 0;
const exit_handler = find_code("ff0308d1", fallback_call);
const exit_interp = find_code("f70b40f9", exit_handler);  // ldr x23, [sp, #16]
when has_jit && !(exit_handler && exit_interp && exit_interp < vm_modi) {
    unsupported("the compiler of this LuaJIT is not like those that are known");
}

// The offset from x22 at which one of the instructions before a trace's entry loads or stores.
function offset_used_by(u32 wanted) {
    for (let i = 1; i < 12; i++)
        if ((((u32 *)trace_entry)[-i] & 0xffc003ff) == wanted)
            return 8 * bits(((u32 *)trace_entry)[-i], 10, 12);
    return fail();
}
const TRACES_AT = has_jit ? offset_used_by(0xf94002c0) : 0;
const JIT_BASE_AT = has_jit ? offset_used_by(0xf90002d3) : 0;

const OP_FUNCF = OP_JMP + 1;
const OP_FUNCC = OP_FUNCF + 6;

name_code("interpreter", vm, vm_end);
name_code("prologue", vm_resume, vm_resume + SAVE_BYTES);
name_code("prologue", vm_pcall, vm_pcall + SAVE_BYTES);
name_code("prologue", vm_call, vm_call + SAVE_BYTES);
name_code("prologue", vm_cpcall, vm_cpcall + SAVE_BYTES);
name_code("epilogue", vm_leave, vm_leave + 8);
name_code("subroutine", vm_modi, has_ffi ? vm_ffi_callback : vm_end);
name_code("entering", vm_resume, vm_call_dispatch);
name_code("entering", vm_cpcall, cont_dispatch);
name_code("returning", vm_return_from_pcall, vm_has_set_base);
name_code("leaving", vm_has_set_base, vm_rethrow + 28);
name_code("in_fallback", fallback_call + 1, fallback_call + 24);
when has_ffi {
    name_code("prologue", vm_ffi_callback, vm_ffi_callback + SAVE_BYTES);
    name_code("callback_edge", vm_ffi_callback, cont_ffi_callback);
    name_code("ending_callback", cont_ffi_callback, cont_ffi_callback + 8);
    name_code("callback_edge", cont_ffi_callback + 8, vm_end);
    name_code("ffi_call_edge", vm_end, vm_end + 12);
    name_code("ffi_call_edge", ffi_call_return, ffi_call_return + 8);
}
when has_jit {
    name_code("under_trace", trace_entry - 1, trace_entry);
    name_code("leaving_trace", exit_handler, exit_interp);
}

struct c_frame size 208 {
    @0 u64 previous;
    @16 struct lua_State *L;
    @192 u64 fp;
};

function own_c_frame() { return (struct c_frame *)($fp - offsetof(struct c_frame, fp)); }

// The interpreter's CFI describes a whole C frame at every instruction. Here it is wrong.

step prologue, epilogue {
    let i = instruction_at($pc);
    let has_frame = i != RET && sp_change(i) >= 0;
    let has_set_fp = in_function(prologue) && $fp == $sp + offsetof(struct c_frame, fp);
    hide();
    caller(pc: $link, sp: $sp + has_frame * sizeof(struct c_frame),
           fp: has_set_fp ? own_c_frame()->fp : $fp, same_others: true);
}

step subroutine {
    hide();
    caller(pc: $link, sp: $sp, same_others: true);
}

step ffi_call_edge {
    let has_frame = (u8 *)$pc != vm_end && instruction_at($pc) != RET;
    caller(pc: $link, sp: $sp + 32 * has_frame, x19: has_frame ? ((u64 *)$sp)[1] : %x19, same_others: true);
}

// Traces

// A part of global_State.
struct running {
    @0 struct lua_State *cur_L;
    @8 u64 *jit_base;
};

function running() { return (struct running *)(%x22 + JIT_BASE_AT - 8); }

// The interpreter jumps to a trace. The walk takes that for a call, and the frames block finds what
// is known of the trace in that C frame's registers.
function step_to_c_frame(u64 *base, code) {
    if (code && !$interrupted) // inlined calls may be missing here
        yield(name: "[trace]", native: true);
    hide();
    caller(pc: trace_entry, sp: own_c_frame(), fp: $fp, x19: base, x22: %x22, x0: code, x1: !$interrupted);
}

// A trace does not say which it is, so it is found by its address.
function is_under_trace() { return in_function(under_trace) && %x0; }
function trace_list() { return (struct trace_list *)(%x22 + TRACES_AT); }
function trace_code() { return %x0; }
function trace_number() { return 0; }
function is_trace_in_call() { return %x1; }
function trace_shape() { return 0; }

const MOST_SPILLED_BYTES = 4096;

function step_from_trace() {
    let L = own_c_frame()->L ?? 0;
    if ((u64)own_c_frame() - $sp > MOST_SPILLED_BYTES || !(L->gct == TYPE_THREAD && L->glref == %x22 ?? 0))
        return;
    if ($late)
        incomplete("recipe not loaded yet");
    let base = running()->jit_base;
    step_to_c_frame(base ? base : L->base, (u8 *)$pc - !$interrupted);
}

// The FFI's callbacks begin in a page of stubs, which has the address that they jump to.
step $generated {
    if (has_ffi && $interrupted && (((u8 **)($pc & ~0xfff))[2] ?? 0) == vm_ffi_callback) {
        hide();
        caller(pc: $link, sp: $sp, same_others: true);
    }
    if (has_jit && readable(%x22) && readable($fp))
        step_from_trace();
}

step leaving_trace {
    if ($late)
        incomplete("recipe not loaded yet");
    step_to_c_frame(running()->jit_base ? running()->jit_base : running()->cur_L->base, 0);
}

// Whether a trace that is no loop has already handed its base to what comes next.
function has_left_trace(struct GCtrace *T, u8 *code) {
    let i = (u64)code & 3 ? 0 : *(u32 *)code;
    return !T->mcloop && T->mcode + T->szmcode - code <= 8 && (is_direct_jump(i) || sp_change(i) > 0);
}

function length_of_call(u8 *end) { return 4; }

// What a call that ends at `end` is told by: its target, or the register that holds it. Or 0.
function target_of_call(u8 *end) {
    let i = (u64)end & 3 ? 0 : ((u32 *)end)[-1];
    return is_direct_call(i) ? target_of(i, (u64)end - 4) : (u64)is_indirect_call(i);
}

// Finding a C frame's innermost call

function has_no_calls() {
    return in_function(entering, leaving, subroutine, callback_edge, leaving_trace);
}

function running_pc() { return (u32 *)(in_function(under_trace) || %x21 & 3 ? 0 : %x21); }
function link_in_register() { return %x21; }

// Whether x21 is the link of a call there, which is being entered or left.
function is_half_call(struct lua_State *L, u64 *base) {
    return is_in_stack(L, base) &&
           (%x21 & 3 ? link_at(base) == %x21 : runs_at(L, base_before(base, %x21), (u32 *)%x21) ?? 0);
}

// The base of the innermost call in a state, with what is known of it in the low bits. x19 is stale
// after a call that has moved the stack, and L->base is right only when the interpreter has called out.
function innermost_call(struct lua_State *L, is_in_callback_edge) {
    let base = (u64 *)%x19;
    if (in_function(under_trace))
        return %x19;
    let pc = (u32 *)%x21;
    // It has yet to enter a function that C has called.
    if ((%x21 & 3) == LINK_C && %x19 == (u64)L->base + (%x21 & ~7) && !in_function(returning))
        return (u64)L->base | NO_CALLS;
    // A built-in function's part in C writes its results over the link.
    if (in_function(in_fallback))
        return (u64)L->base | LINK_IN_REGISTER;
    if (in_function(ending_callback))
        return %x19 | NO_CALLS;
    if (!$interrupted && is_in_callback_edge && is_ffi_callback(L->base, link_at(L->base)))
        return (u64)base_before(L->base, link_at(L->base));
    if (runs_at(L, base, pc))
        return %x19;
    if (is_half_call(L, base))
        return %x19 | LINK_IN_REGISTER;
    if (!$interrupted)
        return (u64)L->base;

    // A call has the old base in x17, and a return the one that it leaves, less two slots, in x2.
    if (in_function(returning))
        return (link_at((u64 *)%x17) == %x21 ?? 0) && (u8 *)$pc < vm_return_from_pcall + 16 ?
                   %x17 | LINK_IN_REGISTER : %x19 | LINK_IN_REGISTER;
    if (!(%x21 & 3) && is_half_call(L, (u64 *)%x2 + 2))
        return %x2 + 16 | LINK_IN_REGISTER;
    if (%x21 & 3 && is_function_at(L, base)) // pcall has yet to store the link
        return %x19 | LINK_IN_REGISTER;
    if (runs_at(L, (u64 *)%x17, pc))
        return %x17;
    if (runs_at(L, L->base, pc))
        return (u64)L->base;
    if (is_function_at(L, base))
        return %x19;
    incomplete("Lua is between two calls");
    return (u64)0;
}
