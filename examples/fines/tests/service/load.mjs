// Measures live views under 2,000 subscribers, one of them stalled, beside a bare relay that stores nothing.
import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import WebSocket, { WebSocketServer } from "ws";
import { eventually, serve, statements, token } from "./rig.mjs";

const [OFFENDERS, CLERKS, PAGE, RATE] = [1_899, 100, 50, 200];

if (process.argv[2] === "--relay") {
  const watchers = new Map();
  const server = http.createServer(async (request, response) => {
    const body = await text(request);
    for (const socket of watchers.get(JSON.parse(body).id) ?? []) socket.send(body);
    response.end();
  });
  new WebSocketServer({ server }).on("connection", (socket) =>
    socket.on("message", (ids) => {
      for (const id of JSON.parse(ids)) watchers.set(id, [...(watchers.get(id) ?? []), socket]);
      socket.send("{}");
    }),
  );
  server.listen(0, "127.0.0.1", () => process.send(server.address().port));
} else {
  await measure(process.argv[2], Number(process.argv[3]));
}

function spread(times) {
  times.sort((a, b) => a - b);
  return { count: times.length, median: times[times.length >> 1], p99: times[Math.floor(times.length * 0.99)] };
}

/** Pays at a fixed rate, whatever the answers take. */
async function pace(ids, seconds, pay) {
  const [start, paying] = [performance.now(), []];
  for (let number = 0; number < RATE * seconds; number++) {
    await setTimeout(start + (number * 1_000) / RATE - performance.now());
    paying.push(pay(ids[(number * 7) % ids.length]));
  }
  await Promise.all(paying);
}

async function relay(ids) {
  const child = fork(import.meta.filename, ["--relay"]);
  const [[port], times] = [await once(child, "message"), []];
  for (const watched of [...ids.map((id) => [id]), ...Array(CLERKS).fill(ids.slice(0, PAGE))]) {
    const socket = new WebSocket(`ws://127.0.0.1:${port}`);
    await once(socket, "open");
    socket.send(JSON.stringify(watched));
    await once(socket, "message");
    socket.on("message", (body) => times.push(performance.now() - JSON.parse(body).sent));
  }
  await pace(ids, 20, (id) => fetch(`http://127.0.0.1:${port}`, { method: "POST", body: JSON.stringify({ id, sent: performance.now() }) }).then((answer) => answer.text()));
  child.kill();
  return spread(times);
}

async function measure(data, minutes) {
  const endings = [];
  const service = await serve({ after: (ending) => endings.push(ending) }, ["--data", data]);
  process.on("exit", () => service.child.kill("SIGKILL"));
  const memory = () => Math.round(readFileSync(`/proc/${service.child.pid}/status`, "utf8").match(/RssAnon:\s+(\d+)/)[1] / 1_024);
  const isQuiet = async () => !/^bombay_(consumer_lag\S+|overdue_deadlines) [^0]/m.test(await (await service.get("/metrics")).text());
  await eventually(isQuiet);
  const ids = (await service.value(`{ statements(first: ${OFFENDERS}) { key } }`)).map(({ key }) => key);
  const mebibytes = { idle: memory() };

  const [lives, deliveries, payments] = [[], [], new Map()];
  const wanted = [...ids.map((id) => [statements(), token(`offender:${id}`)]), ...Array(CLERKS).fill([statements(`first: ${PAGE}`), service.clerk])];
  for (const [index, [query, as]] of wanted.entries()) {
    const live = service.watch(index % 2 ? "ws" : "sse", query, as);
    await live.until(({ items }) => items.length);
    live.on("change", () => deliveries.push([live.items.at(-1).cause, performance.now()]));
    lives.push(live);
  }
  // Its messages are long, so that the sockets' buffers fill early in the run.
  const copies = Array.from({ length: 70 }, (_, number) => `${"x".repeat(60)}${number}: key`).join(" ");
  const query = `subscription { statements(first: ${OFFENDERS}) { kind ${copies} entries { key row { paid } } } }`;
  const stalled = new WebSocket(`ws://${service.address}/graphql/ws`, "graphql-transport-ws", { headers: { authorization: `Bearer ${service.clerk}` } });
  const late = { resets: 0, paid: new Map() };
  stalled.on("message", (message) => {
    const change = JSON.parse(message).payload?.data.statements;
    late.resets += change?.kind === "RESET";
    for (const { key, row } of change?.entries ?? []) late.paid.set(key, row.paid);
  });
  await once(stalled, "open");
  for (const message of [{ type: "connection_init" }, { type: "subscribe", id: "1", payload: { query } }]) stalled.send(JSON.stringify(message));
  await eventually(() => late.resets);
  assert.equal(await service.metric("bombay_subscriptions"), 2_000);
  mebibytes.subscribed = memory();

  // The service drops a client that has not read for two minutes, so this one catches up after each.
  for (let minute = 1; minute <= minutes; minute++) {
    stalled.pause();
    await pace(ids, 60, async (id) => {
      const sent = performance.now();
      const { position } = await service.send("pay", id, { on: "2030-01-01", amount: 1 });
      payments.set(position, { sent, acknowledged: performance.now() });
    });
    mebibytes[`after ${minute} min`] = memory();

    const rows = await service.value(`{ statements(first: ${OFFENDERS}, atLeast: ${[...payments.keys()].reduce((a, b) => Math.max(a, b))}) { key row { paid } } }`);
    const paid = new Map(rows.map(({ key, row }) => [key, row.paid]));
    for (const live of lives) await live.until(({ rows }) => [...rows].every(([key, row]) => row.paid === paid.get(key)));
    stalled.resume();
    await eventually(() => ids.every((id) => late.paid.get(id) === paid.get(id)));
    assert.equal(late.resets, 1 + minute, "the stalled client did not fall behind");
  }
  for (const [index, id] of ids.entries()) assert(lives[index].items.every(({ entries }) => entries.every(({ key }) => key === id)));

  const since = (moment) => spread(deliveries.map(([cause, heard]) => heard - payments.get(cause)[moment]));
  const figures = { "from the request": since("sent"), "from the acknowledgement": since("acknowledged") };
  lives.forEach((live) => live.removeAllListeners());
  for (const ending of endings) await ending();
  figures["a bare relay, from the request"] = await relay(ids);
  console.table(figures);
  console.log("MiB of anonymous memory:", mebibytes);
  process.exit();
}
