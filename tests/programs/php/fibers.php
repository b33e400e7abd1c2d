<?php
require __DIR__ . '/spin.php';

function compare($a, $b) { return spin(); }
function nested() { $list = [1, 2]; usort($list, 'compare'); }
function task()
{
    spin();
    Fiber::suspend();
    spin();
    (new Fiber('nested'))->start();
}
function starts($fiber) { $fiber->start(); }
function resumes($fiber) { $fiber->resume(); }

array_map('starts', [$fiber = new Fiber('task')]);
spin();
resumes($fiber);
