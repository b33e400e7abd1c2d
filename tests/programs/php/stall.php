<?php
// stall.c's meter under DEPTH distinct functions: stall.php SECONDS DEPTH ./libstall.so
[, $seconds, $depth, $library] = $argv;
$code = "";
for ($level = 1; $level <= $depth; $level++) {
    $call = $level < $depth ? "level_" . ($level + 1) . '($meter, $ms)' : '$meter->stall_meter($ms)';
    $code .= "function level_$level(\$meter, \$ms) {\n    $call;\n}\n";
}
eval($code);
level_1(FFI::cdef("void stall_meter(long);", $library), (int)($seconds * 1000));
