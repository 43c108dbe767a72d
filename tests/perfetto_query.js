// SPDX-License-Identifier: MIT
// perfetto_query.js UI_FOLDER TRACE SQL: prints the one value that Perfetto's trace processor
// answers. The processor is the web worker of a built Perfetto UI, run here without a browser.
import fs from "node:fs";
import path from "node:path";
import vm from "node:vm";

const [folder, trace, sql] = process.argv.slice(2);

// From Perfetto's trace_processor.proto.
const METHOD = { append: 1, finalize: 2, query: 3 };
const FIELD = { message: 1, sequence: 1, method: 2, traceData: 101, query: 103, sql: 1 };

function varint(value) {
  return value < 128 ? [value] : [(value & 127) | 128, ...varint(value >>> 7)];
}

function numberField(field, value) {
  return Buffer.from([...varint(field << 3), ...varint(value)]);
}

function bytesField(field, ...parts) {
  const body = Buffer.concat(parts);
  return Buffer.concat([Buffer.from([...varint((field << 3) | 2), ...varint(body.length)]), body]);
}

class LocalFileRequest {
  open(_method, name) {
    this.response = fs.readFileSync(path.join(folder, name));
  }

  send() {}
}

const worker = { location: { href: "" } };
vm.runInThisContext(`(self, importScripts, XMLHttpRequest, process) => {
  ${fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8")}
}`)(worker, () => {}, LocalFileRequest);

// The worker sets up its request buffer in a promise.
await new Promise(setImmediate);

const replies = [];
const port = { postMessage: (bytes) => replies.push(Buffer.from(bytes)) };
worker.onmessage({ data: port });

// Marked and in hexadecimal, the answer can be found in the reply without decoding it.
const marked = Buffer.from(`select char(60) || hex((${sql})) || char(62)`);
[[METHOD.append, bytesField(FIELD.traceData, fs.readFileSync(trace))],
  [METHOD.finalize],
  [METHOD.query, bytesField(FIELD.query, bytesField(FIELD.sql, marked))],
].forEach(([method, ...argument], sequence) => port.onmessage({
  data: bytesField(FIELD.message, numberField(FIELD.sequence, sequence),
    numberField(FIELD.method, method), ...argument),
}));

const reply = Buffer.concat(replies).toString("latin1");
const answer = /<([0-9A-F]+)>\0/.exec(reply);
if (!answer) throw new Error(`Perfetto gave no answer: ${reply}`);
process.stdout.write(Buffer.from(answer[1], "hex"));
