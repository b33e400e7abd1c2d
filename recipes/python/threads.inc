// The name of a thread is an attribute of its threading.Thread, which is `self` in its outermost
// frame. All but name_thread() runs later.

function describe_thread(struct object *thread) {
    if (!attribute(thread, "_native_id"))
        fail();
    label("thread", text((struct name *)attribute(thread, "_name")));
}

// Any other outermost frame, such as a greenlet's, would have user space look in vain.
function name_thread(frame, PyCodeObject *code) {
    name = (struct name *)(version >= 311 ? code->co_qualname : code->co_name);
    if (name->header.length == (version >= 311 ? 17 : 10)) // Thread._bootstrap
        later(describe_thread((struct object *)(frame->first_local & ~3)));
}
