// PostgreSQL as people run it: behind a pooler, on several hosts, with unsafe settings, and in other versions.
import assert from "node:assert/strict";
import { execFile, spawnSync } from "node:child_process";
import { describe, test } from "node:test";
import { promisify } from "node:util";
import { pgBouncer } from "./pgbouncer.mjs";
import { relay } from "./relay.mjs";
import { database, eventually, fines, migrated, postgres, released, serve, sql } from "./rig.mjs";
import { server } from "./servers.mjs";

const hosts = (ports, query = "") => `postgres://bombay@${ports.map((port) => `127.0.0.1:${port}`)}/postgres${query}`;
const logged = (service, pattern) => service.log.items.filter(({ message }) => pattern.test(message));
const silentHost = async (t) => (await relay(t)).set("swallows");

/** The flags of `store`'s schema, reached at another URL. */
const through = (url, store) => store.with(1, url);

/** Pays 100, and waits until a projection shows `total`. That takes the pools for commits, reads and leases. */
async function pays(service, total) {
  await eventually(() => service.pay("A1", 100, `to ${total}`).catch(() => false));
  const paid = async () => (await service.ask("{ statements { row { paid } } }")).data?.statements[0]?.row.paid;
  await eventually(async () => Number(await paid()) === total);
}

async function working(t, store) {
  const service = await serve(t, store);
  await service.issue("A1");
  await pays(service, 100);
  return service;
}

describe("a pooler", () => {
  test("a4_pgbouncer_in_session_mode_serves_and_each_session_gets_its_settings", async (t) => {
    const store = migrated(through(await pgBouncer(t, postgres, "pool_mode = session"), database()));
    const schema = store.at(-1);
    sql(`CREATE TABLE ${schema}.seen (setting text);
      CREATE FUNCTION ${schema}.see() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN INSERT INTO ${schema}.seen VALUES (current_setting(''statement_timeout'')); RETURN NULL; END';
      CREATE TRIGGER see AFTER INSERT ON ${schema}.log EXECUTE FUNCTION ${schema}.see()`);
    await working(t, store);
    assert.equal(sql(`SELECT DISTINCT setting FROM ${schema}.seen`), "6750ms");
    assert.match(fines(["migrate", "--postgres", `${store[1]}?options=-c%20jit%3Doff`]).stderr, /leave `options` out/);
  });

  for (const settings of [["pool_mode = transaction"], ["pool_mode = transaction", "server_round_robin = 1"], ["pool_mode = statement"]]) {
    test(`a4_pgbouncer_is_refused_at_start_with ${settings}`, async (t) => {
      const pooled = await pgBouncer(t, postgres, ...settings);
      // With several server connections, the order in which the pooler takes them matters. Each query waits for the others.
      const arrived = `arrived_${new URL(pooled).port}`;
      const meet = `DO $$ BEGIN PERFORM nextval('${arrived}'); WHILE (SELECT last_value FROM ${arrived}) < 3 LOOP END LOOP; END $$`;
      sql(`CREATE SEQUENCE ${arrived}`);
      await Promise.all([1, 2, 3].map(() => promisify(execFile)("psql", [pooled, "--command", meet])));
      const { status, stderr } = fines(["serve", "--listen", "127.0.0.1:0", ...through(pooled, migrated())]);
      assert.equal(status, 1);
      assert.match(stderr, /transaction mode or statement mode.*pool_mode = session/);
      for (const _ of [1, 2, 3]) assert.equal(sql("SHOW statement_timeout", pooled), "0", "a setting was left behind");
    });
  }
});

describe("several hosts", () => {
  test("a4_a_silent_first_host_is_passed_over", async (t) => {
    const [silent, store] = [await silentHost(t), migrated()];
    const service = await working(t, through(hosts([silent.port, new URL(postgres).port], `?application_name=${store.at(-1)}`), store));
    sql(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = '${store.at(-1)}'`);
    await pays(service, 200);
    assert(silent.accepted > 0);
  });

  test("a4_when_no_host_answers_each_is_named", async (t) => {
    const ports = [(await silentHost(t)).port, (await silentHost(t)).port];
    const { stderr } = fines(["migrate", "--postgres", hosts(ports, "?connect_timeout=1")]);
    for (const port of ports) assert.match(stderr, new RegExp(`127.0.0.1 port ${port}: it did not answer in time`));
  });

  for (const fate of ["goes_silent", "is_made_read_only"]) {
    test(`a4_the_pools_move_to_the_new_primary_when_the_old_one_${fate}`, async (t) => {
      const primary = server(t);
      const store = migrated(["--postgres", primary.url]);
      const [standby, link] = [server(t, primary), await relay(t, primary.port)];
      const service = await working(t, through(hosts(fate === "goes_silent" ? [link.port, standby.port] : [standby.port, link.port]), store));
      await eventually(() => standby.sql("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'bombay'") === "0");

      if (fate === "goes_silent") link.set("swallows");
      else primary.set("default_transaction_read_only", "on");
      const written = primary.sql("SELECT pg_current_wal_flush_lsn()");
      await eventually(() => standby.sql(`SELECT pg_last_wal_replay_lsn() >= '${written}'`) === "t");
      standby.control("promote");
      await pays(service, 200);
      assert.equal(logged(service, /using this host/).at(-1).host, `127.0.0.1 port ${standby.port}`);
    });
  }

  test("a4_target_session_attrs_chooses_the_server", (t) => {
    const primary = server(t);
    const standby = server(t, primary);
    const among = (servers, wanted) => ["--postgres", hosts(servers.map(({ port }) => port), `?target_session_attrs=${wanted}`)];
    // Only the primary gets the schema, so the answer of `show`, which opens the store read-only, says which was asked.
    standby.sql("SELECT pg_wal_replay_pause()");
    for (const wanted of ["any", "primary", "read-write", "prefer-standby"]) migrated(among([standby, primary], wanted));
    for (const wanted of ["standby", "read-only"]) assert.match(fines(["migrate", ...among([standby, primary], wanted)]).stderr, /write `primary`/);
    assert.match(fines(["migrate", "--postgres", standby.url]).stderr, /it is a standby/);

    assert.equal(fines(["import", "../../sample.csv", "--postgres", primary.url]).status, 0);
    const show = (servers, wanted) => fines(["show", "X3", ...among(servers, wanted)]);
    for (const wanted of ["primary", "read-write"]) assert.equal(show([standby, primary], wanted).status, 0);
    assert.equal(show([primary], "prefer-standby").status, 0);
    for (const wanted of ["standby", "read-only", "prefer-standby"]) assert.match(show([primary, standby], wanted).stderr, /nothing has been stored/);
  });
});

describe("durability", () => {
  test("a2_settings_that_can_lose_commits_are_warned_of_at_start", async (t) => {
    const own = server(t);
    const store = migrated(["--postgres", own.url]);
    const warnings = async () => {
      const service = await serve(t, store);
      service.child.kill("SIGTERM");
      await service.exited;
      return logged(service, /^PostgreSQL has/).map(({ level, message }) => `${level} ${message.split("`")[1]}`);
    };
    assert.deepEqual(await warnings(), []);
    own.sql("ALTER ROLE bombay SET synchronous_commit = off");
    assert.deepEqual(await warnings(), ["WARN synchronous_commit = off"]);
    own.sql("SET synchronous_commit = on; ALTER ROLE bombay SET synchronous_commit = local");
    own.configure(["fsync = off", "synchronous_standby_names = 'other'"]);
    assert.deepEqual(await warnings(), ["WARN fsync = off", "WARN synchronous_commit = local"]);
  });

  test("a1_a_commit_whose_wait_for_the_standby_is_cancelled_is_sent_again_and_not_acknowledged", async (t) => {
    const primary = server(t);
    // The server's only sign is a warning, which this would hide.
    primary.sql("ALTER ROLE bombay SET client_min_messages = error");
    const [store, standby] = [migrated(["--postgres", primary.url]), server(t, primary)];
    primary.set("synchronous_standby_names", "*");
    await eventually(() => primary.sql("SELECT sync_state FROM pg_stat_replication") === "sync");
    const service = await working(t, store);
    standby.control("stop");

    let isAcknowledged = false;
    const payment = eventually(() => service.pay("A1", 100, "to 200").catch(() => false)).then(() => (isAcknowledged = true));
    // A projection's commit may be ahead of the payment, so only the cancellations after it has been stored are counted.
    const waiting = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query LIKE 'SELECT * FROM %.%(%$20%' LIMIT 1";
    const isStored = () => primary.sql("SELECT count(*) FROM bombay.events WHERE event = 'Paid'") === "2";
    for (let cancelled = 0; cancelled < 3; cancelled += Number(isStored())) {
      const backend = await eventually(() => isAcknowledged || primary.sql(waiting));
      // psql blocks this process, so a request gives an acknowledgement the time to be read.
      await service.get("/livez");
      assert(!isAcknowledged, "the standby lacks an acknowledged payment");
      primary.sql(`SELECT pg_cancel_backend(${backend})`);
    }
    standby.control("resume");
    await payment;
    await pays(service, 200);
    assert(logged(service, /stopped waiting for its synchronous standby/).length > 0);
  });
});

describe("versions", () => {
  const skip = Boolean(spawnSync("micromamba", ["--version"]).error) && "other versions come from conda-forge, through micromamba";
  for (const version of ["14", "newest"]) {
    test(`a4_a_store_is_migrated_served_and_read_in_plain_sql_on ${version}`, { skip }, async (t) => {
      const own = server(t, undefined, version);
      const major = Math.floor(Number(own.sql("SHOW server_version_num")) / 10_000);
      assert(version === "newest" ? major >= 18 : major === 14, `it is version ${major}`);
      const readsItsEvents = (schema) => {
        assert.match(own.sql(`SELECT * FROM ${schema}.events`), /\|aggregate\|fine\|A1\|2\|/);
        assert.equal(own.sql(`SELECT bool_and(time BETWEEN now() - interval '10 minutes' AND now() + interval '1 minute') FROM ${schema}.events`), "t");
      };
      const [fresh, old] = [migrated(through(own.url, database())), migrated(migrated(["--postgres", own.url], released))];
      await working(t, fresh);
      readsItsEvents(fresh.at(-1));

      const service = await working(t, old);
      readsItsEvents("bombay");
      assert.equal(fines(["upgrade", ...old]).status, 0);
      await pays(service, 200);
      assert.equal(own.sql("SELECT array_agg(number ORDER BY number) FROM bombay.migrations"), "{1,2,3,4}");
    });
  }
});
