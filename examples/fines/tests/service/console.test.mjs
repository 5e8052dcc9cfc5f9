// The operators' console, in a browser, on the real service.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import path from "node:path";
import { test } from "node:test";
import { amend, cells, fits, go, operator, search, sees, tab, visit } from "./browser.mjs";
import { eventually, fines, freePort, migrated, postgres, serve } from "./rig.mjs";

const TOO_MUCH = "18446744073709551615";
const MARKUP = `<img src=x onerror="throw 1"></script><b>&amp;'#?/%20`;
const VIEWS = ["Commands", "Log", "Workflows", "Deadlines", "Consumers", "Dead letters", "Nodes", "Tenants", "Actions", "Overview"];

const api = (service, route, as = operator, method = "GET") =>
  fetch(`${service.url}/console/api/${route}`, { method, headers: as ? { authorization: `Bearer ${as}` } : {} });
const read = async (service, route) => (await api(service, route)).json();
const acts = (service) =>
  service.log.items.filter((line) => line.action).map((line) => `${line.principal} ${line.action}`);

/** A fine whose grace ran out long ago, so that its penalty follows at once. */
async function penalised(service, id) {
  await service.issue(id);
  await service.send("notify", id, { on: "2007-04-01" });
  await eventually(async () => (await read(service, "log")).entries[0].name === "Penalised");
}

async function waiting(service, id, on = "2999-01-01") {
  await service.issue(id);
  await service.send("notify", id, { on });
}

/** A fine whose statement cannot be rendered. */
async function unshowable(service, id) {
  await service.issue(id, TOO_MUCH);
  await eventually(async () => {
    await service.ask("{ statements { key } }");
    return (await read(service, "letters")).letters.length;
  });
}

test("the scripts pass a strict type check", () => {
  const assets = path.join(import.meta.dirname, "../../../../bombay/src/service/console/assets");
  const tsc = path.join(import.meta.dirname, "node_modules/.bin/tsc");
  const { status, stdout } = spawnSync(tsc, ["--project", assets], { encoding: "utf8" });
  assert.deepEqual([status, stdout], [0, ""]);
});

test("every route needs the scope, and the page holds no data", async (t) => {
  const service = await serve(t);
  await unshowable(service, "secret-fine");
  const letter = "consumer=view:statements/secret-fine&position=1";
  const reads = ["map", "traffic", "progress", "log", "history", "causes", "deadlines", "nodes", "letters"];
  reads.push("activity", "matches", "entity", "state", "workflows", "search", "tenants", "actions");
  const writes = ["actions?", `letters/retry?${letter}`, `letters/discard?${letter}`, "consumers/resume?consumer=bus"];
  for (const route of [...reads, ...writes]) {
    const method = writes.includes(route) ? "POST" : "GET";
    assert.equal((await api(service, route, null, method)).status, 401, route);
    assert.equal((await api(service, route, service.clerk, method)).status, 403, route);
  }
  assert.equal((await read(service, "letters")).letters.length, 1);

  const page = await service.get("/console");
  assert.equal(page.status, 401);
  assert.match(page.headers.get("content-security-policy"), /^default-src 'none'; script-src 'sha256-[^ ]+';/);
  assert.equal(await page.text(), await (await service.get("/console", operator)).text());
  assert.equal((await api(service, "log")).headers.get("cache-control"), "no-store");
});

for (const [store, flags] of [["a directory", () => undefined], ...(postgres ? [["PostgreSQL", migrated]] : [])]) {
  test(`bad and extreme questions get plain answers on ${store}`, async (t) => {
    const service = await serve(t, flags());
    await service.issue("A1");
    const expected = {
      "causes?position=x": 400,
      "causes?position=-1": 400,
      "causes?position=0": 404,
      [`causes?position=${TOO_MUCH}`]: 404,
      [`log?until=${TOO_MUCH}`]: 200,
      [`traffic?after=${TOO_MUCH}`]: 200,
      [`history?kind=aggregate&owner=fine&id=A1&until=${TOO_MUCH}`]: 200,
      "history?kind=aggregate&owner=fine&id=%00%FF": 200,
      "history?kind=aggregate&owner=fine&id=": 400,
      [`history?kind=aggregate&owner=fine&id=${"x".repeat(513)}`]: 400,
      "history?kind=saga&owner=fine&id=A1": 400,
      "deadlines?cursor=*": 400,
      "deadlines?from=soon": 400,
      [`matches?until=${TOO_MUCH}&after=${TOO_MUCH}&from=0001-01-01T00:00:00Z&to=9999-12-30T00:00:00Z`]: 200,
      "matches?correlation=7": 400,
      "matches?tenant=": 400,
      [`state?kind=aggregate&owner=fine&id=A1&until=${TOO_MUCH}`]: 200,
      "state?kind=aggregate&owner=fine&id=A1&until=0": 200,
      "entity?kind=saga&owner=dunning&id=%00": 200,
      "search?text=": 200,
      "search?text=%00%FF%C3%A9": 200,
      [`search?text=${TOO_MUCH}`]: 200,
      [`search?text=${"x".repeat(3_000)}`]: 400,
      "workflows?cursor=*": 400,
      "actions?time=soon": 400,
      "tenants?after=": 400,
      [`letters?after_consumer=%00&after_position=${TOO_MUCH}`]: 200,
    };
    for (const [route, status] of Object.entries(expected)) {
      const answer = await api(service, route);
      assert.deepEqual([answer.status, "errors" in (await answer.json())], [status, status !== 200], route);
    }
    assert.equal((await api(service, "letters/discard?consumer=bus&position=1", operator, "POST")).status, 404);
  });

  test(`the queries find what is there, and no deadline that has fired, on ${store}`, async (t) => {
    const service = await serve(t, flags());
    await penalised(service, "X2");
    await waiting(service, "X20");
    await service.issue("Y1");
    const fine = (id) => read(service, `entity?kind=aggregate&owner=fine&id=${id}`);
    await eventually(async () => (await fine("X20")).deadlines.length === 1 && (await fine("X2")).rows.length);
    assert.deepEqual((await fine("X2")).deadlines, []);
    const { entities, gaps } = await read(service, "search?text=X");
    assert.deepEqual([entities.map(({ entity }) => `${entity.owner} ${entity.id}`), gaps], [["fine X2", "fine X20", "dunning X2", "dunning X20"], []]);
    assert.equal((await read(service, "matches?name=Notified&from=2020-01-01T00:00:00Z")).entries.length, 2);
  });
}

test("a token without the scope is turned away, and the right one goes on to the linked view", async (t) => {
  const service = await serve(t);
  await service.issue("A1");
  const page = await tab(t, service);
  await page.goto(`${service.url}/console#/history?kind=aggregate&owner=fine&id=A1`);
  const signIn = async (token) => {
    await page.getByLabel("Token").fill(token);
    await page.keyboard.press("Enter");
  };
  for (const [token, refusal] of [
    [service.clerk, "may not use the console"],
    ["nonsense", "was refused"],
    ["nön sense", "That is no token"],
  ]) {
    await signIn(token);
    await sees(page.getByRole("alert"), refusal);
    assert.equal(await page.evaluate(() => sessionStorage.length), 0);
    assert.doesNotMatch(await page.locator("body").innerText(), /Issued/);
  }
  await signIn(operator);
  await sees(page, "Issued");
  await page.reload();
  await sees(page, "Issued");
  await page.getByRole("button", { name: "Sign out" }).click();
  await page.reload();
  await page.getByLabel("Token").waitFor();
});

test("a token in a link leaves the address, and every view opens on an empty store", async (t) => {
  const service = await serve(t);
  const page = await visit(t, service);
  assert.equal(page.url(), `${service.url}/console`);
  const marks = ["No commands", "No records", "No workflows", "No pending deadlines", "up to date", "No dead letters", "64 of 64", "No tenants", "No actions", "0/s"];
  for (const [index, view] of VIEWS.entries()) {
    await go(page, view);
    await page.getByRole("heading", { name: view, level: 1 }).and(page.locator(":focus")).waitFor();
    await sees(page.getByRole("main"), marks[index]);
    assert.equal(await page.title(), `${view} · fines console`);
  }
});

test("the diagram has every part, and rates where there is traffic", async (t) => {
  const service = await serve(t);
  const page = await visit(t, service);
  const rate = (key) => page.locator(`[data-rate="${key}"]`);
  await rate("command:fine/Issue").filter({ hasText: "0/s" }).waitFor();
  assert.equal(await page.locator(".part").count(), (await read(service, "map")).parts.length);
  await penalised(service, "A1");
  for (const key of ["command:fine/Issue", "event:fine/Penalised", "saga:/dunning", "deadline:dunning/EndOfGrace"]) {
    await rate(key).and(page.locator(".busy")).waitFor();
  }
  assert.equal(await rate("command:fine/Pay").textContent(), "0/s");
  await page.getByRole("link", { name: /^saga dunning/ }).click();
  await sees(page, "GraceBegan");
  assert.equal(await page.getByLabel("Type").inputValue(), "dunning");
});

test("parts and records of kinds that the console does not know are drawn, and no boxes overlap", async (t) => {
  const service = await serve(t);
  await service.issue("A1");
  const page = await tab(t, service);
  await amend(page, "map", ({ parts, links, databases }) => {
    const [count, saga] = [parts.length, parts.findIndex(({ kind }) => kind === "saga")];
    const odd = { ...parts[0], kind: "portal", name: "elsewhere" };
    const twice = links.flatMap(([from, to]) => [
      [from, to],
      [from + count, to + count],
    ]);
    return { databases, parts: [...parts, ...parts, odd], links: [...twice, [saga, count], [saga, 2 * count], [2 * count, 0]] };
  });
  await amend(page, "log", (log) => ({
    ...log,
    entries: log.entries.map((entry) => ({ ...entry, kind: "new_kind" })),
  }));
  await page.goto(`${service.url}/console#token=${operator}`);
  await sees(page, "new kind");
  await page.locator(".of-portal").waitFor();
  const boxes = await page
    .locator(".part rect")
    .evaluateAll((all) => all.map((box) => box.getBoundingClientRect().toJSON()));
  const overlap = (a, b) => a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  assert(!boxes.some((a) => boxes.some((b) => overlap(a, b))));
});

test("a history keeps every digit, follows new events and pages", async (t) => {
  const service = await serve(t);
  await service.issue("A1", TOO_MUCH);
  const page = await visit(t, service, "entity?kind=aggregate&owner=fine&id=A2");
  await sees(page, "No events");
  await search(page, "A1");
  const [issued] = await cells(page, "Events");
  assert.deepEqual(issued.slice(2), ["1", "Issued", `{on: "2007-03-16", amount: ${TOO_MUCH}}`, "Issue by clerk"]);

  await Promise.all(Array.from({ length: 59 }, () => service.pay("A1")));
  await sees(page, "60 records");
  assert.equal((await cells(page, "Events")).length, 50);
  await page.getByRole("link", { name: "Older" }).click();
  await sees(page.getByRole("table", { name: "Events" }), "Issued");
  assert.deepEqual(
    (await cells(page, "Events")).map((row) => Number(row[2])),
    [10, 9, 8, 7, 6, 5, 4, 3, 2, 1],
  );
});

test("the tree shows a penalty's causes from below and a notice's effects from above", async (t) => {
  const service = await serve(t);
  await penalised(service, "A1");
  const page = await visit(t, service, "log");
  const chain = ["Notified", "GraceBegan", "EndOfGrace", "GraceRanOut", "Penalised"];
  const showsChainAround = async (subject) => {
    await page.locator(".tree [aria-current]", { hasText: subject }).waitFor();
    assert.deepEqual(await page.locator(".tree strong").allInnerTexts(), chain);
    assert.equal(await page.locator(".tree li li li li li strong").innerText(), "Penalised");
  };
  await page.getByRole("link", { name: "#6" }).click();
  await showsChainAround("Penalised");
  await sees(page, "sends AddPenalty to");
  await page.getByRole("link", { name: "#2" }).click();
  await showsChainAround("Notified");
  await sees(page.getByRole("complementary", { name: "Metadata" }), "clerk");
  await page.goto(`${service.url}/console#/causes?position=99`);
  await sees(page, "No such record");
});

test("deadlines are listed soonest first, in pages, and lead to their saga", async (t) => {
  const service = await serve(t);
  await Promise.all(Array.from({ length: 50 }, (_, index) => waiting(service, `B${index}`)));
  await waiting(service, "A1", "2998-01-01");
  const page = await visit(t, service, "deadlines");
  await sees(page, "dunning A1");
  const [soonest] = await cells(page, "Pending deadlines");
  assert.deepEqual(
    [soonest[0], ...soonest.slice(2, 5)],
    ["2998-03-01 23:00:00 UTC", "EndOfGrace", "dunning A1", "version 1"],
  );
  await page.getByRole("link", { name: "Later" }).click();
  await eventually(async () => (await cells(page, "Pending deadlines")).length === 1);
  await page.getByLabel("Due on or after").fill("3000-01-01");
  await page.getByRole("button", { name: "Show deadlines" }).click();
  await sees(page, "No pending deadlines");
  await page.getByRole("link", { name: "Soonest" }).click();
  await page.getByRole("link", { name: "dunning A1" }).click();
  await sees(page, "sets EndOfGrace for");
});

test("a day of deadlines begins in the zone that the operator has chosen, which every time names", async (t) => {
  const service = await serve(t);
  await waiting(service, "A1", "2998-01-01");
  const page = await visit(t, service, "deadlines?from=2998-03-02");
  await sees(page, "No pending deadlines");
  await page.getByLabel("Time zone").selectOption("Europe/Rome");
  await sees(page, "2998-03-02 00:00:00 CET");
  await page.reload();
  await sees(page, "Due on or after (Europe/Rome)");
  await page.getByRole("link", { name: "dunning A1" }).click();
  await sees(page, "sets EndOfGrace for");
  for (const time of await page.locator("time:not(.relative)").allInnerTexts()) assert.match(time, / CES?T$/);

  // In Santiago this day begins at one o'clock, since the clocks skip the hour before.
  await page.getByLabel("Time zone").selectOption("America/Santiago");
  const asked = page.waitForRequest(/deadlines\?from=2024-09-08T04%3A00%3A00/);
  await page.goto(`${service.url}/console#/deadlines?from=2024-09-08`);
  await asked;
});

test("one page has a fine's state at any version, its rows, its deadline and its saga", async (t) => {
  const service = await serve(t);
  await waiting(service, "X2");
  await service.pay("X2", 1_200);
  await service.issue("X20");
  const page = await visit(t, service);
  await search(page, "X2 ");
  await sees(page.locator(".state"), "paid: Cents(1200),");
  await eventually(async () => /^account v1\s*X2,\{charged: 3500, paid: 1200[^{]*$/.test((await cells(page, "Rows")).join()));
  assert.deepEqual(await cells(page, "Related"), [["dunning X2", "saga", "running"]]);
  assert.equal((await cells(page, "Pending deadlines"))[0][2], "EndOfGrace");
  await page.getByRole("link", { name: "Earlier" }).click();
  await sees(page.locator(".state"), "At version 2");
  await sees(page.locator(".state"), "paid: Cents(0),");
  await page.getByRole("table", { name: "Events" }).getByRole("link", { name: "1", exact: true }).click();
  await sees(page.locator(".state"), "At version 1");
});

test("the search box takes an id's beginning, a position and a correlation id, as they are pasted", async (t) => {
  const service = await serve(t);
  await penalised(service, "X2");
  await service.issue("X20");
  await service.issue("Y1 ");
  await Promise.all(Array.from({ length: 40 }, async () => { for (let turn = 0; turn < 31; turn++) await service.pay("X20"); }));
  const page = await visit(t, service);
  await search(page, "X");
  assert.deepEqual((await cells(page, "Entities")).flat(), ["fine X2", "fine X20", "dunning X2"]);
  for (const [text, title] of [['"X2 "', "fine X2"], ["Y1 ", "fine Y1 "], ["\u200BX20\t", "fine X20"]]) {
    await search(page, text);
    await eventually(async () => (await page.locator("h1").textContent()) === title);
  }
  await search(page, "1,234");
  await sees(page.locator(".tree [aria-current]"), "#1234");
  await search(page, "2007");
  await sees(page.getByRole("table", { name: "Rows" }), "year v1");
  await search(page, "Z");
  await sees(page, "Nothing found");

  await search(page, (await read(service, "causes?position=2")).subject.stamp.correlation_id.toUpperCase());
  await sees(page, "Notified");
  assert.deepEqual((await cells(page, "Records")).map(([position]) => position), ["#6", "#5", "#4", "#3", "#2"]);
});

test("the log is narrowed by type, event and time, and follows what matches", async (t) => {
  const service = await serve(t);
  await penalised(service, "A1");
  const page = await visit(t, service, "log");
  const shows = (positions) => eventually(async () => (await cells(page, "Records")).map(([position]) => position).join() === positions);
  const filter = () => page.getByRole("button", { name: "Filter" }).click();
  await page.getByLabel("Type").selectOption("fine");
  await filter();
  await shows("#6,#2,#1");
  await page.getByLabel("Event").fill("Issued");
  await filter();
  await shows("#1");
  await service.issue("A2");
  await shows("#7,#1");
  await page.getByLabel("Before (UTC)").fill("2020-01-01T00:00");
  await filter();
  await sees(page, "No such records");
});

test("refusals show in the overview, in the diagram and with their reason", async (t) => {
  const service = await serve(t);
  await service.issue("A1");
  for (let turn = 0; turn < 40; turn++) await assert.rejects(service.pay("A2"));
  const page = await visit(t, service);
  await page.locator('[data-rate="command:fine/Pay"]', { hasText: "refused" }).waitFor();
  await page.getByRole("link", { name: "Refused, last hour 40" }).click();
  const [[name, accepted, refused, failed, median, , reason]] = await cells(page, "Commands");
  assert.deepEqual([name, accepted, refused, failed], ["Pay fine", "0", "40", "0"]);
  assert.match(`${median} ${reason}`, /^[\d.]+ m?s nothing has this id.* · refused/);
  await sees(page.getByRole("figure", { name: "Commands" }), /refused, peak [1-9]/);
});

test("Back returns to where the page was scrolled", async (t) => {
  const service = await serve(t);
  await Promise.all(Array.from({ length: 50 }, (_, index) => service.issue(`B${index}`)));
  const page = await visit(t, service, "log");
  const link = page.getByRole("table", { name: "Records" }).getByRole("link", { name: /^fine/ }).nth(45);
  await link.scrollIntoViewIfNeeded();
  const scrolled = await page.evaluate(() => scrollY);
  await link.click();
  await sees(page, "1 record");
  assert(scrolled > 500 && (await page.evaluate(() => scrollY)) === 0);
  await page.goBack();
  await page.waitForFunction((top) => scrollY === top, scrolled);
});

test("the nodes of a cluster share the partitions, until one dies", { skip: !postgres }, async (t) => {
  const [store, endpoint] = [migrated(), `tcp/127.0.0.1:${await freePort()}`];
  const first = await serve(t, [...store, "--cluster-listen", endpoint]);
  const second = await serve(t, [...store, "--cluster-connect", endpoint]);
  const page = await visit(t, first, "nodes");
  const shares = async () =>
    (await cells(page, "Nodes"))
      .map((row) => row.slice(1).join(" "))
      .sort()
      .join();
  await eventually(async () => {
    const [, other, own] = /^reachable (\d+) of 64,this node (\d+) of 64$/.exec(await shares()) ?? [];
    return Number(other) + Number(own) === 64;
  });
  assert.equal(await page.getByRole("list", { name: "Partitions" }).getByText("epoch").count(), 64);
  second.child.kill("SIGKILL");
  await eventually(async () => (await shares()) === "this node 64 of 64");
});

test("a dead letter is discarded only once that is confirmed, and the log says by whom", async (t) => {
  const service = await serve(t);
  await unshowable(service, "A1");
  const page = await visit(t, service, "letters");
  await page.getByRole("link", { name: "Dead letters 1" }).waitFor();
  const discard = page.getByRole("button", { name: /^Discard #1 of view:statements\/A1/ });
  // Enter falls on the harmless button.
  for (const key of ["Escape", "Enter"]) {
    await discard.press("Enter");
    await page.getByRole("dialog").waitFor();
    await page.keyboard.press(key);
    await page.locator("dialog").waitFor({ state: "detached" });
  }
  assert.equal((await read(service, "letters")).letters.length, 1);

  await discard.click();
  await page.getByRole("dialog").getByRole("button", { name: "Discard" }).click();
  await sees(page, "was discarded");
  await sees(page, "No dead letters");
  assert.deepEqual((await read(service, "letters")).letters, []);
  await service.log.until(() => acts(service).length);
  assert.deepEqual(acts(service), ["operator discard"]);
});

test("a view's dead letter leads to its own fine, and stays while its row still fails", async (t) => {
  const service = await serve(t);
  await service.issue("A1", TOO_MUCH);
  await service.ask(`{ statements(atLeast: ${(await service.issue("A2")).position}) { key } }`);
  const page = await visit(t, service, "letters");
  const retry = page.getByRole("button", { name: /^Retry #1/ });
  await page.route("**/api/actions", (call) => call.fulfill({ status: 504, json: { errors: [{ message: MARKUP }] } }), { times: 1 });
  await retry.click();
  await sees(page, `is not known, so look under Actions: ${MARKUP}`);

  await retry.click();
  await sees(page, "failed: the row cannot be rendered");
  await sees(page, "2 attempts");
  await page.getByRole("link", { name: "fine A1" }).click();
  await sees(page.locator(".state"), TOO_MUCH);
});

test("markup in ids and reasons stays text in every view", async (t) => {
  const service = await serve(t);
  await unshowable(service, MARKUP);
  await service.send("notify", MARKUP, { on: "2999-01-01" }, MARKUP);
  const page = await visit(t, service);
  const staysText = async (within, text = MARKUP) => {
    await sees(within, text);
    assert.equal(await page.locator("img, b").count(), 0);
  };
  await page
    .getByRole("link", { name: `fine ${MARKUP}` })
    .first()
    .click();
  await staysText(page.getByRole("heading", { level: 1 }));
  await staysText(page.getByRole("table", { name: "Rows" }));
  await page.getByRole("link", { name: "#2" }).click();
  await staysText(page.getByRole("list", { name: "Causes and effects" }));
  await staysText(page.getByRole("complementary"));
  await go(page, "Deadlines");
  await staysText(page.getByRole("table", { name: "Pending deadlines" }));
  await page.goto(`${service.url}/console#/history?${new URLSearchParams({ kind: "saga", owner: MARKUP, id: "A1" })}`);
  await staysText(page.getByRole("main").getByRole("alert"));
  await search(page, MARKUP.slice(0, -3));
  await staysText(page.getByRole("table", { name: "Entities" }));

  await amend(page, "letters", (all) => ({
    ...all,
    letters: all.letters.map((letter) => ({ ...letter, reason: MARKUP })),
  }));
  await go(page, "Dead letters");
  await staysText(page.locator(".reason"));
  await page.getByRole("button", { name: /^Discard #/ }).click();
  await staysText(page.getByRole("dialog"));
  await page.getByRole("dialog").getByRole("button", { name: "Discard" }).click();
  await staysText(page.getByRole("status"), `${MARKUP} was discarded`);
  await go(page, "Actions");
  await staysText(page.getByRole("table", { name: "Actions" }));
});

test("an update keeps the keyboard's place, and an outage keeps the last answer", async (t) => {
  const service = await serve(t);
  await service.issue("A1");
  const page = await visit(t, service, "log");
  await page.getByRole("table", { name: "Records", exact: true }).getByRole("link", { name: "fine A1" }).focus();
  await service.issue("A2");
  await sees(page, "fine A2");
  assert.equal(await page.locator(":focus").innerText(), "fine A1");
  service.child.kill("SIGKILL");
  await sees(page.getByRole("alert"), "Out of date");
  await sees(page, "fine A2");
});

test("no view is wider than a narrow, dark window", async (t) => {
  const service = await serve(t);
  const id = "W".repeat(400);
  await unshowable(service, id);
  await service.send("notify", id, { on: "2999-01-01" });
  const page = await visit(t, service, "", { viewport: { width: 360, height: 700 }, colorScheme: "dark" });
  assert.equal(await page.evaluate(() => getComputedStyle(document.body).backgroundColor), "rgb(17, 20, 24)");
  const history = `history?kind=aggregate&owner=fine&id=${id}`;
  for (const view of ["log", history, "causes?position=2", "consumers", "deadlines", "nodes", "letters", "commands", "tenants", "search?text=W", "log?owner=fine", ""]) {
    await page.goto(`${service.url}/console#/${view}`);
    await page.reload();
    await page.locator("main .card").first().waitFor();
    await page.waitForFunction(() => !document.querySelector(".loading"));
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, view);
  }
});

test("on a phone the event, the id and the lag need no scrolling", async (t) => {
  const service = await serve(t);
  await waiting(service, "X2");
  const page = await visit(t, service, "log", { viewport: { width: 390, height: 750 } });
  const row = page.getByRole("row").filter({ hasText: "Notified" });
  for (const part of [row.getByText("Notified"), row.getByRole("link", { name: "fine X2" })]) await fits(page, part);
  await page.goto(`${service.url}/console#/deadlines`);
  await fits(page, page.getByRole("link", { name: "dunning X2" }));
  await page.goto(`${service.url}/console#/consumers`);
  await fits(page, page.locator(".lag").first());
});
