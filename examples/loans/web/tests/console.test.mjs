// What the console shows of the desk: workflows, personal values, tenants, databases and a mirror.
import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { test } from "node:test";
import { cells, go, search, sees, visit } from "../../../fines/tests/service/browser.mjs";
import { eventually, folder } from "../../../fines/tests/service/rig.mjs";
import { desk, loans, officer } from "./desk.mjs";

const operator = (...scopes) => loans("token", "olga", "--scope", ["operator", ...scopes].join()).trim();
const [ann, bob] = [officer("ann"), officer("bob")];

async function offered(service, id) {
  await service.submit(id, 5_000, ann);
  for (const mutation of [`claim(input: "${id}")`, `sendOffer(id: "${id}")`]) await service.value(`mutation { ${mutation} { receipt { position } } }`, {}, ann);
}

test("a workflow's page says what it waits for and why an attempt failed, and cancels it", async (t) => {
  // The bureau scores well, and the payment API is down.
  const partner = http.createServer((request, response) => {
    const isScore = request.url.includes("score");
    response.writeHead(isScore ? 200 : 503, { "content-type": "application/json" }).end("700");
  });
  await once(partner.listen(0, "127.0.0.1"), "listening");
  t.after(() => partner.close());
  const url = `http://127.0.0.1:${partner.address().port}`;
  const service = Object.assign(await desk(t, [], { LOANS_BUREAU: url, LOANS_PAYMENTS: url }), { operator: operator() });
  await offered(service, "L1");
  await offered(service, "L2");
  await service.value('mutation { approve(id: "L1") { receipt { position } } }', {}, bob);

  const page = await visit(t, service);
  await search(page, "L1");
  await page.getByRole("table", { name: "Related" }).getByRole("link", { name: "funding L1" }).click();
  await sees(page.getByRole("list", { name: "Steps" }), "returned 700");
  const waits = page.getByRole("list", { name: "Waiting for" });
  await sees(waits, "503");
  await sees(waits, /The call (Pay|Reverse) to payments/);
  await sees(waits, "next attempt");

  await go(page, "Workflows");
  await page.getByRole("combobox", { name: "Workflow" }).selectOption("offer-lapse");
  await page.getByLabel("Status").selectOption("running");
  await page.getByRole("button", { name: "Filter" }).click();
  await eventually(async () => (await cells(page, "Workflows")).join() === "offer-lapse L2 of head-office,running");
  await page.getByRole("link", { name: "offer-lapse L2" }).click();
  await sees(waits, "A wait for an event of loan");
  await sees(waits, /in 3[01] days/);
  await page.getByRole("button", { name: "Cancel…" }).click();
  await page.getByRole("dialog").getByRole("button", { name: "Cancel the workflow" }).click();
  await sees(page.getByRole("list", { name: "Steps" }), "was cancelled");
  await sees(page.locator(".summary"), "failed");
  await go(page, "Actions");
  assert.deepEqual((await cells(page, "Actions"))[0].slice(1, 3), ["olga", "cancel offer-lapse L2 of head-office"]);
});

test("personal values show only with their own scope, and not once they are forgotten", async (t) => {
  const service = await desk(t);
  await service.submit("L1", 5_000, ann, "zoe@example.org");
  const subject = "tenant=head-office&kind=aggregate&owner=loan&id=L1";
  const routes = ["log", "matches?owner=loan", "causes?position=POSITION", "search?text=L1", ...["entity", "state", "history"].map((route) => `${route}?${subject}`)];
  const read = async (route, as) => (await service.get(`/console/api/${route}`, as)).text();
  const [plain, privileged] = [operator(), operator("privacy")];
  await eventually(async () => JSON.parse(await read(`entity?${subject}`, plain)).rows.length);
  const { position } = JSON.parse(await read(`history?${subject}`, plain)).entries[0];
  const shown = (as) => Promise.all(routes.map(async (route) => [...new Set((await read(route.replace("POSITION", position), as)).match(/zoe@|Personal\((\.\.|erased)\)/g))].join()));
  assert.deepEqual(await shown(plain), routes.map(() => "Personal(..)"));
  assert.deepEqual(await shown(privileged), routes.map(() => "zoe@"));
  assert.equal((await service.get("/console/api/log", loans("token", "eve", "--scope", "privacy").trim())).status, 403);

  await service.value('mutation { forgetApplicant(input: "L1") { __typename } }', {}, ann);
  assert.deepEqual(await shown(privileged), routes.map(() => "Personal(erased)"));
});

test("tenants, databases and mirrors are listed, and a search leads into another database", async (t) => {
  const service = Object.assign(await desk(t, ["--database", `east=${folder()}`, "--new-tenants-in", "east"]), { operator: operator() });
  await service.submit("L1", 5_000, ann);
  const page = await visit(t, service, "tenants");
  assert.deepEqual((await cells(page, "Databases")).map((row) => row.slice(0, 2).join(" ")), ["main reachable", "east reachable"]);
  assert.deepEqual(await cells(page, "Tenants"), [["head-office", "active", "east"]]);
  await go(page, "Consumers");
  await eventually(async () => /^colleague@1,in step,.* of staff/.test((await cells(page, "Mirrors")).join()));
  await search(page, "L1");
  await sees(page.locator(".state"), "euros: 5000");
  await eventually(async () => (await page.getByLabel("Database").inputValue()) === "east");
});
