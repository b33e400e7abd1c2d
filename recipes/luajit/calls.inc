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

function is_ffi_callback(u64 *base, u64 link) {
    return (link & 7) == LINK_CONTINUATION && continuation_at(base) == FFI_CALLBACK;
}

function is_from_c(u64 *base, u64 link) {
    return (link & 3) == LINK_C || is_ffi_callback(base, link);
}

function base_before(u64 *base, u64 link) {
    return base - (link & 3 ? link >> 3 : arg_a(instructions_before((u32 *)link)->at[7]) + 2);
}

// `chunk` is NULL unless the sample is to say where the function is defined.
function yield_call(u64 place, u64 site, u64 stamps, char *chunk, first_line, is_in_trace) {
    if (is_in_trace)
        yield(name: plain_name(chunk, first_line), file: chunk ? short_chunk_name(chunk) : "",
              later: describe_trace(trace_list(), trace_code(), is_trace_in_call(), trace_number(),
                                    trace_shape(), place, site, stamps));
    else if (chunk)
        yield(name: plain_name(chunk, first_line), file: short_chunk_name(chunk),
              later: describe_call(place, site, stamps));
    else
        yield(name: "[unknown]", later: describe_call(place, site, stamps));
}

// Gives the base that follows them. A function's name depends on its caller, so each is yielded
// when the next has been read.
function list_calls(struct lua_State *L, u64 *base, kind, has_listed) {
    u64 callee = 0; // a place
    u32 callee_stamp = 0;
    char *callee_chunk = 0;
    let callee_line = 0;
    let is_callee_in_trace = 0;

    let described = has_listed ? SELF_DESCRIBED : 0;
    let is_in_trace = is_under_trace();
    let bottom = L->stack + 2;
    let pc = running_pc();
    u64 link = LINK_C; // that led here
    let is_done = 0;
    if (base <= bottom)
        incomplete("a C frame of LuaJIT has no Lua call");
    for (;;) {
        struct GCproto *p = 0;
        if (!is_done && kind == WHOLE_CALL) {
            let value = callee_at(base);
            if (is_of_type(value, TYPE_FUNCTION))
                p = proto_of(function_in(value));
            if (!(p && holds(p, pc))) {
                if (!(link & 3))
                    incomplete("a Lua call does not fit its function");
                pc = 0;
            }
        }
        let place = p ? place_of(p, pc) : 0;
        u32 stamp = p ? stamp_of(p) : 0;
        if (callee)
            yield_call(callee, place,
                       (p && pc ? (stamp ^ site_stamp_of(p, pc)) << 32 : 0) | callee_stamp,
                       callee_chunk, callee_line, is_callee_in_trace);
        if (is_done)
            return base;
        callee = place;
        callee_stamp = stamp;
        callee_chunk = 0;
        if (p && described++ < SELF_DESCRIBED && (p->firstline > 0 || is_main_chunk(p))) {
            callee_chunk = text_of(p->chunkname);
            callee_line = p->firstline;
        }
        is_callee_in_trace = is_in_trace;
        is_in_trace = 0;

        link = kind == WHOLE_CALL ? link_at(base) : link_in_register();
        kind = WHOLE_CALL;
        if ((link & 7) == LINK_VARARG) {
            base -= link >> 3;
            link = link_at(base);
        }
        pc = !(link & 3)                     ? (u32 *)link :
             (link & 7) == LINK_CONTINUATION ? continuation_pc_at(base) : 0;
        is_done = is_from_c(base, link);
        let before = base_before(base, link);
        if (before >= base || before < (is_done ? bottom : bottom + 2))
            incomplete("a Lua call does not fit its stack");
        base = before;
    }
}
