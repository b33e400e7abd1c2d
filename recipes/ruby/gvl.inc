// Whether a thread holds the global VM lock or wants it. Each ractor has one, and in 2.7 the VM.

struct queue_link { struct queue_link *next, *previous; };
struct lock_owner {
    @(version < 300 ? 8 : version < 303 ? 336 + mutex_extra :
      (version < 400 ? 328 : 256) + 2 * mutex_extra) rb_thread_t *holder;
    @(version < 300 ? 56 + mutex_extra :
      (version < 303 ? 384 : version < 400 ? 344 : 280) + 2 * mutex_extra) struct queue_link waiting;
};
struct locking_thread { @24 struct lock_owner *owner; };
const MAX_LINK_OFFSET = 128; // in a thread
const MAX_WAITING = 256;

function label_gvl(rb_thread_t *thread) {
    owner = ((struct locking_thread *)thread)->owner;
    if (owner->holder == thread) {
        label("gil", "held");
        return;
    }
    // A thread that has just begun to wait is the last.
    link = owner->waiting.previous;
    for (i = 0; link != &owner->waiting && i < MAX_WAITING; i++) {
        if ((u64)link - (u64)thread < MAX_LINK_OFFSET) {
            label("gil", "wanted");
            return;
        }
        link = link->previous ?? &owner->waiting;
    }
}
