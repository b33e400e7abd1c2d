// busy.js ADDON: waits in each way for as long as it is left to run.
'use strict';
const native = require(process.argv[2]);
const cell = new Int32Array(new SharedArrayBuffer(4));

function sleeping() { Atomics.wait(cell, 0, 0, 20); }
function working() { native.reportAndBurn(() => {}); }
function turn() {
  native.callBack(working);
  sleeping();
}

native.setMilliseconds(20);
turn();
console.log('ready');
for (;;)
  turn();
