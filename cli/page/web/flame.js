// The flame graph's behaviour: zooming, panning, pointing and the keyboard.
import { frameStatus, frameTip } from "./details.js";
import { blankCanvas, byId, clamp, element, hideTip, showTip } from "./dom.js";
import { Painter, ROW, layOut } from "./painter.js";

/** @typedef {import("./painter.js").Box} Box */
/** @typedef {import("./painter.js").Span} Span */
/** @typedef {import("./tree.js").Tree} Tree */
/** @typedef {import("./tree.js").TreeNode} TreeNode */

const GLIDE_MS = 220;
/** Laid out below the window, so that there is somewhere to scroll to: some rows, and more while it is cheap. */
const ROWS_AHEAD = 10;
const STACKS_AHEAD = 20000;
/** Callers kept in sight above a zoomed frame. */
const ROWS_OF_CONTEXT = 4;
const DRAG_PIXELS = 4;
const CROWD_SHOWN = 30;
const ZOOM_PER_PIXEL = 1.01;
const LONGEST_NOTCH = 30;
const DEEPEST_ZOOM = 1e-9;

export class Flame {
    #scroller = byId("flame");
    #canvas = byId("frames");
    /** @type {Box[][]} */
    #rows = [];
    /** @type {Span} */
    #view = { start: 0, width: 1 };
    /** @type {{from: Span, began: number} | null} */
    #glide = null;
    /** @type {{x: number, start: number, moved: boolean} | null} */
    #drag = null;
    #scheduled = false;

    /** @param {Tree} tree @param {import("./palette.js").Palette} palette @param {() => void} onChange */
    constructor(tree, palette, onChange) {
        this.tree = tree;
        this.palette = palette;
        this.onChange = onChange;
        this.zoomed = this.selected = tree.root;
        new ResizeObserver(() => this.#draw()).observe(this.#scroller);
        this.#scroller.addEventListener("scroll", () => this.redraw());
        this.#scroller.addEventListener("keydown", (event) => this.#press(event));
        this.#canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
        this.#canvas.addEventListener("pointerdown", (event) => this.#grab(event));
        this.#canvas.addEventListener("pointermove", (event) => this.#point(event));
        this.#canvas.addEventListener("pointerup", (event) => this.#release(event));
        this.#canvas.addEventListener("pointercancel", () => (this.#drag = null));
        this.#canvas.addEventListener("pointerleave", () => this.#unpoint());
    }

    /** Keeps the reader's place if the new tree has the same shape. @param {Tree} tree */
    show(tree) {
        const alike = tree.inverted === this.tree.inverted && tree.focus === this.tree.focus;
        const carry = (/** @type {TreeNode} */ node) =>
            tree.follow(alike ? node.lineage().slice(1).map(({ func }) => func) : []);
        this.tree = tree;
        this.#view = this.zoomed = carry(this.zoomed);
        this.#glide = null;
        if (!alike)
            this.#scroller.scrollTop = 0;
        this.#select(carry(this.selected));
    }

    get isZoomed() {
        return this.zoomed !== this.tree.root || this.#view.width < this.tree.root.width;
    }

    /** @param {TreeNode} node @param {Span} view */
    zoom(node, view = node) {
        if (!matchMedia("(prefers-reduced-motion: reduce)").matches)
            this.#glide = { from: this.#viewNow(), began: performance.now() };
        this.zoomed = node;
        this.#view = view;
        this.#unpoint();
        this.#select(node);
        this.#reveal(node.depth - ROWS_OF_CONTEXT, node.depth + this.#scroller.clientHeight / ROW / 2);
    }

    redraw() {
        if (!this.#scheduled)
            requestAnimationFrame(() => this.#draw());
        this.#scheduled = true;
    }

    /** @param {TreeNode} node */
    #select(node) {
        this.selected = node;
        byId("status").replaceChildren(...frameStatus(node));
        this.onChange();
        this.redraw();
    }

    /** Scrolls as little as it takes to show these rows. @param {number} first @param {number} last */
    #reveal(first, last) {
        const { scrollTop, clientHeight } = this.#scroller;
        const top = Math.max(0, clamp(scrollTop, (last + 1) * ROW - clientHeight, first * ROW));
        this.#setDepth(0, top);
        this.#scroller.scrollTop = top;
    }

    /** The scrolled area never shrinks under the reader. @param {number} rows @param {number} top */
    #setDepth(rows, top) {
        byId("depth").style.height = `${Math.max(rows * ROW, top && top + this.#scroller.clientHeight)}px`;
    }

    /** @returns {Span} */
    #viewNow() {
        const progress = this.#glide ? (performance.now() - this.#glide.began) / GLIDE_MS : 1;
        if (!this.#glide || progress >= 1) {
            this.#glide = null;
            return this.#view;
        }
        // Widths change by a steady factor, so that a deep zoom does not happen all in its last frame.
        const [from, to, eased] = [this.#glide.from, this.#view, 1 - (1 - progress) ** 3];
        const width = from.width * (to.width / from.width) ** eased;
        const part = from.width === to.width ? eased : (width - from.width) / (to.width - from.width);
        return { start: from.start + (to.start - from.start) * part, width };
    }

    #draw() {
        this.#scheduled = false;
        const { clientWidth, clientHeight, scrollTop } = this.#scroller;
        if (!clientWidth)
            return;
        const [first, last] = [scrollTop, scrollTop + clientHeight].map((y) => Math.floor(y / ROW));
        const view = this.#viewNow();
        this.#rows = layOut(this.tree.root, view, clientWidth, last + ROWS_AHEAD, this.#glide ? 0 : STACKS_AHEAD);
        const pen = blankCanvas(this.#canvas, clientWidth, clientHeight);
        const painter = new Painter(pen, this.tree.scene, this.palette);
        for (let depth = first; depth <= last; depth++) {
            for (const box of this.#rows[depth] ?? [])
                painter.paint(box, depth * ROW - Math.round(scrollTop), depth < this.zoomed.depth);
        }
        const chosen = this.#rows[this.selected.depth]?.find((box) => box.node === this.selected);
        this.#outline("selection", this.selected.parent ? chosen : undefined);
        this.#scroller.setAttribute("aria-busy", String(Boolean(this.#glide)));
        if (this.#glide)
            this.redraw();
        else
            this.#setDepth(this.#rows.length, scrollTop);
    }

    /** @param {string} id @param {Box | undefined} box */
    #outline(id, box) {
        const outline = byId(id);
        outline.hidden = !box;
        if (box) {
            outline.style.translate = `${Math.round(box.x)}px ${box.node.depth * ROW}px`;
            outline.style.width = `${Math.max(2, Math.round(box.x + box.width) - Math.round(box.x) - 1)}px`;
        }
    }

    /** @param {MouseEvent} event */
    #boxAt({ offsetX, offsetY }) {
        const row = this.#rows[Math.floor((offsetY + this.#scroller.scrollTop) / ROW)];
        return row?.find(({ x, width }) => offsetX >= x && offsetX < x + width);
    }

    /** @param {number} start @param {number} width */
    #pan(start, width) {
        this.#glide = null;
        this.#view = { start: clamp(start, 0, this.tree.root.width - width), width };
        const end = this.#view.start + width;
        const fills = (/** @type {TreeNode} */ node) =>
            node.start <= this.#view.start && node.start + node.width >= end;
        while (this.zoomed.parent && !fills(this.zoomed))
            this.zoomed = this.zoomed.parent;
        this.#unpoint();
        this.onChange();
        this.redraw();
    }

    /** @param {number} factor of the visible weight @param {number} pivot from 0 to 1, across the window */
    #magnify(factor, pivot) {
        const { start, width } = this.#view;
        const next = clamp(width * factor, this.tree.root.width * DEEPEST_ZOOM, this.tree.root.width);
        this.#pan(start + (width - next) * pivot, next);
    }

    /** @param {WheelEvent} event */
    #wheel(event) {
        const { start, width } = this.#view;
        const pixels = this.#scroller.clientWidth;
        if (event.ctrlKey || event.metaKey)
            this.#magnify(ZOOM_PER_PIXEL ** clamp(event.deltaY, -LONGEST_NOTCH, LONGEST_NOTCH),
                event.offsetX / pixels);
        else if (Math.abs(event.deltaX) > Math.abs(event.deltaY))
            this.#pan(start + (event.deltaX * width) / pixels, width);
        else
            return;
        event.preventDefault();
    }

    /** @param {PointerEvent} event */
    #grab(event) {
        if (event.button !== 0)
            return;
        this.#drag = { x: event.clientX, start: this.#view.start, moved: false };
        this.#canvas.setPointerCapture(event.pointerId);
    }

    /** @param {PointerEvent} event */
    #point(event) {
        const drag = this.#drag;
        if (drag && (drag.moved ||= Math.abs(event.clientX - drag.x) > DRAG_PIXELS)) {
            const { width } = this.#view;
            this.#pan(drag.start - ((event.clientX - drag.x) * width) / this.#scroller.clientWidth, width);
            return;
        }
        const box = this.#boxAt(event);
        this.#outline("hover", box);
        this.#canvas.style.cursor = box ? "pointer" : "";
        if (!box)
            hideTip();
        else if (box.crowd)
            showTip(event, [element("div", "muted", "Frames too narrow to draw. Click to zoom in.")]);
        else
            showTip(event, frameTip(box.node, this.palette));
    }

    #unpoint() {
        this.#outline("hover", undefined);
        hideTip();
    }

    /** @param {PointerEvent} event */
    #release(event) {
        const box = this.#drag && !this.#drag.moved ? this.#boxAt(event) : undefined;
        this.#drag = null;
        if (box?.crowd)
            this.#zoomAround(box.node);
        else if (box)
            this.zoom(box.node);
    }

    /** Zooms far enough to show a narrow frame and those after it. @param {TreeNode} node */
    #zoomAround(node) {
        const parent = node.parent ?? node;
        const width = Math.min(parent.width, node.width * CROWD_SHOWN);
        this.zoom(parent, { start: Math.min(node.start, parent.start + parent.width - width), width });
        this.#select(node);
    }

    /** @param {TreeNode | null | undefined} node */
    #step(node) {
        if (!node)
            return;
        const { start, width } = this.#view;
        if (node.depth < this.zoomed.depth || node.start >= start + width || node.start + node.width <= start)
            this.zoom(node.depth < this.zoomed.depth ? node : node.parent ?? node);
        if (node.width * this.#scroller.clientWidth < this.#view.width * DRAG_PIXELS)
            this.#zoomAround(node);
        this.#select(node);
        this.#reveal(node.depth - 1, node.depth + 1);
    }

    /** @param {KeyboardEvent} event */
    #press(event) {
        const node = this.selected;
        const siblings = node.parent?.children ?? [];
        /** @type {Record<string, () => void>} */
        const actions = {
            "ArrowUp": () => this.#step(node.parent),
            "ArrowDown": () => this.#step(node.children[0]),
            "ArrowLeft": () => this.#step(siblings[siblings.indexOf(node) - 1]),
            "ArrowRight": () => this.#step(siblings[siblings.indexOf(node) + 1]),
            "Enter": () => this.zoom(node),
            "+": () => this.#magnify(0.5, clamp((node.start - this.#view.start) / this.#view.width, 0, 1)),
            "-": () => this.#magnify(2, 0.5),
        };
        if (!actions[event.key] || event.ctrlKey || event.metaKey || event.altKey)
            return;
        event.preventDefault();
        actions[event.key]();
    }
}
