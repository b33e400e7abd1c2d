// Who awaits what under asyncio and uvloop.
//
// A task runs a chain of coroutines, each of which awaits the next. The last awaits a future, which
// may be another task. The way back, to whoever awaits a future, is through that one's callbacks:
//
//     child task --(gather's callback)--> gathering future --(wake-up)--> parent task

extern char PyCoro_Type, PyGen_Type, PyAsyncGen_Type, PyFunction_Type, PyCFunction_Type, PyMethod_Type;

const future_size = head + (version == 309 ? 128 : version == 310 ? 136 : version == 314 || version == 315 ? 96 :
                            version == 308 || version == 313 ? 88 : 112);
const waiter_at = future_size + (version >= 313 ? 8 : 0);
struct future {
    @(head + 8) void *callback;
    @(head + 24) struct list *more_callbacks; // of pairs with a context
    // Only in a task.
    @(waiter_at) struct future *awaited;
    @(waiter_at + 8) PyGenObject *coroutine;
    @(waiter_at + 16) void *name;
};
struct bound { @(head) void *callee; @(head + 8) void *self; }; // a method, a builtin or a partial
struct integer { @(head + 8) u32 digit; };
enum { CO_COROUTINE = 0x180, YIELD_FROM = 72, MAX_AWAITERS = 64 };

function is_future(object) {
    type = base_named(object, "_asyncio.Future");
    return type && type->size == future_size;
}

function is_task(object) {
    type = base_named(object, "_asyncio.Task");
    return type && type->base->size == future_size;
}

when version >= 311 {
    const FIRST_STATE = version >= 315 ? 0 : version >= 313 ? -3 : -2;
    function frame_of(PyGenObject *gen) { return (_PyInterpreterFrame *)gen->gi_iframe; }
    function generator_of(f) { return (PyGenObject *)((char *)f - offsetof(PyGenObject, gi_iframe)); }
    function is_suspended(PyGenObject *gen) {
        return gen->gi_frame_state >= FIRST_STATE && gen->gi_frame_state < (version >= 315 ? 4 : 0);
    }

    // It awaits or yields from what is on top of its stack, if it is at such an instruction.
    function delegate_of(PyGenObject *gen) {
        f = frame_of(gen);
        if (version >= 313 ? gen->gi_frame_state < FIRST_STATE + 2
                           : gen->gi_frame_state == FIRST_STATE || ((u8 *)f->prev_instr)[3] < 2)
            return NULL;
        if (version >= 314)
            return (void *)(f->stackpointer[version >= 315 ? -2 : -1].bits & ~3);
        else
            return (void *)(&f->first_local)[f->stacktop - 1];
    }
} else {
    function frame_of(PyGenObject *gen) { return gen->gi_frame; }
    function code_of(PyFrameObject *f) { return f->f_code; }
    function yield_frame(PyFrameObject *f) {
        yield_code(f->f_code, version == 310 ? f->f_lasti * 2 : f->f_lasti);
    }
    function is_suspended(PyGenObject *gen) {
        f = gen->gi_frame;
        return f && (version == 310 ? f->f_state < 0 : f->f_stacktop != NULL);
    }
    function delegate_of(PyGenObject *gen) {
        f = gen->gi_frame;
        next = ((PyBytesObject *)f->f_code->co_code)->ob_sval + (version == 310 ? f->f_lasti * 2 : f->f_lasti) + 2;
        if (f->f_lasti < 0 || *next != YIELD_FROM)
            return NULL;
        return version == 310 ? f->f_valuestack[f->f_stackdepth - 1] : f->f_stacktop[-1];
    }
}

// The generator or coroutine behind an awaitable, or NULL.
function generator_in(object) {
    for (i = 0; object && i < 3; i++) {
        type = type_of(object);
        if ((char *)type == &PyCoro_Type || (char *)type == &PyGen_Type || (char *)type == &PyAsyncGen_Type)
            return (PyGenObject *)object;
        if (type->name != "coroutine_wrapper" && type->name != "anext_awaitable" &&
            !starts_with(type->name, "async_generator_a"))
            break;
        object = unwrap(object);
    }
    return (PyGenObject *)0;
}

// Yields a task's coroutines, and returns the innermost; or NULL if it is not suspended.
function yield_task(struct future *task) {
    PyGenObject *last = 0;
    count = 0;
    PyGenObject *gen = 0;
    for (object = (void *)task->coroutine; (gen = generator_in(object)) && is_suspended(gen);
         object = (void *)delegate_of(gen)) {
        yield_frame(frame_of(gen));
        last = gen;
        count++;
    }
    reverse(count);
    return last;
}

function name_of(callee) {
    return (char *)type_of(callee) == &PyFunction_Type ? (char *)((PyASCIIObject *)((PyFunctionObject *)callee)->func_name + 1)
                                                       : type_of(callee)->name;
}

// The future that one of asyncio's own callbacks will complete, or NULL. They are those of gather,
// wait, shield, wait_for and TaskGroup.
function completed_by(struct bound *callback) {
    type = type_of(callback);
    if ((char *)type == &PyMethod_Type) // any class may have a method of that name
        return name_of(callback->callee) != "_on_task_done" ? NULL :
               attribute((struct object *)callback->self, "_on_completed_fut") ?? NULL;
    struct tuple *choices = 0;
    is_closure = (char *)type == &PyFunction_Type;
    if (is_closure) {
        name = name_of(callback);
        if (name == "_done_callback" || name == "_on_completion" || name == "_inner_done_callback")
            choices = (struct tuple *)((PyFunctionObject *)callback)->func_closure;
    } else if (type->name == "functools.partial" && name_of(callback->callee) == "_release_waiter") {
        choices = (struct tuple *)callback->self;
    }
    for (i = 0; choices && i < choices->count && i < 8; i++) {
        choice = is_closure ? unwrap(choices->items[i]) : choices->items[i];
        if (choice && (type_of(choice)->name == "_asyncio.Future" || type_of(choice)->name == "_GatheringFuture"))
            return choice;
    }
    return NULL;
}

// The task that goes on when this future is done, or NULL. Of several, it is the first.
function awaiter_of(struct future *future) {
    for (hops = 0; hops < 8; hops++) {
        void *next = 0;
        more = future->more_callbacks;
        for (i = -1; !next && i < (more ? more->count : 0) && i < 8; i++) {
            callback = (struct bound *)(i < 0 ? future->callback : ((struct tuple *)more->items[i])->items[0]);
            if (!callback)
                continue;
            if ((char *)type_of(callback) != &PyCFunction_Type &&
                (version >= 310 || type_of(callback)->name != "TaskWakeupMethWrapper")) {
                next = completed_by(callback);
                continue;
            }
            task = (struct future *)((char *)type_of(callback) == &PyCFunction_Type ? callback->self : callback->callee);
            if (is_task(task) && task->awaited == future)
                return task;
        }
        if (!is_future(next))
            break;
        future = (struct future *)next;
    }
    return (struct future *)0;
}

function yield_awaiters(struct future *task) {
    for (i = 0; task = awaiter_of(task); i++) {
        if (i == MAX_AWAITERS)
            incomplete("too many tasks await each other");
        if (!yield_task(task))
            break;
    }
}

// A task that the program has not named has a number, which from 3.12 is not made into text.
function has_name_of_its_own(struct future *task) {
    return type_of(task->name)->name == "str" && !starts_with((char *)((PyASCIIObject *)task->name + 1), "Task-");
}

// The C code that runs a step of a task has its address at hand, so that is on the native stack.
function running_task(PyGenObject *coroutine) {
    words = (u64 *)(version >= 311 && $cpu == "x86-64" ? $cfa - 64 : $sp);
    for (i = 0; i < 128; i++) {
        word = words[i];
        task = (struct future *)word;
        if (word % 8 == 0 && word - (1 << 20) < 1L << 47 && word - (u64)words + (1 << 20) > 2 << 20 &&
            (task->coroutine == coroutine && is_task(task) ?? false))
            return task;
    }
    return (struct future *)0;
}

// `frame` is a generator's, and is called from one that is not.
function yield_awaiters_of_running(frame, PyGenObject *generator) {
    task = code_of(frame)->co_flags & CO_COROUTINE ? running_task(generator) ?? (struct future *)0 : (struct future *)0;
    if (!task)
        return;
    if (has_name_of_its_own(task))
        label("task", text((struct name *)task->name));
    yield_awaiters(task);
}
