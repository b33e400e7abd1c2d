// Where execute_ex's frame is, under the JIT's code on arm64, which leaves the frame pointer alone.
include "arm64_code.inc";

// The prologue ends with the last store on the stack before any jump. Gives how far the frame pointer
// then is above sp, or else that end.
function read_prologue(wants_distance) {
    let distance = -1;
    let end = 0;
    for (let at = 0; at < 128; at += 4) {
        let i = *(u32 *)(vm_code + at);
        if (ends_run(i) || is_any_call(i))
            break;
        distance = (i & 0xffc003ff) == SET_FP ? (s64)bits(i, 10, 12) :
                   distance < 0 ? distance : distance - sp_change(i);
        end = is_pair_on_stack(i) || sp_change(i) || (i & 0xffc003ff) == SET_FP ? at + 4 : end;
        if (is_branch(i) && distance >= 0)
            break;
    }
    return wants_distance ? distance : distance < 0 ? 0 : end;
}
const vm_fp_distance = read_prologue(1);
const vm_body_at = read_prologue(0);

// The code of a regular expression may leave the VM's registers alone too, but is called from PCRE2.
const regex_code = find_function("php_pcre2_jit_match");
function is_vms_caller(u64 address) {
    return address - $bias < (u64)find_variable("zend_execute_ex") - $bias &&
           address - (u64)regex_code + (512 << 10) > 1 << 20;
}

// A trace's exit saves registers below the frame.
function leave_jit_code() {
    if ($fp - vm_fp_distance - $sp <= 1024 && is_vms_caller(unsigned_address(((u64 *)$fp)[1])))
        step_to_vm($fp - vm_fp_distance);
}
