// Opens the console in headless Chromium. Every visit fails its test if the page throws, breaks its own
// Content-Security-Policy, or asks for anything outside the service's origin.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after } from "node:test";
import { chromium } from "playwright-core";
import { eventually, token } from "./rig.mjs";

export const browser = await chromium.launch({
  executablePath:
    process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
});
after(() => browser.close());

export const operator = token("operator");

/** A tab that has not been anywhere yet. */
export async function tab(t, service, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1360, height: 900 }, timezoneId: "UTC", ...options });
  const wrongs = [];
  page.setDefaultTimeout(30_000);
  page.on("pageerror", (error) => wrongs.push(String(error)));
  page.on("console", (line) => /Content Security Policy|Trusted/.test(line.text()) && wrongs.push(line.text()));
  page.on("request", (request) => request.url().startsWith(`${service.url}/`) || wrongs.push(request.url()));
  t.after(async () => {
    await page.close();
    assert.deepEqual(wrongs, []);
  });
  return page;
}

/** A tab that is signed in, at `view`. */
export async function visit(t, service, view = "", options = {}) {
  const page = await tab(t, service, options);
  await page.goto(`${service.url}/console#token=${service.operator ?? operator}`);
  await page.getByRole("heading", { name: "Overview" }).waitFor();
  if (view) await page.goto(`${service.url}/console#/${view}`);
  return page;
}

export const go = (page, view) =>
  page.getByRole("navigation", { name: "Views" }).getByRole("link", { name: view }).click();

export const sees = (within, text) => within.getByText(text).first().waitFor();

export async function search(page, text) {
  await page.getByRole("searchbox").fill(text);
  await page.keyboard.press("Enter");
}

/** Fails unless `part` can be seen without scrolling, sideways or down. */
export async function fits(page, part) {
  const [box, { width, height }] = [await eventually(() => part.boundingBox()), page.viewportSize()];
  assert(box.x >= 0 && box.x + box.width <= width && box.y + box.height <= height, `${part} is at ${JSON.stringify(box)}`);
}

/** The text of each cell of a table, by row. */
export async function cells(page, name) {
  const table = page.getByRole("table", { name });
  await table.waitFor();
  return table.evaluate(({ tBodies }) =>
    [...tBodies[0].rows].map((row) => [...row.cells].map((cell) => cell.innerText.trim())),
  );
}

/** Changes what one of the console's routes answers, for a state that the fines cannot get into. */
export const amend = (page, route, change) =>
  page.route(`**/console/api/${route}`, async (call) => {
    const json = await call.fetch().then(
      (response) => response.json(),
      () => null,
    );
    await (json ? call.fulfill({ json: change(json) }) : call.abort()).catch(() => {});
  });
