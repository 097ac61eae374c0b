// Elements and canvases. Text enters the document only as text nodes.

/** @param {string} id */
export function byId(id) {
    return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function element(tag, className, ...children) {
    const made = document.createElement(tag);
    if (className)
        made.className = className;
    made.append(...children);
    return made;
}

/** @param {string} className @param {() => void} action @param {...(Node | string)} children */
export function button(className, action, ...children) {
    const made = element("button", className, ...children);
    made.addEventListener("click", action);
    return made;
}

/** @param {string} colour */
export function swatch(colour) {
    const made = element("i", "swatch");
    made.style.background = colour;
    return made;
}

/** The value of a custom property of the theme. @param {string} name */
export function themed(name) {
    return getComputedStyle(document.documentElement).getPropertyValue(name);
}

/**
 * Clears a canvas, sized to the screen's own pixels, and returns a context that counts in CSS pixels.
 * @param {HTMLElement} target @param {number} width @param {number} height
 */
export function blankCanvas(target, width, height) {
    const canvas = /** @type {HTMLCanvasElement} */ (target);
    const [across, down] = [width, height].map((length) => Math.round(length * devicePixelRatio));
    if (canvas.width !== across || canvas.height !== down) {
        Object.assign(canvas, { width: across, height: down });
        Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    }
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.clearRect(0, 0, width, height);
    pen.textBaseline = "middle";
    pen.textRendering = "optimizeSpeed"; // no ligatures: some fonts turn 0x1 into 0×1
    return pen;
}

/** @param {number} value @param {number} low @param {number} high */
export function clamp(value, low, high) {
    return Math.max(low, Math.min(high, value));
}

/** Shows `content` beside the pointer. @param {MouseEvent} event @param {Node[]} content */
export function showTip(event, content) {
    const margin = 14;
    const tip = byId("tip");
    tip.replaceChildren(...content);
    tip.hidden = false;
    const left = Math.min(event.clientX + margin, innerWidth - tip.offsetWidth - margin);
    const fitsBelow = event.clientY + tip.offsetHeight + 2 * margin < innerHeight;
    const top = fitsBelow ? event.clientY + margin : event.clientY - tip.offsetHeight - margin;
    tip.style.translate = `${Math.max(0, left)}px ${Math.max(0, top)}px`;
}

export function hideTip() {
    byId("tip").hidden = true;
}
