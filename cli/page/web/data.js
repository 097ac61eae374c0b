// What html.c writes into the page.

/**
 * @typedef {"script" | "native" | "kernel" | "gc" | "other" | "process"} Category
 * @typedef {{name: string, place: string, category: Category}} Func  `place` is file:line, or the binary
 *
 * @typedef {object} Samples  One row for each stack and time step, in columns.
 * @property {number[]} stack
 * @property {number[]} step
 * @property {number[]} count
 * @property {number[]} weight  microseconds, or the count again if the profile is not `timed`
 *
 * @typedef {{coverage: string, seconds: number, samples: Samples}} Side
 *
 * @typedef {object} Clock  Times are milliseconds since the epoch.
 * @property {number} origin  where step 0 starts; `since` may be later
 * @property {number} step
 * @property {number} since
 * @property {number} until
 * @property {number[]} offsets  of the exporter's time zone, for each step
 * @property {[number, number][]} gaps
 *
 * @typedef {{func: number, step: number, count: number, reason: string, place: string}} Deopt
 * @typedef {{step: number, count: number, weight: number, kind: string}} Pause
 *
 * @typedef {object} Data
 * @property {string} title
 * @property {string[]} notes
 * @property {boolean} timed
 * @property {Func[]} functions
 * @property {{parent: number[], func: number[]}} stacks  a tree; 0 is its root, and parents come first
 * @property {Side} current
 * @property {Side | null} base  the old side of a diff
 * @property {Clock | null} clock
 * @property {Deopt[]} deopts
 * @property {Pause[]} pauses
 *
 * @typedef {{first: number, last: number}} Period  steps, both included
 */

/** @type {Data} */
export const data = JSON.parse(document.getElementById("data")?.textContent ?? "");

/** The categories that use CPU time themselves. @type {Category[]} */
export const CATEGORIES = ["script", "native", "kernel", "gc", "other"];

/** @type {Record<Category, string>} */
export const CATEGORY_NAMES = {
    script: "Script", native: "Native", kernel: "Kernel", gc: "GC", other: "Other", process: "Process",
};

/** @param {Period | null} period @param {number} step */
export function within(period, step) {
    return !period || (step >= period.first && step <= period.last);
}
