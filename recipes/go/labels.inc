// The labels of runtime/pprof. A program that sets none has no function to do it with.

const labels_at = find_labels_offset();
const MAX_LABELS = 16;

struct string { char *data; u64 length; };
function label_pair(struct string *key, struct string *value) {
    label(utf8(key->data, key->length), utf8(value->data, value->length));
}

// Before Go 1.24 they are a map, whose entries lie in buckets of eight.
struct bucket { u8 hashes[8]; struct string keys[8], values[8]; struct bucket *overflow; };
struct map { @9 u8 log2_buckets; @16 struct bucket *buckets; };
const FIRST_HASH = 5;

function label_from_map(struct map *map) {
    for (i = 0; map->buckets && i < 1 << (map->log2_buckets & 3); i++)
        for (bucket = map->buckets + i; bucket; bucket = bucket->overflow)
            for (slot = 0; slot < 8; slot++)
                if (bucket->hashes[slot] >= FIRST_HASH)
                    label_pair(&bucket->keys[slot], &bucket->values[slot]);
}

struct pairs { struct string *strings; u64 count; };
const has_map = find_function("runtime.hashGrow") != NULL;

function label_goroutine(g) {
    labels = labels_at && g ? *(void **)((u64)g + labels_at) : NULL;
    if (!labels)
        return;
    if (has_map) {
        label_from_map(*(struct map **)labels);
    } else {
        pairs = (struct pairs *)labels;
        for (i = 0; i < pairs->count && i < MAX_LABELS; i++)
            label_pair(&pairs->strings[2 * i], &pairs->strings[2 * i + 1]);
    }
}

// On the system's stack or a signal's, a thread works for its goroutine.
function label_thread(struct g *g) {
    current = current_of(g) ?? (struct g *)0;
    label_goroutine(current ? current : g);
}

when labels_at && $cpu == "x86-64" {
    sample { label_thread(this_g() ?? (struct g *)0); }
} else when labels_at {
    // Here only a register has the goroutine, and all of Go's frames keep it.
    frames "runtime.goexit", "runtime.goexit.abi0" {
        keep;
        label_thread(this_g() ?? (struct g *)0);
    }
}
