// A Lua state's list of calls. 5.1 has an array, and no flags.

function closure_of(struct CallInfo *ci) {
    return (struct LClosure *)ci->func->gc;
}

function proto_of(struct CallInfo *ci) {
    return closure_of(ci)->p;
}

function is_lua(struct CallInfo *ci) {
    if (version == 501)
        return ci->func->tt_ == LUA_TFUNCTION && !closure_of(ci)->isC ?? 0;
    else
        return (ci->callstatus & (CIST_LUA | CIST_C)) == CIST_LUA;
}

function caller_of(struct lua_State *L, struct CallInfo *ci) {
    if (version == 501)
        return ci > L->base_ci ? ci - 1 : 0;
    else
        return ci->previous;
}

// Skips calls of C functions, which have native frames.
function lua_call_from(struct lua_State *L, struct CallInfo *ci) {
    while (ci && !is_lua(ci))
        ci = caller_of(L, ci);
    return ci;
}

// It points after the instruction that is running. In 5.1 the state has the innermost call's,
// except just after a return.
function saved_pc(struct lua_State *L, struct CallInfo *ci) {
    if (version == 501)
        return ci == L->ci && fits_code(proto_of(ci), L->savedpc) ? L->savedpc : ci->savedpc;
    else
        return ci->savedpc;
}

function instruction_of(struct lua_State *L, struct CallInfo *ci) {
    return saved_pc(L, ci)[-1];
}

function has_begun(struct lua_State *L, struct CallInfo *ci) {
    return saved_pc(L, ci) != proto_of(ci)->code;
}

function is_consistent(struct lua_State *L, struct CallInfo *ci) {
    return ci->func->tt_ == LUA_CLOSURE_TAG && fits_code(proto_of(ci), saved_pc(L, ci));
}

function was_tail_called(struct CallInfo *ci) {
    return version == 501 ? ci->tailcalls > 0 : ci->callstatus & CIST_TAIL;
}

// Before 5.4 a tail call is pushed as any other, and then moved over its caller.
function awaits_tail_call(struct lua_State *L, struct CallInfo *ci) {
    if (version >= 504 || ci != L->ci || version == 503 && ci->callstatus & CIST_FRESH)
        return 0;
    let caller = caller_of(L, ci);
    if (!is_lua(caller))
        return 0;
    if (!is_consistent(L, caller) || !has_begun(L, caller))
        return 1;
    let i = instruction_of(L, caller);
    return opcode(i) == OP_TAILCALL && (version > 501 || ci->func == caller->base + arg_a(i));
}

// 5.2 marks the calls that share their caller's luaV_execute, and later versions the others.
function is_marked_as_entry(struct CallInfo *ci) {
    return version == 502 ? !(ci->callstatus & CIST_REENTRY) : ci->callstatus & CIST_FRESH;
}

// Whether a luaV_execute was started for it, as for a callback, a metamethod or an iterator.
function was_called_from_c(struct lua_State *L, struct CallInfo *ci) {
    if (version > 501 && ci->callstatus & CIST_FRESH)
        return 1;
    if (version >= 504 || awaits_tail_call(L, ci))
        return 0;
    if (version > 501 && (ci != L->ci || has_begun(L, ci))) // it sets the flag a little late
        return is_marked_as_entry(ci);
    let caller = caller_of(L, ci);
    if (!is_lua(caller))
        return 1;
    let i = instruction_of(L, caller);
    return !is_call(i) || version == 501 && ci->func != caller->base + arg_a(i);
}
