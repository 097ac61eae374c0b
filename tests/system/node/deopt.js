// `middle` is inlined into `outer`, whose code is thrown away while `slow` runs above them.
const burn = require('./burn.js');
function slow(now) {
  if (!now) return 0;
  %DeoptimizeFunction(outer);
  burn(300, function afterDeopt() { for (let i = 0; i < 1e6; i++); });
  return 1;
}
function middle(now) {
  return slow(now) + 1; // calls slow
}
function outer(now) {
  return middle(now) + 1; // calls middle
}
%NeverOptimizeFunction(slow);
%PrepareFunctionForOptimization(middle);
%PrepareFunctionForOptimization(outer);
outer(false), outer(false);
if (process.argv[2] === 'maglev') eval('%OptimizeMaglevOnNextCall(outer)');
else %OptimizeFunctionOnNextCall(outer);
outer(false);
outer(true);

// Called once, so only on-stack replacement can optimise it.
(function once() {
  let x = 0;
  for (let i = 0; i < 3e8; i++) x = (x * 3 + i) & 0xffff;
  return x;
})();
