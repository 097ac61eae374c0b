// Times the flame graph page: node tests/browser/measure.mjs CHROMIUM PAGE.html
// Each figure is the main thread's CPU time in ms, painting included, so other load barely moves it.
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const browser = await chromium.launch({ executablePath: process.argv[2], args: ["--disable-gpu", "--disable-quic"] });
const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, offline: true });
const session = await page.context().newCDPSession(page);
await session.send("Performance.enable", { timeDomain: "threadTicks" });

async function busyMs() {
    const { metrics } = await session.send("Performance.getMetrics");
    return 1000 * metrics.find(({ name }) => name === "TaskDuration").value;
}

/** Does `act` this many times, each until the next frame is on the screen. */
async function measure(name, times, act) {
    const costs = [];
    for (let turn = 0; turn < times; turn++) {
        const before = await busyMs();
        await act(turn);
        await page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve))));
        costs.push((await busyMs()) - before);
    }
    costs.sort((a, b) => a - b);
    console.log(`${name.padEnd(16)} median ${costs[times >> 1].toFixed(1)}  worst ${costs[times - 1].toFixed(1)}`);
}

await measure("load", 1, () => page.goto(pathToFileURL(process.argv[3]).href));
await measure("hover", 40, (turn) => page.mouse.move(40 + 30 * turn, 320));
await page.mouse.move(300, 400);
await page.keyboard.down("Control");
await measure("zoom frame", 40, (turn) => page.mouse.wheel(0, turn < 20 ? -20 : 20));
await page.keyboard.up("Control");
await measure("scroll frame", 20, (turn) => page.mouse.wheel(0, turn < 10 ? 40 : -40));
await page.keyboard.press("/");
await measure("search key", 10, (turn) => page.keyboard.press("function12"[turn]));
await page.keyboard.press("Escape");
await measure("switch view", 9, (turn) => page.keyboard.press("231"[turn % 3]));
await page.keyboard.press("p");
await measure("period step", 30, () => page.keyboard.press("Shift+ArrowRight"));
await browser.close();
