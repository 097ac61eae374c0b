// Numbers as people read them.

const GROUPED = new Intl.NumberFormat("en-US");

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
    return `${GROUPED.format(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} share */
export function percent(share) {
    if (share > 0 && share < 0.0001)
        return "<0.01%";
    return `${(100 * share).toFixed(share > 0 && share < 0.01 ? 2 : 1)}%`;
}

/** @type {[number, string][]} */
const UNITS = [[3600e6, "h"], [60e6, "min"], [1e6, "s"], [1e3, "ms"]];

/** @param {number} microseconds */
export function duration(microseconds) {
    const [size, unit] = UNITS.find(([least]) => microseconds >= least) ?? [1, "µs"];
    return microseconds ? `${Number((microseconds / size).toPrecision(3))} ${unit}` : "0";
}

/** @param {number} weight @param {boolean} timed whether it is microseconds, or else samples */
export function amountText(weight, timed) {
    return timed ? duration(weight) : GROUPED.format(weight);
}

/** @param {number} cores */
export function coresText(cores) {
    const rounded = Number(cores.toPrecision(cores < 1 ? 2 : 3));
    return `${rounded} ${rounded === 1 ? "core" : "cores"}`;
}

/** @param {number} change @param {(size: number) => string} spell */
export function signed(change, spell) {
    return (change > 0 ? "+" : change < 0 ? "−" : "") + spell(Math.abs(change));
}

/** The brackets of an operator's name are no template's. @param {string} name */
function withoutTemplates(name) {
    let depth = 0;
    return name.replace(/\boperator[-<=>]+|[<>]|[^<>]/g, part => {
        if (part !== "<" && (part !== ">" || !depth))
            return depth ? "" : part;
        depth += part === "<" ? 1 : -1;
        return "";
    }).replace(/^::/, "") || name;
}

/**
 * A qualified name with less and less of what qualifies it: `a::B::f<T>` gives `B::f` and `f`.
 * @param {import("./data.js").Func} func
 */
export function shortNames({ name, category }) {
    const separator = name.includes("::") ? "::" : ".";
    if (separator === "." && (category !== "script" || /[/ ]/.test(name)))
        return [name];
    const parts = (separator === "::" ? withoutTemplates(name) : name).split(separator);
    return [parts.slice(-2).join(separator), parts[parts.length - 1] || name];
}

/** The last part of a path. @param {string} place */
export function shortPlace(place) {
    return place.slice(place.lastIndexOf("/") + 1);
}
