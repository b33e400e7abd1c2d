// generated.js SECONDS: runs code that V8 generates and that is no JavaScript function's.
'use strict';
// (import "a" "f" (func)) (func (export "g") (loop, 100000 times) (call f))
const bytes = Buffer.from(
  '0061736d010000000104016000000207010161016600000302010007050101670001' +
  '0a19011701017f0340200041016a220041a08d06480d000b10000b', 'hex');
function calledBack() { return /^(a|aa)+$/.test('a'.repeat(18) + 'b'); }
const { g } = new WebAssembly.Instance(new WebAssembly.Module(bytes), { a: { f: calledBack } }).exports;

function main() {
  while (process.cpuUsage().user < process.argv[2] * 1e6)
    g();
}
main();
