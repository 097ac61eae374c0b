// Runs long enough to be sampled, does `work` once it is told to, and says so. Before and after, it is
// blocked, and not even a collection runs: the test decides what is watched.
const fs = require("fs");

function sayAndWait(word) {
  fs.writeSync(1, `${word}\n`);
  if (!fs.readSync(0, Buffer.alloc(1))) process.exit(0);
}

module.exports = async (work) => {
  while (process.cpuUsage().user < 150000);
  sayAndWait("ready");
  await work();
  for (;;) sayAndWait("done");
};
