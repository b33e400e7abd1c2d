<?php
// spin() prints the frames that debug_backtrace() gives for its callers, then uses some CPU time.
// A line of output is NAME (FILE:LINE);... from the outermost frame. Internal functions have no file.
function spin()
{
    $calls = debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS);
    $frames = [];
    foreach ($calls as $level => $call) {
        $caller = $calls[$level + 1] ?? ['function' => '{main}'];
        $class = isset($caller['class']) ? strtok($caller['class'], "\0") . '::' : '';
        $place = isset($call['file']) ? " ({$call['file']}:{$call['line']})" : '';
        array_unshift($frames, $class . $caller['function'] . $place);
    }
    echo implode(';', $frames), "\n";
    for ($sum = $i = 0; $i < 5000000; $i++) {
        $sum += $i;
    }
    return 1;
}
