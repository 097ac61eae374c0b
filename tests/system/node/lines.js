// Nearly all the time of `target` goes to one line.
const burn = require('./burn.js');
function target(x) {
  x = (x + 1) & 0xff;
  for (let i = 0; i < 50000; i++) x = (x * 31 + i) & 0xffff; // hot
  x = (x + 2) & 0xff;
  return x;
}
burn(700, () => {
  for (let i = 0; i < 20; i++) target(i);
});
