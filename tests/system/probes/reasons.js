// reasons.js [CALLS PROFCTL]: with these, it starts as soon as it is probed.
// Each function is made hot on one kind of value, and then given another.
function addOne(x) {
  return x + 1;
}
function readX(point) {
  return point.x;
}
function square(x) {
  return x * x;
}
function element(array, index) {
  return array[index];
}
function divide(a, b) {
  return a / b;
}
function scale(x) {
  return x * 1.5;
}
function rarely(flag, point) {
  if (flag) {
    return point.z;
  }
  return 0;
}
function negate(a, b) {
  return a * b;
}
function inner(x) {
  const doubled = x + x;
  return doubled;
}
function outer(x) {
  return inner(x) + 1;
}
const shared = { limit: 1 };
function change(really) {
  if (really) Object.defineProperty(shared, "limit", { get: () => 2 });
}
function waiter(call, really) {
  Reflect.apply(call[0], null, [really]);
  return shared.limit;
}

const calls = Number(process.argv[2] || 100000);

// On a busy machine the daemon needs a turn on the CPU before V8 drops the code that it has left.
const rest = Atomics.wait.bind(Atomics, new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);

// The proxy keeps the driver from inlining what it calls.
function provoke(target, usual, ...surprises) {
  const call = new Proxy(target, {});
  for (const surprise of surprises) {
    for (let i = 0; i < calls; i++) call(...usual);
    call(...surprise);
    rest();
  }
}

// The same place, in code that is made anew each time.
function loop() {
  for (let round = 0; round < 7; round++) {
    const source = `(function again(x) {\n  return x - 1;\n}) // ${round}`;
    provoke(require("vm").runInThisContext(source, "again.js"), [1], ["text"]);
  }
}

function work() {
  provoke(addOne, [1], [0.5], ["text"]);
  provoke(readX, [{ x: 1 }], [{ y: 1, x: 2 }], [{ z: 1, x: 2 }], [7]);
  provoke(square, [3], [1 << 20]);
  provoke(element, [[1, 2, 3], 1], [[1, 2, 3], 9]);
  provoke(divide, [6, 3], [7, 2]);
  provoke(scale, [0.5], [{}]);
  provoke(rarely, [false, { z: 1 }], [true, { z: 1 }]);
  provoke(negate, [2, 3], [0, -1]);
  provoke(outer, [1], ["text"]);
  const hidden = [new Proxy(change, {})];
  provoke(waiter, [hidden, false], [hidden, true]);
  loop();
}

if (process.argv[2]) {
  // The kernel takes a moment to put the probes in.
  while (process.cpuUsage().user < 100000);
  const ps = () => require("child_process").execFileSync(process.argv[3], ["ps", "--json", "--pid", process.pid]);
  while (JSON.parse(ps()).processes[0]?.probes !== "on") rest();
  work();
  setTimeout(() => {}, 1000);
} else {
  require("./turns")(work);
}
