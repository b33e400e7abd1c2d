// What the frames of every CPU have in common.

// A frame of the walk, as the indexes of an array.
enum { PC, SP, FP, FRAME_WORDS };

function set_frame(frame, pc, sp, fp) {
    frame[PC] = code_address(pc);
    frame[SP] = sp;
    frame[FP] = fp;
    return true;
}

// What a frame ends with, just below its caller's stack pointer.
struct Link { u64 fp, pc; };

function leave_frame(frame, u64 end) {
    link = (struct Link *)(end - sizeof(struct Link));
    return set_frame(frame, link->pc, end, link->fp) ?? false;
}

function interpreter_frame(u64 fp) {
    return (struct InterpreterFrame *)(fp - offsetof(struct InterpreterFrame, fp));
}

enum { NO_CALL, INDIRECT_CALL };

enum flow { GOES_ON, BRANCHES, JUMPS, LEAVES };

// The method whose frame the interpreter is building, or NULL.
function method_being_entered(u64 pc) {
    method = (struct Method *)(current_method() ?? 0);
    return (pc - method->interpreter_entry < 1024 && readable(method->const_method->code_size)) ?? false
           ? method : (struct Method *)0;
}
