// The frames and the instructions that HotSpot generates for x86-64.

struct InterpreterFrame {
    u64 bcp;                    // as it was at the last call
    u64 locals;
    struct ConstantPoolCache *cache;
    u64 method_data, mirror;
    struct Method *method;
    s64 last_sp;                // 0 unless it is calling a Java method
    u64 sender_sp;
    u64 fp, pc;                 // the frame pointer points here
};
enum { INTERPRETER_FRAME_SIZE = 72 };

function code_address(pc) { return pc; }
function sender_sp_of(struct InterpreterFrame *f) { return f->sender_sp; }
function current_method() { return %rbx; }
function current_bcp() { return %r13; }
function current_thread() { return (struct JavaThread *)%r15; }

// The stub through which the VM calls Java saves the VM's registers.
struct EntryFrame { u64 r15, r14, r13, r12, rbx, arguments[6], fp, pc; };

function leave_entry_frame(u64 fp) {
    f = (struct EntryFrame *)(fp - offsetof(struct EntryFrame, fp));
    caller(pc: f->pc, sp: fp + 16, fp: f->fp, rbx: f->rbx, r12: f->r12, r13: f->r13, r14: f->r14,
           r15: f->r15);
}

// Instructions, as little-endian numbers. The thread is in r15.
enum {
    PUSH_RBP = 0x55, POP_RBP = 0x5d, RET = 0xc3, HLT = 0xf4, CALL = 0xe8, JMP = 0xe9, JMP_8 = 0xeb,
    JE_8 = 0x74, JE = 0x840f, JNE = 0x850f, JA = 0x870f,
    MOV_RBP_RSP = 0xec8b48, SAVE_RBP_8 = 0x246c8948, SAVE_RBP_32 = 0x24ac8948,
    SUB_RSP_8 = 0xec8348, SUB_RSP_32 = 0xec8148, ADD_RSP_8 = 0xc48348, ADD_RSP_32 = 0xc48148,
    CMP_RSP_THREAD_8 = 0x673b49, CMP_RSP_THREAD_32 = 0xa73b49, CMP_THREAD_8 = 0x7f8349,
    CMP_THREAD_32 = 0x7f8149, TEST_THREAD = 0x47f641, TEST_R10 = 0x028541, TEST_RIP = 0x0585,
    MOV_R10 = 0xba49, CALL_R10 = 0xd2ff41,
};

function code_at(u64 address) { return *(u64 *)address ?? 0; }
function low_bytes(u64 code, count) { return code & ((u64)1 << 8 * count) - 1; }

// What the instruction before a return address called, or one of the above.
function call_target(u64 pc) {
    code = code_at(pc - 8);
    if ((u8)(code >> 24) == CALL)
        return pc + ((s64)code >> 32);
    if (code >> 40 == CALL_R10 && (u16)code_at(pc - 13) == MOV_R10)
        return code_at(pc - 11);
    // Through a register, or through memory with a displacement of 0, 1 or 4 bytes.
    is_indirect = (code >> 48 & 0x38ff) == 0x10ff || (code >> 40 & 0xf8ff) == 0x50ff ||
                  (code >> 16 & 0xf8ff) == 0x90ff || (code >> 16 & 0xffff) == 0x15ff;
    return (u64)(is_indirect ? INDIRECT_CALL : NO_CALL);
}

function flow_of(u64 pc) {
    code = *(u32 *)pc;
    if ((code & 0xf0) == 0x70 || (code & 0xf0ff) == 0x800f)
        return BRANCHES;
    if ((u8)code == JMP || (u8)code == JMP_8)
        return JUMPS;
    jumps_indirectly = ((code & 0xf0) == 0x40 ? code >> 8 & 0x38ff : code & 0x38ff) == 0x20ff;
    return jumps_indirectly || (u8)code == RET || (u8)code == HLT ? LEAVES : GOES_ON;
}

function jump_target(u64 pc, u64 next) { return next + (next - pc == 2 ? ((s8 *)next)[-1] : ((int *)next)[-1]); }

// A virtual thread that resumes copies only its innermost frames to the stack. The last of them returns
// to a stub that fetches more, which starts with `mov rsp, [r15 + N]`.
function is_return_barrier(u64 pc) { return version >= 19 && low_bytes(code_at(pc), 3) == 0xa78b49; }

// Compiled methods

// A prologue may check the class and touch the stack. Then it is `push rbp; sub rsp`, perhaps with
// `mov rbp, rsp` between them, or `sub rsp; mov [rsp + N], rbp`. Gives the bytes of the frame that
// exist, with the return address.
function bytes_in_prologue(u64 entry, u64 pc, whole) {
    u64 code = 0;
    for (at = entry; at < pc; at++) {
        code = (at - entry) % 4 ? code >> 8 : code_at(at);
        if (low_bytes(code, 3) == SUB_RSP_8 || low_bytes(code, 3) == SUB_RSP_32)
            return whole;
    }
    code = code_at(pc - 4);
    next = low_bytes(code >> 32, 3);
    has_pushed = (u32)code == ((u32)MOV_RBP_RSP << 8 | PUSH_RBP) ||
                 ((u8)(code >> 24) == PUSH_RBP &&
                  (next == SUB_RSP_8 || next == SUB_RSP_32 || next == MOV_RBP_RSP));
    return pc > entry && has_pushed ? 16 : 8;
}

// After a frame is gone, its method polls for a safepoint, and a native one looks for an exception.
function leads_to_return(u64 pc) {
    for (;;) {
        code = code_at(pc);
        start = low_bytes(code, 3);
        if (start == CMP_RSP_THREAD_8)
            pc += 4;
        else if (start == CMP_RSP_THREAD_32)
            pc += 7;
        else if (start == CMP_THREAD_8 || start == TEST_THREAD)
            pc += 5;
        else if (start == CMP_THREAD_32)
            pc += 8;
        else if (start == TEST_R10)
            pc += 3;
        else if ((u16)code == JA || (u16)code == JNE || (u16)code == TEST_RIP)
            pc += 6;
        else if ((u16)code == JE && (int)(code >> 16) > 0)
            pc += 6 + (int)(code >> 16);
        else if ((u8)code == JE_8 && (s8)(code >> 8) > 0)
            pc += 2 + (s8)(code >> 8);
        else
            return (u8)code == RET;
    }
    return false;
}

// An epilogue is `add rsp; pop rbp` or `leave`. Then it returns, or jumps away with an exception.
function bytes_in_epilogue(u64 pc, whole) {
    around = code_at(pc - 7);
    if ((u8)(around >> 56) == POP_RBP)
        return 16;
    is_after_pop = (u8)(around >> 48) == POP_RBP && (low_bytes(around >> 16, 3) == ADD_RSP_8 ||
                                                     low_bytes(code_at(pc - 8), 3) == ADD_RSP_32);
    return is_after_pop || leads_to_return(pc) ? 8 : whole;
}

// For a compiled method that was stopped at any instruction. If its frame is not whole, this goes to
// its caller and says so.
function leave_partial_frame(frame, struct Block *b) {
    pc = frame[PC];
    sp = frame[SP];
    whole = 8 * b->frame_words;
    if (pc - blob_of(b) >= b->stub_offset) {
        // It calls an interpreted method through a stub of its own, and counts as being in that call.
        if (holds(b, *(u64 *)sp) && pc - call_target(*(u64 *)sp) < 32)
            set_frame(frame, *(u64 *)sp, sp + 8, frame[FP]);
        return false;
    }
    is_osr = b->entry_bci >= 0;
    in_prologue = is_osr ? pc - b->osr_entry < 24 : (s64)(pc - code_begin(b)) < frame_complete_offset(b);
    bytes = in_prologue ? bytes_in_prologue(is_osr ? b->osr_entry : verified_entry(b), pc, whole)
                        : bytes_in_epilogue(pc, whole);
    if (bytes == 8 || (in_prologue && ((u32)code_at(pc) == SAVE_RBP_8 || (u32)code_at(pc) == SAVE_RBP_32)))
        return set_frame(frame, *(u64 *)(sp + bytes - 8), sp + bytes, frame[FP]);
    return (in_prologue || bytes != whole) && leave_frame(frame, sp + bytes);
}

// The stub through which the VM calls Java, and the one that follows it and catches exceptions.
function leave_call_stub(cache, frame) {
    if (frame[PC] - cache[CALL_STUB_RETURN] + 140 >= 300)
        return false;
    code = code_at(frame[PC]);
    if ((u8)code == PUSH_RBP || (u8)code == RET)
        return set_frame(frame, *(u64 *)frame[SP], frame[SP] + 8, frame[FP]);
    return leave_frame(frame, (low_bytes(code, 3) == MOV_RBP_RSP ? frame[SP] : frame[FP]) + 16);
}

// Code with no frame to go by. These functions make guesses at its caller, the likeliest first. The walk
// takes the first that leads it out of Java code.

enum { MAX_PUSHED_WORDS = 40, GUESSES = 12 + MAX_PUSHED_WORDS };

// Whether the interpreter's frame is whole, and no other lies between it and the stack pointer.
function is_innermost(u64 fp, u64 sp, slack) {
    f = interpreter_frame(fp);
    if (fp - sp - INTERPRETER_FRAME_SIZE >= 1 << 20 || !readable(f->method->const_method->code_size))
        return false;
    last_sp = f->last_sp < 0 ? fp + 8 * f->last_sp : (u64)f->last_sp;   // newer JDKs count from fp
    return !last_sp || (fp - last_sp < 1 << 20 && (s64)(last_sp - sp) <= slack);
}

// Between two frames, the return address and the caller's stack pointer are in registers by turns.
function guess_from_registers(frame, u64 pc, u64 sp, is_from_stack) {
    return sp - frame[SP] - is_from_stack < 1 << 16 && set_frame(frame, pc, sp, frame[FP]);
}

function guess_in_interpreter(frame, guess) {
    sp = frame[SP];
    fp = frame[FP];
    top = *(u64 *)sp;
    // From `mov rbp, rsp` until the frame is whole. Before that, r13 is the caller's stack pointer.
    if (guess == 0)
        return fp - sp < INTERPRETER_FRAME_SIZE && %r13 - sp > fp - sp && method_being_entered(frame[PC]) &&
               set_frame(frame, ((struct Link *)fp)->pc, fp == sp ? %r13 : ((u64 *)fp)[-1],
                         ((struct Link *)fp)->fp);
    if (guess <= 2)     // on the way in
        return guess_from_registers(frame, guess == 1 ? top : %rax, %r13, guess == 1);
    if (guess <= 5)     // a return, or an exception that leaves the method
        return guess_from_registers(frame, guess == 3 ? top : guess == 4 ? %r13 : %rdx, %rbx, guess == 3);
    if (guess <= 7)     // the return of a native method
        return guess_from_registers(frame, guess == 6 ? top : %rdi, %r11, guess == 6);
    if (guess <= 9)     // the change to compiled code in a loop
        return guess_from_registers(frame, guess == 8 ? top : %rcx, %rdx, guess == 8);
    // The search for the caller's exception handler has pushed the exception and the return address.
    if (guess <= 11)
        return set_frame(frame, %rdx, sp + 8 * (guess - 10), fp);
    if (guess <= 13)
        return set_frame(frame, ((u64 *)sp)[guess - 12], sp + 8 * (guess - 10), fp);
    return guess == 14 && set_frame(frame, top, sp + 8, fp);
}

// An adapter from compiled code to the interpreter makes room for the arguments below r13.
function is_in_adapter(u64 sp) {
    return %r13 - sp <= 8 * ((struct Method *)%rbx)->const_method->size_of_parameters + 24;
}

// Whether that word of the stack is the return address of a call of this very stub.
function guess_under_pushes(cache, frame, struct Block *b, words) {
    slot = (u64 *)frame[SP] + words;
    return in_code_cache(cache, *slot) && holds(b, call_target(*slot)) &&
           set_frame(frame, *slot, (u64)(slot + 1), frame[FP]);
}

function guess_in_stub(cache, frame, struct Block *b, guess) {
    sp = frame[SP];
    fp = frame[FP];
    link = (struct Link *)(fp - sp < 1 << 14 ? fp : 0);
    if (guess == 0)
        return holds(b, call_target(link->pc)) && leave_frame(frame, fp + 16);
    if (guess <= 5 || guess > 14)
        return guess_under_pushes(cache, frame, b, guess <= 5 ? guess - 1 : guess - 10);
    // Others are jumped to, or are called through a register.
    top = *(u64 *)sp;
    if (guess <= 7)
        return $interrupted && is_in_adapter(sp) &&
               guess_from_registers(frame, guess == 6 ? top : %rax, %r13, guess == 6);
    if (guess == 8)
        return set_frame(frame, top, sp + 8, fp);
    if (guess == 9)     // after `push rbp`, or `sub rsp, 8`
        return set_frame(frame, ((u64 *)sp)[1], sp + 16, fp);
    if (guess == 10)
        return b->frame_words > 0 && leave_frame(frame, sp + 8 * b->frame_words);
    // The return address has been popped, to shuffle arguments or to throw. A stub that has saved all
    // registers does neither.
    if (guess <= 12)
        return $interrupted && !(b->frame_words >= 32 && fp - sp < 8 * b->frame_words) &&
               set_frame(frame, guess == 11 ? %rax : %rdx, sp, fp);
    if (guess == 13)    // an adapter that calls the VM keeps its stack pointer in r13
        return %r13 - sp < 1 << 12 && set_frame(frame, *(u64 *)%r13, %r13 + 8, fp);
    return call_target(link->pc) != NO_CALL && leave_frame(frame, fp + 16);
}

// The stubs that deoptimise align the stack pointer after they have made their frame.
function leave_whole_stub(frame, struct Block *b) {
    end = frame[SP] + 8 * b->frame_words;
    return leave_frame(frame, frame[FP] == end - 8 ? end + 8 : end);
}

// For a stub that has put a handler's address, or a safepoint's, in place of its return address.
function guess_without_call(frame, struct Block *b) {
    whole = 8 * b->frame_words;
    if ((u8)code_at(frame[PC]) == RET)
        return set_frame(frame, *(u64 *)frame[SP], frame[SP] + 8, frame[FP]);
    return leave_frame(frame, frame[FP] - frame[SP] < whole ? frame[FP] + 16 : frame[SP] + whole);
}
