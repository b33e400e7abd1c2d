// The members that the recipe reads, under HotSpot's own names.

struct Symbol {
    @(field("Symbol", "_length")) u16 length;
    @(field("Symbol", "_body")) char body[1];
};

// Flight Recorder numbers every class as it is loaded, even while it does not record. The tables leave
// that member out: it follows the access flags, or is the last where those have moved to the front.
const access_flags_at = field("Klass", "_access_flags");
const trace_id_at = access_flags_at > field("Klass", "_class_loader_data")
                  ? (access_flags_at + 4 + 7) / 8 * 8 : size_of("Klass") - 8;

struct Klass {
    @(field("Klass", "_name")) struct Symbol *name;
    @(field("Klass", "_class_loader_data")) u64 class_loader_data;
    @(trace_id_at) u64 trace_id;    // its low 16 bits are flags, which change
};

struct ConstantPool {
    @(field("ConstantPool", "_pool_holder")) struct Klass *pool_holder;
    @(field("ConstantPool", "_length")) int length;
    @(size_of("ConstantPool")) struct Symbol *symbols[1];
};

// Methods that the VM makes up have a pool of their own, which lacks the file's name.
function own_pool(struct Klass *klass) {
    return *(struct ConstantPool **)((u64)klass + field("InstanceKlass", "_constants"));
}

when has_field("ConstantPool", "_source_file_name_index") {
    function source_file_index(klass) {
        return *(u16 *)((u64)own_pool(klass) + field("ConstantPool", "_source_file_name_index"));
    }
} else {
    function source_file_index(klass) {
        return *(u16 *)((u64)klass + field("InstanceKlass", "_source_file_name_index"));
    }
}

struct ConstantPoolCache {
    @(field("ConstantPoolCache", "_constant_pool")) struct ConstantPool *constant_pool;
};

when has_field("ConstMethod", "_flags") {
    const method_flags_at = field("ConstMethod", "_flags");
} else {
    const method_flags_at = field("ConstMethod", "_flags._flags");
}
enum { HAS_LINE_NUMBERS = 1 };

struct ConstMethod {
    @(field("ConstMethod", "_constants")) struct ConstantPool *constants;
    @(method_flags_at) u16 flags;
    @(field("ConstMethod", "_code_size")) u16 code_size;
    @(field("ConstMethod", "_name_index")) u16 name_index;
    @(field("ConstMethod", "_size_of_parameters")) u16 size_of_parameters;
    @(size_of("ConstMethod")) u8 code[1];   // the line numbers follow it
};

struct Method {
    @(field("Method", "_constMethod")) struct ConstMethod *const_method;
    @(field("Method", "_i2i_entry")) u64 interpreter_entry;
};

struct StubQueue {
    @(field("StubQueue", "_stub_buffer")) u64 start;
    @(field("StubQueue", "_buffer_limit")) int size;
};

struct CodeHeap {
    @(field("CodeHeap", "_memory") + field("VirtualSpace", "_low")) u64 low;
    @(field("CodeHeap", "_memory") + field("VirtualSpace", "_high")) u64 high;
    @(field("CodeHeap", "_segmap") + field("VirtualSpace", "_low")) u8 *segmap;
    @(field("CodeHeap", "_log2_segment_size")) int log2_segment_size;
};

struct CodeHeapArray {
    @(field_of_either("GrowableArrayBase", "GenericGrowableArray", "_len")) int length;
    @(field("GrowableArray<int>", "_data")) struct CodeHeap **items;
};

struct PcDesc {
    @0 u8 bytes[size_of("PcDesc")];
    @(field("PcDesc", "_pc_offset")) int pc_offset;
    @(field("PcDesc", "_scope_decode_offset")) int scope_offset;
};

// A piece of generated code is a CodeBlob, which follows a HeapBlock. A compiled method's blob is an
// nmethod. They are declared as one struct.
const BLOB = size_of("HeapBlock");
const NMETHOD_SIZE = size_of("nmethod");

function in_blob(name) { return BLOB + field("CodeBlob", name); }
function in_nmethod(name) { return BLOB + field_of_either("nmethod", "CompiledMethod", name); }

when has_field("CodeBlob", "_code_begin") {
    typedef int header_int;
} else {
    typedef s16 header_int;
}

struct Block {
    @(field("HeapBlock::Header", "_used")) u8 used;
    @(in_blob("_size")) int size;
    @(in_blob("_header_size")) header_int header_size;
    @(in_blob("_frame_size")) int frame_words;
    @(in_nmethod("_method")) struct Method *method;
    @(in_nmethod("_compile_id")) int compile_id;
    @(in_nmethod("_stub_offset")) int stub_offset;
    @(in_nmethod("_orig_pc_offset")) int orig_pc_offset;
    @(in_nmethod("_entry_bci")) int entry_bci;
    @(in_nmethod("_osr_entry_point")) u64 osr_entry;
};

function blob_of(struct Block *b) { return (u64)b + BLOB; }
function blob_name(struct Block *b) { return *(char **)((u64)b + in_blob("_name")); }
function frame_complete_offset(struct Block *b) {
    return *(header_int *)((u64)b + in_blob("_frame_complete_offset"));
}
function address_in(struct Block *b, name) { return *(u64 *)((u64)b + in_nmethod(name)); }
function offset_in(struct Block *b, name) { return *(int *)((u64)b + in_nmethod(name)); }

when has_field("CodeBlob", "_code_begin") {
    function code_begin(b) { return *(u64 *)((u64)b + in_blob("_code_begin")); }
    function verified_entry(b) { return address_in(b, "_verified_entry_point"); }
    function scopes(b) { return address_in(b, "_scopes_data_begin"); }
    function pc_descs(b) { return blob_of(b) + offset_in(b, "_scopes_pcs_offset"); }
    function pc_descs_end(b) { return blob_of(b) + offset_in(b, "_dependencies_offset"); }
    function metadata(b) { return blob_of(b) + offset_in(b, "_metadata_offset"); }
    function is_deopt_handler(b, pc) {
        return pc == address_in(b, "_deopt_handler_begin") ||
               pc == address_in(b, "_deopt_mh_handler_begin");
    }
} else {    // from 23
    function code_begin(b) { return blob_of(b) + *(int *)((u64)b + in_blob("_code_offset")); }
    function verified_entry(b) {
        return code_begin(b) + *(u16 *)((u64)b + in_nmethod("_verified_entry_offset"));
    }
    function scopes(b) { return address_in(b, "_immutable_data") + offset_in(b, "_scopes_data_offset"); }
    function pc_descs(b) { return address_in(b, "_immutable_data") + offset_in(b, "_scopes_pcs_offset"); }
    function pc_descs_end(b) { return scopes(b); }
    function is_deopt_handler(b, pc) {
        return pc - blob_of(b) == offset_in(b, "_deopt_handler_offset") ||
               pc - blob_of(b) == offset_in(b, "_deopt_mh_handler_offset");
    }
    when has_field("CodeBlob", "_mutable_data") {
        function metadata(b) {
            return *(u64 *)((u64)b + in_blob("_mutable_data")) +
                   *(int *)((u64)b + in_blob("_relocation_size"));
        }
    } else {
        function metadata(b) {
            return blob_of(b) + *(int *)((u64)b + in_blob("_data_offset")) +
                   *(u16 *)((u64)b + in_nmethod("_metadata_offset"));
        }
    }
}

// The frames that a deoptimisation is about to give to the interpreter, innermost first.
struct vframeArrayElement {
    @0 u8 bytes[size_of("vframeArrayElement")];
    @(field("vframeArrayElement", "_bci")) int bci;
    @(field("vframeArrayElement", "_method")) struct Method *method;
};

struct vframeArray {
    @(field("vframeArray", "_frames")) int count;
    @(size_of("vframeArray") - size_of("vframeArrayElement")) struct vframeArrayElement elements[1];
};

struct JavaThread {
    @(field("JavaThread", "_vframe_array_head")) struct vframeArray *deoptimised;
};

const code_heaps = (struct CodeHeapArray **)static_field("CodeCache", "_heaps");
const interpreter = (struct StubQueue **)static_field("AbstractInterpreter", "_code");
const call_stub_return = (u64 *)static_field("StubRoutines", "_call_stub_return_address");
