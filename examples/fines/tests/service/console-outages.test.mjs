// The console never shows old data as live. Where polls are counted, the page's clock is the test's.
import assert from "node:assert/strict";
import { test } from "node:test";
import { go, operator, sees, tab } from "./browser.mjs";
import { eventually, migrated, postgres, serve } from "./rig.mjs";
import { server } from "./servers.mjs";

const POLL_MS = 2_000;
const warning = (page) => page.locator("#stale");

async function open(t, service, view, text) {
  const page = await tab(t, service);
  await page.clock.install();
  await page.goto(`${service.url}/console#token=${operator}`);
  await page.goto(`${service.url}/console#/${view}`);
  await sees(page, text);
  await sees(page.locator("#pulse"), "Live");
  return page;
}

test("a selection that holds an update back is named as the cause", async (t) => {
  const service = await serve(t);
  await service.issue("X2");
  const page = await open(t, service, "entity?kind=aggregate&owner=fine&id=X2", "1 record");
  await page.getByRole("table", { name: "Events" }).getByText("Issued").selectText();
  await service.pay("X2");
  await sees(warning(page), /^Out of date since \d\d:\d\d:\d\d UTC: updates wait while text is selected$/);
  assert.deepEqual([await page.evaluate(() => String(getSelection())), await page.locator("#pulse").innerText()], ["Issued", "Out of date"]);
  await page.evaluate(() => getSelection().removeAllRanges());
  await sees(page, "2 records");
  await sees(page.locator("#pulse"), "Live");
});

test("a frozen service is noticed within three polls, and the figures lose their colour but stay", async (t) => {
  const service = await serve(t);
  await service.issue("X2", "18446744073709551615");
  await eventually(async () => (await service.ask("{ statements { key } }")).errors);
  const page = await open(t, service, "", "Dead letters 1");
  await page.locator(".diagram").waitFor();
  await page.clock.pauseAt((await page.evaluate(() => Date.now())) + 1_000);
  service.child.kill("SIGSTOP");
  for (let step = 0; step < 30; step++) await page.clock.runFor((3 * POLL_MS) / 30);
  assert.match(await warning(page).innerText(), /^Out of date since \d\d:\d\d:\d\d UTC: the service does not answer$/);
  assert.equal(await page.locator(".diagram").evaluate((diagram) => getComputedStyle(diagram).filter), "grayscale(1)");

  await page.clock.resume();
  service.child.kill("SIGCONT");
  await sees(page.locator("#pulse"), "Live");
  service.child.kill("SIGKILL");
  await sees(warning(page), "the service does not answer");
  assert.equal(await page.locator("#count-letters").innerText(), "1");
});

test("a database that has stopped is named as the cause", { skip: !postgres }, async (t) => {
  const own = server(t);
  const service = await serve(t, migrated(["--postgres", own.url]));
  await service.issue("X2");
  const page = await open(t, service, "log", "fine X2");
  own.control("stop");
  await sees(warning(page), /^Out of date since .* UTC: .*the database does not answer$/);
  await sees(page, "fine X2");
  own.control("resume");
  await sees(page.locator("#pulse"), "Live");
});

test("a frozen console asks for nothing and says since when, until it goes live or is signed out of", async (t) => {
  const service = await serve(t);
  const page = await open(t, service, "log", "No records");
  await page.getByRole("button", { name: "Freeze" }).click();
  await sees(warning(page), /^Frozen since \d\d:\d\d:\d\d UTC$/);
  const asked = await page.evaluateHandle(() => {
    const [asked, plain] = [[], fetch];
    globalThis.fetch = (url, options) => (asked.push(url), plain(url, options));
    return asked;
  });
  await service.issue("A1");
  await page.clock.runFor(10_000);
  assert.deepEqual(await asked.jsonValue(), []);
  await page.getByRole("button", { name: "Go live" }).click();
  await sees(page, "fine A1");

  await page.getByRole("button", { name: "Freeze" }).click();
  await page.getByRole("button", { name: "Sign out" }).click();
  await page.getByLabel("Token").fill(operator);
  await page.keyboard.press("Enter");
  await go(page, "Log");
  await sees(page, "fine A1");
  await service.issue("A2");
  await sees(page, "fine A2");
});
