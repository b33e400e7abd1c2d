// The walk, from where a thread is in generated code to the native code that called Java.
//
// A frame that is in a call can be left by rule. The innermost may be half built, or have words pushed
// on it, or be a stub that says nothing of its frame. There the walk guesses, and the rest of the stack
// checks the guess: a wrong one soon leads to an address that is no code.

enum outcome { LOST, AT_ENTRY_FRAME, AT_NATIVE_CODE, AT_HEAP_FRAMES };

// What a walk has seen so far, as the indexes of an array.
enum { DEPTH, HAS_COMPILED, LAST_CACHE, LAST_IDENTITY, WALK_WORDS };
enum { SURE_DEPTH = 4 };

function yield_interpreted(struct Method *method, bcp, identity) {
    yield(name: "[unknown]", later: describe_interpreted(method, bcp, identity));
}

function yield_compiled(struct Block *b, pc) {
    yield(name: "[unknown]", later: describe_compiled(pc, b->compile_id));
}

function yield_stub(struct Block *b) {
    yield(name: "[generated code]", native: true, later: describe_stub(blob_name(b)));
}

function leave_interpreted(frame, struct InterpreterFrame *f) {
    sp = sender_sp_of(f);
    fp = f->fp;
    return set_frame(frame, f->pc, sp, fp);
}

// A deoptimisation lays out empty frames, and then calls the VM to fill them in from a list.
function step_through_unpacked(frame, struct vframeArray *array) {
    for (i = 0; i < array->count; i++) {
        element = &array->elements[i];
        code = element->method->const_method;
        yield_interpreted(element->method, (u64)code->code + element->bci, class_identity(code->constants));
        leave_interpreted(frame, interpreter_frame(frame[FP]));
    }
    return true;
}

function step_interpreted(frame, walk, is_first) {
    f = interpreter_frame(frame[FP]);
    if (frame[FP] < frame[SP])
        return false;
    bcp = f->bcp;
    pool_cache = f->cache;
    method = f->method;
    if ((u64)pool_cache != walk[LAST_CACHE] || !pool_cache) {
        // The methods that the VM makes up have no cache.
        walk[LAST_IDENTITY] = class_identity(pool_cache ? pool_cache->constant_pool
                                                        : method->const_method->constants);
        walk[LAST_CACHE] = (u64)pool_cache;
    }
    if (is_first) {
        code = method->const_method;
        if ((current_bcp() - (u64)code->code < code->code_size) ?? false)
            bcp = current_bcp();
    }
    yield_interpreted(method, bcp, walk[LAST_IDENTITY]);
    return leave_interpreted(frame, f);
}

// Whether a return address may be that of a call of this method, and is not left over from another's.
function may_have_called(cache, u64 pc, struct Block *b) {
    target = call_target(pc);
    if (target <= INDIRECT_CALL)
        return target == INDIRECT_CALL || in_interpreter(cache, pc);
    callee = find_block(cache, target);
    return callee && (!is_nmethod(callee) || callee->method == b->method || holds(callee, pc));
}

// A frame that has been deoptimised returns to a handler among the method's stubs, and keeps its own pc.
function step_compiled(cache, frame, struct Block *b, pushed_words) {
    sp = frame[SP] + 8 * pushed_words;
    pc = frame[PC];
    if (pc - blob_of(b) >= b->stub_offset && is_deopt_handler(b, pc))
        pc = *(u64 *)(sp + b->orig_pc_offset);
    yield_compiled(b, holds(b, pc) ? pc : blob_of(b));
    return b->frame_words > 0 && leave_frame(frame, sp + 8 * b->frame_words) &&
           (!pushed_words || (in_code_cache(cache, frame[PC]) && may_have_called(cache, frame[PC], b)));
}

// Walks frames that are in calls. The first compiled one may have words pushed on it.
function walk_callers(cache, frame, walk, pushed_words, starts_innermost) {
    walk[DEPTH] = 0;
    walk[HAS_COMPILED] = false;
    for (stub_depth = -1;; walk[DEPTH] += 1) {
        pc = frame[PC];
        sp = frame[SP];
        if (in_interpreter(cache, pc)) {
            if (!(step_interpreted(frame, walk, starts_innermost && !walk[DEPTH]) ?? false))
                return LOST;
        } else if (pc == cache[CALL_STUB_RETURN]) {
            return frame[FP] - sp < 1 << 12 ? AT_ENTRY_FRAME : LOST;
        } else if (!(b = find_block(cache, pc))) {
            // Native code calls Java through an upcall stub too.
            return stub_depth == walk[DEPTH] && call_target(pc) != NO_CALL ? AT_NATIVE_CODE : LOST;
        } else if (is_nmethod(b)) {
            walk[HAS_COMPILED] = true;
            if (!step_compiled(cache, frame, b, pushed_words))
                return LOST;
            pushed_words = 0;
        } else if (call_target(pc) == NO_CALL) {
            return is_return_barrier(pc) ? AT_HEAP_FRAMES : LOST;
        } else {
            yield_stub(b);
            if (!leave_frame(frame, b->frame_words > 0 ? sp + 8 * b->frame_words : frame[FP] + 16))
                return LOST;
            stub_depth = walk[DEPTH] + 1;
        }
        if (frame[SP] <= sp)
            return LOST;
    }
    return LOST;
}

// Whether a guess has led to something that can be a caller.
function can_be_caller(cache, frame, slack) {
    pc = frame[PC];
    if (in_interpreter(cache, pc))
        return is_innermost(frame[FP], frame[SP], slack);
    if (call_target(pc) != NO_CALL || is_return_barrier(pc))
        return true;
    b = find_block(cache, pc);
    return b && is_nmethod(b) && is_deopt_handler(b, pc);
}

enum start { IN_WHOLE_FRAME, IN_PARTIAL_FRAME, IN_INTERPRETER, IN_STUB };

// Sets the frame from which to walk, or says that this guess does not apply.
function make_guess(cache, frame, start, struct Block *b, guess) {
    if (start < IN_INTERPRETER)
        return guess == 0;
    if (start == IN_STUB && b->frame_words > 0 && guess == 0 && !$interrupted)
        return leave_whole_stub(frame, b);
    if (start == IN_STUB && b->frame_words > 0 && guess == GUESSES - 1)
        return guess_without_call(frame, b) && !in_interpreter(cache, frame[PC]);
    return ((start == IN_STUB ? guess_in_stub(cache, frame, b, guess) : guess_in_interpreter(frame, guess)) &&
            can_be_caller(cache, frame, start == IN_STUB ? 2048 : 64)) ?? false;
}

// The frame that a guess leaves.
function yield_innermost(struct Block *b, struct Method *entered) {
    if (b && is_nmethod(b))
        yield_compiled(b, blob_of(b));
    else if (b)
        yield_stub(b);
    else if (entered)
        yield_interpreted(entered, 0, class_identity(entered->const_method->constants));
}

// Nothing checks the guess that native code has called a stub, and data can look like a call. But it calls
// neither an adapter nor a stub that declares the size of its frame.
function is_only_for_java(struct Block *b) {
    return is_nmethod(b) || b->frame_words > 0 || (starts_with(blob_name(b), "I2C") ?? false);
}

step $generated {
    u64 cache[CODE_CACHE_WORDS];
    u64 first[FRAME_WORDS];
    u64 frame[FRAME_WORDS];
    u64 walk[WALK_WORDS];
    if (!readable(read_code_cache(cache)) || !in_code_cache(cache, $pc))
        return;     // it is another JIT's
    set_frame(first, $pc, $sp, $fp ?? 0);
    if (leave_call_stub(cache, first)) {
        yield(name: "[call stub]", native: true);
        caller(pc: first[PC], sp: first[SP], fp: first[FP]);
    }

    struct Block *b = 0;
    struct Method *entered = 0;
    start = IN_WHOLE_FRAME;
    if (in_interpreter(cache, $pc)) {
        entered = $interrupted ? method_being_entered($pc) : entered;
        if (!is_innermost(first[FP], $sp, entered ? -1 << 20 : 24))
            start = IN_INTERPRETER;
    } else if (!(b = find_block(cache, $pc))) {
        incomplete("generated code has been freed");
    } else if (!is_nmethod(b) || b->frame_words <= 0) {
        start = IN_STUB;
    } else if ($interrupted && leave_partial_frame(first, b)) {
        start = IN_PARTIAL_FRAME;
    }

    // Code saves all its registers on the stack only around a call of the VM.
    most_pushed = start == IN_PARTIAL_FRAME ? 0 : start == IN_WHOLE_FRAME ? MAX_PUSHED_WORDS : 4;
    pushed_words = 0;
    for (guess = 0; guess < (start < IN_INTERPRETER ? 1 : GUESSES);) {
        set_frame(frame, first[PC], first[SP], first[FP]);
        if (!make_guess(cache, frame, start, b, guess)) {
            guess++;
            continue;
        }
        if (start != IN_WHOLE_FRAME)
            yield_innermost(b, entered);
        if (start == IN_STUB && !in_code_cache(cache, frame[PC]) && !is_only_for_java(b) &&
            call_target(frame[PC]) != NO_CALL)
            caller(pc: frame[PC], sp: frame[SP], fp: frame[FP]);
        if (start == IN_STUB && b->frame_words > 0 && in_interpreter(cache, frame[PC]) &&
            (unpacked = current_thread()->deoptimised ?? (struct vframeArray *)0))
            step_through_unpacked(frame, unpacked);

        outcome = walk_callers(cache, frame, walk, pushed_words, start == IN_WHOLE_FRAME);
        if (outcome == AT_ENTRY_FRAME) {
            name_thread();
            leave_entry_frame(frame[FP]);
        }
        if (outcome == AT_NATIVE_CODE)
            caller(pc: frame[PC], sp: frame[SP], fp: frame[FP]);
        if (outcome == AT_HEAP_FRAMES)
            incomplete("virtual thread's older frames are on the heap");
        if (walk[DEPTH] >= SURE_DEPTH)
            incomplete("lost in Java frames");
        retract;
        if (walk[HAS_COMPILED] && pushed_words < most_pushed) {
            pushed_words++;
        } else {
            pushed_words = 0;
            guess++;
        }
    }
    if (b)
        yield_innermost(b, entered);
    else
        yield(name: "[Interpreter]", native: true);
    incomplete("lost in Java frames");
}
