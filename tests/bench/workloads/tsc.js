// tsc.js SIZE LIMIT: the TypeScript compiler checks and emits a large file, again and again.
// LIMIT is a number of rounds, or seconds with an "s". Prints the rounds done.
const fs = require("fs");
const ts = require("typescript");

const [size, limit] = process.argv.slice(2);
const LINES_PER_SIZE = 15000;
// The compiler's own source, cut between two of its functions.
const lines = fs.readFileSync(require.resolve("typescript/lib/_tsc.js"), "utf8").split("\n");
const end = lines.indexOf("}", Math.min(size * LINES_PER_SIZE, lines.length - 100));
const text = lines.slice(0, end + 1).join("\n");

function compile() {
  const options = { allowJs: true, checkJs: true, target: "es2020", outDir: "out", types: [] };
  const { options: parsed } = ts.convertCompilerOptionsFromJson(options, ".");
  const host = ts.createCompilerHost(parsed);
  const { readFile } = host;
  host.readFile = (name) => (name.endsWith("large.js") ? text : readFile(name));
  host.writeFile = () => {};
  const program = ts.createProgram(["large.js"], parsed, host);
  return ts.getPreEmitDiagnostics(program).length + program.emit().diagnostics.length;
}

let rounds = 0;
for (; limit.endsWith("s") ? process.uptime() < parseFloat(limit) : rounds < limit; rounds++) compile();
console.log(rounds);
