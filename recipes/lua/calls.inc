// A Lua state's list of calls. 5.1 has an array, and no flags.

const CIST_KIND = 2; // set for a Lua function in 5.3, and for a C function in 5.4
const CIST_FRESH = version == 504 ? 4 : 8;
const CIST_HOOKED = version == 504 ? 8 : 4;
const CIST_TAIL = 32;
const CIST_FIN = version == 504 ? 128 : 256;

function function_slot(struct CallInfo *ci) {
	return version == 504 ? &ci->func->val : ci->func;
}

function closure_of(struct CallInfo *ci) {
	return (struct LClosure *)object_in(function_slot(ci));
}

function proto_of(struct CallInfo *ci) {
	return closure_of(ci)->p;
}

function is_lua(struct CallInfo *ci) {
	if (version == 501)
		return ci->func->tt == LUA_TFUNCTION && !((struct CClosure *)closure_of(ci))->isC ?? 0;
	else
		return (ci->callstatus & CIST_KIND) == (version == 503 ? CIST_KIND : 0);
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
		return ci->u.l.savedpc;
}

function instruction_of(struct lua_State *L, struct CallInfo *ci) {
	return saved_pc(L, ci)[-1];
}

function has_begun(struct lua_State *L, struct CallInfo *ci) {
	return saved_pc(L, ci) != proto_of(ci)->code;
}

function is_consistent(struct lua_State *L, struct CallInfo *ci) {
	return tag_of(function_slot(ci)) == LUA_CLOSURE_TAG && fits_code(proto_of(ci), saved_pc(L, ci));
}

function was_tail_called(struct CallInfo *ci) {
	return version == 501 ? ci->tailcalls > 0 : ci->callstatus & CIST_TAIL;
}

// Before 5.4 a tail call is pushed as any other, and then moved over its caller.
function awaits_tail_call(struct lua_State *L, struct CallInfo *ci) {
	if (version == 504 || ci != L->ci || version == 503 && ci->callstatus & CIST_FRESH)
		return 0;
	let caller = caller_of(L, ci);
	if (!is_lua(caller))
		return 0;
	if (!is_consistent(L, caller) || !has_begun(L, caller))
		return 1;
	let i = instruction_of(L, caller);
	return opcode(i) == OP_TAILCALL && (version == 503 || ci->func == caller->base + arg_a(i));
}

// Whether a luaV_execute was started for it, as for a callback, a metamethod or an iterator.
function was_called_from_c(struct lua_State *L, struct CallInfo *ci) {
	if (version > 501 && ci->callstatus & CIST_FRESH)
		return 1;
	if (version == 504 || awaits_tail_call(L, ci))
		return 0;
	if (version == 503 && (ci != L->ci || has_begun(L, ci))) // it sets the flag a little late
		return 0;
	let caller = caller_of(L, ci);
	if (!is_lua(caller))
		return 1;
	let i = instruction_of(L, caller);
	return !is_call(i) || version == 501 && ci->func != caller->base + arg_a(i);
}
