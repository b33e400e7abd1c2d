'use strict';
const fs = require('fs');

Error.stackTraceLimit = Infinity;

// V8's own backtrace, from the root, as "name (file:line)". Builtins have no file.
module.exports = function report() {
  const holder = {}, usual = Error.prepareStackTrace;
  Error.prepareStackTrace = (error, sites) => sites;
  Error.captureStackTrace(holder, report);
  const frames = holder.stack
    .filter((site) => site.getScriptNameOrSourceURL() && !site.isAsync())
    .map((site) => `${site.getFunctionName() || '(anonymous)'} ` +
                   `(${site.getScriptNameOrSourceURL()}:${site.getLineNumber()})`);
  Error.prepareStackTrace = usual;
  fs.writeSync(1, frames.reverse().join('\t') + '\n');
};
