// Runs Ganache: node ganache.js CORE HOST PORT OPTIONS. Its own command line refuses port 0.
const [core, host, port, options] = process.argv.slice(2);

function fail(error) {
  console.error(`Error: ${error.message}`);
  process.exit(1);
}

process.on("uncaughtException", fail);
const server = require(core).server(JSON.parse(options));
server.listen(Number(port), host).then(() => {
  for (const signal of ["SIGINT", "SIGTERM"]) {
    process.once(signal, () => server.close().then(() => process.exit(0)));
  }
  console.log(`Ganache is ready on port ${server.address().port}`);
}, fail);
