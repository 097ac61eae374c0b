// Hue tells the category. Within it, a file keeps one tint, and its functions differ a little in lightness.
import { data } from "./data.js";

/** @typedef {import("./data.js").Category} Category */

/** OKLCH lightness, chroma and hue, and how far the hue strays. @type {Record<Category, number[]>} */
const TONES = {
    script: [0.83, 0.125, 64, 22],
    native: [0.85, 0.062, 244, 14],
    kernel: [0.79, 0.1, 308, 10],
    gc: [0.83, 0.12, 158, 8],
    other: [0.87, 0.008, 260, 0],
    process: [0.83, 0.025, 265, 0],
};
const GROWN_HUE = 27;
const SHRUNK_HUE = 248;
/** The runtimes' own script is paler, so that the program's stands out. */
const STANDARD_PLACE = /^(node:|ext:|<frozen )|\/lib\/python3\.\d+\/(?!(site|dist)-packages)/;
const STANDARD_NAME = /^(java|javax|jdk|sun)\./;

/** A steady number from -1 to 1. @param {string} text */
function scatter(text) {
    let hash = 0x811c9dc5; // FNV-1a
    for (let index = 0; index < text.length; index++)
        hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
    return ((hash >>> 8) % 201) / 100 - 1;
}

export class Palette {
    /** @type {string[][]} */
    #known = [[], []];

    /** @param {boolean} dark */
    constructor(dark) {
        this.dark = dark;
        /** The fill of a frame that is faded, or that did not change. */
        this.quiet = dark ? "oklch(0.33 0.012 265)" : "oklch(0.925 0.006 265)";
    }

    /** @param {number} lightness @param {number} chroma @param {number} hue */
    #colour(lightness, chroma, hue) {
        return `oklch(${(lightness - (this.dark ? 0.06 : 0)).toFixed(3)} ${chroma.toFixed(3)} ${hue.toFixed(0)})`;
    }

    /** @param {Category} category */
    ofCategory(category) {
        const [lightness, chroma, hue] = TONES[category];
        return this.#colour(lightness - 0.04, 1.15 * chroma, hue);
    }

    /** @param {number} func @param {boolean} faded */
    ofFunction(func, faded = false) {
        return (this.#known[Number(faded)][func] ??= this.#mix(data.functions[func], faded));
    }

    /** @param {import("./data.js").Func} func @param {boolean} faded */
    #mix({ name, place, category }, faded) {
        const [lightness, chroma, hue, stray] = TONES[category];
        const own = scatter(name);
        const tint = hue + stray * (0.65 * scatter(place.replace(/:\d+$/, "")) + 0.35 * own);
        if (faded)
            return this.#colour(this.dark ? 0.38 : 0.945, 0.22 * chroma, tint);
        if (category === "script" && (STANDARD_PLACE.test(place) || STANDARD_NAME.test(name)))
            return this.#colour(lightness + 0.065 + 0.01 * own, 0.5 * chroma, tint + 8);
        return this.#colour(lightness + 0.022 * own, chroma, tint);
    }

    /** Red for growth, blue for the opposite. @param {number} relative from -1 to 1 */
    ofChange(relative) {
        const strength = Math.sqrt(Math.abs(relative));
        const lightness = this.dark ? 0.78 : 0.92 - 0.19 * strength;
        return this.#colour(lightness, 0.02 + 0.14 * strength, relative > 0 ? GROWN_HUE : SHRUNK_HUE);
    }
}
