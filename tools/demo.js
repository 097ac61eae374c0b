// What `./dev demo` profiles: a shop that prices and prints orders, with one slow lookup to find.
'use strict';

/** @typedef {{sku: string, cents: number}} Product */
/** @typedef {{sku: string, quantity: number}} Line */

const RUN_MILLISECONDS = 3000;

/** @type {Product[]} */
const catalogue = Array.from({length: 2000}, (_, i) => ({sku: `SKU-${i}`, cents: 100 + (i * 37) % 9000}));

/** @param {string} sku @returns {number} */
function findPrice(sku) {
    for (const product of catalogue) {
        if (product.sku === sku) return product.cents;
    }
    return 0;
}

/** @param {Line[]} lines @returns {number} */
function priceOrder(lines) {
    return lines.reduce((total, line) => total + line.quantity * findPrice(line.sku), 0);
}

/** @param {Line[]} lines @param {number} cents @returns {string} */
function renderReceipt(lines, cents) {
    const rows = lines.map((line) => `${line.sku.padEnd(12)} x ${line.quantity}`);
    return `${rows.sort().join('\n')}\nTotal: ${(cents / 100).toFixed(2)}`;
}

/** @param {string} body @returns {string} */
function handleOrder(body) {
    const lines = JSON.parse(body);
    return renderReceipt(lines, priceOrder(lines));
}

const order = JSON.stringify(Array.from({length: 40}, (_, i) => ({sku: `SKU-${i * 7}`, quantity: 1 + i % 3})));
for (const end = Date.now() + RUN_MILLISECONDS; Date.now() < end;) handleOrder(order);
