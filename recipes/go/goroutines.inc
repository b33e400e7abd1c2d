// The goroutines that are on no thread.

// runtime.allgs is a slice, whose address and length the runtime loads one after the other.
function find_all_goroutines() {
    code = find_function("runtime.forEachG");
    u8 *last = 0;
    for (i = 0; code && i < 256; i++) {
        if ((code[i] & 0xfb) != 0x48 || code[i + 1] != 0x8b || (code[i + 2] & 0xc7) != 5) // mov N(%rip), ...
            continue;
        loaded = code + i + 7 + *(s32 *)(code + i + 3);
        if (last && (loaded == last + 8 || loaded == last - 8))
            return loaded < last ? loaded : last;
        last = loaded;
    }
    return (u8 *)0;
}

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
    if (*(u64 *)g->sp == (u64)goexit + 1 && g->stack_high - g->sp <= 64) // it has yet to start
        caller(pc: g->pc, sp: g->sp, interrupted: true);
    caller(pc: g->pc, sp: g->sp);
}

function list_goroutines() {
    for (i = 0; all_goroutines && i < all_goroutines->count; i++)
        task(describe_goroutine(all_goroutines->items[i]));
}
