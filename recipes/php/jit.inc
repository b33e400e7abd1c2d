// The way out of the code of opcache's JIT on x86-64.
//
// That code has no frame of its own. execute_ex jumps to it, and it runs in execute_ex's frame. So
// the walk goes on as if from the body of that function, whose CFI does the rest.
const own_variable = find_variable("zend_execute_ex");
include "x86-64.inc";

const vm_code = (u8 *)&execute_ex;

// Reads the prologue: pushes and moves, and then `sub $N, %rsp`. Gives 0 if it is anything else.
function read_prologue(wants_size) {
    let at = *(u32 *)vm_code == 0xfa1e0ff3 ? 4 : 0; // endbr64
    let size = 8;
    while (at < 64) {
        let code = vm_code + at;
        if (code[0] == 0x48 && code[1] == 0x83 && code[2] == 0xec)
            return wants_size ? size + code[3] : at + 4;
        if (code[0] == 0x48 && code[1] == 0x81 && code[2] == 0xec)
            return wants_size ? size + *(u32 *)(code + 3) : at + 7;
        if ((code[code[0] == 0x41] & 0xf8) == 0x50) {
            size += 8;
            at += 1 + (code[0] == 0x41);
        } else if ((code[0] & 0xfa) == 0x48 && code[1] == 0x89 && code[2] >= 0xc0) {
            at += 3;
        } else {
            break;
        }
    }
    return 0;
}
const vm_frame_size = read_prologue(1);
const vm_body_at = read_prologue(0);

// No call returns to the first instruction of the body, and samples there are few.
function runs_jit_code() {
    return $pc - (u64)(vm_code + vm_body_at) <= 1 ?? 0;
}

// Other generated code, such as a regular expression's, has no PHP frame in r14.
function is_php_code() {
    let running = running_frame();
    if (!running || (u64)running & 15)
        return 0;
    // By the time that a copy of the stack is walked, the frame may be gone.
    return $late || running->func->type == ZEND_USER_FUNCTION ||
           running->func->type == ZEND_EVAL_CODE;
}

when vm_frame_size {
    step $generated {
        if (!is_php_code() ?? 1)
            return;
        // A helper stub takes a few words more, and a trace's exit 256 bytes to save registers.
        for (let extra = 0; extra <= 288; extra = extra == 64 ? 256 : extra + 8) {
            let sp = $sp + extra;
            // execute_ex is always called through a pointer.
            if (!is_own_return_address(*(u64 *)(sp + vm_frame_size - 8) ?? 0))
                continue;
            if ($interrupted)
                caller(pc: vm_code + vm_body_at, sp: sp, interrupted: true, same_others: true);
            caller(pc: vm_code + vm_body_at + 1, sp: sp, same_others: true);
        }
    }
}
