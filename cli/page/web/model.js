// The stacks, and what they weigh within a period. Every function here is linear in the profile.
import { CATEGORIES, data, within } from "./data.js";

/** @typedef {import("./data.js").Period} Period */
/** @typedef {{weight: number, count: number}} Amount */

const { parent: parentOf, func: funcOf } = data.stacks;

/** How the stacks hang together. */
export class Shape {
    /** @param {ArrayLike<number>} parent of each stack */
    constructor(parent) {
        this.parent = parent;
        /** The callees of each stack, as linked lists that end in 0. */
        this.firstChild = new Int32Array(parent.length);
        this.nextSibling = new Int32Array(parent.length);
        for (let stack = parent.length - 1; stack > 0; stack--) {
            this.nextSibling[stack] = this.firstChild[parent[stack]];
            this.firstChild[parent[stack]] = stack;
        }
        /** 1 for a stack whose function is not among its own callers: summing those counts recursion once. */
        this.outermost = new Uint8Array(parent.length);
        const open = new Int32Array(data.functions.length);
        for (let stack = this.firstChild[0]; stack;) {
            this.outermost[stack] = open[funcOf[stack]]++ ? 0 : 1;
            let next = this.firstChild[stack];
            for (; !next && stack; stack = parent[stack]) {
                open[funcOf[stack]]--;
                next = this.nextSibling[stack];
            }
            stack = next;
        }
    }
}

/** The shape without the native frames that lead up to each stack's first script frame; null if there are none. */
function shapeFromScript() {
    const parents = Int32Array.from(parentOf);
    /** What a script frame would hang from, if it were called from this stack. */
    const hook = Int32Array.from(parentOf.keys());
    const inScript = new Uint8Array(parentOf.length);
    for (let stack = 1; stack < parentOf.length; stack++) {
        const { category } = data.functions[funcOf[stack]];
        inScript[stack] = inScript[parentOf[stack]] || Number(category === "script");
        if (category === "script")
            parents[stack] = hook[parentOf[stack]];
        else if (category === "native" && !inScript[stack])
            hook[stack] = hook[parentOf[stack]];
    }
    return parents.some((parent, stack) => parent !== parentOf[stack]) ? new Shape(parents) : null;
}

export const WHOLE = new Shape(parentOf);
export const FROM_SCRIPT = shapeFromScript();

/** Where each stack's self time goes, as an index of CATEGORIES. What the collector calls is GC too. */
export const categoryOf = new Uint8Array(parentOf.length).fill(CATEGORIES.indexOf("other"));
for (let stack = 1; stack < parentOf.length; stack++) {
    const own = data.functions[funcOf[stack]].category;
    const inherits = own === "process" || (own === "native" && CATEGORIES[categoryOf[parentOf[stack]]] === "gc");
    categoryOf[stack] = inherits ? categoryOf[parentOf[stack]] : CATEGORIES.indexOf(own);
}

/** An amount for each stack, or for each function. */
export class Amounts {
    /** @param {number} length */
    constructor(length) {
        this.weight = new Float64Array(length);
        this.count = new Float64Array(length);
    }

    /** @param {number} index @param {{weight: ArrayLike<number>, count: ArrayLike<number>}} from @param {number} row */
    add(index, from, row) {
        this.weight[index] += from.weight[row];
        this.count[index] += from.count[row];
    }

    /** @param {number[]} indexes @returns {Amount} */
    sum(indexes) {
        let [weight, count] = [0, 0];
        for (const index of indexes) {
            weight += this.weight[index];
            count += this.count[index];
        }
        return { weight, count };
    }
}

/** One side of the profile, within a period. */
export class Tally {
    /** @param {import("./data.js").Side} side @param {Shape} shape @param {Period | null} period */
    constructor({ samples }, shape, period) {
        this.shape = shape;
        this.self = new Amounts(parentOf.length);
        this.total = new Amounts(parentOf.length);
        for (let row = 0; row < samples.stack.length; row++) {
            if (within(period, samples.step[row]))
                this.self.add(samples.stack[row], samples, row);
        }
        for (let stack = parentOf.length - 1; stack >= 0; stack--) {
            this.total.add(stack, this.self, stack);
            if (stack)
                this.total.add(shape.parent[stack], this.total, stack);
        }
        this.all = this.total.sum([0]);
    }

    /** @param {number} weight */
    share(weight) {
        return weight / (this.all.weight || 1);
    }

    byFunction() {
        const self = new Amounts(data.functions.length);
        const total = new Amounts(data.functions.length);
        for (let stack = 1; stack < parentOf.length; stack++) {
            self.add(funcOf[stack], this.self, stack);
            if (this.shape.outermost[stack])
                total.add(funcOf[stack], this.total, stack);
        }
        return { self, total };
    }

    /** The weight of each of CATEGORIES. */
    byCategory() {
        const weights = CATEGORIES.map(() => 0);
        for (let stack = 0; stack < parentOf.length; stack++)
            weights[categoryOf[stack]] += this.self.weight[stack];
        return weights;
    }
}

/** The functions that a search finds: by any part of `name (place)` in any case, or by /a pattern/. */
export class Matches {
    /** Throws a SyntaxError for a bad pattern. @param {string} text */
    constructor(text) {
        const source = /^\/(.+)\/$/.exec(text)?.[1];
        const pattern = new RegExp(source ?? text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
        this.functions = data.functions.map(({ name, place }) =>
            pattern.test(name) || (place !== "" && pattern.test(`${name} (${place})`)));
        /** 1 for a stack with a match anywhere in it. */
        this.stacks = new Uint8Array(parentOf.length);
        for (let stack = 1; stack < parentOf.length; stack++)
            this.stacks[stack] = this.stacks[parentOf[stack]] || Number(this.functions[funcOf[stack]]);
    }

    /** @param {Tally} tally */
    weigh(tally) {
        return tally.self.weight.reduce((sum, weight, stack) => sum + this.stacks[stack] * weight, 0);
    }
}

/** The deopt sites of each function within a period, the most frequent first. @param {Period | null} period */
export function deoptSites(period) {
    /** @type {Map<string, import("./data.js").Deopt>} */
    const sites = new Map();
    for (const deopt of data.deopts.filter(({ step }) => within(period, step))) {
        const key = JSON.stringify([deopt.func, deopt.place, deopt.reason]);
        sites.set(key, { ...deopt, count: deopt.count + (sites.get(key)?.count ?? 0) });
    }
    return groupBy([...sites.values()].sort((a, b) => b.count - a.count), (site) => site.func);
}

/** @template T, K @param {Iterable<T>} items @param {(item: T) => K} keyOf */
export function groupBy(items, keyOf) {
    /** @type {Map<K, T[]>} */
    const groups = new Map();
    for (const item of items) {
        const key = keyOf(item);
        if (!groups.get(key)?.push(item))
            groups.set(key, [item]);
    }
    return groups;
}
