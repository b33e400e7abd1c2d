// The way out of YJIT's code on x86-64.
//
// Its methods call each other with jumps, so however many run, they have one native frame. That
// holds the caller's r13, r12 and rbx, after a frame pointer under --yjit-perf, and for the length
// of some calls a few more words. Nothing in it is left over from earlier, so the first address of
// the VM's code in it is the return address.

const own_variable = find_variable("rb_cObject");
include "x86-64_code.inc";

const MOST_PUSHED_WORDS = 14;

function runs(rb_execution_context_t *context, u64 frame) {
    return frame - (u64)context->vm_stack < context->vm_stack_size * 8 &&
           context->thread_ptr->ec->thread_ptr == context->thread_ptr ??
           $late && context && !((u64)context & 7) && frame && !(frame & 7); // it may have exited
}

// Whether only pops are left before a return, and perhaps the loading of a result.
function is_in_epilogue(u8 *code) {
    for (i = 0; i < 16 && code[i] != 0xc3; i++) {
        if (code[i] == 0xb8)
            i += 4;
        else if (code[i] != 0x41 && code[i] != 0x5c && code[i] != 0x5d)
            return 0;
    }
    return i < 16;
}

// The code keeps the context in r12 and the frame in r13. They arrive as its two arguments.
function is_ruby_code() {
    return runs((rb_execution_context_t *)%r12, %r13) ||
           $interrupted && (runs((rb_execution_context_t *)%rdi, %rsi) ||
                            is_in_epilogue((u8 *)$pc));
}

// ZJIT's methods have native frames with frame pointers, which the walker follows by itself.
function is_called_by_generated_code() {
    caller_pc = ((u64 *)$fp)[1];
    return $fp - $sp < 4096 && !is_own_code(caller_pc) &&
           caller_pc - $pc + (1 << 28) < 1 << 29;
}

step $generated {
    if (!is_ruby_code() ?? 1)
        return;
    if (version >= 400 && (is_called_by_generated_code() ?? 0))
        return;
    stack = (u64 *)$sp;
    for (i = 0; i < MOST_PUSHED_WORDS; i++) {
        if (!is_own_return_address(stack[i]))
            continue;
        has_fp = ($fp ?? 0) == (u64)(stack + i - 1);
        pushed = has_fp ? i - 2 : i; // in the prologue and the epilogue, not all three are
        caller(pc: stack[i], sp: stack + i + 1, fp: has_fp ? stack[i - 1] : $fp,
               r13: pushed > 0 ? stack[pushed - 1] : %r13,
               r12: pushed > 1 ? stack[pushed - 2] : %r12,
               rbx: pushed > 2 ? stack[pushed - 3] : %rbx, same_others: true);
    }
}
