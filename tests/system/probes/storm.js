// storm.js gc|deopt: thousands of events a second. A line of input starts it; the next stops it, and has it
// print their count.
const { PerformanceObserver } = require("perf_hooks");
const { setImmediate } = require("timers/promises");

let count = 0;
let sink;

function allocate() {
  for (let i = 0; i < 100000; i++) sink = new Array(40);
}

// Needs --allow-natives-syntax: left alone, V8 takes too long to optimise a function again.
function makeDeopter() {
  const optimise = new Function("f", "%PrepareFunctionForOptimization(f); %OptimizeFunctionOnNextCall(f);");
  const victim = new Function("const wasOptimised = !%IsBeingInterpreted(); %DeoptimizeNow(); return wasOptimised;");
  const hidden = new Proxy(victim, {});
  return () => {
    for (let i = 0; i < 20; i++) {
      optimise(victim);
      count += hidden();
    }
  };
}

const step = process.argv[2] === "gc" ? allocate : makeDeopter();
if (process.argv[2] === "gc") {
  new PerformanceObserver((list) => (count += list.getEntries().length)).observe({ type: "gc" });
}
let running = false;
process.stdin.on("end", () => process.exit(0));
process.stdin.on("data", async () => {
  if (!(running = !running)) return;
  while (running) {
    step();
    await setImmediate();
  }
  console.log(count, typeof sink);
});
while (process.cpuUsage().user < 150000);
console.log("ready");
