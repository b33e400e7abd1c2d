// HotSpot describes its own types to debuggers, in tables that constructors fill in. So they are read
// from a running process.
struct VMStructEntry {
    char *type, *name, *declared_as;
    int is_static;
    u64 offset;
    void *address;
};
struct VMTypeEntry {
    char *name, *superclass;
    int is_oop, is_integer, is_unsigned;
    u64 size;
};
extern struct VMStructEntry *gHotSpotVMStructs;
extern struct VMTypeEntry *gHotSpotVMTypes;

function find_field(type, name) {
    for (entry = gHotSpotVMStructs; entry->type; entry++)
        if (entry->type == type && entry->name == name)
            return entry;
    return (struct VMStructEntry *)0;
}

function find_size(name) {
    for (entry = gHotSpotVMTypes; entry->name; entry++)
        if (entry->name == name)
            return entry->size;
    return 0;
}

function has_field(type, name) { return live(find_field(type, name) != 0); }
function field(type, name) { return live(find_field(type, name)->offset); }
function static_field(type, name) { return live(find_field(type, name)->address); }
function size_of(type) { return live(find_size(type)); }

// For a member that has moved to another class.
function field_of_either(type, other, name) {
    return live((find_field(type, name) ? find_field(type, name) : find_field(other, name))->offset);
}

// It fails until the VM has generated its first code. By then the tables are whole.
function has_started() {
    return *(u64 *)find_field("StubRoutines", "_call_stub_return_address")->address ? true : fail();
}

function vm_release() { return *(char **)find_field("Abstract_VM_Version", "_s_vm_release")->address; }

// Up to JDK 8, which has a single code heap, the VM had version numbers of its own.
function jdk_version() {
    return live(has_started() && find_field("CodeCache", "_heaps")
                ? *(int *)find_field("Abstract_VM_Version", "_vm_major_version")->address : 8);
}

function is_known_vm() {
    return jdk_version() >= 11 && jdk_version() <= 25 && $cpu != "i386" &&
           has_field("JavaFrameAnchor", "_last_Java_fp"); // which the Zero port lacks
}

function find_flag(type, name) {
    flag = *(char **)find_field(type, "flags")->address;
    name_at = find_field(type, "_name")->offset;
    for (size = find_size(type); *(char **)(flag + name_at); flag += size)
        if (*(char **)(flag + name_at) == name)
            return *(bool **)(flag + find_field(type, "_addr")->offset);
    return (bool *)0;
}

// Where the value of a -XX:+ flag is, or NULL.
function vm_flag(name) { return find_flag("JVMFlag", name) ?? find_flag("Flag", name) ?? (bool *)0; }
