// Minor and major collections, at well under 300 a second. Needs --expose-gc.
const { setTimeout: sleep } = require("timers/promises");

let kept = [];
function fill(round) {
  const batch = new Array(20000);
  for (let i = 0; i < batch.length; i++) batch[i] = [i, round].concat(i);
  kept.push(batch);
  if (kept.length > 8) kept.shift();
}

require("./turns")(async () => {
  for (let round = 0; round < 60; round++) {
    fill(round);
    if (round % 25 === 24) globalThis.gc();
    await sleep(5);
  }
});
