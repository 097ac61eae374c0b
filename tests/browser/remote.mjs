// Lets a Python test drive one Chromium page. Each line of input, [method, ...arguments], calls that method of
// Playwright's page; each line of output is {value} or {error}. The argument is the path of Chromium.
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const browser = await chromium.launch({ executablePath: process.argv[2], args: ["--disable-gpu", "--disable-quic"] });
const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, offline: true });
const page = await context.newPage();
page.setDefaultTimeout(60000);

// Whatever a well-behaved page never causes.
const incidents = [];
page.on("pageerror", (error) => incidents.push(`error: ${error.stack}`));
page.on("console", (message) => message.type() === "error" && incidents.push(`console: ${message.text()}`));
page.on("request", (request) => request.url().startsWith("file:") || incidents.push(`request: ${request.url()}`));
page.on("dialog", (dialog) => {
    incidents.push(`dialog: ${dialog.message()}`);
    dialog.dismiss();
});

const extras = {
    incidents: () => incidents.splice(0),
    async download(key) {
        const [download] = await Promise.all([page.waitForEvent("download"), page.keyboard.press(key)]);
        return download.path();
    },
};

for await (const line of createInterface({ input: process.stdin })) {
    const [name, ...values] = JSON.parse(line);
    const [method, part] = name.split(".").reverse();
    try {
        const value = await (part ? page[part] : method in extras ? extras : page)[method](...values);
        console.log(JSON.stringify({ value: ["goto", "screenshot", "addInitScript"].includes(name) ? null : value }));
    } catch (error) {
        console.log(JSON.stringify({ error: error.message }));
    }
}
await browser.close();
