// Runs Ganache: node ganache.js CORE HOST PORT sync|nosync OPTIONS
// Its own command line refuses port 0, serves any web page, and never syncs its database.
// The hooks below rely on the internals of 7.9, its last release.
const http = require("http");
const [core, host, port, durability, options] = process.argv.slice(2);
const load = require("module").createRequire(core);

function fail(error) {
  console.error(`Error: ${error.message}`);
  process.exit(1);
}

// Any caller can rewrite storage, and a web page can call loopback. Browsers always send Origin.
process.env.UWS_USE_FALLBACK = "true"; // Node's HTTP server, on every version of Node.
const emit = http.Server.prototype.emit;
http.Server.prototype.emit = function (event, request, ...rest) {
  if (event === "listening") this.keepAliveTimeout = 0; // Closing would race with a client's call.
  if ((event === "request" || event === "upgrade") && "origin" in request.headers) {
    request.socket.end("HTTP/1.1 403 Forbidden\r\nConnection: close\r\nContent-Length: 0\r\n\r\n");
    return true;
  }
  return emit.call(this, event, request, ...rest);
};

// A block is one batch, written after its state and before its transaction is acknowledged.
let written = Promise.resolve();
const batch = load("leveldown/chained-batch").prototype;
const write = batch._write;
batch._write = function (settings, done) {
  written = new Promise((resolve) => {
    write.call(this, { ...settings, sync: durability === "sync" }, (error) => {
      if (error) fail(error); // A full disk: the block exists in memory only.
      done();
      resolve();
    });
  });
};

process.on("uncaughtException", fail);
const server = load(core).server(JSON.parse(options));

// Ganache shows a block as the latest before it is written. A reader would find no logs in it,
// and after a crash would take its absence for a rewritten chain. So replies wait for the write.
const execute = server.provider._requestRaw.bind(server.provider);
async function executeAndWrite(request) {
  const reply = await execute(request);
  if (request.method === "eth_subscribe") return reply;
  return { value: Promise.resolve(reply.value).finally(() => written) };
}

// Its miner can strand a transaction that arrives while it is busy, and its gas estimator never
// answers if the state changes under it. So these take turns.
// A transaction with too high a nonce gets no reply until the gap is filled: hence the limit.
const TURN_MS = 10_000;
let turn = Promise.resolve();
server.provider._requestRaw = (request) => {
  if (!/^(eth_send|eth_estimateGas|evm_)/.test(request.method)) return executeAndWrite(request);
  const reply = turn.then(() => executeAndWrite(request));
  turn = turn.then(
    () =>
      new Promise((next) => {
        const limit = setTimeout(next, TURN_MS);
        const done = () => next(clearTimeout(limit));
        reply.then(({ value }) => value).then(done, done);
      }),
  );
  return reply;
};

server.listen(Number(port), host).then(() => {
  // All that was acknowledged is written, and a clean close would wait for idle clients.
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(0));
  console.log(`Ganache is ready on port ${server.address().port}`);
}, fail);
