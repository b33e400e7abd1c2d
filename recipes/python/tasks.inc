// Finds the suspended tasks of asyncio, and greenlets. All of this runs in user space.

extern char PyFrame_Type, PySet_Type;

// A list that changes while it is read can lead into a loop. So a walk keeps a mark, which it moves
// up at each power of two of its steps, and fails if it meets that again.
function next_mark(u64 mark, u64 link, steps) {
    return link == mark ? fail() : steps & (steps - 1) ? mark : link;
}

function is_pending_task(object) {
    return is_task(object) && (((struct future *)object)->callback || ((struct future *)object)->more_callbacks);
}

// Whether it waits only for other tasks, whose stacks then have its frames.
function awaits_task(struct future *task, PyGenObject *innermost) {
    awaited = task->awaited;
    if (!awaited || is_task(awaited))
        return awaited != NULL;
    if (type_of(awaited)->name == "_GatheringFuture") {
        children = (struct list *)attribute((struct object *)awaited, "_children");
        for (i = children->count - 1; i >= 0; i--)
            if (is_pending_task(children->items[i]))
                return true;
        return false;
    }
    // Those of wait_for and wait are their first argument, and those of a TaskGroup are in `self`.
    first = (void *)(frame_of(innermost)->first_local & ~3);
    if (!first)
        return false;
    if (type_of(first)->name == "TaskGroup")
        return attribute((struct object *)first, "_on_completed_fut") == awaited;
    set = (char *)type_of(first) == &PySet_Type ? (struct set *)first : (struct set *)0;
    for (i = 0; i <= (set ? set->mask : 0) && i < 4096; i++) {
        child = (struct future *)(set ? set->entries[i].key : first);
        if (is_pending_task(child) && awaiter_of(child) == task)
            return true;
    }
    return false;
}

function describe_task(struct future *task) {
    innermost = is_task(task) ?? false ? yield_task(task) : (PyGenObject *)0;
    if (!innermost)
        return;
    if (awaits_task(task, innermost) ?? false)
        hide();
    if (has_name_of_its_own(task))
        label("task", text((struct name *)task->name));
    else if (type_of(task->name)->name == "int")
        label("task_id", concat("Task-", ((struct integer *)task->name)->digit));
    else
        label("task_id", text((struct name *)task->name));
    yield_awaiters(task);
}

when version >= 314 {
    struct link { struct link *next, *previous; };
    function task_at(struct link *link) { return (struct future *)((char *)link - waiter_at - 32); }

    // The head of a thread's ring of tasks lies a little after its public state.
    function ring_of(state) {
        for (i = 0; i < 48; i++) {
            ring = (struct link *)((char *)state + stated()->thread_state.size + 8 * i);
            if (ring->next != ring && ring->next->previous == ring && is_task(task_at(ring->next)) ?? false)
                return ring;
        }
        return (struct link *)0;
    }

    // Tasks join at the end, so the ring is followed forwards while it holds together.
    function list_ring(struct link *ring) {
        u64 mark = 1, steps = 0;
        for (link = ring->next; link != ring; link = link->next) {
            mark = next_mark(mark, (u64)link, ++steps);
            task(describe_task(task_at(link)));
        }
    }

    function list_asyncio_tasks() {
        u64 mark = 1, steps = 0;
        for (PyThreadState *state = pointer_at(main_interpreter(), threads_at) ?? NULL; state; state = state->next) {
            mark = next_mark(mark, (u64)state, ++steps);
            if (ring = ring_of(state))
                list_ring(ring);
        }
    }
} else {
    function list_asyncio_tasks() {
        weak_set = module_global("asyncio.tasks", version >= 312 ? "_scheduled_tasks" : "_all_tasks");
        if (!weak_set)
            return;
        set = (struct set *)attribute((struct object *)weak_set, "data");
        entries = set->entries;
        for (i = set->mask; i >= 0; i--)
            if (entries[i].key && (each = unwrap(entries[i].key) ?? NULL))
                task(describe_task((struct future *)each));
    }
}

// A greenlet that is switched out keeps its innermost frame in a C++ object of no published layout.
struct greenlet { @(head + 16) void **state; };

function describe_greenlet(struct greenlet *greenlet) {
    PyFrameObject *top = 0;
    for (i = 1; !top && i < 24; i++)
        if ((char *)type_of(greenlet->state[i]) == &PyFrame_Type ?? false)
            top = (PyFrameObject *)greenlet->state[i];
    if (!top)
        return;
    label("task_id", concat("greenlet ", (void *)greenlet));
    if (type_of(greenlet)->name == "Hub")
        hide(); // gevent's event loop, which runs whenever no other does
    if (version >= 311) {
        for (let f = top->f_frame; f; f = f->previous)
            yield_frame(f);
    } else {
        for (let f = top; f; f = f->f_back)
            yield_frame(f);
    }
}

// Nothing lists them but the collector, among all other containers. Its generations are rings.
struct collected { u64 next, previous; };
const MAX_CLASS_DEPTH = 1000;

function list_greenlets(first_generation, last_generation) {
    base = module_global("greenlet._greenlet", "greenlet");
    u64 others[64]; // classes that were found to be none
    for (generation = first_generation; base && generation <= last_generation; generation++) {
        ring = (version == 308 ? (u64)&_PyRuntime : (u64)main_interpreter()) + generations_at + 24 * generation;
        u64 mark = 1, steps = 0;
        for (link = ((struct collected *)ring)->next & ~3; link != ring; link = ((struct collected *)link)->next & ~3) {
            mark = next_mark(mark, link, ++steps);
            object = link + sizeof(struct collected);
            class = type_of(object);
            if (others[(u64)class >> 4 & 63] == (u64)class)
                continue;
            depth = 0;
            for (type = class; type && type != base; type = type->base)
                if (++depth > MAX_CLASS_DEPTH)
                    fail();
            if (type)
                task(describe_greenlet((struct greenlet *)object));
            else
                others[(u64)class >> 4 & 63] = (u64)class;
        }
    }
}
