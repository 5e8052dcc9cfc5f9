// The real binary when it runs out of descriptors or memory, and when one principal takes all that it may.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { describe, test } from "node:test";
import WebSocket from "ws";
import { times } from "./fairness/loads.mjs";
import { Connection, head, isRefusal, post } from "./fairness/wire.mjs";
import { clerkCalled, current, folder, serve, statements, token, withFullWindow } from "./rig.mjs";

const MIB = 1 << 20;
const under = (t, limit, store = ["--data", folder()]) => serve(t, store, {}, ["sh", "-c", `ulimit ${limit} && exec "$@"`, "-", ...current]);
const codeIn = (text) => text.match(/"code":"(\w+)"/)?.[1];
/** The first of these raw connections that hears the pattern. */
const anyHears = (clients, pattern) => Promise.any(clients.map((client) => client.hears(pattern)));
/** Sends all of a request but its last byte. */
async function unfinished(service, as, body) {
  const client = service.raw(head(as, body.length + 1));
  await new Promise((written) => client.socket.write(body, written));
  return client;
}

describe("descriptors", () => {
  test("idle_connections_without_a_token_leave_the_store_its_descriptors", async (t) => {
    const data = folder();
    const service = await under(t, "-n 1024", ["--data", data]);
    const long = (name) => `${name}`.padEnd(512, "x");
    const [clerk, writers] = [clerkCalled(long("clerk")), times(8, () => new Connection(Number(new URL(service.url).port)))];
    t.after(() => writers.forEach((writer) => writer.close()));
    let issued = 0;
    const issue = () => `a${++issued}: issue(id: "${long(issued)}", input: $input, idempotencyKey: "${long(issued)}") { version }`;
    const write = async (writer) => {
      const answer = await writer.ask(post(clerk, `mutation($input: IssueInput!) { ${times(16, issue)} }`, { input: { on: "2007-03-16", amount: 1 } }));
      assert(!isRefusal(answer), answer.start);
    };
    await Promise.all(writers.map(write));
    for (let count = 0; count < 1_100; count++) await once(service.raw("").socket, "connect");
    // The long names soon fill a table in memory, which the store then writes to a new file.
    const tables = () => readdirSync(data, { recursive: true }).filter((file) => /tables\/\d+$/.test(file)).length;
    for (const before = tables(); tables() === before; ) await Promise.all(writers.map(write));

    await write(writers[0]);
    await service.raw("GET /readyz HTTP/1.1\r\nhost: localhost\r\n\r\n").hears(/^HTTP\/1.1 200/);
    assert((await service.metric("bombay_connections_evicted_total")) >= 1_100 - 640);
    assert.deepEqual(service.log.items.filter((line) => line.level !== "INFO"), []);
  });

  test("what_the_store_says_through_the_log_crate_is_printed", async (t) => {
    const service = await serve(t, undefined, { FINES_LOG: "info" });
    assert(service.log.items.some((line) => line["log.target"]?.startsWith("fjall")));
  });

  test("one_principals_requests_do_not_take_every_connection", async (t) => {
    const service = await under(t, "-n 256");
    const greedy = clerkCalled("greedy");
    await anyHears(times(300, () => service.raw(head(greedy, 100))), /^HTTP\/1.1 503 .*BUSY.*too many connections/s);
    assert.equal((await service.issue("A1")).version, 1);
  });
});

describe("memory", () => {
  test("no_mix_of_requests_aborts_a_service_in_512_mib", async (t) => {
    const service = await under(t, "-d 524288", withFullWindow());
    const aliased = (count) => `{ statements { ${times(count, (index) => `a${index}: key`)} } }`;
    assert.deepEqual(await Promise.all([150, 150].map((count) => service.code(aliased(count)))), ["QUERY_TOO_COMPLEX", "QUERY_TOO_COMPLEX"]);
    assert.equal((await service.value(aliased(5))).length, 10_000);

    const unused = (value) => JSON.stringify({ query: "{ me { id } }", variables: { unused: value } });
    const bodies = [
      JSON.stringify({ query: aliased(60) }),
      unused(times(999_000, () => 0)),
      unused(times(300_000, () => 0)),
      unused(times(60_000, () => ({ a: 0 }))),
      unused(Object.fromEntries(times(230_000, (index) => [index, 0]))),
      unused("x".repeat(15 * MIB)),
      JSON.stringify({ query: `{ me ${"@a".repeat(32_000)} { id } }` }),
    ];
    const asked = ["ann", "bob"].map(clerkCalled).flatMap((as) => bodies.map((body) => service.raw(head(as, body.length) + body)));
    for (const client of asked) {
      const { items } = await client.heard.until((heard) => (heard.items.length || heard.ended) && heard);
      assert([undefined, "BUSY", "BODY_TOO_LARGE", "BAD_QUERY"].includes(codeIn(items[0] ?? "")), items[0]);
    }
    assert.equal((await service.pay("F1")).version, 2);
  });

  test("one_flag_scales_the_limits_and_others_set_them", async (t) => {
    const limits = async (starting) => {
      const { memory_mib, connections, subscriptions } = (await starting).log.items.find((line) => line.message === "listening");
      return [memory_mib, connections, subscriptions];
    };
    const flags = (...more) => ["--data", folder(), ...more];
    assert.deepEqual(await limits(under(t, "-n 1024", flags("--memory", "4096"))), [4_096, 640, 10_000]);
    assert.deepEqual(await limits(serve(t, flags("--memory", "256", "--max-connections", "50", "--max-subscriptions", "7"))), [256, 50, 7]);
    assert.deepEqual(await limits(under(t, "-d 524288")), await limits(serve(t, flags("--memory", "512"))));
  });
});

describe("a principal's share", { concurrency: true }, () => {
  test("unfinished_requests_of_an_offender_leave_room_for_a_clerk", async (t) => {
    const [service, offender] = [await serve(t), token("offender:A1")];
    await service.issue("A1");
    // Of an old service's 256 MiB, a comma took 97 bytes. Ever shorter bodies fill what the refused ones leave.
    for (let commas = 1 << 19; commas >= 1; commas >>= 1) {
      for (let count = 0; count < 6; count++) await unfinished(service, offender, ",".repeat(commas));
      assert.equal(await service.code('mutation { pay(id: "A1", input: { on: "2007-04-01", amount: 1 }) { version } }'), undefined);
    }
  });

  test("past_its_share_of_memory_a_principal_is_refused_and_others_are_not", async (t) => {
    const [service, offender] = [await serve(t, undefined, { FINES_MEMORY: "256" }), token("offender:A1")];
    await service.issue("A1");
    const held = await Promise.all(times(40, () => unfinished(service, offender, ",".repeat(MIB))));
    await anyHears(held, /^HTTP\/1.1 503 .*BUSY.*too many requests/s);
    assert((await service.metric('bombay_busy_total{pool="requests"}')) > 0);
    assert.equal((await service.post('{"query": "{ me { id } }"}'.padEnd(MIB))).status, 200);
    assert.equal((await service.pay("A1")).version, 2);
  });

  for (const transport of ["ws", "sse"]) {
    test(`past_its_subscriptions_a_principal_is_refused_and_others_are_not_over_${transport}`, async (t) => {
      const [service, offender] = [await serve(t, undefined, { FINES_MAX_SUBSCRIPTIONS: "3" }), token("offender:A1")];
      const opened = async (as, over = transport) => {
        const live = service.watch(over, statements(), as);
        await live.until(({ items, ended }) => items.length || ended);
        return live.items[0]?.kind ?? live.error[0].extensions.code;
      };
      assert.deepEqual(await Promise.all(times(3, () => opened(offender, "sse"))), ["RESET", "RESET", "RESET"]);
      assert.deepEqual([await opened(offender), await opened(service.clerk)], ["BUSY", "RESET"]);
    });
  }

  test("sockets_that_never_authenticate_give_way_to_one_that_does", async (t) => {
    const service = await serve(t, undefined, { FINES_MEMORY: "4096" });
    for (let count = 0; count < 1_030; count += 10) {
      const sockets = times(10, () => new WebSocket(`ws://${service.address}/graphql/ws`, "graphql-transport-ws").on("error", () => {}));
      await Promise.allSettled(sockets.map((socket) => once(socket, "open")));
    }
    await service.watch("ws").until(({ items }) => items.length);
  });
});

describe("large input", { concurrency: true }, () => {
  test("headers_over_64_kib_are_refused", async (t) => {
    const service = await serve(t);
    const status = async (bytes) => {
      const client = service.raw(`GET /livez HTTP/1.1\r\nhost: localhost\r\nx-padding: ${"x".repeat(bytes)}\r\n\r\n`);
      return (await client.hears(/^HTTP\/1.1 (\d+)/))[1];
    };
    assert.deepEqual([await status(65_000), await status(70_000)], ["200", "431"]);
  });

  test("a_large_query_of_mistakes_gets_a_small_answer", async (t) => {
    const service = await serve(t);
    const mistakes = [
      `{ me ${"@a ".repeat(20_000)} { id } }`,
      `query(${times(4_000, (index) => `$a${index}: ID`)}) { me { id } }`,
      `{ statements(first: "${"x".repeat(60_000)}") { key } }`,
      `{ statements(where: { ${times(5_000, (index) => `a${index}: 1`)} }) { key } }`,
    ];
    for (const query of mistakes) {
      const text = await (await service.post({ query })).text();
      assert.equal(codeIn(text), "BAD_QUERY");
      assert(text.length < 8_000, `${text.length} bytes for ${query.slice(0, 30)}`);
    }
  });
});
