// Stacks that leave JavaScript and come back. The argument is the compiled addon.
const fs = require('fs');
const { Worker, isMainThread } = require('worker_threads');
const burn = require('./burn.js');
function spin() { let x = 0; for (let i = 0; i < 1e5; i++) x = (x * 3 + i) & 0xffff; return x; }

// (import "m" "f" (func)) (func (export "run") (param i32) loop, counting the parameter down, end; call 0)
const wasmBytes = Uint8Array.of(
  0, 97, 115, 109, 1, 0, 0, 0, 1, 8, 2, 96, 0, 0, 96, 1, 127, 0, 2, 7, 1, 1, 109, 1, 102, 0, 0, 3, 2, 1, 1,
  7, 7, 1, 3, 114, 117, 110, 0, 1, 10, 18, 1, 16, 0, 3, 64, 32, 0, 65, 1, 107, 34, 0, 13, 0, 11, 16, 0, 11);

function main() {
  const sort = require(process.argv[2]);
  const text = 'ab'.repeat(20000);
  const zero = fs.openSync('/dev/zero');
  const buffer = Buffer.alloc(1 << 20);
  const imports = { m: { f: function calledFromWasm() { spin(); } } };
  const wasm = new WebAssembly.Instance(new WebAssembly.Module(wasmBytes), imports).exports;
  const kept = Array.from({ length: 1e5 }, (_, i) => ({ i }));

  burn(150, function viaBuiltin() { [3, 1, 2].sort(function comparator(a, b) { spin(); return a - b; }); });
  burn(150, function viaRegExp() { /(?:a|b)[ab]{30}c/.test(text); });
  burn(150, function viaRuntime() { JSON.stringify({ toJSON: function toJSON() { return spin(); } }); });
  burn(150, function viaAddon() { sort(function calledFromAddon() { spin(); }); });
  burn(150, function viaKernel() { fs.readSync(zero, buffer); });
  burn(250, function viaWasm() { wasm.run(300000); });
  burn(600, function viaCollector() { gc(); return kept; }); // helper threads take most of this

  // The second worker is likely to get the first one's heap, with the same script ids.
  const work = (name) => new Worker(`
    function ${name}() { let x = 0; for (let i = 0; i < 1e5; i++) x = (x * 3 + i) & 0xffff; return x; }
    require(${JSON.stringify(require.resolve('./burn.js'))})(200, ${name});`, { eval: true });
  work('inFirstWorker').on('exit', () => work('inSecondWorker'));
}
if (isMainThread) main();
