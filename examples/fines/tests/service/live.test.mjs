import assert from "node:assert/strict";
import { once } from "node:events";
import { describe, test } from "node:test";
import WebSocket from "ws";
import { eventually, serve, statements, token, withFullWindow } from "./rig.mjs";

const keysOf = (live) => [...live.rows.keys()].sort().join();
const codeOf = async (live) => (await live.until(({ error }) => error))[0].extensions.code;

for (const transport of ["ws", "sse"]) {
  describe(`a live view over ${transport}`, { concurrency: true }, () => {
    test("s01_reset_comes_first_and_then_upserts_and_removes", async (t) => {
      const service = await serve(t);
      const { position } = await service.issue("A1");
      await service.value(`{ statements(atLeast: ${position}) { key } }`);
      const live = service.watch(transport, statements("where: { collecting: false }"));
      await live.until(({ items }) => items.length === 1);
      const paid = await service.pay("A1", 500);
      await live.until(({ items }) => items.length === 2);
      const collected = await service.send("collect", "A1", { on: "2008-01-01" });
      await live.until(({ items }) => items.length === 3);
      const entry = (paid) => ({ key: "A1", row: { paid, owed: 3500 - paid, collecting: false } });
      assert.deepEqual(live.items, [
        { sequence: 1, kind: "RESET", key: null, cause: null, entries: [entry(0)] },
        { sequence: 2, kind: "UPSERT", key: "A1", cause: paid.position, entries: [entry(500)] },
        { sequence: 3, kind: "REMOVE", key: "A1", cause: collected.position, entries: [] },
      ]);
    });

    test("s01_a_write_committed_while_attaching_is_in_the_reset_or_follows_it", async (t) => {
      const service = await serve(t);
      for (let number = 0; number < 30; number++) {
        const id = `A${number}`;
        const [live] = [service.watch(transport, statements(`keys: ["${id}"]`)), await service.issue(id)];
        await live.until(({ rows }) => rows.has(id));
        live.stop();
      }
      await eventually(async () => (await service.metric("bombay_subscriptions")) === 0);
    });

    test("s02_each_principal_sees_their_own_rows_as_rendered_for_them", async (t) => {
      const service = await serve(t);
      const [own, prying] = [statements(), statements('keys: ["A1", "A10", "B2"]')].map((query) => service.watch(transport, query, token("offender:A1")));
      const clerk = service.watch(transport);
      for (const id of ["A", "A10", "B2", "A1"]) await service.issue(id);
      await clerk.until(({ rows }) => rows.size === 4);
      for (const live of [own, prying]) {
        await live.until(({ rows }) => rows.has("A1"));
        assert.deepEqual(live.items.flatMap((change) => change.entries), [{ key: "A1", row: { paid: 0, owed: 3500, collecting: null } }]);
      }
      assert.equal(clerk.rows.get("A1").collecting, false);
      assert.equal(await codeOf(service.watch(transport, statements(), token("operator"))), "FORBIDDEN");
    });

    test("s02_a_session_ends_when_its_token_expires", async (t) => {
      const service = await serve(t);
      const live = service.watch(transport, statements(), token("clerk", "--valid-for", "10"));
      assert.equal(await codeOf(live), "UNAUTHENTICATED");
      assert.equal(live.items.length, 1);
    });

    test("s03_a_window_keeps_its_size_as_rows_enter_and_leave", async (t) => {
      const service = await serve(t);
      for (const id of ["A", "C", "E", "G"]) await service.issue(id);
      const live = service.watch(transport, statements('after: "A", first: 2, where: { paid: 0 }'));
      await live.until((live) => keysOf(live) === "C,E");
      live.on("change", () => assert(live.rows.size <= 2));
      await service.issue("B");
      await live.until((live) => keysOf(live) === "B,C");
      await Promise.all(["B", "C"].map((id) => service.pay(id)));
      await live.until((live) => keysOf(live) === "E,G");
    });

    test("s05_streams_complete_at_the_greatest_session_age", async (t) => {
      const service = await serve(t, undefined, { FINES_SESSION_AGE: "3" });
      const live = service.watch(transport);
      await live.until(({ ended }) => ended);
      assert.deepEqual([live.error, live.items.length], [undefined, 1]);
    });

    test("s05_streams_complete_at_shutdown", async (t) => {
      const service = await serve(t);
      const live = service.watch(transport);
      await live.until(({ items }) => items.length);
      service.child.kill("SIGTERM");
      await live.until(({ ended }) => ended);
      assert.deepEqual([live.error, await service.exited], [undefined, [0, null]]);
      assert.deepEqual(service.log.items.slice(-3).map((line) => line.message), ["listening", "draining", "stopped"]);
    });

    test("s05_a_mutation_can_come_the_same_way", async (t) => {
      const service = await serve(t);
      const [query, answers] = ['mutation { issue(id: 7, input: { on: "2007-03-16", amount: 1 }) { version } }', []];
      for await (const answer of service.client(transport).iterate({ query })) answers.push(answer);
      assert.deepEqual(answers, [{ data: { issue: { version: 1 } } }]);
    });
  });
}

describe("live views", { concurrency: true }, () => {
  async function socket(service, greeting = { authorization: `Bearer ${service.clerk}` }, options = {}) {
    const socket = new WebSocket(`ws://${service.address}/graphql/ws`, "graphql-transport-ws", options);
    socket.say = (message) => socket.send(JSON.stringify(message));
    socket.hear = async () => JSON.parse((await once(socket, "message"))[0]);
    socket.closed = once(socket, "close").then(([code]) => code);
    await once(socket, "open");
    if (greeting) socket.say({ type: "connection_init", payload: greeting });
    return socket;
  }
  const subscribe = (id) => ({ type: "subscribe", id, payload: { query: statements() } });

  test("s05_a_quiet_stream_gets_a_keep_alive_after_15_s", async (t) => {
    const service = await serve(t);
    const [body, start] = [JSON.stringify({ query: statements() }), performance.now()];
    const headers = `authorization: Bearer ${service.clerk}\r\ncontent-type: application/json\r\naccept: text/event-stream`;
    const events = service.raw(`POST /graphql HTTP/1.1\r\nhost: localhost\r\n${headers}\r\ncontent-length: ${body.length}\r\n\r\n${body}`);
    const quiet = await socket(service);
    const pinged = quiet.hear().then(() => quiet.hear()).then((ping) => assert.deepEqual(ping, { type: "ping" }));
    for (const taken of await Promise.all([events.hears(/\n:\n\n/), pinged].map((kept) => kept.then(() => performance.now() - start)))) {
      assert(taken > 14_900 && taken < 29_000, `${taken} ms`);
    }
  });

  test("s06_a_socket_serves_nothing_until_it_is_authenticated", async (t) => {
    const service = await serve(t);
    const [wrong, hasty, silent] = await Promise.all([{ authorization: "Bearer wrong" }, null, null].map((greeting) => socket(service, greeting)));
    hasty.say(subscribe("1"));
    assert.deepEqual(await Promise.all([wrong, hasty, silent].map((socket) => socket.closed)), [4403, 4401, 4408]);
    const withHeader = new WebSocket(`ws://${service.address}/graphql/ws`, "graphql-transport-ws", { headers: { authorization: "Bearer wrong" } });
    assert.match((await once(withHeader, "error"))[0].message, /401/);
  });

  test("s06_what_a_browser_adds_to_another_sites_socket_counts_for_nothing", async (t) => {
    const service = await serve(t);
    const options = { origin: "https://other.invalid", headers: { authorization: `Bearer ${service.clerk}` } };
    const [foreign, withItsOwn] = [await socket(service, {}, options), await socket(service, undefined, options)];
    assert.deepEqual([await withItsOwn.hear(), await foreign.closed], [{ type: "connection_ack" }, 4403]);
  });

  test("a_socket_takes_100_operations_and_no_id_twice", async (t) => {
    const service = await serve(t);
    const [busy, errors] = [await socket(service), []];
    busy.on("message", (text) => JSON.parse(text).type === "error" && errors.push(JSON.parse(text)));
    for (let id = 0; id <= 100; id++) busy.say(subscribe(`${id}`));
    busy.say(subscribe("0"));
    assert.equal(await busy.closed, 4409);
    assert.deepEqual(errors.map(({ id, payload }) => [id, payload[0].extensions.code]), [["100", "BUSY"]]);
  });

  test("s03_q04_past_10000_keys_an_open_window_goes_on_and_a_new_one_or_a_read_is_refused", async (t) => {
    const service = await serve(t, withFullWindow());
    const full = service.watch("ws", "subscription { statements { sequence kind entries { key } } }");
    await full.until(({ rows }) => rows.size === 10_000);

    await service.issue("G");
    await full.until(({ rows }) => rows.size === 10_001);
    for (const window of ["", "first: 10001", "first: 1, where: { penalised: true }"]) {
      assert.equal(await codeOf(service.watch("sse", statements(window))), "WINDOW_TOO_LARGE");
      assert.equal(await service.code(`{ statements${window && `(${window})`} { key } }`), "WINDOW_TOO_LARGE");
    }
    assert.deepEqual(await service.value('{ statements(after: "F9998", first: 5) { key } }'), [{ key: "F9999" }, { key: "G" }]);
    assert.deepEqual(await service.value("{ statements { key } }", {}, token("offender:G")), [{ key: "G" }]);
  });

  test("s04_a_row_that_cannot_be_rendered_is_a_dead_letter_and_holds_up_no_other", async (t) => {
    const service = await serve(t);
    const lives = [service.watch("ws"), service.watch("sse", statements("first: 9"))];
    await service.issue("A1", "18446744073709551615");
    await service.pay("A1");
    await service.issue("B2");
    for (const live of lives) {
      await live.until((live) => keysOf(live) === "B2");
      assert.deepEqual(live.gaps[0].extensions, { code: "ROW_NOT_SHOWN", count: 1, keys: [] });
    }
    assert.equal(await service.code("{ statements { key } }"), "ROW_NOT_SHOWN");
    assert.equal(await service.metric("bombay_dead_letters_stored"), 1);
    assert.match(service.log.items.find((line) => line.consumer === "view:statements/A1").reason, /cannot be rendered: out of range/);
  });
});
