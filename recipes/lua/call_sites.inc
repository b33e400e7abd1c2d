// Names a Lua function by the instructions that fetched and called it.
//
// Lua runs the caller's code symbolically from its start. Only the expression before the call
// matters, so this goes backwards from the call, at most `reach` instructions.

const FOR_ITERATOR = 1; // in place of a pointer to a name

function constant_text(struct Proto *p, index) {
    let value = p->k + index;
    return text_of(type_of(value) == LUA_TSTRING ? value->gc : 0);
}

function upvalue_name(struct Proto *p, index) {
    if (index >= p->sizeupvalues)
        return (char *)0;
    return text_of(p->upvalues[index].name);
}

// The variables that are alive at pc have the first registers, in order.
function local_name(struct Proto *p, pc, number, reach) {
    for (let i = 0; i < p->sizelocvars && i < reach; i++) {
        let variable = p->locvars + i;
        if (variable->startpc > pc)
            break;
        if (pc < variable->endpc && number-- == 0)
            return text_of(variable->varname);
    }
    return (char *)0;
}

// Whether its A stands for something else.
function has_no_register(u32 *at) {
    let op = opcode(*at);
    if (op == OP_JMP || version > 501 && op == OP_EXTRAARG)
        return 1;
    if (version == 501 && op == OP_GETUPVAL && arg_a(*at) == 0) // it may describe a closure
        return opcode(at[-1]) == OP_CLOSURE || (at[-1] & 0x3fff) == OP_GETUPVAL;
    return version < 504 && op >= OP_EQ && op <= OP_LE;
}

// The last instruction before pc that has the register as its A, or -1.
function last_setter(struct Proto *p, pc, number, reach) {
    let code = p->code;
    for (let at = pc - 1; at >= 0 && at >= pc - reach; at--)
        if (arg_a(code[at]) == number && (at == 0 || !has_no_register(code + at)))
            return at;
    return -1;
}

function is_indexing(op) {
    return op == OP_GETTABLE || op == OP_SELF ||
           version >= 504 && (op == OP_GETFIELD || op == OP_GETI);
}

function starts_expression(u32 i, number) {
    let op = opcode(i);
    return arg_a(i) == number &&
           (op == OP_MOVE || op == OP_GETUPVAL || is_indexing(op) && arg_b(i) < number ||
            op == (version == 501 ? OP_GETGLOBAL : OP_GETTABUP));
}

// As `g` is in `(f or g)()`.
function may_be_skipped(struct Proto *p, setter, pc, number) {
    let code = p->code;
    for (let at = setter; at > 0 && at > setter - 16; at--) {
        let before = code[at - 1];
        if (opcode(before) == OP_JMP && at + jump_offset(before) > setter)
            return at + jump_offset(before) <= pc;
        if (starts_expression(code[at], number))
            break;
    }
    return 0;
}

// The key that an instruction indexes with. One that does not fit in it is loaded just before.
function key_name(struct Proto *p, at) {
    let i = p->code[at];
    let op = opcode(i);
    if (version < 504 ? arg_c(i) & 0x100 :
                        op != OP_GETTABLE && (op != OP_SELF || version >= 505 || i & 0x8000))
        return constant_text(p, arg_c(i) & 0xff);
    if (version >= 505 && at > 1 && opcode(p->code[at - 1]) == OP_MOVE &&
        arg_a(p->code[at - 1]) == arg_a(i) + 1)
        at--; // a method's object is copied in between
    let load = at > 0 ? p->code[at - 1] : 0;
    if (opcode(load) != OP_LOADK || arg_a(load) != arg_c(i) || arg_c(i) < arg_a(i) ||
        at > 1 && opcode(p->code[at - 2]) == OP_JMP)
        return (char *)0;
    return constant_text(p, arg_bx(load));
}

function callee_name(struct Proto *p, pc, number, reach) {
    let at = last_setter(p, pc, number, reach);
    if (at < 0 || may_be_skipped(p, at, pc, number))
        return (char *)0;
    let i = p->code[at];
    let op = opcode(i);
    if (op == OP_MOVE)
        return local_name(p, at, arg_b(i), reach);
    if (op == OP_GETUPVAL)
        return upvalue_name(p, arg_b(i));
    if (version == 501 && op == OP_GETGLOBAL)
        return constant_text(p, arg_bx(i));
    if (op == OP_GETTABLE || op == OP_SELF || version > 501 && op == OP_GETTABUP ||
        version >= 504 && op == OP_GETFIELD)
        return key_name(p, at);
    return (char *)0;
}

// The metamethod that an instruction can call, or -1.
function event_of(u32 i) {
    let op = opcode(i);
    if (is_indexing(op) || op == (version == 501 ? OP_GETGLOBAL : OP_GETTABUP))
        return TM_INDEX;
    if (op == OP_SETTABLE || op == (version == 501 ? OP_SETGLOBAL : OP_SETTABUP))
        return TM_NEWINDEX;
    if (version >= 504) {
        if (op == OP_SETI || op == OP_SETFIELD)
            return TM_NEWINDEX;
        if (op >= OP_MMBIN && op <= OP_MMBINK)
            return arg_c(i);
        if (op >= OP_LTI && op <= OP_GEI)
            return op == OP_LTI || op == OP_GTI ? TM_LT : TM_LE;
        if (op == OP_CLOSE || op == OP_RETURN)
            return TM_CLOSE;
    } else if (op >= OP_ADD && op < OP_UNM) {
        return TM_ADD + op - OP_ADD;
    }
    if (version > 502 && op == OP_BNOT)
        return TM_BNOT;
    return op == OP_UNM ? TM_UNM : op == OP_LEN ? TM_LEN : op == OP_CONCAT ? TM_CONCAT :
           op == OP_EQ ? TM_EQ : op == OP_LT ? TM_LT : op == OP_LE ? TM_LE : -1;
}

// Before 5.3.4 the caller of a finalizer is not marked, nor in 5.1 that of a hook. They are not
// what its instruction calls.
function is_called_by(struct lua_State *L, struct CallInfo *ci, u32 i) {
    if (version > 501)
        return is_call(i) || opcode(i) == OP_TFORCALL || ci->nresults == 1 ||
               event_of(i) == TM_NEWINDEX;
    else if (is_call(i) || opcode(i) == OP_TFORLOOP)
        return ci->func == ci[-1].base + arg_a(i) + (is_call(i) ? 0 : 3);
    else
        return ci->nresults == 1 || !L->hookmask && event_of(i) == TM_NEWINDEX;
}

// Searches get shorter in a deep stack, which could else run out of steps.
function call_site_name(struct lua_State *L, struct CallInfo *ci, depth) {
    if (was_tail_called(ci))
        return (char *)0;
    let caller = caller_of(L, ci);
    if (version > 501 && caller->callstatus & CIST_HOOKED)
        return (char *)0;
    if (version > 501 && caller->callstatus & CIST_FIN)
        return text_of(L->l_G->tmname[TM_GC]);
    if (!is_lua(caller))
        return (char *)0;
    let p = proto_of(caller);
    let pc = saved_pc(L, caller) - p->code - 1;
    let i = p->code[pc];
    if (!CIST_FIN && (pc < 0 || !is_called_by(L, ci, i)))
        return (char *)0;
    if (is_call(i))
        return callee_name(p, pc, arg_a(i), depth < 16 ? 512 : depth < 128 ? 64 : 16);
    if (opcode(i) == (version == 501 ? OP_TFORLOOP : OP_TFORCALL))
        return (char *)FOR_ITERATOR;
    let event = event_of(i);
    return event < 0 ? (char *)0 : text_of(L->l_G->tmname[event]) + 2;
}

function own_name(struct Proto *p, char *site) {
    return (u64)site == FOR_ITERATOR ? "for iterator" :
           site && *site             ? site :
           !p->linedefined           ? "main chunk" :
                                       concat("function <", chunk_name(p), ":", p->linedefined, ">");
}
