// Whether a thread holds the GIL or wants it. One that has let go of it, as around I/O, has no label.

const ACTIVE = 0x10; // among the flags of a thread's state

function holds_gil(PyThreadState *state) {
    if (version >= 312)
        return *(u32 *)((char *)state + (version == 312 ? 24 : 32)) & ACTIVE;
    else
        return pointer_at(&_PyRuntime.gilstate.tstate_current, 0) == state;
}

function label_gil(PyThreadState *state) {
    if (state && holds_gil(state))
        label("gil", "held");
}

when has_symbol("take_gil.lto_priv.0") ||
     find_function("take_gil", "PyCOND_SIGNAL(gil->switch_cond) failed", 300) {
    frames take_gil { label("gil", "wanted"); }
}
