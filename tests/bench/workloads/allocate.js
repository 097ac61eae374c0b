// allocate.js SIZE LIMIT: a tight allocation loop. LIMIT is a number of rounds, or seconds with an "s".
// Prints the rounds done.
const [size, limit] = process.argv.slice(2);
const recent = [];

function allocate() {
  for (let i = 0; i < 100000; i++) recent[i & 7] = new Array(20 * size);
}

let rounds = 0;
for (; limit.endsWith("s") ? process.uptime() < parseFloat(limit) : rounds < limit; rounds++) allocate();
console.log(rounds);
