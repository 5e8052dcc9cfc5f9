// What an operator does through the console and its command line, to consumers that have really failed.
import assert from "node:assert/strict";
import { test } from "node:test";
import { cells, fits, go, sees, visit } from "./browser.mjs";
import { depot, operator, run } from "./depot.mjs";
import { database, eventually, folder, freePort, postgres, sql } from "./rig.mjs";

const PHONE = { viewport: { width: 390, height: 750 } };
const agree = (page, verb) => page.getByRole("dialog").getByRole("button", { name: verb }).click();
const stateOf = (service, consumer) => service.lines("consumers").find(([name]) => name.startsWith(`projection:${consumer}`))[1];
const shelves = async (service, atLeast) => {
  const { entries } = await service.value(`{ shelves(atLeast: ${atLeast}, orderBy: BOOKINGS_ASC) { entries { key row { bookings } } } }`, {}, service.ann);
  return Object.fromEntries(entries.map(({ key, row }) => [key, row.bookings]));
};

/** The flags of a new database, since the projection `memos` has a table outside Bombay's schema. */
function ownDatabase() {
  const name = database().at(-1);
  sql(`CREATE DATABASE ${name}`);
  const flags = ["--postgres", postgres.replace(/postgres$/, name)];
  assert.equal(run(["migrate", ...flags]).status, 0);
  return flags;
}

test("a consumer that has stopped says why on a phone, and goes on once it is mended and resumed", async (t) => {
  const service = await depot(t);
  await service.book("P1", "jam <b>");
  const last = await service.book("P2");
  const page = await visit(t, service, "consumers", PHONE);
  const row = page.getByRole("row", { name: /projection:belt/ });
  const resume = row.getByRole("button", { name: "Resume" });
  await sees(row, "cannot take jam <b>");
  for (const part of [row.getByText("stopped", { exact: true }), row.locator(".lag"), resume]) await fits(page, part);

  await resume.click();
  await sees(page.getByRole("main").getByRole("status"), "is going on");
  await eventually(() => /has stopped/.test(stateOf(service, "belt")));
  await service.mend();
  await resume.click();
  await sees(row, "up to date");
  assert.equal(await service.belt(last), 2);

  await page.getByRole("button", { name: "Menu" }).click();
  await go(page, "Actions");
  await eventually(async () => (await cells(page, "Actions")).length === 2);
  assert.deepEqual((await cells(page, "Actions"))[0].slice(1, 3), ["olga", "resume projection:belt@1"]);
});

test("a projection's dead letters are retried and discarded, one by one and in bulk", async (t) => {
  const service = await depot(t);
  for (const id of ["P1", "P2", "P3", "P4"]) await service.book(id, `torn ${id}`);
  const last = await service.book("P1", "whole");
  const page = await visit(t, service, "letters");
  const outcome = page.getByRole("main").getByRole("status");
  await page.getByRole("link", { name: "Dead letters 5" }).waitFor();

  await page.getByRole("button", { name: /^Retry #/ }).first().click();
  await sees(outcome, /failed: .*cannot take torn P1/);
  await sees(page, "2 attempts");
  await page.getByRole("button", { name: "Retry all" }).click();
  await sees(outcome, /0 handled, 4 failed, first #\d+ of projection:shelf@1/);

  for (const id of ["P2", "P3"]) await page.getByRole("listitem").filter({ hasText: `torn ${id}` }).getByRole("checkbox").check();
  await page.getByRole("button", { name: "Discard 2 selected" }).click();
  await agree(page, "Discard");
  await sees(outcome, "2 discarded");

  await page.getByRole("link", { name: "parcel P4" }).click();
  await sees(page.getByRole("main").locator("section", { hasText: "Dead letters" }), "cannot take torn P4");
  await service.mend();
  await go(page, "Dead letters");
  await page.getByRole("button", { name: "Retry all" }).click();
  await sees(outcome, "2 handled");
  await sees(page, "No dead letters");
  assert.deepEqual(await shelves(service, last), { P1: 2, P4: 1 });
});

test("a view's row is retried for the principal that could not be shown it, also after a restart", async (t) => {
  const flags = ["--data", folder()];
  const first = await depot(t, flags);
  await first.book("P1", "blank");
  await first.ask(`{ labels(atLeast: ${await first.book("P2")}) { key } }`, {}, first.ann);
  first.child.kill("SIGTERM");
  await first.exited;

  const service = await depot(t, flags);
  const [[consumer, position]] = service.lines("letters");
  const failed = service.console("retry", consumer, position);
  assert.deepEqual([failed.status, failed.stderr], [1, "error: the row cannot be rendered: cannot take blank\n"]);
  assert.equal(service.lines("letters")[0][2], "2");
  await service.mend();
  assert.equal(service.console("retry", consumer, position).status, 0);
  assert.deepEqual(service.lines("letters"), []);
});

test("discarding all keeps what only waits, and the command line records who did it", async (t) => {
  const service = await depot(t);
  await service.book("P1", "torn\tin\x1b[2J");
  const last = await service.book("P1", "whole");
  await eventually(() => service.lines("letters").length === 2);
  assert.match(service.lines("letters")[0][3], /torn\\tin\\u\{1b\}\[2J/);
  for (const flags of [["discard"], ["discard", "shelf"], ["retry", "shelf", "1", "--all"]]) assert.equal(service.console(...flags).status, 2);
  assert.match(service.console("retry", "shelf", service.lines("letters")[0][1]).stderr, /cannot take torn/);
  assert.equal(service.console("discard", "shelf", "--all").stdout, "1 discarded\n");
  await eventually(() => !service.lines("letters").length);
  assert.deepEqual(await shelves(service, last), { P1: 1 });
  assert.deepEqual(service.lines("actions")[0].slice(1), ["otto", "main", "discard all dead letters of shelf", "1 discarded"]);

  const refusals = [
    [["pause", "shelve"], /no consumer `shelve`, only .*projection:shelf@1/],
    [["retry", "shelf", "999"], /not found: #999 of /],
    [["pause", "bus"], /no projection/],
    [["pause", "badge"], /decides on rights/],
    [["cancel", "parcel", "P1"], /no workflow `parcel`/],
    [["letters", "--database", "east"], /no such database/],
  ];
  for (const [flags, message] of refusals) assert.match(service.console(...flags).stderr, message);
  assert.match(run(["console", "--url", service.url, "letters"], { DEPOT_TOKEN: service.ann }).stderr, /lacks the scope `operator`/);
  assert.match(run(["console", "letters"]).stderr, /set DEPOT_TOKEN/);
});

test("a pause outlasts a restart and leaves the node ready, and a rebuild reads the whole log", async (t) => {
  const flags = ["--data", folder()];
  const first = await depot(t, flags);
  assert.equal(await first.belt(await first.book("P1")), 1);
  const page = await visit(t, first, "consumers");
  await page.getByRole("button", { name: "Pause projection:belt@1" }).click();
  await page.getByRole("link", { name: "Consumers paused" }).waitFor();
  await page.close();
  await first.book("P2");
  first.child.kill("SIGKILL");
  await first.exited;

  const service = await depot(t, flags);
  const last = await service.book("P3");
  await eventually(async () => (await service.metric('bombay_consumer_paused{consumer="projection:belt@1"}')) === 1);
  await eventually(async () => (await service.get("/readyz")).ok);
  await assert.rejects(service.belt(last));
  assert.deepEqual([await service.belt(), stateOf(service, "belt")], [1, "paused"]);
  assert.equal(service.console("resume", "belt").status, 0);
  assert.equal(await service.belt(last), 3);

  // This projection skips history at its first start, which a rebuild must not do.
  await service.mend();
  assert.equal(service.console("rebuild", "belt").status, 0);
  assert.equal(await service.belt(await service.book("P4")), 4);
});

test("a rebuild brings back a discarded event, and drops the dead letters", async (t) => {
  const service = await depot(t);
  await service.book("P1", "torn");
  await eventually(() => service.console("discard", "--all").stdout === "1 discarded\n");
  const last = await service.book("P2", "torn");
  await eventually(() => service.lines("letters").length);
  await service.mend();
  const page = await visit(t, service, "consumers");
  await page.getByRole("button", { name: "Rebuild projection:shelf@1" }).click();
  await agree(page, "Rebuild");
  await sees(page, "is being rebuilt");
  assert.deepEqual(await shelves(service, last), { P1: 1, P2: 1 });
  assert.deepEqual(service.lines("letters"), []);
});

test("a projection that would lose the share of a purged instance is rebuilt only by force", async (t) => {
  const service = await depot(t);
  assert.equal((await fetch(`${service.url}/purge`, { method: "POST" })).status, 200);
  const last = await service.book("P1");
  assert.match(service.console("rebuild", "belt").stderr, /what the purged instances of `trolley` gave them/);
  assert.equal(await service.belt(last), 2);
  assert.equal(service.console("rebuild", "shelf").status, 0);
  assert.equal(service.console("rebuild", "belt", "--force").status, 0);
  assert.equal(await service.belt(last), 1);
  assert.deepEqual(service.lines("actions")[0].slice(3), ["rebuild projection:belt@1, by force", "projection:belt@1 is being rebuilt"]);
});

test("a projection that has run SQL is rebuilt only by force", { skip: !postgres }, async (t) => {
  const flags = ownDatabase();
  const service = await depot(t, flags);
  const memos = () => sql("SELECT count(*) FROM office.memos", flags[1]);
  await service.book("P1", "memo");
  await eventually(() => memos() === "1");
  assert.match(service.console("rebuild", "memos").stderr, /its SQL would run again/);
  sql("DELETE FROM office.memos", flags[1]);
  const page = await visit(t, service, "consumers");
  await page.getByRole("button", { name: "Rebuild projection:memos@1" }).click();
  await agree(page, "Rebuild");
  await sees(page.getByRole("dialog"), "empty its tables first");
  assert.equal(memos(), "0");
  await agree(page, "Force it");
  await eventually(() => memos() === "1");
});

test("in a cluster no reader who waits for a write misses a row during rebuilds, and commands are counted on all nodes", { skip: !postgres }, async (t) => {
  const [store, first, second] = [ownDatabase(), `tcp/127.0.0.1:${await freePort()}`, `tcp/127.0.0.1:${await freePort()}`];
  const nodes = [await depot(t, [...store, "--cluster-listen", first]), await depot(t, [...store, "--cluster-listen", second, "--cluster-connect", first])];
  await eventually(async () => (await nodes[1].metric("bombay_partitions_held")) > 0);
  const headers = { authorization: `Bearer ${operator("otto")}`, "content-type": "application/json" };
  const api = async (node, route, body) => (await fetch(`${node.url}/console/api/${route}`, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) })).json();

  const expected = Object.fromEntries(Array.from({ length: 40 }, (_, number) => [`P${number}`, 1]));
  await Promise.all(Object.keys(expected).map((id, number) => nodes[number % 2].book(id)));
  let booked = 40;
  for (let round = 0; round < 6; round++) {
    const [asked, other] = [nodes[round % 2], nodes[1 - (round % 2)]];
    assert.match(await api(asked, "actions", { rebuild: { projection: "shelf", force: false } }), /being rebuilt/);
    for (const id of [`P${round}`, `P${round + 20}`]) {
      [expected[id], booked] = [expected[id] + 1, booked + 1];
      const position = await other.book(id);
      assert.deepEqual(await Promise.all(nodes.map((node) => shelves(node, position))), [expected, expected]);
    }
  }
  await eventually(async () => (await api(nodes[0], "activity")).commands[0]?.accepted === booked);

  // Only one node runs `belt`, and a third learns of the pause as it starts.
  assert.equal(nodes[0].console("pause", "belt").status, 0);
  nodes.push(await depot(t, [...store, "--cluster-connect", `${first},${second}`]));
  const paused = async () => Math.max(...(await Promise.all(nodes.map((node) => node.metric('bombay_consumer_paused{consumer="projection:belt@1"}')))));
  await eventually(async () => (await nodes[2].metric("bombay_partitions_held")) > 0);
  await eventually(async () => (await paused()) === 1);
  assert.equal(nodes[2].console("resume", "belt").status, 0);
  await eventually(async () => (await paused()) === 0);
});

test("a tenant does not move into a database whose projection is about to be rebuilt", { skip: !postgres }, async (t) => {
  const [main, east] = [ownDatabase(), ownDatabase()];
  const flags = [...main, "--database", `east=${east[1]}`, "--new-tenants-in", "main"];
  const service = await depot(t, flags);
  await service.belt(await service.book("P1"));
  // This is what a rebuild leaves whose node is killed as it begins.
  sql(`INSERT INTO bombay.cells (tab, key, value) VALUES (8, 'hold projection:belt@1', '\\x6d'::bytea || 'BeforeRebuild')`, east[1]);
  const move = () => run(["tenant", "move", "north", "east", ...flags.slice(0, 4)]);
  assert.match(move().stderr, /`projection:belt@1` is about to be rebuilt/);
  assert.equal(await service.belt(await service.book("P2")), 2);

  await eventually(() => service.console("rebuild", "belt", "--database", "east").status === 0);
  await eventually(() => move().status === 0);
  assert.equal(await service.belt(await service.book("P3")), 3);
});
