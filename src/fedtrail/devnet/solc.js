// Gives npm's solc the native compiler's interface: node solc.js PACKAGE --version|--standard-json
const fs = require("fs");
const path = require("path");
const solc = require(process.argv[2]);

const flag = process.argv.indexOf("--base-path");
const base = flag < 0 ? "." : process.argv[flag + 1];

function readImport(name) {
  try {
    return { contents: fs.readFileSync(path.resolve(base, name), "utf8") };
  } catch (error) {
    return { error: error.message };
  }
}

if (process.argv.includes("--version")) {
  console.log(`solc, the solidity compiler commandline interface\nVersion: ${solc.version()}`);
} else if (process.argv.includes("--standard-json")) {
  require("stream/consumers").text(process.stdin).then((input) => {
    process.stdout.write(solc.compile(input, { import: readImport }));
  });
} else {
  console.error("This solc takes only --version and --standard-json.");
  process.exitCode = 1;
}
