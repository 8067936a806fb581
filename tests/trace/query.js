// Usage: node query.js UI_DIRECTORY TRACE SQL
//
// Reads a trace with Perfetto's trace processor, and prints each text in the query's result on a
// line. The processor is the web worker of Perfetto's UI, so this stands in for a browser.
'use strict';
const fs = require('fs');
const path = require('path');
const vm = require('vm');

const [directory, trace, sql] = process.argv.slice(2);

// The numbers of fields and enumerators in trace_processor.proto.
const STREAM_MESSAGE = 1;
const RPC = {request: 2, traceData: 101, queryArguments: 103, appendResult: 201, queryResult: 203};
const METHOD = {append: 1, finalize: 2, query: 3};
const [QUERY_SQL, RESULT_ERROR, RESULT_BATCH, BATCH_TEXTS] = [1, 2, 3, 5];

const varint = (n) => (n < 128 ? [n] : [(n & 127) | 128, ...varint(n >>> 7)]);
const number = (field, value) => Buffer.from([...varint(field << 3), ...varint(value)]);
const nested = (field, bytes) =>
  Buffer.concat([Buffer.from([...varint((field << 3) | 2), ...varint(bytes.length)]), bytes]);

// The contents of each field that this row of field numbers leads to.
function* find(bytes, field, ...inner) {
  let at = 0;
  const read = () => (bytes[at] < 128 ? bytes[at++] : (bytes[at++] & 127) + 128 * read());
  while (at < bytes.length) {
    const [tag, value] = [read(), read()];
    if ((tag & 7) !== 2) continue;
    const contents = bytes.subarray(at, (at += value));
    if (tag >> 3 === field) yield* inner.length ? find(contents, ...inner) : [contents];
  }
}

globalThis.self = globalThis;
globalThis.WorkerGlobalScope = class {};
globalThis.location = {href: 'file:///'};
globalThis.XMLHttpRequest = class {
  open(_, name) {
    this.response = fs.readFileSync(path.join(directory, path.basename(name)));
  }
  send() {}
};
const engine = fs.readFileSync(path.join(directory, 'engine_bundle.js'), 'utf8');
vm.runInThisContext(`(process) => {${engine}\n}`)(undefined);

const replies = [];
const port = {postMessage: (bytes) => replies.push(Buffer.from(bytes))};
const call = (method, ...fields) => {
  const request = Buffer.concat([number(RPC.request, method), ...fields]);
  port.onmessage({data: nested(STREAM_MESSAGE, request)});
};

setTimeout(() => {
  self.onmessage({data: port});
  call(METHOD.append, nested(RPC.traceData, fs.readFileSync(trace)));
  call(METHOD.finalize);
  call(METHOD.query, nested(RPC.queryArguments, nested(QUERY_SQL, Buffer.from(sql))));
  const stream = Buffer.concat(replies);
  const reply = (...fields) => [...find(stream, STREAM_MESSAGE, ...fields)].join('');
  const error = reply(RPC.appendResult, RESULT_ERROR) + reply(RPC.queryResult, RESULT_ERROR);
  if (error) throw new Error(error);
  process.stdout.write(reply(RPC.queryResult, RESULT_BATCH, BATCH_TEXTS).replaceAll('\0', '\n'));
});
