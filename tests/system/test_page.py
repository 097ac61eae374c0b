"""The exports that a browser shows: the flame graph page, the SVG and speedscope's format."""
import base64
import contextlib
import json
import os
import random
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

import made_profiles as made
from browser import MODULES, Browser
from harness import ROOT, need, profctl, run, wait_for

ROW = 22
SVG = "{http://www.w3.org/2000/svg}"
# Keeps, as `painted`, the number of shapes and the labels of the flame graph's last drawing.
WATCH_CANVAS = """
for (const [method, note] of Object.entries({
    clearRect: () => (window.painted = { shapes: 0, labels: [] }),
    fillRect: () => painted.shapes++,
    roundRect: () => painted.shapes++,
    fillText: (text) => painted.labels.push(text),
})) {
    const original = CanvasRenderingContext2D.prototype[method];
    CanvasRenderingContext2D.prototype[method] = function (...values) {
        if (this.canvas.id === "frames")
            note(...values);
        return original.apply(this, values);
    };
}
"""


def export(recording, suffix):
    output = recording.with_suffix(suffix)
    profctl("export", "-i", recording, "-o", output, env={**os.environ, "TZ": "Asia/Kolkata"})
    return output


class Page:
    def __init__(self, browser):
        self.call = browser

    def open(self, path):
        self.call("goto", path.as_uri())
        return self.settle()

    def settle(self):
        self.call("evaluate", """(async () => {
            do
                await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
            while (document.querySelector("#flame:not([hidden])")?.ariaBusy === "true");
        })()""")
        return self

    def press(self, *keys):
        for key in keys:
            self.call("keyboard.press", key)
        return self.settle()

    def text(self, selector):
        return " ".join(self.call("innerText", selector).split())

    def labels(self):
        return self.call("evaluate", "painted.labels")

    def rows(self):
        return self.call("evaluate", """[...document.querySelectorAll("#rows tr")].map((row) =>
            [...row.cells].map((cell) => (cell.querySelector("b") ?? cell).textContent))""")

    def point(self, selector, across, down):
        """`across` is a fraction of the element's width; `down` is in pixels."""
        box = self.call("evaluate", f"document.querySelector('{selector}').getBoundingClientRect().toJSON()")
        return box["x"] + across * box["width"], box["y"] + down

    def hover(self, across, row):
        self.call("mouse.move", *self.point("#frames", across, (row + 0.5) * ROW))
        return self.text("#tip")

    def click(self, across, row):
        self.call("mouse.click", *self.point("#frames", across, (row + 0.5) * ROW))
        return self.settle()

    def colour(self, across, row):
        return self.call("evaluate", f"""(() => {{
            const canvas = document.getElementById("frames");
            const pen = canvas.getContext("2d");
            return [...pen.getImageData({across} * canvas.width, {row * ROW + 2}, 1, 1).data];
        }})()""")[:3]


@pytest.fixture(scope="module")
def browser():
    with contextlib.closing(Browser()) as started:
        started("addInitScript", WATCH_CANVAS)
        yield started


@pytest.fixture
def page(browser):
    browser("emulateMedia", {"colorScheme": "light", "reducedMotion": "reduce"})
    yield Page(browser)
    assert browser("incidents") == []


@pytest.fixture
def shop(tmp_path):
    """Under app and main: serve 60% (parse, render 30% each), write 25% (vfs_write 20%), Scavenge 15%."""
    return made.shop().save(tmp_path / "shop.pprof")


@pytest.fixture
def shop_page(page, shop):
    return page.open(export(shop, ".html"))


def test_page_says_what_it_covers_and_colours_each_category(shop_page):
    assert "1 of 4 cores" in shop_page.text("#coverage").replace("1.0 ", "1 ")
    assert shop_page.text("#legend") == "Script 60.0% Native 5.0% Kernel 20.0% GC 15.0%"
    script, native, gc, kernel = (shop_page.colour(*at) for at in ((.3, 3), (.7, 3), (.9, 3), (.7, 4)))
    assert script[0] > script[1] > script[2]
    assert native[2] > native[1] > native[0]
    assert gc[1] > max(gc[0], gc[2])
    assert kernel[1] < min(kernel[0], kernel[2])


def test_a_click_zooms_and_escape_returns(shop_page):
    shop_page.call("emulateMedia", {"reducedMotion": "no-preference"})
    assert "Total 25.0% 2.5 s · 250 samples Self 5.0%" in shop_page.hover(0.7, 3)
    labels = shop_page.click(0.7, 3).labels()
    assert "vfs_write" in labels and "serve" not in labels
    assert "serve" in shop_page.press("Escape").labels()


def test_the_keyboard_alone_reaches_and_zooms_a_frame(shop_page):
    shop_page.press(*["ArrowDown"] * 4, "ArrowRight", "Enter")
    assert shop_page.text("#status").startswith("render /srv/app.js:70 Total 30.0%")
    assert "parse" not in shop_page.labels()


def test_search_counts_each_sample_once_and_visits_the_matches(shop_page):
    for text, found in (("ESCAPE", "10.0%"), ("write", "25.0%"), ("app.js:70", "30.0%"), ("(((", "no match"),
                        ("/(/", "bad pattern"), ("/^(parse|scav)/", "45.0%")):
        shop_page.call("fill", "#search", text)
        assert shop_page.text("#found") == found
    assert shop_page.press("Enter", "Enter").text("#status").startswith("Scavenge")


def test_the_inverted_view_starts_from_self_time(shop_page):
    shop_page.press("2")
    assert shop_page.hover(0.95, 1).startswith("write Native Self 5.0%")
    assert shop_page.hover(0.86, 1).startswith("escape Script · /srv/app.js:90 Self 10.0%")
    assert shop_page.hover(0.86, 2).startswith("parse Script · /srv/app.js:40 Total 5.0%")


def test_the_table_sorts_and_opens_a_function_over_all_its_callers(shop_page):
    assert shop_page.press("3").rows()[2][:3] == ["20.0%", "20.0%", "vfs_write"]
    shop_page.call("click", "th >> text=Total")
    assert ["0.0%", "60.0%", "serve", "/srv/app.js:10"] == shop_page.rows()[2]
    shop_page.call("click", "td >> text=escape")
    assert shop_page.settle().labels()[:2] == ["escape", "10.0%"]
    assert {"parse", "render"} <= set(shop_page.press("2").labels())


def test_recursion_counts_once_and_a_deep_stack_can_be_scrolled_to_its_end(page, tmp_path):
    recording = made.Recording(1).add(["a", "b"] * 500 + ["leaf"], 30).add(["other"], 10)
    page.open(export(recording.save(tmp_path / "deep.pprof"), ".html"))
    wait_for(lambda: "leaf" in page.press("End").labels(), "the last frame to come into sight")
    assert ["0.0%", "75.0%", "a", ""] in page.press("3").rows()


def test_stacks_start_at_script_but_the_table_and_the_search_count_them_whole(page, tmp_path):
    start, loop, builtin, compiler = (made.Frame(name, made.NATIVE) for name in (
        "_start", "uv_run", "Builtins_ArrayMap", "v8::internal::compiler::Pipeline<a::B>::Run"))
    recording = made.Recording(1).add([start, loop, "handle", builtin, "each"], 50).add([start, "handle"], 45)
    page.open(export(recording.add([start, compiler], 10).save(tmp_path / "node.pprof"), ".html"))
    assert "uv_run" not in page.labels() and {"Builtins_ArrayMap", "Pipeline::Run"} <= set(page.labels())
    assert page.hover(0.5, 2).startswith("handle Script Total 90.5%")
    assert "uv_run" in page.press("s").labels()
    assert ["0.0%", "100.0%", "_start", ""] in page.press("s", "3").rows()
    page.press("1").call("fill", "#search", "uv_run")
    assert page.text("#found") == "47.6%"
    assert page.press("Enter").text("#status").startswith("uv_run Total 47.6%")


def test_the_time_strip_picks_a_period_in_the_exporters_time_zone(shop_page):
    shop_page.call("mouse.move", *shop_page.point("#steps", 0.95, 20))
    shop_page.call("mouse.down")
    shop_page.call("mouse.move", *shop_page.point("#steps", 0.55, 20))
    shop_page.call("mouse.up")
    assert shop_page.settle().text("#choices") == "Period 03:44:05 – 03:44:10 · 500 samples"
    assert "render" in shop_page.labels() and "parse" not in shop_page.labels()
    shop_page.press("Escape", "p", "ArrowRight", "Shift+ArrowRight", "ArrowRight")
    assert shop_page.text("#choices") == "Period 03:44:01 – 03:44:03 · 200 samples"
    assert "parse" in shop_page.labels() and "render" not in shop_page.labels()


def test_a_gap_is_named_and_does_not_lower_the_cores_of_its_steps(page, tmp_path):
    recording = made.Recording(4, gap=(1.5, 3)).add(["f"], 200, 0).add(["f"], 100, 1).add(["f"], 200, 3)
    page.open(export(recording.save(tmp_path / "gap.pprof"), ".html"))
    assert "no data" in page.text("#coverage")
    page.call("mouse.move", *page.point("#steps", 0.3, 20))
    assert "CPU 2 cores 1 s" in page.text("#tip")


def test_deopts_show_on_their_node_and_in_a_list_and_pauses_on_the_strip(shop_page):
    assert "↓14" in shop_page.labels()
    assert "deopted 14 times at /srv/app.js:52 with reason 'not a Smi'" in shop_page.hover(0.1, 4)
    assert [[row[0], *row[2:]] for row in shop_page.press("4").rows()] == [
        ["14", "not a Smi", "/srv/app.js:52"], ["2", "wrong map", "/srv/app.js:77"]]
    shop_page.call("mouse.move", *shop_page.point("#steps", 0.25, 20))
    assert "scavenge 12 ms 3 GC pauses" in shop_page.text("#tip")


def test_the_theme_follows_the_system_and_a_key(shop_page):
    def is_dark():
        colour = shop_page.call("evaluate", "getComputedStyle(document.body).backgroundColor")
        return int(colour[4:].split(",")[0]) < 128
    assert not is_dark()
    shop_page.call("emulateMedia", {"colorScheme": "dark"})
    wait_for(is_dark, "the dark theme")
    shop_page.press("t")
    assert not is_dark()


@pytest.fixture
def deploy(tmp_path):
    """Two recordings, between which the files moved, `slower` grew, and `gone` went."""
    def side(release, counts):
        recording = made.Recording(100)
        for name, count in counts.items():
            recording.add([made.Frame(name, made.SCRIPT, f"/srv/releases/{release}/app.js", release)], count)
        return recording.save(tmp_path / f"{release}.pprof")
    return (side(41, {"slower": 2000, "steady": 3000, "faster": 4000, "gone": 1000}),
            side(42, {"slower": 5000, "steady": 3020, "faster": 1980}))


def test_a_diff_colours_change_but_not_noise(page, deploy, tmp_path):
    profctl("diff", *deploy, "-o", tmp_path / "diff.html")
    page.open(tmp_path / "diff.html")
    slower, steady, faster = (page.colour(across, 2) for across in (0.2, 0.6, 0.9))
    assert slower[0] > slower[2] + 50 and faster[2] > faster[0] + 50 and max(steady) - min(steady) < 10
    assert "Change +30.0%" in page.hover(0.2, 2)
    assert "gone" not in page.labels()
    page.call("click", "#widths >> text=Before")
    assert "gone" in page.settle().labels()
    for measure, change in (("Cores", "+0.3 cores"), ("CPU time", "+30 s")):
        page.call("click", f"#measure >> text={measure}")
        assert page.press("3").rows()[0][0::4] == [change, "slower"]


def test_the_page_and_the_diff_verb_agree_on_what_is_noise(page, tmp_path):
    chance = random.Random(1)
    sides = made.Recording(100), made.Recording(150)
    for number in range(60):
        count = chance.choice((20, 300, 3000))
        sides[0].add([f"f{number}"], count)
        sides[1].add([f"f{number}"], round(count * chance.uniform(0.3, 2)))
    files = [side.save(tmp_path / f"{index}.pprof") for index, side in enumerate(sides)]
    profctl("diff", *files, "-o", tmp_path / "diff.html")
    page.open(tmp_path / "diff.html").press("3")
    for measure, by in (("Share", "share"), ("CPU time", "cpu")):
        page.call("click", f"#measure >> text={measure}")
        answer = json.loads(profctl("diff", *files, "--by", by, "--json").stdout)
        listed = {row["name"] for row in answer["rows"]}
        assert 5 < len(listed) < 55
        assert {row[4] for row in page.rows() if row[0] != "noise"} == listed


def test_hostile_names_stay_text(page, tmp_path):
    page.open(export(made.hostile().save(tmp_path / "<b>&.pprof"), ".html"))
    assert "<b>&.pprof" in page.text("h1")
    count = len(made.HOSTILE_NAMES)
    tips = [page.hover((index + 0.5) / count, 3) for index in range(count)]
    assert all(name in " ".join(tips) for name in made.HOSTILE_NAMES[:6])
    page.call("mouse.move", *page.point("#steps", 0.2, 20))
    assert made.HOSTILE_NAMES[2] in page.text("#tip")
    rows = page.press("2", "ArrowDown", "f", "3", "4").rows()
    assert len(rows) == count
    assert {*made.HOSTILE_NAMES[:6], *made.HOSTILE_NAMES[-2:]} <= {row[2] for row in rows}
    assert page.call("evaluate", "document.querySelectorAll('script, img, [onload]').length") == 2


def test_the_work_of_drawing_100_000_frames_is_bounded_by_the_window(page, tmp_path):
    """tests/browser/measure.mjs has the times."""
    folded = tmp_path / "wide.folded"
    folded.write_text("".join(f"app;a{n % 10};b{n % 1000};leaf{n} 1\n" for n in range(100_000)))
    page.open(export(folded, ".html"))
    assert 10 < page.call("evaluate", "painted.shapes") < 2000
    assert "100,000 more" in page.press("2").labels()
    assert any(label.startswith("lea") for label in page.click(0.5, 1).labels())
    page.call("fill", "#search", "leaf99999")
    assert "leaf99999" in page.press("Enter").labels()
    assert page.press("Escape", "3").text("#status").startswith("101,011 rows")
    assert len(page.rows()) < 1000


def svg_frames(path):
    """The tooltip and the attributes of each frame."""
    groups = ElementTree.parse(path).iter(f"{SVG}g")
    return {group.find(f"{SVG}title").text: group.find(f"{SVG}rect").attrib for group in groups}


def test_svg_widths_follow_the_samples(shop):
    frames = svg_frames(export(shop, ".svg"))
    whole = float(frames["all (1000 samples, 100.00%)"]["width"])
    write, kernel = frames["write (250 samples, 25.00%)"], frames["vfs_write_[k] (200 samples, 20.00%)"]
    assert float(write["width"]) == pytest.approx(whole / 4, abs=1)
    assert kernel["x"] == write["x"] and float(kernel["y"]) > float(write["y"])


def test_svg_of_a_diff_colours_change_but_not_noise(deploy, tmp_path):
    profctl("diff", *deploy, "-o", tmp_path / "diff.svg")
    fills = {title.split()[0]: bytes.fromhex(rect["fill"][1:])
             for title, rect in svg_frames(tmp_path / "diff.svg").items()}
    assert fills["slower"][0] > fills["slower"][2] and fills["faster"][2] > fills["faster"][0] + 50
    assert fills["steady"] == fills["all"]


def test_svg_keeps_hostile_names_as_text(page, tmp_path):
    path = export(made.hostile().save(tmp_path / "hostile.pprof"), ".svg")
    titles = " ".join(svg_frames(path))
    assert all(name in titles for name in made.HOSTILE_NAMES[:6])
    page.open(path)
    assert page.call("evaluate", "document.querySelectorAll('script, img, parsererror').length") == 0


def speedscope_stacks(document):
    """The self time of each stack of names, in a file of evented profiles."""
    names = [frame["name"] for frame in document["shared"]["frames"]]
    stacks, stack, last = Counter(), [], 0
    for event in document["profiles"][0]["events"]:
        stacks[tuple(stack)] += event["at"] - last
        last = event["at"]
        if event["type"] == "O":
            stack.append(names[event["frame"]])
        else:
            assert stack.pop() == names[event["frame"]]
    return +stacks


@pytest.mark.parametrize("recording", [made.shop, made.hostile, lambda: made.random_tree(500)],
                         ids=["shop", "hostile", "random"])
def test_speedscope_validates_imports_and_agrees_on_every_stack(page, tmp_path, recording):
    release = MODULES / "speedscope/dist/release"
    source = recording().save(tmp_path / "made.pprof")
    path = export(source, ".speedscope.json")
    run(need("node"), "-e", """
        const [schema, file] = process.argv.slice(1).map((path) => require(path));
        const validate = new (require("ajv"))({ strict: false }).compile(schema);
        require("assert").ok(validate(file), JSON.stringify(validate.errors));
    """, release / "file-format-schema.json", path, cwd=ROOT)

    # This is how speedscope's own command hands it a file. Ctrl-S saves what the importer made of it.
    loader = tmp_path / "loader.js"
    loader.write_text(f"speedscope.loadFileFromBase64({json.dumps(path.name)}, "
                      f"'{base64.b64encode(path.read_bytes()).decode()}')")
    page.call("goto", "about:blank")
    page.call("goto", f"{(release / 'index.html').as_uri()}#localProfilePath={loader}")
    wait_for(lambda: "made.pprof" in page.call("title"), "speedscope to import the file")
    saved = json.loads(Path(page.call("download", "Control+s")).read_text())

    imported = speedscope_stacks(saved)
    assert saved["profiles"][0]["unit"] == "nanoseconds"
    collapsed = profctl("export", "-i", source).stdout.rstrip("\n").split("\n")
    assert sorted((len(stack), weight) for stack, weight in imported.items()) == sorted(
        (line.count(";") + 1, int(line.rpartition(" ")[2]) * made.PERIOD) for line in collapsed)
    if recording is made.shop:
        assert imported["app", "main", "write", "vfs_write_[k]"] == 2 * made.SECOND
