// Lists the Lua calls of one C frame. This runs in the kernel, so it reads as little as it can.

// What is known of a C frame's innermost call. It goes in the low bits of that call's base.
enum {
    WHOLE_CALL,
    LINK_IN_REGISTER, // it is half entered or half left, and only its link counts
    NO_CALLS          // the C frame has none; the base is for the next one out
};

// The innermost calls have the newest addresses, which a process that ends may leave unread. So
// the sample itself says where those functions are defined.
const SELF_DESCRIBED = 6;

function short_chunk_name(char *chunk) {
    return is_quoted(chunk) ? "[string]" : chunk + 1;
}

function plain_name(char *chunk, first_line) {
    return !chunk ? "[unknown]" :
           !first_line ? "main chunk" :
           concat("function <", short_chunk_name(chunk), ":", first_line, ">");
}

function is_from_c(struct call *call, u64 link) {
    return (link & 3) == LINK_C ||
           (link & 7) == LINK_CONTINUATION && call->continuation == FFI_CALLBACK;
}

function base_before(u64 *base, u64 link) {
    return base - (link & 3 ? link >> 3 : arg_a(instructions_before((u32 *)link)->at[7]) + 2);
}

// Gives the base that follows them. A function's name depends on its caller, so each is yielded
// when the next has been read.
function list_calls(struct lua_State *L, u64 *base, kind, has_listed) {
    struct GCproto *callee = 0;
    u32 *callee_pc = 0;
    u64 callee_stamp = 0;
    char *callee_chunk = 0;
    let callee_line = 0;
    let described = has_listed ? SELF_DESCRIBED : 0;
    let pc = running_pc();
    let in_trace = is_under_trace();
    let is_callee_in_trace = 0;
    let is_site = 0; // whether pc is where the callee was called
    let is_done = 0;

    if (!has_calls(L, base))
        incomplete("a C frame of LuaJIT has no Lua call");
    for (;;) {
        let call = call_at(base);
        struct GCproto *p = 0;
        if (!is_done && kind == WHOLE_CALL) {
            if (is_of_type(call->callee, TYPE_FUNCTION))
                p = proto_of(function_in(call->callee));
            if (!(p && holds(p, pc))) {
                if (is_site > 1)
                    incomplete("a Lua call does not fit its function");
                pc = 0;
            }
        }
        let stamp = p ? stamp_of(p) : 0;
        if (callee) {
            let caller = is_site && pc ? p : 0;
            let site = caller ? pc : 0;
            let site_stamp = caller ? stamp ^ site_stamp_of(p, pc) : 0;
            if (is_callee_in_trace)
                yield(name: plain_name(callee_chunk, callee_line),
                      file: callee_chunk ? short_chunk_name(callee_chunk) : "", start: callee_line,
                      later: describe_trace(trace_list(), trace_code(), is_trace_in_call(),
                                            trace_number(), trace_shape(), callee, callee_stamp,
                                            caller, site, site_stamp));
            else if (callee_chunk)
                yield(name: plain_name(callee_chunk, callee_line),
                      file: short_chunk_name(callee_chunk), start: callee_line,
                      later: describe_call(callee, callee_pc, callee_stamp, caller, site,
                                           site_stamp));
            else
                yield(name: "[unknown]", later: describe_call(callee, callee_pc, callee_stamp,
                                                              caller, site, site_stamp));
        }
        if (is_done)
            return base;
        callee = p;
        callee_pc = pc;
        callee_stamp = stamp;
        callee_chunk = 0;
        if (p && described++ < SELF_DESCRIBED && (p->firstline > 0 || is_main_chunk(p))) {
            callee_chunk = text_of(p->chunkname);
            callee_line = p->firstline;
        }
        is_callee_in_trace = in_trace;
        in_trace = 0;

        u64 link = kind == WHOLE_CALL ? call->link : link_in_register();
        kind = WHOLE_CALL;
        if ((link & 7) == LINK_VARARG) {
            base -= link >> 3;
            call = call_at(base);
            link = call->link;
        }
        is_site = !(link & 3) ? 2 : (link & 7) == LINK_CONTINUATION;
        pc = is_site > 1 ? (u32 *)link : is_site ? call->continuation_pc : 0;
        is_done = is_from_c(call, link);
        let before = base_before(base, link);
        if (before >= base || before < L->stack + (is_done ? 2 : 4))
            incomplete("a Lua call does not fit its stack");
        base = before;
    }
}
