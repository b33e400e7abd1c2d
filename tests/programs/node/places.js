// places.js ADDON MILLISECONDS WARM_UP: spins in each kind of place, after printing its backtrace.
'use strict';
const vm = require('vm');
const { Worker, isMainThread } = require('worker_threads');
const report = require('./backtrace.js');
const [addon, milliseconds, warmUp] = process.argv.slice(2);
const native = require(addon);

function here() {
  native.reportAndBurn(report);
  return 1;
}

function inner() { return here() + 1; }
function middle() {
  return inner() +
    inner();
}

class Shape {
  constructor() { this.size = here(); }
  get area() { return here() + 1; }
  static make() { return new Shape().area; }
}

const table = { entry: {} };
table.entry.inferred = function () { return here() + 1; };

function größe() { return here() + 1; }
function 関数() { return größe() + 1; }
function 𝒳() { return 関数() + 1; }

function* numbers() { yield here(); }

function thrower() {
  here();
  throw 'thrown';
}

function recurse(depth) { return depth ? recurse(depth - 1) + 1 : here(); }

// Its scope keeps the names of so many variables in a table.
const names = Array.from({ length: 80 }, (_, i) => `v${i}`);
const crowded = vm.runInThisContext(
  `(function crowded(f) {\r\n let ${names};\r f(() => [${names}]);\u2028 return f() + 1; })`,
  { filename: ['made', 'up', 'from-several-pieces', process.pid > 0].reduce((a, b) => a + '/' + b),
    lineOffset: 100 });
const evaluated = (0, eval)('(function evaluated(f) {\n\nreturn f() + 1; })\n//# sourceURL=given.js');

const places = [
  function calls() { return middle() + 1; },
  function classes() { return Shape.make() + table.entry.inferred(); },
  function nonAscii() { return 𝒳() + 1; },
  function generator() { return numbers().next().value; },
  function builtin() { return JSON.parse('1', function revive() { return here() + 1; }); },
  function sorting() { return [2, 1].sort(function compare() { return here() + 1; }); },
  function callback() { return native.callBack(function calledBack() { return here() + 1; }); },
  function exception() {
    try {
      native.callBack(thrower);
    } catch {
      return here() + 1;
    }
  },
  function recursion() { return recurse(5) + 1; },
  function otherScripts() { return crowded(here) + evaluated(here); },
  // The code of its callers becomes invalid while they wait.
  function invalidated() { return changing() + 1; },
];

const settled = { value: 1 };
let next = 1;
function changing() { return settled.value + native.callBack(changeAndWait) + settled.value; }
function changeAndWait() {
  if (next !== 1)
    settled.value = 'other';
  return here();
}

function visit(place) {
  native.setMilliseconds(0);
  for (let i = 0; i < warmUp; i++)
    place();
  native.setMilliseconds(+milliseconds);
  next = place.name === 'invalidated' ? 2 : 1;
  place();
}

// A profiler needs a moment for an addon that has just been loaded, and to read the last names.
const pause = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300);
if (isMainThread) {
  pause();
  for (const place of places)
    visit(place);
  new Worker(__filename, { argv: process.argv.slice(2) });
} else {
  visit(function inWorker() { return inner() + 1; });
  pause();
}
