// stall_distinct.js SECONDS DEPTH ADDON WARM_UP: runs stall.c's meter under distinct functions.
'use strict';
const [seconds, depth, addon, warmUp] = process.argv.slice(2);
const { meter } = require(addon);

let source = '';
for (let level = 1; level <= depth; level++) {
  const next = level < depth ? `level_${level + 1}` : 'meter';
  source += `function level_${level}(ms) { return ${next}(ms) + 1; }\n`;
}
const first = new Function('meter', `${source}return level_1;`)(meter);
for (let i = 0; i < warmUp; i++)
  first(0);
first(seconds * 1000);
