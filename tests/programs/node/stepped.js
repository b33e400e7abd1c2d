// stepped.js ADDON TIER: makes calls of many shapes between two marks, for single_step.
'use strict';
const native = require(process.argv[2]);
const tier = process.argv[3];
const old = { held: null };
const shapes = [{ a: 1 }, { b: 1, a: 2 }, { c: 1, a: 3 }, { d: 1, a: 4 }, { e: 1, a: 5 }];

function leaf(x) { return x + 1; }
function tooMany() { return 1; }
function tooFew(a, b, c) { return leaf(a) + (b === c); }
function loads(i) { return shapes[i % 5].a + leaf(i); }
function stores(i) { old.held = { i }; return old.held.i; }
function texts(i) { return ('ab' + i).indexOf('b') + /b\d/.test('ab' + i); }
function each(x) { return leaf(x); }
function maps() { return [1, 2].map(each).length; }
function Made(x) { this.x = leaf(x); }
function* yields() { yield leaf(1); }
function calledBack() { return leaf(2); }
const bound = tooFew.bind(null, 1);

function all(i) {
  return tooMany(1, 2, 3) + tooFew(i) + loads(i) + stores(i) + texts(i) + maps() + new Made(i).x +
    yields().next().value + bound() + leaf.apply(null, shapes[i % 5].none) + leaf.call(null, i) +
    native.callBack(calledBack);
}

function main() {
  native.mark();
  all(3);
  native.mark();
}

const functions = [leaf, tooMany, tooFew, loads, stores, texts, each, maps, Made, yields, calledBack, all];
const natives = (name) => new Function('f', `%${name}(f)`);
gc();
if (tier.startsWith('Optimize'))
  functions.forEach(natives('PrepareFunctionForOptimization'));
for (let round = 0; round < 2; round++) {
  for (let i = 0; i < 20; i++)
    all(i);
  if (!round && tier !== 'interpreter')
    functions.forEach(natives(tier));
}
main();
