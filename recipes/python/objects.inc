// Objects, dictionaries and modules.

struct object_type {
    @(head + 8) char *name;
    @(head + 16) long size;
    @(head + 240) struct object_type *base;
    @(head + 272) long dict_offset;
};
struct object { @(head - 8) struct object_type *type; };
struct wrapper { @(head) void *wrapped; }; // a cell, a weak reference, a module, and their like
struct tuple { @(head) long count; @(head + (version >= 314 ? 16 : 8)) void *items[1]; };
struct list { @(head) long count; @(head + 8) void **items; };
struct set { @(head + 16) long mask; @(head + 24) struct size 16 { @0 void *key; } *entries; };
struct dict { @(head + 16) struct dict_keys *keys; @(head + 24) void *values; };

function type_of(object) { return ((struct object *)object)->type; }
function unwrap(object) { return ((struct wrapper *)object)->wrapped; }

// The object's class, or one of its bases, if it has that name. Else NULL.
function base_named(object, name) {
    type = object ? type_of(object) : (struct object_type *)0;
    for (i = 0; type && i < 8; i++) {
        if (type->name == name)
            return type;
        type = type->base;
    }
    return (struct object_type *)0;
}

when version < 311 {
    struct dict_keys { @8 long size; @32 long count; @40 char indexes[1]; };

    function entries_of(keys) {
        return keys->indexes + keys->size * (keys->size <= 0xff ? 1 : keys->size <= 0xffff ? 2 : 4);
    }
    function entry_words(keys) { return 3; }
} else {
    enum { GENERAL_KEYS = 0, SPLIT_KEYS = 2 };
    struct dict_keys { @8 u8 log2_size; @9 u8 log2_index_bytes; @10 u8 kind;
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
function look_up(struct dict_keys *keys, void **values, name, most) {
    entries = (void **)entries_of(keys);
    words = entry_words(keys);
    count = keys->count;
    for (i = 0; i < count && i < most; i++) {
        end = entries + (i + 1) * words;
        key = (PyASCIIObject *)end[-2];
        if (key && utf8(key + 1, key->length) == name)
            return values ? values[i] : end[-1];
    }
    return NULL;
}

function attribute(struct object *object, name) {
    values_at = version >= 313 ? 8 : 0; // of an array of values
    offset = object->type->dict_offset;
    word = offset > 0 ? *(u64 *)((char *)object + offset) : ((u64 *)object)[is_free_threaded ? -1 : -3];
    dict = (struct dict *)word;
    struct dict_keys *keys = 0;
    void *values = 0;
    if (version >= 311 && offset <= 0 && (!word || version == 312 && word & 1)) {
        keys = shared_keys(object);
        values = version == 311 ? ((void **)object)[-4] :
                 version == 312 ? (void *)(word + 1) : (void *)((char *)object + object->type->size + values_at);
    } else {
        keys = dict->keys;
        values = dict->values ? (void *)((char *)dict->values + values_at) : NULL;
    }
    return look_up(keys, (void **)values, name, 256);
}

function main_interpreter() {
    count = 0;
    for (interp = newest_interpreter(); interp && older_interpreter(interp); interp = older_interpreter(interp))
        if (++count > 1 << 16)
            fail(); // its links make a loop
    return interp;
}

// A global of a module, or NULL. The interpreter may be starting up or shutting down.
function module_global(module_name, name) {
    modules = (struct dict *)pointer_at(main_interpreter(), modules_at) ?? (struct dict *)0;
    module = modules ? look_up(modules->keys, 0, module_name, 1 << 16) : NULL;
    return module ? look_up(((struct dict *)unwrap(module))->keys, 0, name, 1024) : NULL;
}
