// churn.js SECONDS: makes, runs and drops functions of one shape, and collects garbage in them.
// Those of round n run under n % 7 + 1 frames of descend(), so a stale name would show.
'use strict';
const vm = require('vm');

function descend(depth, outer) { return depth ? descend(depth - 1, outer) + 1 : outer(gc); }

function make(n) {
  return vm.runInThisContext(`(() => {
    function inner_${n}(i) { let sum = 0; for (let j = 0; j < 300; j++) sum += i ^ j; return sum; }
    function middle_${n}(i, collect) { return inner_${n}(i) + (i % 8000 == 7999 && collect()); }
    return function outer_${n}(collect) {
      let sum = 0;
      for (let i = 0; i < 20000; i++) sum += middle_${n}(i, collect);
      return sum;
    };
  })()`, { filename: `round_${n}.js` });
}

const kept = [];
for (let n = 0; process.cpuUsage().user < process.argv[2] * 1e6; n++) {
  kept[n % 4] = [n, make(n)];
  // An earlier one runs again too, after its bytecode may have been flushed.
  for (const [round, outer] of [kept[n % 4], kept[(n + 1) % 4] || kept[0]])
    descend(round % 7, outer);
}
