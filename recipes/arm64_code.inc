// For step blocks that read the instructions of arm64.

function instruction_at(u64 address) { return *(u32 *)address ?? (u32)0; }
function bits(u64 word, low, width) { return word >> low & (1 << width) - 1; }
function signed_bits(u64 word, low, width) { return (s64)(word << 64 - low - width) >> 64 - width; }

// A return address may have been signed, in the bits that no address uses.
function unsigned_address(u64 address) { return address & (1L << 48) - 1; }
function link_register() { return unsigned_address($link ?? 0); }

enum {
    RET = 0xd65f03c0,
    PUSH_LINK = 0xa9bf7bfd,     // stp x29, x30, [sp, #-16]!
    POP_LINK = 0xa8c17bfd,      // ldp x29, x30, [sp], #16
    SET_FP = 0x910003fd,        // mov x29, sp
    SET_SP = 0x910003bf,        // mov sp, x29
};

function is_hint(u32 i) { return (i & 0xfffff01f) == 0xd503201f; }
function is_direct_call(u32 i) { return i >> 26 == 0x25; }
function is_indirect_call(u32 i) { return (i & 0xfffffc1f) == 0xd63f0000; }
function is_any_call(u32 i) { return is_direct_call(i) || is_indirect_call(i); }
function is_direct_jump(u32 i) { return i >> 26 == 5; }
function is_indirect_jump(u32 i) { return (i & 0xfffffc1f) == 0xd61f0000; }
function is_branch(u32 i) { return i >> 24 == 0x54 || (i & 0x7c000000) == 0x34000000; }
function is_trap(u32 i) { return i >> 24 == 0xd4 || i >> 16 == 0; }
function ends_run(u32 i) { return is_direct_jump(i) || is_indirect_jump(i) || i == RET || is_trap(i); }

// Of a direct call, a jump or a branch.
function target_of(u32 i, u64 address) {
    return address + 4 * ((i & 0x7c000000) == 0x14000000 ? signed_bits(i, 0, 26) :
                          (i & 0x7e000000) == 0x36000000 ? signed_bits(i, 5, 14) : signed_bits(i, 5, 19));
}

function is_pair_on_stack(u32 i) { return (i & 0x3a0003e0) == 0x280003e0; }
function pair_offset(u32 i) { return signed_bits(i, 15, 7) << (bits(i, 26, 1) ? 2 + (i >> 30) : 2 + (i >> 31)); }

// What an instruction adds to sp, if that is a constant.
function sp_change(u32 i) {
    if ((i & 0xbf8003ff) == 0x910003ff)
        return (s64)(bits(i, 10, 12) << 12 * bits(i, 22, 1)) * (bits(i, 30, 1) ? -1 : 1);
    if (is_pair_on_stack(i) && bits(i, 23, 1))
        return pair_offset(i);
    return (i & 0x3b2007e0) == 0x380007e0 ? signed_bits(i, 12, 9) : 0;
}

// Whether it stores, or loads, x29 and x30 on the stack.
function saves_link(u32 i) { return (i & 0xfe407fff) == 0xa8007bfd; }
function restores_link(u32 i) { return (i & 0xfe407fff) == 0xa8407bfd; }
