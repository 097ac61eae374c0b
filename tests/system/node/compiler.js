// Has TypeScript check and emit a large program, over and over, for the seconds of CPU time given.
const ts = require('typescript');
const burn = require('./burn.js');
const files = [require.resolve('typescript/lib/typescript.d.ts'), require.resolve('acorn')];
const options = { allowJs: true, checkJs: true, outDir: '/nowhere', types: [], target: ts.ScriptTarget.ES2020 };
burn(Number(process.argv[2]) * 1000, function compile() {
  const program = ts.createProgram(files, options);
  ts.getPreEmitDiagnostics(program);
  program.emit(undefined, () => {});
});
