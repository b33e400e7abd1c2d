// A compiler may put nearly all of the interpreter's loop into a cold part, which in a stripped file
// has no symbol. The small function that is left jumps there.
function find_cold_part() {
    code = find_function("_PyEval_EvalFrameDefault");
    for (i = 0; i + 6 <= symbol_size("_PyEval_EvalFrameDefault"); i++) {
        at = code[i] == 0xe9 ? i + 1 : code[i] == 0x0f && code[i + 1] >> 4 == 8 ? i + 2 : 0;
        distance = at ? at + 4 + *(s32 *)(code + at) : 0;
        if (distance < -(64 << 10) && distance > -(16 << 20))
            return code + distance;
    }
    return (u8 *)0;
}

const in_cold_part = find_cold_part();
when in_cold_part && function_end(in_cold_part) - function_start(in_cold_part) > 32 << 10 {
    name_code("cold_interpreter", function_start(in_cold_part), function_end(in_cold_part));
}
