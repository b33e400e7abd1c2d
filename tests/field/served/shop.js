// shop.js PORT: a server that spends its time in JSON, hashes and compression.
const crypto = require("crypto"), http = require("http"), util = require("util");
const gzip = util.promisify(require("zlib").gzip);

function catalogue() {
  return Array.from({length: 100}, (_, id) =>
    ({id, tag: crypto.createHash("sha256").update(`${id}`).digest("hex").replace(/\d+/g, "-")}));
}

http.createServer(async function serve(request, response) {
  response.end(await gzip(JSON.stringify(catalogue())));
}).listen(process.argv[2], "127.0.0.1");
