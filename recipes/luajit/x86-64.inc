// What is particular to x86-64: the interpreter's code and registers, and the code of traces.
//
// The interpreter keeps the running call's base in rdx, its pc in rbx, and the address of the
// dispatch table in r14. Traces keep r14 too. LuaJIT exports no layout, but the interpreter is
// written in assembler, so its own instructions give the offsets that differ between builds.

// mov (%rbx),%eax; movzbl %ah,%ecx; movzbl %al,%ebp; add $4,%rbx; shr $16,%eax; jmp *(%r14,%rbp,8)
const next_instruction = find_code("8b03 0fb6cc 0fb6e8 4883c304 c1e810 41ff24ee");
const vm = function_start(next_instruction);
const vm_end = function_end(next_instruction);
when !vm {
    unsupported("this LuaJIT is not a build with 64-bit references (GC64) and unwind tables");
}

const CODE_UNIT = 1; // of the offsets in snapshots
const ENDBR = 0xfa1e0ff3;
const PUSHES = "55 53 4157 4156 4883ec28";
const POPS = "4883c428 415e 415f 5b 5d";
const vm_resume = find_code(PUSHES, vm);
const vm_pcall = find_code(PUSHES, vm_resume + 1);
const vm_call = find_code(PUSHES, vm_pcall + 1);
const vm_cpcall = find_code(PUSHES, vm_call + 1);
const vm_leave = find_code(POPS, vm);
const vm_rethrow = find_code(POPS, vm_leave + 1);
const vm_call_dispatch = find_code("488b69f0 4989eb", vm_call);
const vm_return_to_c = find_code("41c786 ???????? feffffff 4883e3f8 4829d3 48f7db", vm);
const vm_has_set_base = find_code("48895d20", vm_return_to_c) + 4;
const cont_dispatch = find_code("4801d1 4883e3f8 4889d5 4829da", vm_cpcall);
const cont_jump = find_code("ffe1 0f84", cont_dispatch);
const fallback_call = find_code("4889ef ff5028 488b5520", cont_jump) + 3;
const gc_step = find_code("5d 48892c24", vm);
const gc_step_return = find_code("488b2c24 55 c3", gc_step) + 5;
const vm_floor = find_code("48b8 ffffffffffffff7f 66480f6ed0", gc_step);
const g_to_dispatch = find_code("4c8b7510 4981c6", vm_resume);
when !(vm_resume && vm_pcall && vm_call && vm_cpcall && vm_leave && vm_rethrow && gc_step &&
       vm_call_dispatch && vm_return_to_c && cont_jump && g_to_dispatch && vm_floor &&
       vm_has_set_base < vm_leave && vm_rethrow < vm_resume && cont_jump < fallback_call &&
       fallback_call < gc_step && vm_floor < vm_end) {
    unsupported("the interpreter of this LuaJIT is not like those that are known");
}

// A build may lack the FFI or the compiler.
const vm_ffi_callback = find_code("53 4157 4156 4883ec28 4c8db5", vm_floor);
const ffi_call_return = find_code("488b5df8 c9 c3", vm_end) + 5;
const cont_ffi_callback = find_code("488b4c2410 498b9e ???????? 48894b10 48895120", vm_ffi_callback);
const has_ffi = vm_ffi_callback && vm_ffi_callback < vm_end;
when has_ffi && !(cont_ffi_callback && ffi_call_return > vm_end && ffi_call_return < vm_end + 256) {
    unsupported("the FFI of this LuaJIT is not like those that are known");
}
const jloop = find_code("498b8e ???????? 488b04c1 488b4058 488b6c2410 498996", vm);
const trace_entry = find_code("4883ec10 4c89642410 4c896c2408 ffe0", jloop);
const exit_handler = find_code("4155 4154 4153 4152 4151 4150", gc_step);
const exit_interp = find_code("488d4c2410 4c8b69f8 4c8b21 4889cc", exit_handler);
const header_test = find_code("83fd ?? 72 ?? 83fd ?? 73", exit_interp);
const has_jit = trace_entry != 0;
when has_jit && !(header_test && header_test < vm_floor) {
    unsupported("the compiler of this LuaJIT is not like those that are known");
}

// Offsets from r14.
const G_AT = -*(s32 *)(g_to_dispatch + 7);
const VMSTATE_AT = *(s32 *)(vm_return_to_c + 3);
const TRACES_AT = has_jit ? *(s32 *)(jloop + 3) : 0;
const JIT_BASE_AT = has_jit ? *(s32 *)(jloop + 23) : 0;

const OP_FUNCF = has_jit ? header_test[2] : OP_JMP + 1;
const OP_FUNCC = OP_FUNCF + 6;

name_code("interpreter", vm, vm_end);
name_code("prologue", vm_resume, vm_resume + 10);
name_code("prologue", vm_pcall, vm_pcall + 10);
name_code("prologue", vm_call, vm_call + 10);
name_code("prologue", vm_cpcall, vm_cpcall + 10);
name_code("epilogue", vm_leave + 4, vm_leave + 11);
name_code("epilogue", vm_rethrow + 4, vm_rethrow + 15);
name_code("subroutine", gc_step, gc_step + 1);
name_code("subroutine", gc_step_return, gc_step_return + 1);
name_code("subroutine", vm_floor - (((u32 *)vm_floor)[-1] == ENDBR ? 4 : 0),
          has_ffi ? vm_ffi_callback : vm_end);
name_code("entering", vm_resume, vm_call_dispatch);
name_code("entering", vm_cpcall, cont_dispatch);
name_code("returning", vm_return_to_c, vm_has_set_base);
name_code("leaving", vm_has_set_base, vm_rethrow + 15);
name_code("continuing", cont_dispatch + 10, cont_jump + 8);
name_code("in_fallback", fallback_call + 2, fallback_call + 4);
when has_ffi {
    name_code("callback_prologue", vm_ffi_callback, vm_ffi_callback + 9);
    name_code("callback_edge", vm_ffi_callback, cont_ffi_callback);
    name_code("continuing", cont_ffi_callback, cont_ffi_callback + 20);
    name_code("callback_edge", cont_ffi_callback + 20, vm_end);
    name_code("ffi_call_edge", vm_end, vm_end + 5);
    name_code("ffi_call_edge", ffi_call_return, ffi_call_return + 1);
}
when has_jit {
    name_code("under_trace", trace_entry - 1, trace_entry);
    name_code("entering_trace", trace_entry + 4, trace_entry + 16);
    name_code("leaving_trace", exit_handler - (((u32 *)exit_handler)[-1] == ENDBR ? 4 : 0),
              exit_interp + 15);
}

struct c_frame size 80 {
    @0 u64 r12; // only under a trace, like r13 just below it
    @16 struct lua_State *L;
    @32 u64 previous;
    @40 u64 r14;
    @48 u64 r15;
    @56 u64 rbx;
    @64 u64 rbp;
    @72 u64 return_address;
};

// The interpreter's CFI describes a whole C frame at every instruction. Here it is wrong.

step prologue, callback_prologue {
    let at = (u8 *)$pc;
    let pushed = *at == 0x55 ? 0 : *at == 0x53 ? 1 : at[1] == 0x57 ? 2 : at[1] == 0x56 ? 3 : 4;
    let top = (u64 *)$sp + pushed;
    hide();
    caller(pc: *top, sp: top + 1, rbp: pushed ? top[-1] : %rbp, same_others: true);
}

step epilogue {
    let at = (u8 *)$pc;
    let left = *at == 0x41 ? (at[1] == 0x5e ? 4 : 3) : *at == 0x5b ? 2 : *at == 0x5d ? 1 : 0;
    let frame = (struct c_frame *)((u64 *)$sp + left + 1) - 1;
    hide();
    caller(pc: frame->return_address, sp: frame + 1, r14: frame->r14, r15: frame->r15,
           rbx: frame->rbx, rbp: frame->rbp, same_others: true);
}

// These leave the interpreter's registers alone, so it is as if it were stopped after the call.
step subroutine {
    let top = (u64 *)$sp;
    hide();
    caller(pc: *top, sp: top + 1, rdx: %rdx, same_others: true, interrupted: true);
}

step ffi_call_edge {
    let at = (u8 *)$pc;
    let pushed = at > vm_end && at < ffi_call_return;
    let top = (u64 *)$sp + pushed;
    caller(pc: *top, sp: top + 1, rbp: pushed ? top[-1] : %rbp, same_others: true);
}

// Traces

// A part of global_State, by its place from r14.
struct running {
    @0 struct lua_State *cur_L;
    @8 u64 *jit_base;
};

function running() {
    return (struct running *)(%r14 + JIT_BASE_AT - 8);
}

// Native code that a trace calls may have pushed C frames of its own.
function c_frame_below(struct lua_State *L) {
    let frame = (struct c_frame *)(L->cframe & ~3);
    while (frame && (u64)frame < $sp)
        frame = (struct c_frame *)(frame->previous & ~3);
    return frame;
}

// The interpreter jumps to a trace. The walk takes that for a call, and the frames block finds what
// is known of the trace in that C frame's registers.
function step_to_c_frame(struct c_frame *frame, u64 *base, code, number, shape) {
    if (code && !$interrupted) // inlined calls may be missing here
        yield(name: "[trace]", native: true);
    hide();
    caller(pc: trace_entry, sp: frame, r12: frame->r12, r13: ((u64 *)frame)[-1], r14: %r14,
           rdx: base, rax: code, rcx: number << 1 | !$interrupted, rbx: shape);
}

function is_under_trace() { return in_function(under_trace) && %rax; }
function trace_list() { return (struct trace_list *)(%r14 + TRACES_AT); }
function trace_code() { return %rax; }
function trace_number() { return %rcx >> 1; }
function is_trace_in_call() { return %rcx & 1; }
function trace_shape() { return %rbx; }

function is_state(struct lua_State *L) {
    return L->gct == TYPE_THREAD && L->glref == %r14 + G_AT ?? 0;
}

// Whether code that is not in the trace T was called by it, and so is another JIT's.
function is_called_by(struct GCtrace *T, struct c_frame *frame) {
    let pushed = (u8 **)((u64)frame - 16 - T->spadjust - 8);
    let sets_vmstate = (*(u32 *)$pc & 0xffffff) == 0x86c741;
    return $sp <= (u64)pushed && is_in_trace(T, *pushed - 1) && !sets_vmstate;
}

function step_from_trace() {
    let L = running()->cur_L ?? 0;
    if (!is_state(L))
        return;
    if ($late)
        incomplete("recipe not loaded yet");
    let base = running()->jit_base;
    let number = *(s32 *)(%r14 + VMSTATE_AT);
    let T = number > 0 ? trace_list()->trace[number] : 0;
    let code = (u8 *)$pc - !$interrupted;
    let frame = c_frame_below(L);
    if (!frame)
        return;
    if (T && is_in_trace(T, code))
        step_to_c_frame(frame, base ? base : L->base, code, number, shape_of(T));
    // It is in an exit stub, or in the head of a trace that has not yet said that it runs.
    // Or the trace has called the collector, which takes its place in vmstate.
    if (base && ($interrupted ? !(T && is_called_by(T, frame)) : number < 0))
        step_to_c_frame(frame, base, code, 0, 0);
}

// The FFI's callbacks begin in a page of stubs: mov $N,%al; jmp; push %rbp; mov; mov; jmp *PAGE.
function step_from_callback_stub() {
    if (!$interrupted || (*(u8 **)($pc & ~0xfff) ?? 0) != vm_ffi_callback)
        return;
    let first = *(u8 *)$pc;
    let pushed = first == 0xb4 || first == 0x48 || first == 0xff;
    let top = (u64 *)$sp + pushed;
    hide();
    caller(pc: *top, sp: top + 1, rbp: pushed ? top[-1] : %rbp, same_others: true);
}

step $generated {
    if (has_jit && readable(%r14))
        step_from_trace();
    if (has_ffi)
        step_from_callback_stub();
}

step entering_trace, leaving_trace {
    let at = (u8 *)$pc;
    hide();
    if (in_function(entering_trace))
        caller(pc: trace_entry, sp: $sp + 16, rdx: %rdx, same_others: true, interrupted: true);
    if (at >= exit_interp - 4) {
        let frame = (struct c_frame *)(at <= exit_interp ? $sp + 16 : %rcx);
        if (at >= exit_interp || *(u32 *)at == ENDBR)
            caller(pc: exit_interp + 15, sp: frame, r12: frame->r12, r13: ((u64 *)frame)[-1],
                   rdx: %rdx, same_others: true, interrupted: true);
    }
    if ($late)
        incomplete("recipe not loaded yet");
    let L = $interrupted ? running()->cur_L : (struct lua_State *)%rbp;
    step_to_c_frame(c_frame_below(L), running()->jit_base ? running()->jit_base : L->base, 0, 0, 0);
}

// Whether a trace that is no loop has already handed its base to what comes next.
function has_left_trace(struct GCtrace *T, u8 *code) {
    let left = T->mcode + T->szmcode - code;
    let start = *(u32 *)code & 0xfffdff;
    return !T->mcloop && left <= 13 && (*code == 0xe9 || start == 0xc48148); // jmp; add $N,%rsp
}

function length_of_call(u8 *end) { return end[-5] == 0xe8 ? 5 : 2; }

// What a call that ends at `end` is told by: its target, or the register that holds it. Or 0.
function target_of_call(u8 *end) {
    return end[-5] == 0xe8 ? (u64)end + ((s32 *)end)[-1] :
           end[-2] == 0xff && (end[-1] & 0xf8) == 0xd0 ? 1 : 0;
}

// Finding a C frame's innermost call

function own_c_frame() { return (struct c_frame *)$sp; }

function has_no_calls() {
    return in_function(entering, leaving, epilogue, subroutine, callback_edge, entering_trace,
                       leaving_trace);
}

function running_pc() {
    return (u32 *)(in_function(under_trace) || %rbx & 3 ? 0 : %rbx);
}

// vm_return flips a bit of it, to test for LINK_C.
function link_in_register() {
    let at = (u8 *)$pc;
    return at > vm_return_to_c - 12 && at < vm_return_to_c ? %rbx ^ 1 : %rbx;
}

// Over a short call of C, the base is kept in rbp. A built-in function may have begun to return.
function call_in_rbp(struct lua_State *L) {
    let base = (u64 *)%rbp;
    let is_built_in = %rbx - %r14 < 4096; // their instructions follow the dispatch table
    return !is_in_stack(L, base)                        ? 0 :
           is_built_in || runs_at(L, base, (u32 *)%rbx) ? %rbp :
           link_at(base) == %rbx                        ? %rbp | LINK_IN_REGISTER : 0;
}

// The base of the innermost call in a state, with what is known of it in the low bits. L->base is
// right only when the interpreter has called out, and not always then.
function innermost_call(struct lua_State *L, is_in_callback_edge) {
    let pc = (u32 *)%rbx;
    let at = (u8 *)$pc;
    if (in_function(under_trace))
        return %rdx;
    // It has yet to enter a function that C has called.
    if ((%rbx & 3) == LINK_C && (%rbp == (u64)L->base + (%rbx & ~7) ||
                                 $interrupted && (%rcx ?? 0) == (u64)L->base + (%rbx & ~7)))
        return (u64)L->base | NO_CALLS;
    // A built-in function's part in C writes its results over the link.
    if (in_function(in_fallback))
        return (u64)L->base | LINK_IN_REGISTER;
    if (!$interrupted) {
        if (call_in_rbp(L))
            return call_in_rbp(L);
        if (is_in_callback_edge && is_ffi_callback(L->base, link_at(L->base)))
            return (u64)base_before(L->base, link_at(L->base));
        return (u64)L->base;
    }

    let base = (u64 *)%rdx;
    if (in_function(returning)) {
        let offset = at - vm_return_to_c;
        // and $-8,%rbx; sub %rdx,%rbx; neg %rbx: the link becomes the caller's base.
        return (offset <= 15 ? %rdx - (%rbx & ~7) : offset == 18 ? -%rbx : %rbx) | NO_CALLS;
    }
    if (in_function(continuing)) {
        // rbp has the base of the call that has returned.
        let is_callback = continuation_at((u64 *)%rbp) == FFI_CALLBACK;
        return %rbp - (link_at((u64 *)%rbp) & ~7) | (is_callback ? NO_CALLS : 0);
    }
    let link = link_in_register();
    let is_in_vm_return = at >= vm_return_to_c - 37 && at < vm_return_to_c;
    if (*(u32 *)at == 0xf85a8948) // mov %rbx,-8(%rdx)
        return %rdx | LINK_IN_REGISTER;
    if (runs_at(L, base, pc))
        return %rdx;
    if (is_in_stack(L, base) &&
        (link_at(base) == link ||
         !(link & 3) && (runs_at(L, base_before(base, link), pc) ?? 0) ||
         link & 3 && is_in_vm_return))
        return %rdx | LINK_IN_REGISTER;
    // rdx holds an argument, or what a call has left there.
    if (call_in_rbp(L))
        return call_in_rbp(L);
    if (runs_at(L, L->base, pc))
        return (u64)L->base;
    if (is_function_at(L, base))
        return %rdx;
    // A built-in function may use rbx for something else.
    if (is_function_at(L, L->base) && function_in(callee_at(L->base))->ffid)
        return (u64)L->base;
    incomplete("Lua is between two calls");
    return (u64)0;
}
