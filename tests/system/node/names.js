// One function of each kind that has its own way of getting a name. The test finds their lines by the tags.
const vm = require('vm');
const burn = require('./burn.js');
function spin() { let x = 0; for (let i = 0; i < 1e5; i++) x = (x * 3 + i) & 0xffff; return x; }

function declared() { return spin(); } // declared
const arrow = () => spin(); // arrow
class Shop {
  constructor(busy) { if (busy) spin(); } // Shop
  method() { return spin(); } // method
  get size() { return spin(); } // get size
  set size(value) { spin(); } // set size
  static create() { return spin(); } // create
  #secret() { return spin(); } // #secret
  tell() { return this.#secret(); }
}
class Fields { field = spin(); } // <instance_members_initializer>
function Old() {}
Old.prototype.inferred = function () { return spin(); }; // Old.inferred
const odd = {
  'a;b'() { return spin(); }, // a:b
  café() { return spin(); }, // café
  日本語𠮷() { return spin(); }, // 日本語𠮷
};
function* generator() { yield spin(); } // generator
async function asynchronous() { return spin(); } // asynchronous
const nameless = Array.of(function () { return spin(); }); // (anonymous)

// Enough captured variables for V8 to keep their names in a table.
const many = Array.from({ length: 80 }, (_, i) => `v${i}`);
const crowded = eval(`(function crowded() { let ${many}; spin(); return () => [${many}]; })`);
const tagged = eval('(function tagged() { return spin(); })\n//# sourceURL=tagged-by-comment.js');
const made = new Function('spin', 'return function made() { return spin(); }')(spin);

// Scripts whose name and source are each kind of string. The function is on line 3 of each.
const padding = ' '.repeat(40);
const source = (name, end) => `//${padding}${end}${end}(spin) => function ${name}() { return spin(); }`;
const thin = ['thin', 'file-name.js'].join('-' + padding.length);
({ 'thin-40file-name.js': 1 })[thin];
const scripts = [
  [source('fromCons', '\n'), 'a-long-first-half-' + String(padding.length) + '-and-a-second.js'],
  [('xx' + source('fromSlice', '\r\n')).slice(2), 'cut off: the-sliced-file-name.js'.slice(9)],
  [source('fromThin', '\r'), thin],
  [source('fromWide', '\u2028'), 'ширина.js'],
  [Buffer.from(source('fromExternal', '\n') + ' '.repeat(2 << 20)).toString('latin1'), 'external.js'],
].map(([text, filename]) => vm.runInThisContext(text, { filename })(spin));
const shifted = vm.runInThisContext(source('shifted', '\n'), { filename: 'shifted.js', lineOffset: 100 })(spin);

import('./a module.mjs').then(({ fromModule }) => {
  const shop = new Shop(false);
  burn(1000, () => {
    declared(), arrow(), new Shop(true), shop.method(), shop.size, shop.size = 1, Shop.create(), shop.tell();
    new Fields(), new Old().inferred(), odd['a;b'](), odd.café(), odd.日本語𠮷();
    generator().next(), asynchronous(), nameless[0](), crowded(), tagged(), made(), shifted(), fromModule(spin);
    for (const script of scripts) script();
  });
});
