// Paints the visible part of a tree. Its work is bounded by the pixels, whatever the size of the profile.
import { data } from "./data.js";
import { themed } from "./dom.js";
import { EVERYTHING } from "./tree.js";
import { percent, shortNames, shortPlace } from "./words.js";

/** @typedef {import("./tree.js").TreeNode} TreeNode */
/** @typedef {{start: number, width: number}} Span  a range of the tree's weight */
/** @typedef {{node: TreeNode, x: number, width: number, crowd: boolean}} Box  `crowd`: `node` and all after it */

export const ROW = 22;
const BOX_HEIGHT = ROW - 1;
const PADDING = 6;
/** Widths in pixels: below the first, siblings are drawn as one crowd. */
const LEAST_BOX = 1.5;
const LEAST_ROUNDED = 8;
const LEAST_LABELLED = 26;

/**
 * The boxes of each row, from left to right: down to `lastRow`, and then on until they hold `spare` stacks.
 * @param {TreeNode} root @param {Span} view @param {number} pixels @param {number} lastRow @param {number} spare
 */
export function layOut(root, view, pixels, lastRow, spare) {
    const scale = pixels / view.width;
    /** @type {(node: TreeNode, end: number, crowd: boolean) => Box} */
    const boxOf = (node, end, crowd) => {
        const x = Math.max(0, (node.start - view.start) * scale);
        return { node, x, width: Math.min(pixels, (end - view.start) * scale) - x, crowd };
    };
    const rows = [];
    let row = root.width ? [boxOf(root, root.width, false)] : [];
    while (row.length) {
        if (rows.push(row) > lastRow && (spare -= row.reduce((sum, box) => sum + box.node.stacks.length, 0)) < 0)
            break;
        const next = [];
        for (const { children } of row.filter((box) => !box.crowd).map((box) => box.node)) {
            const last = children[children.length - 1];
            for (const child of children) {
                const crowd = child.width * scale < LEAST_BOX;
                const box = boxOf(child, crowd ? last.start + last.width : child.start + child.width, crowd);
                if (box.width > 0.5)
                    next.push(box);
                if (crowd || box.x >= pixels)
                    break;
            }
        }
        row = next;
    }
    return rows;
}

/** @param {TreeNode} node */
export function nameOf(node) {
    return node.func === EVERYTHING ? "all" : data.functions[node.func].name;
}

export class Painter {
    /** The width of each character that was measured. @type {Map<string, number>} */
    static #advances = new Map();

    /**
     * @param {CanvasRenderingContext2D} pen
     * @param {import("./scene.js").Scene} scene
     * @param {import("./palette.js").Palette} palette
     */
    constructor(pen, scene, palette) {
        this.pen = pen;
        this.scene = scene;
        this.palette = palette;
        this.ink = themed("--frame-ink");
        this.quietInk = themed("--muted");
        this.alarm = themed("--alarm");
        pen.font = `12px ${themed("--sans")}`;
    }

    /** @param {Box} box @param {number} y @param {boolean} above whether it is a caller of the zoomed frame */
    paint(box, y, above) {
        const { pen } = this;
        const { fill, quiet } = this.#look(box, above);
        const x = Math.round(box.x);
        const whole = Math.round(box.x + box.width) - x;
        const width = whole > 2 ? whole - 1 : whole;
        pen.fillStyle = fill;
        if (width < LEAST_ROUNDED) {
            pen.fillRect(x, y, width, BOX_HEIGHT);
        } else {
            pen.beginPath();
            pen.roundRect(x, y, width, BOX_HEIGHT, 3);
            pen.fill();
        }
        const badge = box.crowd ? 0 : this.#paintDeopts(box.node, x, y, width);
        pen.fillStyle = quiet ? this.quietInk : this.ink;
        if (width - badge >= LEAST_LABELLED)
            this.#paintLabel(box, x + PADDING, y + BOX_HEIGHT / 2 + 0.5, width - badge - 2 * PADDING + 2, quiet);
    }

    /** @param {Box} box @param {boolean} above */
    #look({ node, crowd }, above) {
        const { scene, palette } = this;
        const blank = { fill: palette.quiet, quiet: true };
        if (crowd || node.func === EVERYTHING)
            return blank;
        const found = scene.matches?.functions[node.func];
        const faded = scene.matches ? !found : above;
        if (!scene.base)
            return { fill: palette.ofFunction(node.func, faded), quiet: faded };
        const { relative, noise } = scene.change(node.total(scene.base), node.total(scene.current));
        if (noise && found)
            return { fill: palette.ofCategory("process"), quiet: false };
        return noise || (faded && !above) ? blank : { fill: palette.ofChange(relative), quiet: false };
    }

    /**
     * Marks a function that was deoptimised, with the count if it fits. Returns the width taken.
     * @param {TreeNode} node @param {number} x @param {number} y @param {number} width
     */
    #paintDeopts(node, x, y, width) {
        const sites = this.scene.deopts.get(node.func);
        if (!sites)
            return 0;
        const { pen } = this;
        const text = `↓${sites.reduce((sum, site) => sum + site.count, 0)}`;
        const needed = this.#measure(text) + 10;
        pen.fillStyle = this.alarm;
        if (width < needed + 2 * LEAST_LABELLED) {
            pen.fillRect(x, y + BOX_HEIGHT - 3, width, 3);
            return 0;
        }
        pen.beginPath();
        pen.roundRect(x + width - needed - 3, y + 3, needed, BOX_HEIGHT - 6, BOX_HEIGHT);
        pen.fill();
        pen.fillStyle = "white";
        pen.fillText(text, x + width - needed + 2, y + BOX_HEIGHT / 2 + 0.5);
        return needed + 3;
    }

    /**
     * The name, then as room allows the figure and the place.
     * @param {Box} box @param {number} x @param {number} y @param {number} room @param {boolean} quiet
     */
    #paintLabel({ node, crowd }, x, y, room, quiet) {
        const { pen } = this;
        const siblings = node.parent?.children ?? [];
        const name = crowd
            ? `${(siblings.length - siblings.indexOf(node)).toLocaleString("en-US")} more`
            : nameOf(node);
        const func = crowd ? undefined : data.functions[node.func];
        let fitted = this.#fit(name, room);
        for (const shorter of func && fitted !== name ? shortNames(func) : []) {
            fitted = this.#fit(shorter, room);
            if (fitted === shorter)
                break;
        }
        pen.fillText(fitted, x, y, room);
        if (crowd || fitted !== name)
            return;
        const used = this.#measure(name) + PADDING + 2;
        const share = this.#figure(node);
        const shareWidth = this.#measure(share);
        if (used + shareWidth + PADDING > room)
            return;
        pen.globalAlpha = quiet ? 0.85 : 0.62;
        pen.fillText(share, x + room - shareWidth - 2, y);
        const place = shortPlace(func?.place ?? "");
        if (used + this.#measure(place) + shareWidth + 2 * PADDING < room)
            pen.fillText(place, x + used, y);
        pen.globalAlpha = 1;
    }

    /** The share; in a diff the change, unless it is noise. @param {TreeNode} node */
    #figure(node) {
        const { scene } = this;
        if (!scene.base)
            return percent(scene.current.share(node.width));
        const change = scene.change(node.total(scene.base), node.total(scene.current));
        return change.noise ? "" : change.text();
    }

    /** @param {string} character */
    #advance(character) {
        let width = Painter.#advances.get(character);
        if (width === undefined)
            Painter.#advances.set(character, (width = this.pen.measureText(character).width));
        return width;
    }

    /** @param {string} text */
    #measure(text) {
        let width = 0;
        for (const character of text)
            width += this.#advance(character);
        return width;
    }

    /** As much of `text` as fits. @param {string} text @param {number} room */
    #fit(text, room) {
        const ellipsis = this.#advance("…");
        let [width, kept] = [0, 0];
        for (const character of text) {
            width += this.#advance(character);
            if (width > room)
                return kept > 2 ? `${text.slice(0, kept)}…` : "";
            if (width + ellipsis <= room)
                kept += character.length;
        }
        return text;
    }
}
