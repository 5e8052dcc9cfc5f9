// A database that goes back in time or stops taking writes, under the real service.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { describe, test } from "node:test";
import { sees, visit } from "./browser.mjs";
import { current, eventually, fines, folder, freePort, migrated, postgres, serve, sql } from "./rig.mjs";
import { server } from "./servers.mjs";

const dump = (store) => execFileSync("pg_dump", ["--clean", "--schema", store.at(-1), postgres]);
const restore = (input) => execFileSync("psql", [postgres, "--quiet", "--set", "ON_ERROR_STOP=1"], { input });
const count = (store, event) => Number(sql(`SELECT count(*) FROM ${store.at(-1)}.events WHERE event = '${event}'`));
const readiness = async (service) => (await service.get("/readyz")).json();
const unready = (service, part) => eventually(async () => (await readiness(service)).reasons?.[part]);
const ready = (service) => eventually(async () => (await readiness(service)).ready);
const times = (number) => Array.from({ length: number }, (_, index) => index);

async function paid(service, id, position) {
  const [{ row }] = await service.value(`{ statements(keys: ["${id}"], atLeast: ${position}) { row { paid } } }`);
  return Number(row.paid);
}

/** Pays with one key until that is acknowledged, as a client does while a service recovers. */
const payUntilDone = (service, id, key) => eventually(() => service.pay(id, 100, key).catch(() => false));

describe("a database that goes back in time", () => {
  test("a1_a_node_notices_a_restored_dump_recovers_and_reports_what_was_lost", async (t) => {
    const store = migrated();
    const [service, ids] = [await serve(t, store), times(5).map((number) => `B${number}`)];
    await Promise.all(["A1", ...ids].map((id) => service.issue(id)));
    const backup = dump(store);
    const live = service.watch("ws");
    let last;
    for (const id of ids) last = await service.pay(id);
    await live.until(({ rows }) => Number(rows.get("B4")?.paid) === 100);

    restore(backup);
    await live.until(({ rows }) => Number(rows.get("B4")?.paid) === 0);
    const receipts = [];
    for (const number of times(10)) receipts.push(await service.pay("A1", 100, `pay ${number}`));
    assert(Number(receipts[0].position) > Number(last.position), "a position was given out twice");
    assert.equal(await paid(service, "A1", receipts[9].position), 1000);
    assert.equal(Number((await service.pay("B0")).version), 2, "the fine's lost payment was still in memory");
    for (const id of ids) await service.send("notify", id, { on: "2007-04-01" });
    await eventually(() => count(store, "Penalised") === 5);

    const reports = service.log.items.filter((line) => /gone back/.test(line.message));
    assert.deepEqual(reports.map(({ level, kept, seen }) => [level, kept, seen]), [["ERROR", 6, 11]]);
    assert.deepEqual([await service.metric("bombay_rewinds_total"), await service.metric("bombay_lost_positions_total")], [1, 5]);
    const page = await visit(t, service);
    await sees(page, "the records at positions 7 to 11 are lost");
    await page.goto(`${service.url}/console#/log`);
    await page.getByRole("link", { name: "Older" }).click();
    await page.getByRole("link", { name: "#6", exact: true }).waitFor();
  });

  test("a1_a_node_notices_even_after_another_has_written_past_its_position", async (t) => {
    const store = migrated();
    const frozen = await serve(t, store);
    await frozen.issue("A1");
    const backup = dump(store);
    assert.equal(await paid(frozen, "A1", (await frozen.pay("A1", 7)).position), 7);
    frozen.child.kill("SIGSTOP");
    restore(backup);
    const other = await serve(t, store);
    for (const _ of times(3)) await other.pay("A1");
    other.child.kill("SIGTERM");
    await other.exited;

    frozen.child.kill("SIGCONT");
    await frozen.log.until(({ items }) => items.find((line) => /others have their positions/.test(line.message)));
    assert.equal(await paid(frozen, "A1", (await payUntilDone(frozen, "A1", "last")).position), 400);
  });

  test("a1_the_nodes_of_a_cluster_recover_together_and_the_log_gets_one_note", async (t) => {
    const [store, endpoint] = [migrated(), `tcp/127.0.0.1:${await freePort()}`];
    const nodes = [await serve(t, [...store, "--cluster-listen", endpoint]), await serve(t, [...store, "--cluster-connect", endpoint])];
    const ids = times(12).map((number) => `C${number}`);
    await Promise.all(ids.map((id) => nodes[0].issue(id)));
    const backup = dump(store);
    await Promise.all(ids.map((id) => nodes[1].send("notify", id, { on: "2007-04-01" })));
    await eventually(() => count(store, "Penalised") === 12);

    restore(backup);
    for (const node of nodes) await eventually(async () => (await node.metric("bombay_rewinds_total")) === 1);
    for (const [index, id] of ids.entries()) {
      await eventually(() => nodes[index % 2].send("notify", id, { on: "2007-04-01" }, "again").catch(() => false));
    }
    await eventually(() => count(store, "Penalised") === 12);
    assert.equal(sql(`SELECT count(*) FROM ${store.at(-1)}.log WHERE get_byte(stream, 0) = ascii('w')`), "1");
    await eventually(async () => {
      const held = await Promise.all(nodes.map((node) => node.metric("bombay_partitions_held")));
      return held[0] + held[1] === 64 && !held.includes(0);
    });
    for (const node of nodes) {
      assert.deepEqual([await node.metric("bombay_peers"), await node.metric("bombay_peers_reachable")], [1, 1]);
    }
  });

  for (const [name, place] of [["PostgreSQL", migrated], ["the_embedded_store", () => migrated(["--data", folder()])]]) {
    test(`a1_where_no_node_survived_the_operator_moves_the_log_on_in_${name}`, async (t) => {
      const store = place();
      assert.match(fines(["skip-past", "500", ...store]).stderr, /new records get positions above 500/);
      assert.match(fines(["skip-past", "20", ...store]).stderr, /nothing was changed/);
      assert.match(fines(["skip-past", "18446744073709551615", ...store]).stderr, /is above/);
      const service = await serve(t, store);
      assert.equal(Number((await service.issue("A1")).position), 502);
      assert.equal(await paid(service, "A1", (await service.pay("A1")).position), 100);
    });
  }

  test("a1_a_failover_to_a_standby_that_was_behind_is_noticed", async (t) => {
    const primary = server(t);
    migrated(["--postgres", primary.url]);
    const standby = server(t, primary);
    const url = `postgres://bombay@${primary.host},${standby.host}/postgres?target_session_attrs=read-write`;
    const service = await serve(t, ["--postgres", url]);
    await service.issue("A1");
    await eventually(() => standby.sql("SELECT count(*) FROM bombay.log") === "1");
    standby.control("stop");
    for (const _ of times(3)) await paid(service, "A1", (await service.pay("A1", 7)).position);

    primary.control("stop");
    standby.control("resume");
    const exported = (query) => fines(["export", "-", "--postgres", standby.url + query]);
    assert.match(exported("").stderr, /it is a standby/, "an export of a standby that is behind would pass for a backup");
    assert.equal(exported("?target_session_attrs=standby").status, 0);
    standby.control("promote");
    assert.equal(await paid(service, "A1", (await payUntilDone(service, "A1", "after")).position), 100);
    assert.equal(await service.metric("bombay_lost_positions_total"), 3);
  });

  test("a1_nothing_is_acknowledged_before_the_synchronous_standby_has_it", async (t) => {
    const primary = server(t);
    const store = migrated(["--postgres", primary.url]);
    const standby = server(t, primary);
    primary.set("synchronous_standby_names", "*");
    await eventually(() => primary.sql("SELECT sync_state FROM pg_stat_replication") === "sync");
    const service = await serve(t, store);
    await paid(service, "A1", (await service.issue("A1")).position);
    await eventually(async () => (await service.metric('bombay_consumer_lag{consumer="projection:year@1"}')) === 0);
    standby.control("stop");

    let acknowledged = 0;
    const pay = () => payUntilDone(service, "A1", "once").then(() => acknowledged++);
    const waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    const stillWaits = async () => {
      await eventually(() => acknowledged || primary.sql(`SELECT count(*) ${waiting}`) !== "0");
      await eventually(async () => acknowledged || (await readiness(service)).failing.includes("store"));
      assert.equal(acknowledged, 0);
    };
    const payment = pay();
    for (const cut of [
      () => primary.sql(`SELECT pg_terminate_backend(pid) ${waiting}`),
      () => primary.sql(`SELECT pg_cancel_backend(pid) ${waiting}`),
      () => primary.control("restart"),
    ]) {
      await eventually(() => primary.sql(`SELECT count(*) ${waiting}`) !== "0");
      cut();
      await stillWaits();
    }
    assert.equal(primary.sql("SELECT count(*) FROM bombay.events WHERE event = 'Paid'"), "1");
    standby.control("resume");
    await payment;
    await eventually(() => standby.sql("SELECT count(*) FROM bombay.events WHERE event = 'Paid'") === "1");

    // A node cannot tell whether the standby has a key that it finds in the store, so a repeat waits too.
    standby.control("stop");
    acknowledged = 0;
    const repeat = pay();
    await stillWaits();
    standby.control("resume");
    await repeat;
  });
});

describe("probes that tell the truth", () => {
  test("a2_a_node_that_was_replaced_while_frozen_is_not_ready_until_it_can_work_again", async (t) => {
    const store = migrated();
    const first = await serve(t, store);
    first.child.kill("SIGSTOP");
    const replacement = await serve(t, store);
    first.child.kill("SIGCONT");
    await eventually(async () => /another node has taken/.test((await readiness(first)).reasons?.leases));
    assert.equal(await first.metric("bombay_partitions_held"), 0);
    replacement.child.kill("SIGTERM");
    await ready(first);
    await first.issue("A1");
  });

  test("a2_a_database_that_takes_no_writes_makes_a_node_unready", async (t) => {
    const database = server(t);
    const service = await serve(t, migrated(["--postgres", database.url]));
    database.set("default_transaction_read_only", "on");
    assert.match(await unready(service, "store"), /takes no writes/);
    assert.match(await unready(service, "leases"), /could not be renewed/);
    assert((await service.metric("bombay_lease_age_seconds")) > 3);
    database.set("default_transaction_read_only", "off");
    await ready(service);
    await service.issue("A1");
  });

  test("a2_a_node_whose_schema_a_newer_release_has_upgraded_exits_with_a_failure", async (t) => {
    const store = migrated();
    const service = await serve(t, store);
    sql(`INSERT INTO ${store.at(-1)}.migrations VALUES (99, 0, 99)`);
    await service.log.until(({ items }) => items.find((line) => /upgrade the program/.test(line.text)));
    assert.deepEqual(await service.exited, [1, null]);
  });

  test("a3_a_service_whose_disk_takes_no_more_exits_with_a_failure_and_loses_nothing", async (t) => {
    const store = ["--data", folder()];
    const service = await serve(t, store, {}, ["sh", "-c", 'trap "" XFSZ; exec "$@"', "-", ...current]);
    await service.issue("A1");
    await service.pay("A1");
    execFileSync("prlimit", ["--pid", `${service.child.pid}`, "--fsize=1"]);
    await assert.rejects(service.pay("A1", 7));
    await service.log.until(({ items }) => items.find((line) => /^error: the store failed/.test(line.text)));
    assert.deepEqual(await service.exited, [1, null]);

    const restarted = await serve(t, store);
    assert.equal(await paid(restarted, "A1", (await restarted.pay("A1")).position), 200);
  });

  test("a3_a_commit_reads_no_more_pages_for_a_snapshot_that_stays_open", async (t) => {
    const database = server(t);
    const store = migrated(["--postgres", database.url]);
    // A prepared transaction holds back the cleaning of old rows, as the snapshot of `pg_dump` does.
    database.set("max_prepared_transactions", "1");
    database.set("fsync", "off");
    database.control("restart");
    database.sql("BEGIN; SELECT txid_current(); PREPARE TRANSACTION 'backup'");

    /** The pages of the table `cells` that are read for a number of payments. A server process reports when it ends. */
    async function pagesFor(payments, id) {
      database.sql("SELECT pg_stat_reset()");
      const service = await serve(t, store);
      await service.issue(id);
      for (const _ of times(payments)) await paid(service, id, (await service.pay(id)).position);
      service.child.kill("SIGTERM");
      await eventually(() => database.sql("SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'") === "1");
      return Number(database.sql("SELECT heap_blks_hit + heap_blks_read FROM pg_statio_user_tables WHERE relname = 'cells'"));
    }
    const early = await pagesFor(100, "A1");
    await pagesFor(700, "A2");
    const late = await pagesFor(100, "A3");
    t.diagnostic(`pages for 100 payments: ${early} early, ${late} late`);
    assert(late < 1.5 * early);
  });
});
