// Ties the controls to the scene, and the scene to the views.
import { CATEGORIES, CATEGORY_NAMES, data } from "./data.js";
import { button, byId, element, hideTip, swatch } from "./dom.js";
import { Flame } from "./flame.js";
import { FROM_SCRIPT, Matches, WHOLE } from "./model.js";
import { nameOf } from "./painter.js";
import { Palette } from "./palette.js";
import { Scene } from "./scene.js";
import { Strip } from "./strip.js";
import { Table, deoptSheet, functionSheet } from "./table.js";
import { EVERYTHING, Tree } from "./tree.js";
import { counted, percent } from "./words.js";

const VIEWS = ["flame", "inverted", "table", ...(data.deopts.length ? ["deopts"] : [])];
const MOST_STOPS = 200;

class Page {
    view = VIEWS[0];
    fromScript = true;
    scene = new Scene();
    palette = new Palette(false);
    flame = new Flame(new Tree(this.scene, false), this.palette, () => this.showChoices());
    table = new Table((func) => this.focusOn(func));
    strip = data.clock && new Strip(data.clock, this.scene, this.palette, (period) => this.pick(period));
    search = /** @type {HTMLInputElement} */ (byId("search"));
    /**
     * The matches that Enter visits, and the one it is at.
     * @type {{nodes: import("./tree.js").TreeNode[], at: number} | null}
     */
    tour = null;

    get showsFlame() {
        return this.view === "flame" || this.view === "inverted";
    }

    /** Brings every view up to date with the scene. */
    refresh() {
        const { scene, palette } = this;
        hideTip();
        this.tour = null;
        // Whatever sums a function over the profile needs whole stacks.
        const shortened = this.view === "flame" && scene.focus === null ? FROM_SCRIPT : null;
        scene.reshape((this.fromScript && shortened) || WHOLE);
        byId("from-script").hidden = !shortened;
        byId("from-script").setAttribute("aria-pressed", String(this.fromScript));
        for (const view of VIEWS)
            byId(`view-${view}`).setAttribute("aria-pressed", String(view === this.view));
        byId("flame").hidden = !this.showsFlame;
        byId("table").hidden = this.showsFlame;
        if (this.showsFlame)
            this.flame.show(new Tree(scene, this.view === "inverted"));
        else
            this.table.show((this.view === "table" ? functionSheet : deoptSheet)(scene, palette), scene.matches);
        byId("empty").hidden = !this.showsFlame || this.flame.tree.root.width > 0;
        this.strip?.draw();
        this.showLegend();
        this.showFound();
        this.showChoices();
    }

    showLegend() {
        const { scene, palette } = this;
        const weights = scene.current.byCategory();
        const keys = scene.base
            ? [[palette.ofChange(0.8), "More", ""], [palette.ofChange(-0.8), "Less", ""],
                [palette.quiet, "Within noise", ""]]
            : CATEGORIES.flatMap((category, index) => weights[index]
                ? [[palette.ofCategory(category), CATEGORY_NAMES[category],
                    percent(scene.current.share(weights[index]))]]
                : []);
        byId("legend").replaceChildren(...keys.map(([colour, name, share]) =>
            element("span", "", swatch(colour), `${name} `, element("b", "", share))));
    }

    showFound() {
        const { matches, shown } = this.scene;
        let text = this.search.validity.valid ? "" : "bad pattern";
        if (matches) {
            const weight = matches.weigh(shown);
            text = weight ? percent(shown.share(weight)) : "no match";
        }
        if (this.tour?.nodes.length)
            text += ` · ${this.tour.at + 1}/${this.tour.nodes.length}`;
        byId("found").textContent = text;
    }

    /** What narrows the view, each with the way to undo it, in the order that Escape undoes them. */
    choices() {
        const { scene, flame } = this;
        const choices = [];
        if (this.showsFlame && flame.isZoomed)
            choices.push({ kind: "Zoom", text: nameOf(flame.zoomed), undo: () => flame.zoom(flame.tree.root) });
        if (this.showsFlame && scene.focus !== null) {
            const kind = this.view === "inverted" ? "Callers of" : "Callees of";
            choices.push({ kind, text: data.functions[scene.focus].name, undo: () => this.focusOn(null) });
        }
        if (this.strip && scene.period) {
            const text = `${this.strip.describe(scene.period)} · ${counted(scene.current.all.count, "sample")}`;
            choices.push({ kind: "Period", text, undo: () => this.pick(null) });
        }
        return choices;
    }

    showChoices() {
        byId("choices").replaceChildren(...this.choices().reverse().map(({ kind, text, undo }) =>
            button("chip", () => this.thenReturn(undo), element("span", "muted", kind), element("b", "", text))));
        byId("merge").hidden = !this.showsFlame || [EVERYTHING, this.scene.focus].includes(this.flame.selected.func);
    }

    /** Runs `action`, and gives the keyboard back to the view. @param {() => void} action */
    thenReturn(action) {
        action();
        byId(this.showsFlame ? "flame" : "table").focus();
    }

    /** @param {string} view */
    open(view) {
        this.view = view;
        this.thenReturn(() => this.refresh());
    }

    /** @param {number | null} func */
    focusOn(func) {
        this.scene.focus = func === EVERYTHING ? null : func;
        this.open(this.showsFlame ? this.view : "flame");
    }

    /** @param {import("./data.js").Period | null} period */
    pick(period) {
        this.scene.pick(period);
        this.refresh();
    }

    toggleFromScript() {
        this.fromScript = !this.fromScript;
        this.thenReturn(() => this.refresh());
    }

    /** @param {string} text */
    find(text) {
        this.search.value = text;
        this.search.setCustomValidity("");
        this.scene.matches = this.tour = null;
        try {
            this.scene.matches = text ? new Matches(text) : null;
        } catch (error) {
            this.search.setCustomValidity(String(error));
        }
        this.strip?.searched();
        if (!this.showsFlame) {
            this.refresh();
            return;
        }
        this.strip?.draw();
        this.flame.redraw();
        this.showFound();
    }

    /** @param {number} by 1 for the next match, -1 for the one before */
    visit(by) {
        if (!this.scene.matches || !this.showsFlame)
            return;
        const { functions } = this.scene.matches;
        const tour = (this.tour ??= { nodes: this.flame.tree.find(functions, MOST_STOPS), at: by > 0 ? -1 : 0 });
        if (tour.nodes.length) {
            tour.at = (tour.at + by + tour.nodes.length) % tour.nodes.length;
            this.flame.zoom(tour.nodes[tour.at]);
        } else if (this.scene.shape !== WHOLE && this.scene.matches.weigh(this.scene.shown)) {
            this.fromScript = false; // the matches are among the frames left out
            this.refresh();
            this.visit(by);
        }
        this.showFound();
    }

    /** @param {boolean} dark */
    setTheme(dark) {
        document.documentElement.dataset.theme = dark ? "dark" : "light";
        this.flame.palette = this.palette = new Palette(dark);
        if (this.strip)
            this.strip.palette = this.palette;
        this.refresh();
    }

    /** @param {KeyboardEvent} event */
    press(event) {
        /** @type {Record<string, () => void>} */
        const actions = event.target === this.search ? {
            Enter: () => (this.showsFlame ? this.visit(event.shiftKey ? -1 : 1) : byId("table").focus()),
            Escape: () => this.thenReturn(() => this.find("")),
        } : {
            ...Object.fromEntries(VIEWS.map((view, index) => [index + 1, () => this.open(view)])),
            "/": () => this.search.select(),
            "n": () => this.visit(1),
            "N": () => this.visit(-1),
            "f": () => this.showsFlame && this.focusOn(this.flame.selected.func),
            "p": () => byId("steps").focus(),
            "s": () => byId("from-script").hidden || this.toggleFromScript(),
            "t": () => byId("theme").click(),
            "?": () => byId("help").click(),
            "Escape": () => this.thenReturn(this.choices()[0]?.undo ?? (() => this.find(""))),
        };
        if (!actions[event.key] || event.ctrlKey || event.metaKey || event.altKey || byId("keys").hasAttribute("open"))
            return;
        event.preventDefault();
        actions[event.key]();
    }

    /** Makes a row of buttons set the scene's field of the same name. @param {"widths" | "measure"} id */
    offer(id) {
        const buttons = [...byId(id).querySelectorAll("button")];
        byId(id).hidden = false;
        buttons.forEach((pressed) => pressed.addEventListener("click", () => {
            Object.assign(this.scene, { [id]: pressed.value });
            buttons.forEach((each) => each.setAttribute("aria-pressed", String(each === pressed)));
            this.refresh();
        }));
    }

    listen() {
        for (const view of VIEWS) {
            byId(`view-${view}`).hidden = false;
            byId(`view-${view}`).addEventListener("click", () => this.open(view));
        }
        if (data.base)
            this.offer("widths");
        if (data.base && data.timed)
            this.offer("measure");
        byId("cores").hidden = !data.base?.seconds || !data.current.seconds;
        byId("from-script").addEventListener("click", () => this.toggleFromScript());
        const keys = /** @type {HTMLDialogElement} */ (byId("keys"));
        keys.addEventListener("click", () => keys.close());
        byId("help").addEventListener("click", () => keys.showModal());
        byId("merge").addEventListener("click", () => this.focusOn(this.flame.selected.func));
        byId("theme").addEventListener("click", () => this.setTheme(!this.palette.dark));
        this.search.addEventListener("input", () => this.find(this.search.value));
        document.addEventListener("keydown", (event) => this.press(event));
        const preference = matchMedia("(prefers-color-scheme: dark)");
        preference.addEventListener("change", () => this.setTheme(preference.matches));
        this.thenReturn(() => this.setTheme(preference.matches));
    }
}

document.title = `${data.title} · profd`;
byId("title").textContent = data.title;
byId("coverage").append(...(data.base
    ? [element("div", "", element("b", "", "Before "), data.base.coverage),
        element("div", "", element("b", "", "After "), data.current.coverage)]
    : [data.current.coverage]));
byId("notes").append(...data.notes.map((note) =>
    element("li", "", ...note.split("`").map((part, index) => (index % 2 ? element("code", "", part) : part)))));
new Page().listen();
