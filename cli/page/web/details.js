// What the page says of one frame: in its tooltip, and in the status line.
import { CATEGORY_NAMES, data } from "./data.js";
import { element, swatch } from "./dom.js";
import { nameOf } from "./painter.js";
import { counted, duration, percent } from "./words.js";

/** @typedef {import("./tree.js").TreeNode} TreeNode */

const MOST_SITES = 6;

/** Label, share and amount. @param {TreeNode} node @returns {string[][]} */
function figures(node) {
    const { scene, inverted } = node.tree;
    /** @type {(label: string, tally: import("./model.js").Tally, amount: import("./model.js").Amount) => string[]} */
    const row = (label, tally, { weight, count }) => [label, percent(tally.share(weight)),
        (data.timed && weight ? `${duration(weight)} · ` : "") + counted(count, "sample")];
    const total = node.total(scene.current);
    if (scene.base) {
        const before = node.total(scene.base);
        const change = scene.change(before, total);
        return [row("Before", scene.base, before), row("After", scene.current, total),
            ["Change", change.text(), change.noise ? "within noise" : ""]];
    }
    if (inverted)
        return [row(node.tree.fromLeaves && node.depth === 1 ? "Self" : "Total", scene.current, total)];
    return [row("Total", scene.current, total), row("Self", scene.current, scene.current.self.sum(node.stacks))];
}

/** @param {TreeNode} node */
function deoptLines(node) {
    const sites = node.tree.scene.deopts.get(node.func) ?? [];
    const lines = sites.slice(0, MOST_SITES).map(({ count, place, reason }) =>
        `deopted ${counted(count, "time")}${place && ` at ${place}`} with reason '${reason}'`);
    if (sites.length > MOST_SITES)
        lines.push(`and at ${counted(sites.length - MOST_SITES, "more site")}`);
    return lines.map((line) => element("div", "deopt", line));
}

/** A grid of a label, a figure and a remark in each row. @param {(Node | string)[][]} rows */
export function figureGrid(rows) {
    return element("div", "figures", ...rows.flatMap(([label, figure, remark]) =>
        [element("span", "muted", label), element("b", "", figure), element("span", "muted", remark)]));
}

/** @param {TreeNode} node @param {import("./palette.js").Palette} palette */
export function frameTip(node, palette) {
    const func = data.functions[node.func];
    const origin = func ? [element("div", "origin muted", swatch(palette.ofCategory(func.category)),
        [CATEGORY_NAMES[func.category], func.place].filter(Boolean).join(" · "))] : [];
    return [element("div", "name", nameOf(node)), ...origin, figureGrid(figures(node)), ...deoptLines(node)];
}

/** @param {TreeNode} node */
export function frameStatus(node) {
    return [
        element("b", "name", nameOf(node)),
        element("span", "place muted", data.functions[node.func]?.place ?? ""),
        ...figures(node).map(([label, figure, remark]) =>
            element("span", "figure muted", `${label} `, element("b", "", figure), ` ${remark}`)),
        ...deoptLines(node).slice(0, 1),
    ];
}
