// The way out of the code that CPython generates on x86-64.
const own_variable = find_variable("_PyRuntime");
include "x86-64_code.inc";

// Under -X perf, each Python call goes through a copy of one of these, for perf to find a name by:
//
//      0  sub $8, %rsp         0  push %rbp
//      4  call *%rcx           1  mov %rsp, %rbp
//      6  add $8, %rsp         4  call *%rcx
//     10  ret                  6  pop %rbp
//                              7  ret
const PLAIN_TRAMPOLINE = 0xd1ff08ec8348;
const FRAME_POINTER_TRAMPOLINE = 0xd1ffe5894855;
const ENDBR64 = 0xfa1e0ff3;

function leave_trampoline() {
    stack = (u64 *)$sp;
    code = (u8 *)$pc + ($interrupted && *(u32 *)$pc == ENDBR64 ? 4 : 0);
    for (i = 0; i <= ($interrupted ? 10 : 0); i++) {
        at = $interrupted ? i : 6;
        start = *(u64 *)(code - at) & 0xffffffffffff ?? 0;
        has_fp = start == FRAME_POINTER_TRAMPOLINE;
        if (!has_fp && start != PLAIN_TRAMPOLINE || has_fp && at > 7)
            continue;
        pushed = at > 0 && at <= 6;
        if (!is_own_code(stack[pushed]))
            return;
        hide(); // the Python frame is there already
        caller(pc: stack[pushed], sp: stack + pushed + 1, fp: has_fp && pushed ? stack[0] : $fp,
               same_others: true);
    }
}

// The JIT's code for a loop starts a page with a shim, which pushes five or seven registers and
// calls the rest. That has a small frame, of another size for each operation.
const MOST_JIT_WORDS = 36;

function is_in_shim(u64 pc, pushes) {
    if (pc % 4096 >= 128 || is_own_code(pc))
        return 0;
    start = (u64 *)(pc & ~4095);
    // When a copy of the stack is walked, the code may be gone.
    return *start == (pushes == 5 ? 0x5441554156415741 : 0x4155415641574155) ?? $late && pc % 4096;
}

// The interpreter's frame pointer. The longer shim saves it. Otherwise an operation that needs
// the register for something else pushes it first.
function callers_fp(u64 *returns_at, pushes) {
    if (pushes == 7)
        return (u64)returns_at > $sp ? returns_at[-1] : $fp;
    is_kept = $fp - (u64)returns_at < 4096 && is_own_code(((u64 *)$fp)[1]) ?? 0;
    saved = returns_at - pushes - 2;
    return is_kept || (u64)saved < $sp ? $fp : *saved;
}

function leave_jit_code() {
    stack = (u64 *)$sp;
    for (i = 0; i < MOST_JIT_WORDS; i++) {
        if (!is_own_return_address(stack[i]))
            continue;
        for (pushes = 5; pushes <= 7; pushes += 2)
            if (is_in_shim(i > pushes ? stack[i - pushes - 1] : $pc, pushes))
                caller(pc: stack[i], sp: stack + i + 1, fp: callers_fp(stack + i, pushes));
    }
}

step $generated {
    leave_trampoline();
    if (version == 313 || version == 314) // later, the JIT keeps frame pointers
        leave_jit_code();
}
