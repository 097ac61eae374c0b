// One pass through each kind of call and return, between two SIGUSR2s, for single-stepping.
function callee(a, b) { return a + b; }
function noArguments() { return 1; }
function rest(...all) { return all.length; }
class Point {
  constructor(x) { this.x = x; }
  get doubled() { return this.x * 2; }
  moved(by) { return this.x + by; }
}
const bound = callee.bind(null, 1);
const pair = [1, 2];

function calls(x) {
  x += callee(x, 1) + noArguments();
  x += callee(x, 1, 2, 3) + (callee(x) | 0);
  x += rest(1, 2, 3) + callee(...pair);
  x += callee.call(null, 1, 2) + callee.apply(null, pair) + bound(2);
  const point = new Point(x & 0xff);
  x += point.doubled + point.moved(1);
  pair.forEach(noArguments);
  return x & 0xffff;
}

const signal = process._kill.bind(process, process.pid, 12);
function main(start) {
  if (start) signal();
  calls(1);
  if (start) signal();
}
for (let i = 0; i < process.argv[2]; i++) main(false);
main(true);
