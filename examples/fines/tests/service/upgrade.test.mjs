// The first release's own binary beside this one, on one store: the roll, the rollback, and `upgrade`.
import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import path from "node:path";
import { describe, test } from "node:test";
import { promisify } from "node:util";
import { current, database, eventually, fines, folder, freePort, migrated, postgres, released, serve, sql } from "./rig.mjs";

const boot = (store, program) => fines(["serve", "--listen", "127.0.0.1:0", ...store], {}, program).stderr;

async function stop(service) {
  service.child.kill("SIGTERM");
  assert.deepEqual(await service.exited, [0, null]);
}

/** Issues, pays and notifies new fines through `services` in turn, and waits for each one's penalty. */
async function work(services, label) {
  for (let number = 0; number < 8; number++) {
    const [id, through] = [`${label}${number}`, (step) => services[(number + step) % services.length]];
    await through(0).issue(id);
    await through(1).pay(id, 100, "once");
    assert((await through(0).pay(id, 100, "once")).repeat);
    await through(1).send("notify", id, { on: "2007-04-01" });
    const query = `{ statements(keys: ["${id}"]) { row { paid penalised } } }`;
    const { paid } = await eventually(async () => (await through(0).value(query)).find(({ row }) => row.penalised)?.row);
    assert.equal(Number(paid), 100);
  }
}

/** Gives a function that starts one more node of a cluster on `store`, and waits until that holds partitions. */
function cluster(t, store) {
  const [schema, endpoints] = [store.at(-1), []];
  return async (program) => {
    const others = endpoints.flatMap((endpoint) => ["--cluster-connect", endpoint]);
    endpoints.push(`tcp/127.0.0.1:${await freePort()}`);
    const service = await serve(t, [...store, "--cluster-listen", endpoints.at(-1), ...others], {}, program);
    await eventually(() => sql(`SELECT count(DISTINCT holder) = (SELECT count(*) FROM ${schema}.nodes) FROM ${schema}.leases`) === "t");
    return service;
  };
}

/** Clerks who work on new fines through the `nodes` of the moment, and send a command again until it is acknowledged. */
function load(nodes, clerks) {
  const state = { ledger: new Map(), commands: 0, resent: 0, acknowledgers: new Set(), isStopped: false };
  let turn = 0;
  async function send(name, id, input, key) {
    const attempt = (node) => node.send(name, id, input, `${id} ${key}`).then(() => state.acknowledgers.add(node), () => void state.resent++);
    await eventually(() => attempt(nodes[turn++ % nodes.length]));
    state.commands++;
  }
  async function clerk(_, number) {
    // One query reads at most 10,000 statements.
    for (let count = 0; !state.isStopped && count < 10_000 / clerks; count++) {
      const [id, amounts] = [`C${number}-${count}`, [1 + count, 2 + number, 3]];
      await send("issue", id, { on: "2007-03-16", amount: 35_000 }, "issue");
      await Promise.all(amounts.map((amount, index) => send("pay", id, { on: "2007-04-01", amount }, `pay ${index}`)));
      await send("notify", id, { on: "2007-04-01" }, "notify");
      state.ledger.set(id, amounts.reduce((sum, amount) => sum + amount));
    }
  }
  return Object.assign(state, { ended: Promise.all(Array.from({ length: clerks }, clerk)) });
}

describe("upgrading", () => {
  test("a_cluster_rolls_forward_and_back_and_upgrade_then_shuts_the_old_release_out", async (t) => {
    const store = migrated(database(), released);
    const schema = store.at(-1);
    const node = cluster(t, store);
    const old = await node(released);
    await work([old], "old");
    assert.match(boot(store, current), /pending migrations \(1\)/);
    assert.match(fines(["migrate", ...store]).stderr, /in format 1; .* run `upgrade`/);

    const first = await node(current);
    await work([old, first], "mixed");
    assert.equal(await first.metric("bombay_store_format"), 1);
    assert.match(fines(["upgrade", ...store]).stderr, /nodes of an older release are still running \(1\)/);
    assert.equal(sql(`SELECT to_regclass('${schema}.cells_by_revision')`), "", "a refused upgrade leaves no index");
    await work([old, first], "refused");
    await stop(old);
    await work([first], "rolled");
    // The note of a rewind is the one record that the old release has never seen.
    assert.equal(fines(["skip-past", "5000", ...store]).status, 0);

    const back = await node(released);
    await stop(first);
    await work([back], "back");
    const second = await node(current);
    back.child.kill("SIGSTOP");
    await eventually(() => fines(["upgrade", ...store]).status === 0);
    await eventually(async () => (await second.metric("bombay_store_format")) === 2);
    back.child.kill("SIGCONT");
    await back.log.until(({ items }) => items.find((line) => /upgraded to format 2/.test(line.error)));
    await work([second], "upgraded");
    assert.equal(await second.metric("bombay_partitions_held"), 64);
    assert.match(boot(store, released), /upgrade the program/);

    const rebuild = (...more) => fines(["console", "--url", second.url, "rebuild", "year", ...more], { FINES_TOKEN: fines(["token", "operator"]).stdout.trim() });
    assert.match(rebuild().stderr, /if it has run any before the store's upgrade, its SQL would run again/);
    assert.deepEqual([rebuild("--force").status, rebuild().status], [0, 0]);

    const penalties = sql(`SELECT count(*), count(DISTINCT id) FROM ${schema}.events WHERE event = 'Penalised'`);
    assert.equal(penalties, "48|48");
    const seeded = `SELECT id FROM ${schema}.events WHERE event = 'Penalised' AND command_id NOT LIKE '%-' || cause || '-0' ORDER BY 1`;
    const upgraded = Array.from({ length: 8 }, (_, number) => `upgraded${number}`);
    assert.deepEqual(sql(seeded).split("\n"), upgraded, "only in format 2 is a command's id free of its position");
  });

  test("a_cluster_of_the_first_release_is_rolled_and_upgraded_under_load_and_its_ledger_is_exact", async (t) => {
    const store = migrated(database(), released);
    const [schema, node, nodes] = [store.at(-1), cluster(t, store), []];
    while (nodes.length < 3) nodes.push(await node(released));
    const clerks = load(nodes, 4);
    t.after(() => (clerks.isStopped = true));
    async function moreWork() {
      const goal = clerks.commands + 100;
      clerks.acknowledgers.clear();
      const isDone = () => clerks.commands >= goal && nodes.every((service) => clerks.acknowledgers.has(service));
      await Promise.race([clerks.ended, eventually(isDone)]);
      assert(isDone());
    }
    // The clerks go on while a command runs, which `fines` would prevent.
    const run = (command) => promisify(execFile)(current[0], [command, ...store]);

    await moreWork();
    await run("migrate");
    for (let rolled = 0; rolled < 3; rolled++) {
      await moreWork();
      // It keeps getting requests while it stops.
      await stop(nodes[0]);
      nodes.shift();
      nodes.push(await node(current));
    }
    await moreWork();
    await run("upgrade");
    for (const service of nodes) await eventually(async () => (await service.metric("bombay_store_format")) === 2);
    await moreWork();
    clerks.isStopped = true;
    await clerks.ended;

    const { ledger, commands, resent } = clerks;
    const rows = await eventually(async () => {
      const rows = await nodes[0].value("{ statements { key row { paid penalised } } }");
      return rows.filter(({ row }) => row.penalised).length === ledger.size && rows;
    });
    assert.deepEqual(new Map(rows.map(({ key, row }) => [key, Number(row.paid)])), ledger);
    const events = `SELECT string_agg(event, ' ' ORDER BY version) AS story FROM ${schema}.events WHERE owner = 'fine' GROUP BY id`;
    assert.equal(sql(`SELECT story, count(*) FROM (${events}) fines GROUP BY story`), `Issued Paid Paid Paid Notified Penalised|${ledger.size}`);
    t.diagnostic(`${commands} commands for ${ledger.size} fines; ${resent} were sent again`);
  });

  test("a_dump_from_before_the_upgrade_can_be_restored_under_the_old_release_and_the_new", async (t) => {
    const store = migrated(database(), released);
    const old = await serve(t, store, {}, released);
    await work([old], "old");
    await stop(old);
    const input = execFileSync("pg_dump", ["--schema", store.at(-1), postgres]);
    assert.equal(fines(["upgrade", ...store]).status, 0);
    sql(`SET client_min_messages = warning; DROP SCHEMA ${store.at(-1)} CASCADE`);
    execFileSync("psql", [postgres, "--quiet", "--single-transaction", "--set", "ON_ERROR_STOP=1"], { input });
    for (const [label, program] of [["back", released], ["new", current]]) {
      const service = await serve(t, migrated(store, program), {}, program);
      await work([service], label);
      await stop(service);
    }
  });

  test("an_embedded_store_keeps_its_format_until_upgrade_and_so_does_its_export", async (t) => {
    const [data, files] = [folder(), folder()];
    const store = ["--data", data];
    for (const [label, program] of [["old", released], ["new", current], ["back", released]]) {
      const service = await serve(t, store, {}, program);
      await work([service], label);
      if (program === current) assert.match(fines(["upgrade", ...store]).stderr, /in use/);
      await stop(service);
    }
    const exported = (name) => {
      assert.equal(fines(["export", path.join(files, name), ...store]).status, 0);
      return path.join(files, name);
    };
    const [before, copy] = [exported("before"), folder()];
    assert.equal(fines(["restore", before, "--data", folder()], {}, released).status, 0);
    assert.equal(fines(["restore", before, "--data", copy]).status, 0);
    assert.equal(readFileSync(path.join(copy, "FORMAT"), "utf8"), "1\n");

    assert.equal(fines(["upgrade", ...store]).status, 0);
    assert.match(boot(store, released), /format 2, and this program reads up to 1/);
    const older = migrated(["--data", folder()], released);
    assert.match(fines(["restore", exported("after"), ...older]).stderr, /needs format 2, and the store is in format 1; run `upgrade`/);
    await work([await serve(t, store)], "upgraded");
    assert.match(fines(["upgrade", "--data", path.join(files, "typo")]).stderr, /nothing has been stored/);
  });
});
