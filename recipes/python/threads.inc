// The name of a thread is an attribute of its threading.Thread, which is `self` in its outermost
// frame. All but name_thread() runs later.

struct object_type { @(head + 272) long dict_offset; };
struct object { @(head - 8) struct object_type *type; };
struct dict { @(head + 16) struct dict_keys *keys; @(head + 24) void *values; };

when version < 311 {
    struct dict_keys { @8 long size; @32 long count; @40 char indexes[1]; };

    function entries_of(keys) {
        return keys->indexes + keys->size * (keys->size <= 0xff ? 1 : keys->size <= 0xffff ? 2 : 4);
    }
    function entry_words(keys) { return 3; }
} else {
    enum { GENERAL_KEYS = 0, SPLIT_KEYS = 2 };
    struct dict_keys { @0 long references; @8 u8 log2_size; @9 u8 log2_index_bytes; @10 u8 kind;
                       @24 long count; @32 char indexes[1]; };

    function entries_of(keys) { return keys->indexes + (1 << keys->log2_index_bytes); }
    function entry_words(keys) { return keys->kind == GENERAL_KEYS ? 3 : 2; }

    // Instances share their keys, which lie at the end of their class.
    function shared_keys(struct object *object) {
        for (i = 100; i < 128; i++) {
            keys = ((struct dict_keys **)object->type)[i];
            if (keys && (keys->kind == SPLIT_KEYS && keys->log2_size == 6 && keys->log2_index_bytes == 6 ?? false))
                return keys;
        }
        return (struct dict_keys *)0;
    }
}

// An entry ends with its key and its value, unless the values lie apart.
function look_up(struct dict_keys *keys, void **values, name) {
    for (i = 0; i < keys->count && i < 256; i++) {
        end = (void **)entries_of(keys) + (i + 1) * entry_words(keys);
        key = (PyASCIIObject *)end[-2];
        if (key && utf8(key + 1, key->length) == name)
            return values ? values[i] : end[-1];
    }
    return NULL;
}

function attribute(struct object *object, name) {
    values_at = version >= 313 ? 8 : 0; // of an array of values
    word = version < 311 ? *(u64 *)((char *)object + object->type->dict_offset)
                         : ((u64 *)object)[is_free_threaded ? -1 : -3];
    if (version >= 311) {
        if (version == 312 && word & 1)
            return look_up(shared_keys(object), (void **)(word + 1), name);
        if (!word)
            return look_up(shared_keys(object), version == 311 ? ((void ***)object)[-4] :
                                                (void **)((char *)object + head + values_at), name);
    }
    dict = (struct dict *)word;
    return look_up(dict->keys, dict->values ? (void **)((char *)dict->values + values_at) : 0, name);
}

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
