import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import http from "node:http";
import net from "node:net";
import path from "node:path";
import { buffer } from "node:stream/consumers";
import { describe, test } from "node:test";
import WebSocket from "ws";
import { database, eventually, fines, folder, freePort, migrated, postgres, serve, sql, statements, token } from "./rig.mjs";

const failure = (flags, env) => {
  const { status, stderr } = fines(flags, env);
  assert.notEqual(status, 0);
  return stderr;
};
const boot = (flags, env) => failure(["serve", "--listen", "127.0.0.1:0", ...flags], env);

describe("operating", () => {
  test("s16_the_probes_and_the_metrics_need_no_token", async (t) => {
    const service = await serve(t, [], { FINES_DATA: folder(), FINES_POSTGRES: "" });
    await service.issue("A1");
    await service.issue("A1").catch(() => {});
    assert.equal((await service.get("/livez")).status, 200);
    assert.deepEqual(await (await service.get("/readyz")).json(), { ready: true, draining: false, failing: [] });
    assert.equal(await service.metric('bombay_commands_total{target="fine",command="Issue",outcome="accepted"}'), 1);
    assert.equal(await service.metric('bombay_refusals_total{target="fine",command="Issue"}'), 1);
    assert((await service.metric('bombay_commit_seconds_bucket{le="+Inf"}')) >= 1);
    await eventually(async () => (await service.metric('bombay_consumer_lag{consumer="saga:dunning"}')) === 0);
    assert.deepEqual([await service.metric("bombay_overdue_deadlines"), await service.metric("bombay_dead_letters_stored")], [0, 0]);
  });

  test("s16_a_store_with_pending_migrations_or_from_a_newer_version_is_refused_at_boot", async (t) => {
    assert.match(boot(database()), /pending migrations \(4\); run `migrate` first/);
    const store = migrated();
    const schema = store.at(-1);
    sql(`DELETE FROM ${schema}.migrations WHERE number > 2`);
    assert.match(boot(store), /pending migrations \(1\)/);
    sql(`UPDATE ${schema}.migrations SET checksum = 0`);
    assert.match(boot(store), /migration 1 .* is not the one that this program has/);
    sql(`INSERT INTO ${schema}.migrations VALUES (99, 0, 99)`);
    assert.match(boot(store), /format 99.*upgrade the program/);

    const data = folder();
    assert.equal(fines(["migrate", "--data", data]).status, 0);
    writeFileSync(path.join(data, "FORMAT"), "99\n");
    assert.match(boot(["--data", data]), /format 99.*upgrade the program/);
  });

  test("a_mistake_in_the_configuration_is_named", async (t) => {
    const service = await serve(t);
    assert.match(boot(["--data", folder()], { FINES_SECRET: "" }), /set FINES_SECRET/);
    assert.match(boot([]), /--data/);
    assert.match(boot(["--data", folder(), "--log", "inof"]), /invalid value 'inof'/);
    assert.match(boot(["--data", folder(), "--cluster-listen", "tcp/127.0.0.1:1"]), /a cluster needs the PostgreSQL store/);
    assert.match(fines(["token", "clerk"], { FINES_SECRET: "short" }).stderr, /shorter than 32 bytes/);
    assert.match(boot(["--data", folder(), "--postgres", postgres]), /cannot be used with/);
    assert.match(failure(["serve", "--data", folder(), "--listen", service.address]), /cannot listen on 127.0.0.1:\d+: Address already in use/);
    assert.match(failure(["token", "offender:"]), /no role/);
    assert.doesNotMatch(fines(["serve", "--help"], { FINES_POSTGRES: "postgres://u:hidden@localhost" }).stdout, /hidden/);
  });

  test("s08_s16_a_failing_store_is_internal_is_logged_once_and_its_workers_are_named", async (t) => {
    const store = migrated();
    const [service, schema] = [await serve(t, store), store.at(-1)];
    await service.issue("A1");
    await eventually(async () => (await service.metric('bombay_consumer_lag{consumer="projection:year@1"}')) === 0);

    sql(`ALTER TABLE ${schema}.cells ADD CONSTRAINT no_rows CHECK (tab <> 4) NOT VALID`);
    await service.pay("A1");
    await eventually(async () => {
      const answer = await service.get("/readyz");
      return answer.status === 503 && /projection:(account|year)@1/.test((await answer.json()).failing.join());
    });
    assert.equal((await service.get("/livez")).status, 200);
    sql(`ALTER TABLE ${schema}.cells DROP CONSTRAINT no_rows`);
    await eventually(async () => (await service.get("/readyz")).ok);

    sql(`ALTER TABLE ${schema}.log ADD CONSTRAINT secret_detail CHECK (false) NOT VALID`);
    const { errors } = await service.ask('mutation { pay(id: "A1", input: { on: "2007-04-01", amount: 1 }) { version } }');
    assert.deepEqual(errors.map(({ message, extensions }) => ({ message, extensions })), [{ message: "internal error", extensions: { code: "INTERNAL" } }]);
    service.child.kill("SIGTERM");
    await service.exited;
    assert.deepEqual(service.log.items.filter((line) => JSON.stringify(line).includes("secret_detail")).map((line) => line.during), ["pay"]);
  });

  test("s04_a_socket_that_stops_reading_holds_no_connection_to_the_store", async (t) => {
    const store = migrated();
    const [service, ids] = [await serve(t, store), Array.from({ length: 400 }, (_, number) => `${number}`.padEnd(500, "x"))];
    await Promise.all(ids.map((id) => service.issue(id)));
    const socket = new WebSocket(`ws://${service.address}/graphql/ws`, "graphql-transport-ws", { headers: { authorization: `Bearer ${service.clerk}` } });
    t.after(() => socket.terminate());
    await once(socket, "open");
    socket.pause();
    socket.send(JSON.stringify({ type: "connection_init" }));
    const fields = Array.from({ length: 50 }, (_, number) => `k${number}: key`).join(" ");
    const listed = `keys: ${JSON.stringify(ids.slice(0, 100))}`;
    for (let id = 0; id < 60; id++) {
      const query = id % 4 ? `{ statements(${listed}) { key } }` : `{ statements { ${fields} } }`;
      socket.send(JSON.stringify({ type: "subscribe", id: `${id}`, payload: { query } }));
    }
    for (const id of ids.slice(0, 100)) {
      const { position } = await service.pay(id, 1, "once");
      assert.equal((await service.value(`{ statements(keys: ["${id}"], atLeast: ${position}) { key } }`)).length, 1);
    }
  });

  test("s10_the_flags_put_a_service_on_the_network_for_integration_events", async (t) => {
    assert.match(boot(["--data", folder(), "--integration-listen", "tcp/0.0.0.0:1"]), /open to other machines/);
    const port = await freePort();
    await serve(t, ["--data", folder(), "--integration-listen", `tcp/127.0.0.1:${port}`]);
    const link = net.connect(port, "127.0.0.1");
    await once(link, "connect");
    link.destroy();
  });

  test("sigterm_lets_a_request_finish_and_what_it_stored_is_kept", async (t) => {
    const data = ["--data", folder()];
    const service = await serve(t, data);
    const body = JSON.stringify({ query: 'mutation { issue(id: "A1", input: { on: "2007-03-16", amount: 1 }) { version } }' });
    const headers = `authorization: Bearer ${service.clerk}\r\ncontent-type: application/json\r\nexpect: 100-continue`;
    const client = service.raw(`POST /graphql HTTP/1.1\r\nhost: localhost\r\n${headers}\r\ncontent-length: ${body.length}\r\n\r\n`);
    await client.hears(/100 Continue/);
    service.child.kill("SIGTERM");
    await service.log.until(({ items }) => items.some((line) => line.message === "draining"));
    client.socket.write(body);
    await client.hears(/"version":1/);
    assert.deepEqual(await service.exited, [0, null]);
    assert.equal((await (await serve(t, data)).pay("A1")).version, 2);
  });

  test("a_request_and_all_that_it_causes_reach_the_collector_in_the_callers_trace", async (t) => {
    const bodies = [];
    const collector = http.createServer(async (request, response) => response.end(void bodies.push([request.url, await buffer(request)])));
    await once(collector.listen(0, "127.0.0.1"), "listening");
    t.after(() => collector.close());
    const service = await serve(t, undefined, { FINES_OTLP: `http://127.0.0.1:${collector.address().port}`, NO_PROXY: "127.0.0.1" });
    const [trace, live] = ["0123456789abcdef0123456789abcdef", service.watch("ws", statements("where: { penalised: true }"))];
    await service.issue("A1");
    const query = 'mutation { notify(id: "A1", input: { on: "2007-04-01" }) { version } }';
    await service.post({ query }, service.clerk, { traceparent: `00-${trace}-0123456789abcdef-01` });
    await live.until(({ rows }) => rows.size);
    service.child.kill("SIGTERM");
    await service.exited;

    assert.deepEqual([...new Set(bodies.map(([url]) => url))], ["/v1/traces"]);
    // In OTLP's protobuf, a span's name follows its trace id.
    const spans = Buffer.concat(bodies.map(([, body]) => body)).toString("latin1").split(Buffer.from(trace, "hex").toString("latin1"));
    assert.deepEqual(spans.slice(1).map((span) => span.match(/graphql|Notify|AddPenalty|Issue/)[0]).sort(), ["AddPenalty", "Notify", "graphql"]);
  });

  test("s03_a_payment_through_one_node_shows_on_the_other_and_only_to_its_offender", async (t) => {
    const [store, ports] = [migrated(), [await freePort(), await freePort()]];
    const [here, there] = ports.map((port) => `tcp/127.0.0.1:${port}`);
    const nodes = [await serve(t, [...store, "--cluster-listen", here])];
    const firstNode = sql(`SELECT id FROM ${store.at(-1)}.nodes`);
    nodes.push(await serve(t, [...store, "--cluster-listen", there, "--cluster-connect", here]));
    await eventually(() => sql(`SELECT count(DISTINCT holder) FROM ${store.at(-1)}.leases`) === "2");
    const ids = ["A1", "A10", "B2", "C3"];
    const lives = nodes.map((node) => ids.map((id, index) => node.watch(index % 2 ? "ws" : "sse", statements(), token(`offender:${id}`))));
    const shows = (lives, paid) => Promise.all(lives.map((live, index) => live.until(({ rows }) => rows.get(ids[index])?.paid === paid)));
    for (const id of ids) await nodes[0].issue(id);
    for (const [through, other, paid] of [[0, 1, 100], [1, 0, 200]]) {
      for (const id of ids) await nodes[through].pay(id);
      await shows(lives[other], paid);
    }

    // The node that runs the projection dies. Its name, `account`, hashes to partition 19.
    const victim = sql(`SELECT holder FROM ${store.at(-1)}.leases WHERE partition = 19`) === firstNode ? 0 : 1;
    nodes[victim].child.kill("SIGKILL");
    for (const id of ids) await nodes[1 - victim].pay(id, 100, "last");
    await shows(lives[1 - victim], 300);
    for (const [index, id] of ids.entries()) {
      const named = lives.flatMap((lives) => lives[index].items).flatMap((change) => [change.key ?? id, ...change.entries.map(({ key }) => key)]);
      assert.deepEqual([...new Set(named)], [id]);
    }
  });
});
