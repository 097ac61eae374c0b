// What the reader has chosen, and the figures that follow from it. Every view draws from one Scene.
import { data } from "./data.js";
import { Tally, WHOLE, deoptSites } from "./model.js";
import { coresText, duration, percent, signed } from "./words.js";

/** @typedef {import("./model.js").Amount} Amount */

// The rule for noise is that of cli/diff.c. The page needs its own copy, since it makes its own trees.
const SAMPLING_SIGMAS = 4;
const RUN_TO_RUN = 0.15;
const LEAST_SHARE = 0.005;

/**
 * The largest change between two shares that chance explains.
 * @param {number} old @param {number} oldSamples @param {number} now @param {number} newSamples
 */
function shareNoise(old, oldSamples, now, newSamples) {
    if (!oldSamples || !newSamples)
        return Infinity;
    const pooled = Math.min((old * oldSamples + now * newSamples) / (oldSamples + newSamples), 1);
    const sigma = Math.sqrt(pooled * (1 - pooled) * (1 / oldSamples + 1 / newSamples));
    const middle = (old + now) / 2;
    return Math.max(SAMPLING_SIGMAS * sigma + RUN_TO_RUN * middle * (1 - middle), LEAST_SHARE);
}

/** The same for CPU time. @param {number} middle of the two times @param {Amount[]} sides in the same unit */
function timeNoise(middle, sides) {
    const oneSampleEach = sides.reduce((sum, { weight, count }) => sum + weight / (count || 1), 0);
    return Math.max(SAMPLING_SIGMAS * Math.sqrt(middle * oneSampleEach) + RUN_TO_RUN * middle,
        ...sides.map(({ weight }) => LEAST_SHARE * weight));
}

export class Scene {
    /** @type {import("./data.js").Period | null} */
    period = null;
    /** @type {import("./model.js").Matches | null} */
    matches = null;
    /** The function whose callees or callers are shown, merged over all its stacks. @type {number | null} */
    focus = null;
    /** In a diff: the side that gives frames their widths. @type {"after" | "before"} */
    widths = "after";
    /** In a diff: what is compared. @type {"share" | "cores" | "time"} */
    measure = "share";

    shape = WHOLE;
    current = new Tally(data.current, this.shape, null);
    base = data.base && new Tally(data.base, this.shape, null);
    deopts = deoptSites(null);

    /** @param {import("./data.js").Period | null} period */
    pick(period) {
        this.period = period;
        this.current = new Tally(data.current, this.shape, period);
        this.deopts = deoptSites(period);
    }

    /** @param {import("./model.js").Shape} shape */
    reshape(shape) {
        if (shape === this.shape)
            return;
        this.shape = shape;
        this.base = data.base && new Tally(data.base, shape, null);
        this.pick(this.period);
    }

    get shown() {
        return this.widths === "before" && this.base ? this.base : this.current;
    }

    /**
     * How an amount changed from the base: `size` as a number, `relative` from -1 (gone) to 1 (new).
     * @param {Amount} before @param {Amount} after
     */
    change(before, after) {
        const base = this.base ?? this.current;
        const [oldAll, newAll] = [base.all, this.current.all];
        const { spell, scales } = {
            share: { spell: percent, scales: [oldAll.weight, newAll.weight] },
            cores: { spell: coresText, scales: [1e6 * (data.base?.seconds ?? 0), 1e6 * data.current.seconds] },
            time: { spell: duration, scales: [1, 1] },
        }[this.measure];
        const [old, now] = [before.weight / (scales[0] || 1), after.weight / (scales[1] || 1)];
        const noise = this.measure === "share"
            ? shareNoise(old, oldAll.count, now, newAll.count)
            : timeNoise((old + now) / 2, [oldAll, newAll].map(({ weight, count }, side) =>
                ({ weight: weight / (scales[side] || 1), count })));
        const size = now - old;
        return {
            size,
            relative: size / (Math.max(old, now) || 1),
            noise: Math.abs(size) <= noise,
            text: () => signed(size, spell),
        };
    }
}
