// Makes functions of one shape, runs each briefly, and drops it, among compacting collections. Each chain
// shares one number, and its script is named for it, so that a name from another time shows.
const vm = require('vm');
const burn = require('./burn.js');
let serial = 100000;

function driver(step) {
  let x = 0;
  for (let i = 0; i < 3e5; i++) x = step(x);
  return x;
}

console.log('running');
burn(Number(process.argv[2]) * 1000, function round() {
  const n = serial++;
  const outer = vm.runInThisContext(`(driver) => {
    const make = (k) => function inner${n}(x) { return (x * 3 + k) & 0xffff; };
    return function outer${n}() {
      let kept;
      for (let i = 0; i < 2e4; i++) kept = make(i);
      return driver(kept);
    };
  }`, { filename: `script${n}.js` })(driver);
  outer();
  if (n % 4 === 0) gc();
});
