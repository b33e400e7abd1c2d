// The name of a builtin, from the table of methods that has its function. This runs on a file's data.

struct method { char *name; void *function; int flags; char *doc; };
struct type_slot { long kind; void *value; };
enum { SLOT_OF_METHODS = 64, MAX_SLOT = 128, MAX_METHOD_FLAGS = 0x400 };

function is_name(char *text) {
    return (u8)((*text | 32) - 'a') < 26 || *text == '_' ?? false;
}

function is_method(struct method *method) {
    return is_name(method->name) && method->function &&
           (u32)method->flags - 1 < MAX_METHOD_FLAGS ?? false;
}

// A type that is made at run time lists its table in a slot, and its name lies before that list.
function owner_of_slot(struct type_slot *slot) {
    for (; (u64)slot->kind - 1 < MAX_SLOT; slot--)
        if (list = find_pointer(slot))
            return ((char **)list)[-3];
    return (char *)0;
}

// `field` points to a table, in a slot, a module or a static type.
function owner_at(char **field) {
    if (((long *)field)[-1] == SLOT_OF_METHODS && is_name(owner_of_slot((struct type_slot *)(field - 1))))
        return owner_of_slot((struct type_slot *)(field - 1));
    if (is_name(field[-3]) && (u64)field[-1] + 1 < 1 << 20)
        return field[-3];
    return is_name(field[-26]) && (u64)field[-25] < 1 << 16 ? field[-26] : (char *)0;
}

function owner_of(struct method *method) {
    for (; is_method(method); method--)
        for (field = find_pointer(method); field; field = find_pointer(method, field))
            if (owner = owner_at((char **)field) ?? (char *)0)
                return owner;
    return (char *)0;
}

// One function can be several methods. Plain and short names come first.
function awkwardness(char *name) {
    for (length = 0; name[length]; length++) {}
    return length + (*name == '_' ? 100 : 0);
}

function yield_builtin(code) {
    struct method *best = 0;
    for (at = find_pointer(code); at; at = find_pointer(code, at)) {
        method = (struct method *)(at - sizeof(char *));
        if (is_method(method) && (!best || awkwardness(method->name) < awkwardness(best->name)))
            best = method;
    }
    owner = best ? owner_of(best) : (char *)0;
    if (owner)
        yield(name: owner == "builtins" ? best->name : concat(owner, ".", best->name));
}
