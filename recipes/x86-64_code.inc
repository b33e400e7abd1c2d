// For step blocks that look through a frame of generated code for its return address.
//
// The recipe first declares `own_variable`: any in its file, since those come after the code.

function is_own_code(u64 address) {
    return address > $bias && address < (u64)own_variable;
}

// `call *%rax`, `call *(%rax)`, `call *8(%rax)`, or the same with 32 bits of displacement.
function follows_indirect_call(u8 *code) {
    return code[-2] == 0xff && (code[-1] & 0x38) == 0x10 ||
           code[-3] == 0xff && (code[-2] & 0xf8) == 0x50 ||
           code[-6] == 0xff && ((code[-5] & 0xf8) == 0x90 || code[-5] == 0x15);
}

// Whether a call through a pointer, in this file, returns there.
function is_own_return_address(u64 address) {
    return is_own_code(address) && follows_indirect_call((u8 *)address) ?? 0;
}
