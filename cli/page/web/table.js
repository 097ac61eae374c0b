// The tables of functions and of deopts. Rows are made as the reader scrolls to them.
import { data } from "./data.js";
import { button, byId, element, swatch } from "./dom.js";
import { amountText, counted, percent } from "./words.js";

/** @typedef {import("./scene.js").Scene} Scene */
/** @typedef {import("./palette.js").Palette} Palette */
/**
 * @typedef {object} Column
 * @property {string} title
 * @property {string} style  its cells' class
 * @property {(row: number) => number | string} key  numbers sort downwards at first, text upwards
 * @property {(row: number) => (Node | string)[]} cell
 *
 * @typedef {{columns: Column[], rows: number[], funcOf: (row: number) => number}} Sheet
 */

const ROWS_AT_ONCE = 100;

/** @param {string} title @param {string} style @param {(row: number) => string} text @returns {Column} */
function textColumn(title, style, text) {
    return { title, style, key: (row) => text(row).toLowerCase(), cell: (row) => [text(row)] };
}

/** @param {Scene} scene @param {Palette} palette @param {(row: number) => number} funcAt @returns {Column} */
function nameColumn(scene, palette, funcAt) {
    return {
        ...textColumn("Function", "name", (row) => data.functions[funcAt(row)].name),
        cell(row) {
            const { name, category } = data.functions[funcAt(row)];
            const deopts = scene.deopts.get(funcAt(row))?.reduce((sum, site) => sum + site.count, 0);
            const badge = deopts ? [element("span", "badge", counted(deopts, "deopt"))] : [];
            return [swatch(palette.ofCategory(category)), name, ...badge];
        },
    };
}

/**
 * @param {string} title @param {import("./model.js").Tally} tally @param {import("./model.js").Amounts} amounts
 * @param {Palette} palette @returns {Column}
 */
function shareColumn(title, tally, { weight }, palette) {
    const most = weight.reduce((a, b) => Math.max(a, b), 0);
    return {
        title,
        style: "share",
        key: (func) => weight[func],
        cell(func) {
            const bar = swatch(palette.ofCategory(data.functions[func].category));
            bar.style.width = `${(100 * weight[func]) / (most || 1)}%`;
            return [element("span", "bar", bar), element("b", "", percent(tally.share(weight[func]))),
                element("span", "muted", amountText(weight[func], data.timed))];
        },
    };
}

/**
 * @param {string} title @param {Scene} scene
 * @param {import("./model.js").Amounts} before @param {import("./model.js").Amounts} after @returns {Column}
 */
function changeColumn(title, scene, before, after) {
    const changeOf = (/** @type {number} */ func) => scene.change(before.sum([func]), after.sum([func]));
    return {
        title,
        style: "number",
        key(func) {
            const { size, noise } = changeOf(func);
            return noise ? 0 : Math.abs(size);
        },
        cell(func) {
            const { size, noise, text } = changeOf(func);
            return [noise ? element("span", "muted", "noise") : element("b", size > 0 ? "grown" : "shrunk", text())];
        },
    };
}

/** @param {Scene} scene @param {Palette} palette @returns {Sheet} */
export function functionSheet(scene, palette) {
    const now = scene.current.byFunction();
    const old = scene.base?.byFunction();
    const figures = scene.base && old
        ? [changeColumn("Self change", scene, old.self, now.self),
            changeColumn("Total change", scene, old.total, now.total),
            shareColumn("Self before", scene.base, old.self, palette),
            shareColumn("Self after", scene.current, now.self, palette)]
        : [shareColumn("Self", scene.current, now.self, palette),
            shareColumn("Total", scene.current, now.total, palette)];
    return {
        columns: [...figures, nameColumn(scene, palette, Number),
            textColumn("Where", "muted", (func) => data.functions[func].place)],
        rows: [...data.functions.keys()].filter((func) => now.total.weight[func] || old?.total.weight[func])
            .sort((a, b) => now.self.weight[b] - now.self.weight[a] || now.total.weight[b] - now.total.weight[a]),
        funcOf: Number,
    };
}

/** @param {Scene} scene @param {Palette} palette @returns {Sheet} */
export function deoptSheet(scene, palette) {
    const sites = [...scene.deopts.values()].flat();
    const funcAt = (/** @type {number} */ row) => sites[row].func;
    return {
        columns: [
            { title: "Count", style: "number", key: (row) => sites[row].count,
                cell: (row) => [element("b", "", String(sites[row].count))] },
            nameColumn(scene, palette, funcAt),
            textColumn("Reason", "", (row) => sites[row].reason),
            textColumn("Where", "muted", (row) => sites[row].place),
        ],
        rows: [...sites.keys()],
        funcOf: funcAt,
    };
}

export class Table {
    #scroller = byId("table");
    #order = { title: "", reversed: false };
    /** @type {Sheet} */
    #sheet = { columns: [], rows: [], funcOf: Number };

    /** @param {(func: number) => void} onOpen */
    constructor(onOpen) {
        this.onOpen = onOpen;
        this.#scroller.addEventListener("scroll", () => {
            const { scrollTop, clientHeight, scrollHeight } = this.#scroller;
            if (scrollTop + 2 * clientHeight > scrollHeight)
                this.#grow();
        });
        this.#scroller.addEventListener("keydown", (event) => this.#press(event));
    }

    /** @param {Sheet} sheet @param {import("./model.js").Matches | null} matches */
    show(sheet, matches) {
        const sorter = sheet.columns.find(({ title }) => title === this.#order.title) ?? sheet.columns[0];
        const reversed = sorter.title === this.#order.title && this.#order.reversed;
        const keyed = sheet.rows.filter((row) => !matches || matches.functions[sheet.funcOf(row)])
            .map((row) => ({ row, key: sorter.key(row) }));
        const downwards = (typeof keyed[0]?.key !== "string") !== reversed;
        keyed.sort((a, b) => (downwards ? -1 : 1) * (Number(a.key > b.key) - Number(a.key < b.key)));
        this.#sheet = { ...sheet, rows: keyed.map(({ row }) => row) };
        byId("columns").replaceChildren(...sheet.columns.map((column, index) => {
            const heading = element("th", column.style, button("", () => {
                this.#order = { title: column.title, reversed: column === sorter && !reversed };
                this.show(sheet, matches);
                byId("columns").querySelectorAll("button")[index].focus();
            }, column.title));
            if (column === sorter)
                heading.setAttribute("aria-sort", downwards ? "descending" : "ascending");
            return heading;
        }));
        byId("rows").replaceChildren();
        this.#scroller.scrollTop = 0;
        this.#grow();
        byId("status").replaceChildren(element("span", "muted",
            `${counted(keyed.length, "row")}. Open one to see what the function calls.`));
    }

    #grow() {
        const { columns, rows, funcOf: funcAt } = this.#sheet;
        const body = byId("rows");
        for (const row of rows.slice(body.childElementCount, body.childElementCount + ROWS_AT_ONCE)) {
            const line = element("tr", "", ...columns.map(({ style, cell }) => element("td", style, ...cell(row))));
            const { name, place } = data.functions[funcAt(row)];
            line.title = `${name}\n${place}`;
            line.tabIndex = -1;
            line.addEventListener("click", () => this.onOpen(funcAt(row)));
            body.append(line);
        }
    }

    /** @param {KeyboardEvent} event */
    #press(event) {
        const line = byId("rows").querySelector(":focus");
        const next = {
            ArrowDown: line ? line.nextElementSibling : byId("rows").firstElementChild,
            ArrowUp: line?.previousElementSibling,
            Enter: line,
        }[event.key];
        if (!(next instanceof HTMLElement))
            return;
        event.preventDefault();
        if (event.key === "Enter")
            next.click();
        else
            next.focus();
    }
}
