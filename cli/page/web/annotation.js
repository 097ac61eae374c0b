// The page of `profctl annotate`. Its data is that verb's JSON: see docs/annotate.md.
import {byId, element} from "./dom.js";
import {counted, percent, shortPlace} from "./words.js";

/**
 * @typedef {{ self_share: number, total_share: number, total: number, heat: string }} Shares
 * @typedef {{ name: string, file: string | null, line: number, tier?: string, total: number,
 *     total_share: number }} Titled
 * @typedef {Shares & { id: number, file: string | null, line: number, text: string | null, approximate:
 * boolean, deopts: { reason: string, count: number }[], inlined: Listed[] }} Line
 * @typedef {Titled & { heat: string, changed: boolean, lines: Line[] }} Listed
 * @typedef {{ name: string, file: string | null, line: number, approximate: boolean, line_id: number,
 *     inlined_at: number | null }} Place
 * @typedef {Shares & { offset: number, bytes: string, text: string, place: number | null,
 *     jumps_to?: number }} Instruction
 * @typedef {Titled & { address: string, size: number, instructions: Instruction[] }} Piece
 * @typedef {{ title: string, coverage: string, notes: string[], functions: Listed[],
 *     assembly: { covers: string, places: Place[], code: Piece[] } | null }} Annotation
 *
 * A row of either pane. `path` has the ids of its source line and of the calls that it is inlined at.
 * @typedef {{ node: HTMLElement, pane: Row[], path: number[], share: number, total: number, about: string }}
 * Row
 */

/** @type {Annotation} */
const annotation = JSON.parse(byId("data").textContent ?? "");
/** @type {Row[]} */
const sourceRows = [];
/** @type {Row[]} */
const codeRows = [];
/** @type {Map<number, number[]>} */
const pathOfLine = new Map();
/** @type {Row | undefined} */
let selected;

/** @param {number} share */
function shareCell(share) {
    return element("span", "", share ? percent(share) : "");
}

/** @param {Titled} titled */
function titleOf({name, file, line, tier}) {
    return name + (file ? ` (${file}:${line})` : "") + (tier ? ` [${tier}]` : "");
}

/** @param {Place} place */
function whereIs({file, line, approximate}) {
    return line ? `${shortPlace(file ?? "")}:${approximate ? "~" : ""}${line}` : "";
}

/** Scrolls only the row's own pane, and only up or down. @param {Row} row */
function reveal({node}) {
    for (let fold = node.closest("details"); fold; fold = fold.parentElement?.closest("details") ?? null)
        fold.open = true;
    const pane = /** @type {HTMLElement} */ (node.closest("section"));
    const top = node.getBoundingClientRect().top - pane.getBoundingClientRect().top;
    const margin = 3 * node.offsetHeight;
    if (top < margin || top > pane.clientHeight - margin)
        pane.scrollTop += top - pane.clientHeight / 2;
}

/** @param {Row[]} rows */
function byHeat(rows) {
    return [...rows ].sort((a, b) => b.share - a.share);
}

/** Marks a row, and in the other pane what belongs to it. @param {Row} [row] */
function select(row) {
    for (const node of document.querySelectorAll(".selected, .linked, .within"))
        node.classList.remove("selected", "linked", "within");
    selected = row;
    byId("status").textContent = row?.about ?? "Select a line or an instruction.";
    if (!row)
        return;
    row.node.classList.add("selected");
    reveal(row);
    const id = row.path.at(-1) ?? 0;
    const related = row.pane === sourceRows
                        ? codeRows.filter(({path}) => path.includes(id))
                        : sourceRows.filter(({path}) => row.path.includes(path.at(-1) ?? 0));
    for (const {node, path} of related)
        node.classList.add(path.at(-1) === id ? "linked" : "within");
    if (row.pane === sourceRows && codeRows.length)
        byId("status").append(` · ${counted(related.length, "instruction")}`);
    const best = row.pane === sourceRows ? byHeat(related)[0] : related.at(-1);
    if (best)
        reveal(best);
}

/**
 * @param {Row[]} pane @param {Shares} shares @param {number[]} path @param {string} about
 * @param {string} number @param {Node | string} text
 */
function addRow(pane, shares, path, about, number, text) {
    const node = element("div", "row", shareCell(shares.self_share),
                         shareCell(shares.total_share), element("span", "", number),
                         element("span", shares.heat, text));
    const row = {
        node,
        pane,
        path,
        share : shares.total_share,
        total : shares.total,
        about : `${about} · ${counted(shares.total, "sample")}`
    };
    node.addEventListener("click", () => select(row));
    pane.push(row);
    return row;
}

/** @param {Listed} listed */
function changeMark(listed) {
    return listed.changed ? element("span", "changed", " · the file has changed since") : "";
}

/** @param {HTMLElement} parent @param {Listed} listed @param {number[]} calls */
function addLines(parent, listed, calls) {
    /** @type {Line | undefined} */
    let previous;
    for (const line of listed.lines) {
        if (line.file && line.file !== (previous ?? listed).file)
            parent.append(element("div", "remark", line.file));
        else if (previous && line.text !== null && line.line > previous.line + 1)
            parent.append(element("div", "remark", "⋮"));
        previous = line;
        const path = line.id ? [...calls, line.id ] : [];
        pathOfLine.set(line.id, path);
        const number = line.line ? `${line.approximate ? "~" : ""}${line.line}` : "";
        const row = addRow(sourceRows, line, path, `${listed.name}, line ${number || "unknown"}`, number,
                           line.text ?? (line.line ? "" : "(no line)"));
        row.share =
            Math.max(line.self_share,
                     line.inlined.reduce((left, inlined) => left - inlined.total_share, line.total_share));
        parent.append(row.node,
                      ...line.deopts.map(({count, reason}) => element(
                                             "div", "remark deopt",
                                             `▲ deopted ${counted(count, "time")} with reason '${reason}'`)));
        for (const inlined of line.inlined)
            parent.append(inlinedFold(inlined, path));
    }
}

/** Open if there is heat or a deopt inside. @param {Listed} inlined @param {number[]} calls */
function inlinedFold(inlined, calls) {
    const fold =
        element("details", "", element("summary", "", `inlined: ${titleOf(inlined)}`, changeMark(inlined)));
    fold.style.setProperty("--depth", `${calls.length}`);
    addLines(fold, inlined, calls);
    fold.toggleAttribute("open", inlined.heat !== "plain" || fold.querySelector(".deopt") !== null);
    return fold;
}

/** @param {Titled} titled @param {Node | string} more @param {string[]} columns */
function newArticle(titled, more, columns) {
    const title = element("span", "", titleOf(titled),
                          element("span", "muted", ` · ${counted(titled.total, "sample")}`, more));
    const headings = [ "self", "total", ...columns ].map((heading) => element("span", "", heading));
    return element("article", "", element("h2", "", title, element("div", "row", ...headings)));
}

/** @param {Place[]} places @param {number | null} index @returns {string} */
function chainOf(places, index) {
    if (index === null)
        return "no line";
    const place = places[index];
    const own = `${place.name} ${whereIs(place)}`;
    return place.inlined_at === null ? own : `${own} ← ${chainOf(places, place.inlined_at)}`;
}

/** @param {Instruction} instruction @param {Map<number, Row>} rowAt */
function instructionText({text, jumps_to : target}, rowAt) {
    if (target === undefined)
        return text;
    const link = element("a", "", text.slice(text.indexOf("+")));
    link.addEventListener("click", (event) => {
        event.stopPropagation();
        select(rowAt.get(target));
    });
    return element("span", "", text.slice(0, text.indexOf("+")), link);
}

/** @param {Piece} piece @param {Place[]} places */
function pieceArticle(piece, places) {
    const article = newArticle(piece, ` · ${counted(piece.size, "byte")} at ${piece.address}`,
                               [ "offset", "instruction" ]);
    /** @type {Map<number, Row>} */
    const rowAt = new Map();
    /** @type {Place | undefined} */
    let previous;
    for (const instruction of piece.instructions) {
        const place = places[instruction.place ?? -1];
        const row = addRow(codeRows, instruction, pathOfLine.get(place?.line_id) ?? [],
                           `${chainOf(places, instruction.place)} · ${instruction.bytes}`,
                           `+0x${instruction.offset.toString(16)}`, instructionText(instruction, rowAt));
        row.node.classList.toggle("foreign", place?.line_id === 0);
        row.node.classList.toggle("first", place !== previous);
        if (place && place !== previous)
            row.node.append(element("span", "", whereIs(place)));
        previous = place;
        rowAt.set(instruction.offset, row);
        article.append(row.node);
    }
    return article;
}

/** @param {KeyboardEvent} event */
function onKey(event) {
    const pane = document.activeElement === byId("code") ? codeRows : sourceRows;
    /** @param {Row[]} rows @param {number} step */
    const move = (rows, step) => select(rows[rows.indexOf(/** @type {Row} */ (selected)) + step] ?? selected);
    const shown = () => pane.filter(({node}) => !node.closest("details:not([open])"));
    /** @type {Record<string, () => void>} */
    const actions = {
        ArrowDown : () => move(shown(), 1),
        ArrowUp : () => move(shown(), -1),
        h : () => move(byHeat(pane).filter(({total}) => total), 1),
        t : () => byId("theme").click(),
        Escape : () => select(),
    };
    if (!Object.hasOwn(actions, event.key) || event.ctrlKey || event.metaKey || event.altKey)
        return;
    event.preventDefault();
    actions[event.key]();
}

function showAnnotation() {
    const {functions, assembly} = annotation;
    const theme = document.documentElement.dataset;
    theme.theme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    byId("theme").addEventListener("click", () => (theme.theme = theme.theme === "dark" ? "light" : "dark"));
    document.addEventListener("keydown", onKey);
    document.title = `${functions[0].name} · profd`;
    byId("name").textContent = functions[0].name;
    byId("coverage").textContent = `${annotation.title} · ${annotation.coverage}`;
    byId("notes").append(...annotation.notes.map((note) => element("li", "", note)));
    for (const listed of functions) {
        const article = newArticle(listed, changeMark(listed), [ "line", "source" ]);
        addLines(article, listed, []);
        byId("source").append(article);
    }
    byId("code").hidden = !assembly?.code.length;
    if (assembly)
        byId("code").append(element("p", "muted", assembly.covers),
                            ...assembly.code.map((piece) => pieceArticle(piece, assembly.places)));
    select(byHeat(sourceRows)[0]);
}

showAnnotation();
