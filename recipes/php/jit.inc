// The way out of the code of opcache's JIT.
//
// That code has no frame of its own. execute_ex jumps to it, and it runs in execute_ex's frame. So
// the walk goes on as if from the body of that function, whose CFI does the rest.
const vm_code = (u8 *)&execute_ex;

when $cpu == "x86-64" {
    include "php/x86-64.inc";
} else {
    include "php/arm64.inc";
}

// No call returns to the first instruction of the body, and samples there are few.
function runs_jit_code() {
    return $pc - (u64)(vm_code + vm_body_at) <= 1 ?? 0;
}

// Other generated code, such as a regular expression's, has no PHP frame in that register.
function is_php_code() {
    let running = running_frame();
    if (!running || (u64)running & 15)
        return 0;
    // By the time that a copy of the stack is walked, the frame may be gone.
    return $late || running->func->type == ZEND_USER_FUNCTION ||
           running->func->type == ZEND_EVAL_CODE;
}

function step_to_vm(sp) {
    if ($interrupted)
        caller(pc: vm_code + vm_body_at, sp: sp, interrupted: true, same_others: true);
    caller(pc: vm_code + vm_body_at + 1, sp: sp, same_others: true);
}

when vm_body_at {
    step $generated {
        if (is_php_code() ?? 0)
            leave_jit_code();
    }
}
