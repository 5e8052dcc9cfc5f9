// PostgreSQL as people run it: behind a pooler, on several hosts, with unsafe settings, and in other versions.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { database, eventually, fines, postgres, serve } from "./rig.mjs";
import { ownPostgres, pgBouncer, relay, sql, standbyOf } from "./neighbours.mjs";

const hosts = (ports, query = "") => `postgres://bombay@${ports.map((port) => `127.0.0.1:${port}`)}/postgres${query}`;
const logged = (service, pattern) => service.log.items.filter(({ message }) => pattern.test(message));

/** Makes a new schema at `url`, and gives the flags that reach it there or at another URL. */
function migrated(url) {
  const schema = database().at(-1);
  const at = (through = url) => ["--postgres", through, "--postgres-schema", schema];
  const { status, stderr } = fines(["migrate", ...at()]);
  assert.equal(status, 0, stderr);
  return { schema, at };
}

/** Pays 100, and waits until a projection shows `total`. That takes the pools for commits, reads and leases. */
async function pays(service, total) {
  await eventually(() => service.pay("A1", 100, `to ${total}`).catch(() => false));
  const paid = async () => (await service.ask("{ statements { entries { row { paid } } } }")).data?.statements.entries[0]?.row.paid;
  await eventually(async () => Number(await paid()) === total);
}

describe("a pooler", () => {
  test("pgbouncer_in_session_mode_serves_and_each_session_gets_its_settings", async (t) => {
    const { schema, at } = migrated(await pgBouncer(t, postgres, "pool_mode = session"));
    await sql(
      postgres,
      `CREATE TABLE ${schema}.seen (setting text);
       CREATE FUNCTION ${schema}.see() RETURNS trigger LANGUAGE plpgsql AS
         'BEGIN INSERT INTO ${schema}.seen VALUES (current_setting(''statement_timeout'')); RETURN NULL; END';
       CREATE TRIGGER see AFTER INSERT ON ${schema}.log EXECUTE FUNCTION ${schema}.see()`,
    );
    const service = await serve(t, at());
    await service.issue("A1");
    await pays(service, 100);
    assert.equal(await sql(postgres, `SELECT DISTINCT setting FROM ${schema}.seen`), "6750ms");
  });

  for (const settings of [["pool_mode = transaction"], ["pool_mode = transaction", "server_round_robin = 1"], ["pool_mode = statement"]]) {
    test(`pgbouncer_is_refused_at_start_with ${settings}`, async (t) => {
      const pooled = await pgBouncer(t, postgres, ...settings);
      // With several server connections, the order in which the pooler takes them matters.
      await Promise.all([1, 2, 3].map(() => sql(pooled, "SELECT pg_sleep(0.2)")));
      const { status, stderr } = fines(["serve", "--listen", "127.0.0.1:0", ...migrated(postgres).at(pooled)]);
      assert.equal(status, 1);
      assert.match(stderr, /transaction mode or statement mode.*pool_mode = session/);
      for (const _ of [1, 2, 3]) assert.equal(await sql(pooled, "SHOW statement_timeout"), "0", "a setting was left behind");
    });
  }
});

describe("several hosts", () => {
  test("a_silent_first_host_is_waited_for_once", async (t) => {
    const [silent, { schema, at }] = [await relay(t), migrated(postgres)];
    const service = await serve(t, at(hosts([silent.port, new URL(postgres).port], `?application_name=${schema}`)));
    await service.issue("A1");
    await pays(service, 100);
    await sql(postgres, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = '${schema}'`);
    await pays(service, 200);
    // On a busy machine the working host may be slow enough for the other to be tried beside it.
    const opened = Number(await sql(postgres, `SELECT count(*) FROM pg_stat_activity WHERE application_name = '${schema}'`));
    assert(silent.accepted >= 1 && silent.accepted <= opened, `${silent.accepted} of over ${2 * opened} connections tried it`);
  });

  test("when_no_host_answers_each_is_named", async (t) => {
    const [one, other] = [await relay(t), await relay(t)];
    const { stderr } = fines(["migrate", "--postgres", hosts([one.port, other.port], "?connect_timeout=1")]);
    for (const { port } of [one, other]) assert.match(stderr, new RegExp(`127.0.0.1 port ${port}: it did not answer in time`));
  });

  for (const fate of ["goes_silent", "is_made_read_only"]) {
    test(`the_pools_move_to_the_new_primary_when_the_old_one_${fate}`, async (t) => {
      const primary = await ownPostgres(t);
      const { at } = migrated(primary.url);
      const [standby, link] = [await standbyOf(t, primary.url), await relay(t, primary.port)];
      const order = fate === "goes_silent" ? [link.port, standby.port] : [standby.port, link.port];
      const service = await serve(t, at(hosts(order)));
      await service.issue("A1");
      await pays(service, 100);
      const connected = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'bombay'";
      await eventually(async () => (await sql(standby.url, connected)) === "0");

      if (fate === "goes_silent") link.silent = true;
      else await sql(primary.url, "ALTER SYSTEM SET default_transaction_read_only = on").then(() => sql(primary.url, "SELECT pg_reload_conf()"));
      const written = await sql(primary.url, "SELECT pg_current_wal_flush_lsn()");
      await eventually(async () => (await sql(standby.url, `SELECT pg_last_wal_replay_lsn() >= '${written}'`)) === "t");
      await sql(standby.url, "SELECT pg_promote()");
      await pays(service, 200);
      assert.equal(logged(service, /using this host/).at(-1).host, `127.0.0.1 port ${standby.port}`);
    });
  }

  test("target_session_attrs_chooses_the_server", async (t) => {
    const primary = await ownPostgres(t);
    const standby = await standbyOf(t, primary.url);
    const both = (wanted) => hosts([standby.port, primary.port], `?target_session_attrs=${wanted}`);
    for (const wanted of ["any", "primary", "read-write", "prefer-standby"]) migrated(both(wanted));
    for (const wanted of ["standby", "read-only"]) assert.match(fines(["migrate", "--postgres", both(wanted)]).stderr, /write `primary`/);
    assert.match(fines(["migrate", "--postgres", standby.url]).stderr, /it is a standby/);

    // `show` opens the store read-only. Only the primary gets the schema, so the answer says which server was asked.
    await sql(standby.url, "SELECT pg_wal_replay_pause()");
    assert.equal(fines(["import", "../../sample.csv", "--postgres", primary.url]).status, 0);
    const shows = (url) => fines(["show", "X3", "--postgres", url]);
    const reversed = (wanted) => hosts([primary.port, standby.port], `?target_session_attrs=${wanted}`);
    for (const url of [both("primary"), both("read-write"), hosts([primary.port], "?target_session_attrs=prefer-standby")]) {
      assert.equal(shows(url).status, 0, url);
    }
    for (const wanted of ["standby", "read-only", "prefer-standby"]) assert.match(shows(reversed(wanted)).stderr, /nothing has been stored/);
  });
});

describe("durability", () => {
  test("settings_that_can_lose_commits_are_warned_of_at_start", async (t) => {
    const server = await ownPostgres(t);
    const { at } = migrated(server.url);
    const warnings = async () => {
      const service = await serve(t, at());
      service.child.kill("SIGTERM");
      await service.exited;
      return logged(service, /^PostgreSQL has/).map(({ level, message }) => `${level} ${message.split("`")[1]}`);
    };
    assert.deepEqual(await warnings(), []);
    await sql(server.url, "ALTER ROLE bombay SET synchronous_commit = off");
    assert.deepEqual(await warnings(), ["WARN synchronous_commit = off"]);
    await sql(server.url, "SET synchronous_commit = on; ALTER ROLE bombay SET synchronous_commit = local");
    await server.configure("fsync = off", "synchronous_standby_names = 'other'");
    assert.deepEqual(await warnings(), ["WARN fsync = off", "WARN synchronous_commit = local"]);
  });

  test("a_commit_whose_wait_for_the_standby_is_cancelled_is_sent_again", async (t) => {
    const server = await ownPostgres(t);
    await sql(server.url, "ALTER ROLE bombay SET client_min_messages = error");
    const service = await serve(t, migrated(server.url).at());
    await service.issue("A1");
    await pays(service, 100);
    const awaitStandby = async (name) => {
      await sql(server.url, `ALTER SYSTEM SET synchronous_standby_names = '${name}'`);
      await sql(server.url, "SELECT pg_reload_conf()");
    };
    await awaitStandby("absent");
    // The setting takes effect a moment later, so payments go on until one waits.
    let [payments, backend] = [1, ""];
    const paying = (async () => {
      for (; !backend; payments += 1) await service.pay("A1", 1);
    })();
    backend = await eventually(() => sql(server.url, "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep' LIMIT 1"));
    await sql(server.url, `SELECT pg_cancel_backend(${backend})`);
    // An attempt that counts as unanswered gives up its connection.
    await eventually(async () => (await sql(server.url, `SELECT count(*) FROM pg_stat_activity WHERE pid = ${backend}`)) === "0");
    await awaitStandby("");
    await paying;
    assert.equal(logged(service, /stopped waiting for its synchronous standby/).length, 1);
    await pays(service, 200 + payments - 1);
  });
});

describe("versions", () => {
  for (const version of ["14", "newest"]) {
    test(`it_serves_and_its_events_can_be_read_on ${version}`, async (t) => {
      const { url } = await ownPostgres(t, version);
      const major = Math.floor(Number(await sql(url, "SHOW server_version_num")) / 10_000);
      assert(version === "newest" ? major >= 18 : major === 14, `it is version ${major}`);
      const { schema, at } = migrated(url);
      const service = await serve(t, at());
      await service.issue("A1");
      await pays(service, 100);
      assert.match(await sql(url, `SELECT * FROM ${schema}.events`), /\|aggregate\|fine\|A1\|2\|/);
      const recent = `SELECT bool_and(time BETWEEN now() - interval '10 minutes' AND now() + interval '1 minute') FROM ${schema}.events`;
      assert.equal(await sql(url, recent), "t");
    });
  }
});
