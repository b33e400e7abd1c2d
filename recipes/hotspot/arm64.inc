// The frames and the instructions that HotSpot generates for arm64.
//
// Until a frame is whole, and once it is gone, the return address is in x30. The thread is in x28.
include "arm64_code.inc";

struct InterpreterFrame {
    u64 bcp;                    // as it was at the last call
    u64 locals;
    struct ConstantPoolCache *cache;
    u64 mirror, extended_sp, method_data;
    struct Method *method;
    s64 last_sp;                // the top of its expressions; 0 unless it is calling a Java method
    u64 sender_sp;
    u64 fp, pc;                 // the frame pointer points here
};
enum { INTERPRETER_FRAME_SIZE = 80 };

function code_address(pc) { return unsigned_address(pc); }
function current_method() { return %x12; }
function current_bcp() { return %x22; }
function current_thread() { return (struct JavaThread *)%x28; }
function sender_sp_register() { return version >= 19 ? %x19 : %x13; }

// A callee's frame may lie in the part of an interpreted caller's that is not in use.
function not_below(u64 address, u64 least) { return address > least ? address : least; }
function sender_sp_of(struct InterpreterFrame *f) { return not_below(f->sender_sp, (u64)(f + 1)); }

// The stub through which the VM calls Java saves the VM's registers.
struct EntryFrame { u64 x28, x27, x26, x25, x24, x23, x22, x21, x20, x19, arguments[8], fp, pc; };

function leave_entry_frame(u64 fp) {
    f = (struct EntryFrame *)(fp - offsetof(struct EntryFrame, fp));
    caller(pc: f->pc, sp: fp + 16, fp: f->fp, x19: f->x19, x20: f->x20, x21: f->x21, x22: f->x22,
           x23: f->x23, x24: f->x24, x25: f->x25, x26: f->x26, x27: f->x27, x28: f->x28);
}

// What the instruction before a return address called, or NO_CALL or INDIRECT_CALL.
function call_target(u64 pc) {
    i = pc & 3 ? 0 : instruction_at(pc - 4);
    return is_direct_call(i) ? target_of(i, pc - 4) : (u64)(is_indirect_call(i) ? INDIRECT_CALL : NO_CALL);
}

function flow_of(u64 pc) {
    i = *(u32 *)pc;
    return is_branch(i) ? BRANCHES : is_direct_jump(i) ? JUMPS : ends_run(i) ? LEAVES : GOES_ON;
}

function jump_target(u64 pc, u64 next) { return target_of(*(u32 *)pc, pc); }

// A virtual thread that resumes copies only its innermost frames to the stack. The last of them returns
// to a stub that fetches more, which starts with `ldr x8, [x28, #N]; mov sp, x8`.
function is_return_barrier(u64 pc) {
    return version >= 19 && (instruction_at(pc) & 0xffc003ff) == 0xf9400388 &&
           instruction_at(pc + 4) == 0x9100011f;
}

// Compiled methods

enum { MAX_PROLOGUE_BYTES = 128, MAX_AFTER_EPILOGUE = 7 };

// A prologue may check the class and touch the stack. Then it lowers sp and stores the link, in either
// order. A large frame's size is in a register.
function leave_prologue(frame, u64 entry, whole) {
    bytes = 0;
    has_link = false;
    for (at = entry; at < frame[PC] && at - entry < MAX_PROLOGUE_BYTES; at += 4) {
        i = *(u32 *)at;
        bytes = (i & 0xffe0ffff) == 0xcb2063ff ? whole : bytes - sp_change(i);
        has_link |= saves_link(i);
        if (has_link && bytes >= whole)
            return false;
    }
    return has_link ? leave_frame(frame, frame[SP] + bytes)
                    : set_frame(frame, link_register(), frame[SP] + bytes, frame[FP]);
}

// An epilogue loads the link and raises sp, in either order. Then it polls for a safepoint and returns,
// or jumps away with an exception.
function leave_epilogue(frame) {
    if (instruction_at(frame[PC]) == POP_LINK)
        return leave_frame(frame, frame[SP] + 16);
    for (at = frame[PC] - 4; frame[PC] - at <= 4 * MAX_AFTER_EPILOGUE; at -= 4) {
        i = instruction_at(at);
        if (i == POP_LINK || (sp_change(i) > 0 && restores_link(instruction_at(at - 4))))
            return set_frame(frame, link_register(), frame[SP], frame[FP]);
        if (ends_run(i) || is_any_call(i))
            break;
    }
    return false;
}

// For a compiled method that was stopped at any instruction. If its frame is not whole, this goes to
// its caller and says so.
function leave_partial_frame(frame, struct Block *b) {
    pc = frame[PC];
    if (pc - blob_of(b) >= b->stub_offset) {
        // It calls far code and interpreted methods through stubs of its own, and counts as being in
        // that call.
        if (holds(b, link_register()) && !is_deopt_handler(b, pc))
            frame[PC] = link_register();
        return false;
    }
    if (b->entry_bci >= 0 ? pc - b->osr_entry < 32 : (s64)(pc - code_begin(b)) < frame_complete_offset(b))
        return leave_prologue(frame, b->entry_bci >= 0 ? b->osr_entry : verified_entry(b), 8 * b->frame_words);
    return leave_epilogue(frame);
}

// The stub through which the VM calls Java, and the one that follows it, catches exceptions and jumps back.
function leave_call_stub(cache, frame) {
    pc = frame[PC];
    middle = cache[CALL_STUB_RETURN];
    if (pc - middle + 256 >= 512)
        return false;
    for (at = pc < middle ? pc + 4 : middle; at < (pc < middle ? middle : pc); at += 4) {
        i = instruction_at(at);
        if (i == PUSH_LINK || (is_direct_jump(i) && target_of(i, at) == middle))
            return false;
    }
    i = instruction_at(pc);
    if (i == PUSH_LINK || i == SET_FP || i == RET)
        return set_frame(frame, link_register(), frame[SP] + (i == SET_FP ? 16 : 0), frame[FP]);
    return leave_frame(frame, frame[FP] + 16);
}

// Code with no frame to go by. These functions make guesses at its caller, the likeliest first. The walk
// takes the first that leads it out of Java code.

enum { MAX_PUSHED_WORDS = 40, GUESSES = 12 + MAX_PUSHED_WORDS / 2 };

// Whether the interpreter's frame is whole, and no other lies between it and the stack pointer, which is
// below all the room that its expressions can need. A slack below 0 means that a method is being entered.
function is_innermost(u64 fp, u64 sp, slack) {
    f = interpreter_frame(fp);
    if (fp - sp - INTERPRETER_FRAME_SIZE >= 1 << 20 || !readable(f->method->const_method->code_size))
        return false;
    if (slack < 0 && unsigned_address(f->pc) == link_register())
        return false;
    last_sp = f->last_sp < 0 ? fp + 8 * f->last_sp : (u64)f->last_sp;   // newer JDKs count from fp
    room = 8 * *(u16 *)((u64)f->method->const_method + field("ConstMethod", "_max_stack")) + 96;
    return !last_sp || (slack >= 0 && fp - last_sp < 1 << 20 && (s64)(last_sp - sp) <= slack + room);
}

function guess_with_sp(frame, u64 pc, u64 sp) {
    return sp - frame[SP] + (1 << 16) < 1 << 17 && set_frame(frame, pc, not_below(sp & -16, frame[SP]), frame[FP]);
}

function has_set_fp(struct Method *entered, u64 pc) {
    for (at = entered ? entered->interpreter_entry : pc; at < pc; at += 4)
        if ((*(u32 *)at & 0xffc003ff) == SET_FP)
            return true;
    return false;
}

function guess_in_interpreter(frame, guess) {
    sp = frame[SP];
    fp = frame[FP];
    f = interpreter_frame(fp);
    has_frame = fp - sp < 1 << 12 && unsigned_address(f->pc) == link_register();
    // The frame pointer is set before the rest of the frame is stored. Calls of one kind all return to
    // one address, so only the code tells the new frame from its caller's.
    if (guess == 0)
        return has_frame && has_set_fp(method_being_entered(frame[PC]), frame[PC]) &&
               set_frame(frame, f->pc, not_below(sender_sp_register(), fp + 16), f->fp);
    if (guess == 1)     // the last instruction that has a frame
        return instruction_at(frame[PC]) == POP_LINK && fp == sp && set_frame(frame, f->pc, sender_sp_of(f), f->fp);
    if (guess == 2)
        return method_being_entered(frame[PC]) && guess_with_sp(frame, link_register(), sender_sp_register());
    if (guess == 3)     // just after that, the caller's stack pointer is still in the frame
        return instruction_at(frame[PC] - 4) == POP_LINK && guess_with_sp(frame, link_register(), ((u64 *)sp)[-3]);
    if (guess == 4)
        return set_frame(frame, link_register(), sp, fp);
    if (guess == 5)
        return guess_with_sp(frame, link_register(), sender_sp_register());
    if (guess == 6)     // the search for the caller's exception handler
        return set_frame(frame, ((u64 *)sp)[1], sp + 16, fp);
    if (guess == 7)
        return set_frame(frame, %x3, sp, fp);
    if (guess == 9)     // the same search, once it has saved two more registers for a call
        return set_frame(frame, ((u64 *)sp)[3], sp + 32, fp);
    return guess == 8 && has_frame && set_frame(frame, f->pc, sender_sp_of(f), f->fp);
}

function has_set_sender_sp(u64 pc) {
    for (at = pc - 4; pc - at < 512 && !ends_run(*(u32 *)at); at -= 4)
        if (*(u32 *)at == (version >= 19 ? 0x910003f3 : 0x910003ed))    // mov x19 or x13, sp
            return true;
    return false;
}

function guess_in_stub(cache, frame, struct Block *b, guess) {
    sp = frame[SP];
    fp = frame[FP];
    link = (struct Link *)(fp - sp < 1 << 14 ? fp : 0);
    pc = holds(b, link_register()) ? 0 : link_register();
    i = instruction_at(frame[PC]);
    if (guess == 0)
        return i != SET_FP && ((unsigned_address(link->pc) == pc && !in_interpreter(cache, pc)) ||
                               holds(b, call_target(unsigned_address(link->pc)))) &&
               leave_frame(frame, fp + 16);
    if (guess == 1)     // it has pushed the link, and no more
        return (i == SET_FP || i == POP_LINK) && leave_frame(frame, sp + 16);
    if (guess == 2)     // an adapter from compiled code to the interpreter has made room for the arguments
        return pc && starts_with(blob_name(b), "I2C") && has_set_sender_sp(frame[PC]) &&
               guess_with_sp(frame, pc, sender_sp_register());
    if (guess == 3)
        return pc && set_frame(frame, pc, sp, fp);
    if (guess == 4)
        return b->frame_words > 0 && leave_frame(frame, sp + 8 * b->frame_words);
    if (guess == 5)
        return call_target(unsigned_address(link->pc)) != NO_CALL && leave_frame(frame, fp + 16);
    if (guess == 6)     // it is about to throw
        return $interrupted && set_frame(frame, %x3, sp, fp);
    if (guess <= 8)     // it has pushed the return address beside another register
        return set_frame(frame, ((u64 *)sp)[guess - 7], sp + 16, fp);
    return pc && set_frame(frame, pc, sp + 16 * (guess - 8), fp);
}

function leave_whole_stub(frame, struct Block *b) {
    return leave_frame(frame, frame[SP] + 8 * b->frame_words);
}

// For a stub that has put a handler's address, or a safepoint's, in place of its return address.
function guess_without_call(frame, struct Block *b) {
    whole = 8 * b->frame_words;
    if (instruction_at(frame[PC]) == RET || instruction_at(frame[PC]) == PUSH_LINK)
        return set_frame(frame, link_register(), frame[SP], frame[FP]);
    return leave_frame(frame, frame[FP] - frame[SP] < whole ? frame[FP] + 16 : frame[SP] + whole);
}
