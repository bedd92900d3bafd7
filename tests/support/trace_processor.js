// Runs the engine of Perfetto's UI, which expects to be a web worker, on one stream of requests.
// Usage: node trace_processor.js UI_FOLDER < REQUESTS > REPLIES
const fs = require("fs");
const path = require("path");
const v8 = require("v8");
const vm = require("vm");

// Optimizing the module would take longer than the test does.
v8.setFlagsFromString("--no-wasm-tier-up");
v8.setFlagsFromString("--no-wasm-dynamic-tiering");

const read = (name) => fs.readFileSync(path.join(process.argv[2], path.basename(name)));
const worker = {
  console: { log: console.error, warn: console.error, error: console.error },
  location: { href: "file:///" },
  WorkerGlobalScope: class {},
  XMLHttpRequest: class {
    open(_, name) { this.response = read(name); }
    send() {}
  },
  crypto, performance, setTimeout, clearTimeout, TextDecoder, TextEncoder, Uint8Array, URL,
};
worker.self = worker;
vm.runInNewContext(read("engine_bundle.js").toString(), worker);

setTimeout(() => {
  const port = { postMessage: (reply) => process.stdout.write(reply) };
  worker.onmessage({ data: port });
  port.onmessage({ data: new Uint8Array(fs.readFileSync(0)) });
});
