// Two allocation sites: what one makes is kept, and of the other's only enough for V8 to weigh it.
const kept = [];
const recent = new Array(2000).fill(null);

function longLived(i) {
  return { index: i, a: 1 };
}
function shortLived(i) {
  return { value: i, b: 2, c: 3 };
}

require("./turns")(() => {
  for (let i = 0; i < 400000; i++) {
    kept.push(longLived(i));
    const brief = shortLived(i);
    if (i % 10 === 0) recent[(i / 10) % recent.length] = brief;
  }
});
