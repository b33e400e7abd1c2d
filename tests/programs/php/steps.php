<?php
// Calls and returns of every kind, between two signals that tell a tracer where to single-step.
// The test knows that each function is on one line, and which.
function leaf($value) { return $value; }
function maps() { return array_map('mapped', [1, 2]); }
function mapped($value) { $guard = new Guard; return leaf($value); }
class Guard { function __destruct() { leaf(1); } }
function inner() { yield leaf(1); }
function outer() { yield from inner(); }
function iterates() { foreach (outer() as $value) leaf($value); }
function throws($error) { throw $error; }
function catches($error) { try { throws($error); } catch (Exception $e) { leaf(1); } }
function evaluates() { eval('leaf(1);'); }

$error = new Exception;
foreach ([0, 23] as $signal) { // the first round binds symbols and fills caches; 23 is SIGURG
    posix_kill(getmypid(), $signal);
    maps(); iterates(); catches($error); evaluates();
    posix_kill(getmypid(), $signal);
}
