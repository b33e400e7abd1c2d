// The name that Java has for a thread, of which the kernel keeps 15 bytes. This runs later.
//
// It is a String in the heap. Where Java's fields lie is known only to statics of the VM's, so this
// needs libjvm's symbols.

when has_symbol("_ZN16java_lang_String13_value_offsetE") {
    function value_at() { return (int)_ZN16java_lang_String13_value_offsetE; }
    function coder_at() { return (int)_ZN16java_lang_String13_coder_offsetE; }
} else when has_symbol("_ZN16java_lang_String12value_offsetE") {
    function value_at() { return (int)_ZN16java_lang_String12value_offsetE; }
    function coder_at() { return (int)_ZN16java_lang_String12coder_offsetE; }
}

when has_symbol("_ZN16java_lang_Thread12_name_offsetE") {
    function compression(old, new) {
        return live((find_field("Universe", old)       ? find_field("Universe", old) :
                     find_field("CompressedOops", old) ? find_field("CompressedOops", old) :
                                                         find_field("CompressedOops", new))->address);
    }

    // The file is bound once for all processes, and these flags differ between them.
    function is_on(name) { return live(vm_flag(name)) && *live(vm_flag(name)); }

    function reference(u64 address) {
        if (!is_on("UseCompressedOops"))
            return *(u64 *)address;
        return *(u64 *)compression("_narrow_oop._base", "_base") +
               ((u64)*(u32 *)address << *(int *)compression("_narrow_oop._shift", "_shift"));
    }

    function describe_thread(u64 thread) {
        if (is_on("UseZGC")) // its references are not plain addresses
            fail();
        object = *(u64 *)(thread + field("JavaThread", "_threadObj"));
        if (version > 11) // a handle
            object = *(u64 *)object;
        name = reference(object + (int)_ZN16java_lang_Thread12_name_offsetE);
        bytes = reference(name + value_at());
        length_at = is_on("UseCompactObjectHeaders") ? 8 : is_on("UseCompressedClassPointers") ? 12 : 16;
        length = *(u32 *)(bytes + length_at);
        text = bytes + (length_at == 16 && version < 23 ? 24 : length_at + 4);
        coder = *(u8 *)(name + coder_at());
        if (coder > 1 || length > 512)
            fail();
        label("thread", coder ? ucs2(text, length / 2) : latin1(text, length));
    }

    function name_thread() {
        if (version == 11 || version >= 16)
            later(describe_thread((u64)current_thread() ?? 0));
    }
} else {
    function name_thread() {}
}
