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
    // Under ptrace it goes on until it has been stopped often enough, or that seems hopeless.
    $stops = (int)getenv('STOPS_PER_SPIN');
    $enough = $stops ? getrusage()['ru_nvcsw'] + $stops : 0;
    $rounds = 0;
    do {
        for ($sum = $i = 0; $i < 5000000; $i++) {
            $sum += $i;
        }
    } while ($stops && getrusage()['ru_nvcsw'] < $enough && ++$rounds < 100);
    return 1;
}
