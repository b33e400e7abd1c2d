// Where execute_ex's frame is, under the JIT's code on x86-64.
const own_variable = find_variable("zend_execute_ex");
include "x86-64_code.inc";

// Reads the prologue: pushes and moves, and then `sub $N, %rsp`. Gives 0 if it is anything else.
function read_prologue(wants_size) {
    let at = *(u32 *)vm_code == 0xfa1e0ff3 ? 4 : 0; // endbr64
    let size = 8;
    while (at < 64) {
        let code = vm_code + at;
        if (code[0] == 0x48 && code[1] == 0x83 && code[2] == 0xec)
            return wants_size ? size + code[3] : at + 4;
        if (code[0] == 0x48 && code[1] == 0x81 && code[2] == 0xec)
            return wants_size ? size + *(u32 *)(code + 3) : at + 7;
        if ((code[code[0] == 0x41] & 0xf8) == 0x50) {
            size += 8;
            at += 1 + (code[0] == 0x41);
        } else if ((code[0] & 0xfa) == 0x48 && code[1] == 0x89 && code[2] >= 0xc0) {
            at += 3;
        } else {
            break;
        }
    }
    return 0;
}
const vm_frame_size = read_prologue(1);
const vm_body_at = read_prologue(0);

// A helper stub takes a few words more, and a trace's exit 256 bytes to save registers.
function leave_jit_code() {
    // Below those, an old return address could pass for execute_ex's.
    let is_exit = !$interrupted && (*(u64 *)$pc << 8 == 0x0100c4814800 ?? 0); // add $256, %rsp
    for (let extra = is_exit ? 256 : 0; extra <= 288; extra = extra == 64 ? 256 : extra + 8) {
        // execute_ex is always called through a pointer.
        if (is_own_return_address(*(u64 *)($sp + extra + vm_frame_size - 8) ?? 0))
            step_to_vm($sp + extra);
    }
}
