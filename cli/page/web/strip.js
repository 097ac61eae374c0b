// The time strip: cores used in each step, GC pauses and deopts beneath them, and the picking of a period.
import { CATEGORIES, CATEGORY_NAMES, data, within } from "./data.js";
import { figureGrid } from "./details.js";
import { blankCanvas, byId, clamp, element, hideTip, showTip, themed } from "./dom.js";
import { categoryOf, groupBy } from "./model.js";
import { coresText, counted, duration, percent } from "./words.js";

/** @typedef {import("./data.js").Period} Period */

const BARS_HEIGHT = 52;
const LANE_HEIGHT = 14;
const AXIS_HEIGHT = 20;
const LEAST_LANE_BAR = 1.5;
const ALPHA_BEHIND_MATCHES = 0.18;
const ALPHA_OUTSIDE_PERIOD = 0.3;
const TICK_PIXELS = 110;
const [MINUTE, HOUR, DAY] = [60e3, 3600e3, 86400e3];
const TICK_LENGTHS = [100, 200, 500, 1e3, 2e3, 5e3, 10e3, 30e3, MINUTE, 2 * MINUTE, 5 * MINUTE, 10 * MINUTE,
    30 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY, 7 * DAY];

/** @template T @param {T[]} items @param {(item: T) => number} size */
function sumOf(items, size) {
    return items.reduce((sum, item) => sum + size(item), 0);
}

export class Strip {
    #canvas = byId("steps");
    #width = 0;
    /** The end of the period that stays put while the other is moved. @type {number | null} */
    #anchor = null;
    #dragging = false;
    #pauses = groupBy(data.pauses, ({ step }) => step);
    #deopts = groupBy(data.deopts, ({ step }) => step);

    /**
     * @param {import("./data.js").Clock} clock
     * @param {import("./scene.js").Scene} scene
     * @param {import("./palette.js").Palette} palette
     * @param {(period: Period | null) => void} onPick
     */
    constructor(clock, scene, palette, onPick) {
        this.clock = clock;
        this.scene = scene;
        this.palette = palette;
        this.onPick = onPick;
        this.steps = clock.offsets.length;
        this.lengths = clock.offsets.map((_, step) => this.#covered(step));
        /** The weight of each category in each step. */
        this.weights = this.#weigh(null);
        /** The same, of the stacks that the search finds. @type {number[][] | null} */
        this.found = null;
        byId("strip").hidden = false;
        new ResizeObserver(() => this.draw()).observe(byId("strip"));
        this.#canvas.addEventListener("pointerdown", (event) => this.#grab(event));
        this.#canvas.addEventListener("pointermove", (event) => this.#point(event));
        this.#canvas.addEventListener("lostpointercapture", () => (this.#dragging = false));
        this.#canvas.addEventListener("pointerleave", hideTip);
        this.#canvas.addEventListener("dblclick", () => onPick(null));
        this.#canvas.addEventListener("keydown", (event) => this.#press(event));
    }

    searched() {
        this.found = this.scene.matches && this.#weigh(this.scene.matches.stacks);
    }

    /** @param {Period} period */
    describe({ first, last }) {
        const [since, until] = [this.#startOf(first), this.#startOf(last + 1)];
        return `${this.#timeText(since, this.clock.step)} – ${this.#timeText(until, this.clock.step)}`;
    }

    /** @param {Uint8Array | null} wanted */
    #weigh(wanted) {
        const { stack, step, weight } = data.current.samples;
        const weights = this.clock.offsets.map(() => CATEGORIES.map(() => 0));
        for (let row = 0; row < stack.length; row++) {
            if (!wanted || wanted[stack[row]])
                weights[step[row]][categoryOf[stack[row]]] += weight[row];
        }
        return weights;
    }

    /** @param {number} step */
    #startOf(step) {
        return clamp(this.clock.origin + step * this.clock.step, this.clock.since, this.clock.until);
    }

    /** @param {number} time */
    #stepAt(time) {
        return clamp(Math.floor((time - this.clock.origin) / this.clock.step), 0, this.steps - 1);
    }

    /** @param {number} time */
    #x(time) {
        return Math.round(((time - this.clock.since) / (this.clock.until - this.clock.since)) * this.#width);
    }

    /** A step's left edge and width, less the gap to the next. @param {number} step */
    #column(step) {
        const [left, right] = [this.#x(this.#startOf(step)), this.#x(this.#startOf(step + 1))];
        return [left, Math.max(1, right - left - (right - left > 3 ? 1 : 0))];
    }

    /** The milliseconds of a step for which there is data. @param {number} step */
    #covered(step) {
        const [since, until] = [this.#startOf(step), this.#startOf(step + 1)];
        return until - since - sumOf(this.clock.gaps, (gap) =>
            clamp(gap[1], since, until) - clamp(gap[0], since, until));
    }

    /** @param {number} step @param {number} weight */
    #cores(step, weight) {
        return this.lengths[step] > 0 ? weight / 1000 / this.lengths[step] : 0;
    }

    /** A sliver of a step holds too few samples to set the scale. */
    #peak() {
        const least = Math.max(...this.lengths) / 4;
        return Math.max(...this.weights.map((weights, step) =>
            (this.lengths[step] >= least ? this.#cores(step, sumOf(weights, Number)) : 0)));
    }

    /** In the exporter's time zone, as the coverage line is. @param {number} time @param {number} precision */
    #timeText(time, precision) {
        const local = new Date(time + this.clock.offsets[this.#stepAt(time)]).toISOString();
        const text = local.slice(11, precision < 100 ? 22 : precision < 1000 ? 21 : precision < MINUTE ? 19 : 16);
        return this.clock.until - this.clock.since > DAY ? `${local.slice(5, 10)} ${text}` : text;
    }

    draw() {
        this.#width = byId("strip").clientWidth;
        const lanes = this.#lanes();
        const axis = BARS_HEIGHT + lanes.length * LANE_HEIGHT;
        const pen = blankCanvas(this.#canvas, this.#width, axis + AXIS_HEIGHT);
        pen.font = `11px ${themed("--sans")}`;
        const peak = this.#peak();
        this.#drawBars(pen, this.weights, peak, this.found ? ALPHA_BEHIND_MATCHES : 1);
        if (this.found)
            this.#drawBars(pen, this.found, peak, 1);
        lanes.forEach((lane, index) => this.#drawLane(pen, lane, BARS_HEIGHT + (index + 1) * LANE_HEIGHT));
        this.#drawGaps(pen);
        this.#drawAxis(pen, axis);
        this.#drawPeriod(pen, axis);
        byId("scale").replaceChildren(element("span", "", `peak ${coresText(peak)}`),
            ...lanes.map(({ name }) => element("span", "", name)));
    }

    #lanes() {
        const perStep = (/** @type {(step: number) => number} */ size) => this.weights.map((_, step) => size(step));
        return [
            { name: "GC pauses", colour: this.palette.ofCategory("gc"),
                sizes: perStep((step) => sumOf(this.#pauses.get(step) ?? [], ({ weight }) => weight)) },
            { name: "deopts", colour: themed("--alarm"),
                sizes: perStep((step) => sumOf(this.#deopts.get(step) ?? [], ({ count }) => count)) },
        ].filter(({ sizes }) => sizes.some(Boolean));
    }

    /** @param {CanvasRenderingContext2D} pen @param {number[][]} steps @param {number} peak @param {number} alpha */
    #drawBars(pen, steps, peak, alpha) {
        steps.forEach((weights, step) => {
            const [x, width] = this.#column(step);
            let y = BARS_HEIGHT;
            pen.globalAlpha = alpha * (within(this.scene.period, step) ? 1 : ALPHA_OUTSIDE_PERIOD);
            weights.forEach((weight, category) => {
                const height = (this.#cores(step, weight) / (peak || 1)) * (BARS_HEIGHT - 2);
                pen.fillStyle = this.palette.ofCategory(CATEGORIES[category]);
                pen.fillRect(x, (y -= height), width, height);
            });
        });
        pen.globalAlpha = 1;
    }

    /** @param {CanvasRenderingContext2D} pen @param {{colour: string, sizes: number[]}} lane @param {number} bottom */
    #drawLane(pen, { colour, sizes }, bottom) {
        const most = Math.max(...sizes);
        pen.fillStyle = colour;
        sizes.forEach((size, step) => {
            const [x, width] = this.#column(step);
            const height = size && Math.max(LEAST_LANE_BAR, (size / most) * (LANE_HEIGHT - 4));
            pen.fillRect(x, bottom - 1 - height, width, height);
        });
    }

    /** @param {CanvasRenderingContext2D} pen */
    #drawGaps(pen) {
        for (const [since, until] of this.clock.gaps) {
            const [x, width] = [this.#x(since), this.#x(until) - this.#x(since)];
            pen.fillStyle = themed("--well");
            pen.globalCompositeOperation = "destination-over";
            pen.fillRect(x, 0, width, BARS_HEIGHT);
            pen.globalCompositeOperation = "source-over";
            pen.fillStyle = themed("--muted");
            const needed = pen.measureText("no data").width;
            if (width > needed + 8)
                pen.fillText("no data", x + (width - needed) / 2, BARS_HEIGHT / 2);
        }
    }

    /** @param {CanvasRenderingContext2D} pen @param {number} y */
    #drawAxis(pen, y) {
        const { since, until, offsets } = this.clock;
        const least = ((until - since) * TICK_PIXELS) / (this.#width || 1);
        const length = TICK_LENGTHS.find((candidate) => candidate >= least) ?? Math.ceil(least / DAY) * DAY;
        pen.fillStyle = themed("--line");
        pen.fillRect(0, y, this.#width, 1);
        pen.fillStyle = themed("--muted");
        for (let time = Math.ceil((since + offsets[0]) / length) * length - offsets[0]; time < until; time += length) {
            const [x, text] = [this.#x(time), this.#timeText(time, length)];
            pen.fillRect(x, y, 1, 4);
            if (x + pen.measureText(text).width + 4 < this.#width)
                pen.fillText(text, x + 4, y + AXIS_HEIGHT / 2 + 1);
        }
    }

    /** @param {CanvasRenderingContext2D} pen @param {number} height */
    #drawPeriod(pen, height) {
        if (!this.scene.period)
            return;
        const left = this.#x(this.#startOf(this.scene.period.first));
        const right = this.#x(this.#startOf(this.scene.period.last + 1));
        pen.strokeStyle = themed("--accent");
        pen.lineWidth = 2;
        pen.beginPath();
        pen.roundRect(left + 1, 1, Math.max(1, right - left - 2), height - 1, 3);
        pen.stroke();
    }

    /** @param {MouseEvent} event */
    #stepUnder({ offsetX }) {
        return this.#stepAt(this.clock.since + (offsetX / this.#width) * (this.clock.until - this.clock.since));
    }

    /** Picks from the anchor to `step`. @param {number} step */
    #stretch(step) {
        const anchor = this.#anchor ?? step;
        const [first, last] = [Math.min(anchor, step), Math.max(anchor, step)];
        if (first !== this.scene.period?.first || last !== this.scene.period.last)
            this.onPick({ first, last });
    }

    /** @param {PointerEvent} event */
    #grab(event) {
        if (event.button !== 0)
            return;
        this.#canvas.setPointerCapture(event.pointerId);
        this.#dragging = true;
        this.#anchor = this.#stepUnder(event);
        this.#stretch(this.#anchor);
        hideTip();
    }

    /** @param {PointerEvent} event */
    #point(event) {
        if (this.#dragging)
            this.#stretch(this.#stepUnder(event));
        else
            showTip(event, this.#tip(this.#stepUnder(event)));
    }

    /** @param {number} step */
    #tip(step) {
        const all = sumOf(this.weights[step], Number);
        const rows = [["CPU", coresText(this.#cores(step, all)), duration(all)]];
        this.weights[step].forEach((weight, category) => {
            if (weight)
                rows.push([CATEGORY_NAMES[CATEGORIES[category]], percent(weight / all), duration(weight)]);
        });
        for (const [kind, pauses] of groupBy(this.#pauses.get(step) ?? [], (pause) => pause.kind)) {
            rows.push([kind, duration(sumOf(pauses, ({ weight }) => weight)),
                counted(sumOf(pauses, ({ count }) => count), "GC pause")]);
        }
        const deopts = sumOf(this.#deopts.get(step) ?? [], ({ count }) => count);
        return [element("div", "name", this.describe({ first: step, last: step })), figureGrid(rows),
            ...(deopts ? [element("div", "deopt", counted(deopts, "deopt"))] : [])];
    }

    /** Arrows move the period; with Shift they move one end. @param {KeyboardEvent} event */
    #press(event) {
        const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
        if (!by || event.altKey)
            return;
        event.preventDefault();
        const { period } = this.scene;
        if (!period) {
            this.#stretch((this.#anchor = by > 0 ? 0 : this.steps - 1));
        } else if (event.shiftKey) {
            this.#stretch(clamp((this.#anchor === period.first ? period.last : period.first) + by, 0, this.steps - 1));
        } else if (period.first + by >= 0 && period.last + by < this.steps) {
            this.#anchor = period.first + by;
            this.#stretch(period.last + by);
        }
    }
}
