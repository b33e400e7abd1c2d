// The labels of runtime/pprof. A program that sets none has no function to do it with.

// That function stores its argument in g, which is the one store at so large an offset.
function find_labels_offset() {
    code = find_function("runtime/pprof.runtime_setProfLabel");
    for (i = 0; i < 160; i++) {
        offset = *(u32 *)(code + i + 3);
        if ((code[i] & 0xf8) == 0x48 && code[i + 1] == 0x89 && code[i + 2] >> 6 == 2 &&
            offset - 0x100 < 0x100 && offset % 8 == 0)
            return offset;
    }
    return 0;
}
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

when labels_at {
    sample {
        g = this_g() ?? (struct g *)0;
        if (g && (goroutine() ?? NULL)) // on the system's stack, it works for this one
            g = goroutine();
        label_goroutine(g);
    }
}
