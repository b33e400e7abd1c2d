// What the search for a C frame's innermost call is on every CPU.

// Where a walk was finished from a copy of the stack, the block of the recipe has not run.
frames interpreter {
    hide();
    if (!has_no_calls() && !readable(own_c_frame()->L->gct))
        incomplete("recipe not loaded yet");
}

// NULL if this native frame has no calls, and tells nothing of those further out.
function running_state() {
    if (has_no_calls())
        return (struct lua_State *)0;
    let L = own_c_frame()->L;
    if (L->gct != TYPE_THREAD)
        incomplete("the Lua state could not be read");
    // An error drops C frames from the state before it unwinds them. So does a yield.
    let innermost = L->cframe & ~3;
    return (innermost ? innermost <= (u64)own_c_frame() : L->status == LUA_YIELD) ? L : (struct lua_State *)0;
}

function is_in_stack(struct lua_State *L, u64 *base) {
    return !((u64)base & 7) && has_calls(L, base) && base < L->maxstack + 16;
}

function is_function_at(struct lua_State *L, u64 *base) {
    return is_in_stack(L, base) && is_of_type(callee_at(base), TYPE_FUNCTION);
}

// A function that is not Lua's has one instruction.
function runs_at(struct lua_State *L, u64 *base, u32 *pc) {
    if ((u64)pc & 3 || !is_function_at(L, base))
        return 0;
    let f = function_in(callee_at(base));
    return (f->ffid ? (u64)pc - (u64)f->pc <= 4 : holds(proto_of(f), pc)) ?? 0;
}
