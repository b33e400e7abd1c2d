// The goroutines that are on no thread.

struct goroutines { struct g **items; u64 count; };
const all_goroutines = (struct goroutines *)find_all_goroutines();
const goexit = assembly("runtime.goexit", "runtime.goexit.abi0");
enum { RUNNABLE = 1, WAITING = 4, PREEMPTED = 9, BEING_SCANNED = 0x1000 };

// Whether the runtime has started it for itself. The first address of code in the later part of g
// is that of its go statement, and the runtime's code in Go comes before that in assembly.
function is_runtimes_own(g) {
    for (word = (u64 *)((u64)g + 0x100); word < (u64 *)((u64)g + 0x140); word++)
        if (is_in_file(*word))
            return *word < (u64)morestack;
    return false;
}

function is_parked(g) {
    status = *status_in(g) & ~BEING_SCANNED;
    return status == RUNNABLE || status == WAITING || status == PREEMPTED;
}

function describe_goroutine(struct g *g) {
    if (!is_parked(g) || g->m)
        return;
    id = *(u64 *)(status_in(g) + 2);
    if (id != 1 && is_runtimes_own(g))
        hide();
    label("task_id", concat("goroutine ", id));
    label_goroutine(g);
    if (g->stack_high - g->sp <= 64)
        start_unless_started(g);
    caller(pc: g->pc, sp: g->sp);
}

function list_goroutines() {
    for (i = 0; all_goroutines && i < all_goroutines->count; i++)
        task(describe_goroutine(all_goroutines->items[i]));
}
