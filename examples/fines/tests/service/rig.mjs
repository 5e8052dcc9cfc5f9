// Starts the real `fines` binary, and talks to it as a client would.
import assert from "node:assert/strict";
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { createHmac, randomBytes } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import net from "node:net";
import { tmpdir } from "node:os";
import path from "node:path";
import { createInterface } from "node:readline";
import { setImmediate } from "node:timers/promises";
import { createClient as sseClient } from "graphql-sse";
import { createClient as wsClient } from "graphql-ws";
import WebSocket from "ws";

process.setMaxListeners(0);
const binary = process.env.FINES;
const environment = { ...process.env, FINES_SECRET: randomBytes(32).toString("hex") };
export const postgres = process.env.BOMBAY_POSTGRES;

/** The command line that starts the binary under test, and the one that starts the first release's. */
export const [current, released] = [[binary], [process.env.RELEASED_FINES]];

/** Runs a command that ends by itself. */
export const fines = (flags, env = {}, [program, ...before] = current) =>
  spawnSync(program, [...before, ...flags], { env: { ...environment, ...env }, encoding: "utf8", timeout: 60_000 });

export const token = (role, ...flags) =>
  execFileSync(binary, ["token", role, ...flags], { env: environment, encoding: "utf8" }).trim();

/** A token with a clerk's scopes, for the principal `sub`. */
export function clerkCalled(sub) {
  const parts = [{ alg: "HS256" }, { sub, scope: "clerk party", exp: 2 ** 32 }];
  const signed = parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
  return `${signed}.${createHmac("sha256", environment.FINES_SECRET).update(signed).digest("base64url")}`;
}

export function folder() {
  const made = mkdtempSync(path.join(tmpdir(), "fines-"));
  process.on("exit", () => rmSync(made, { recursive: true, force: true }));
  return made;
}

/** Imports the fines F0 to F9999, which are as many as a window covers, into the store with these flags. */
export function withFullWindow(store = ["--data", folder()]) {
  const file = path.join(folder(), "log.csv");
  const rows = Array.from({ length: 10_000 }, (_, number) => `F${number},1,Create Fine,2007-03-16,35\n`);
  writeFileSync(file, `case_id,seq,activity,timestamp,amount\n${rows.join("")}`);
  const { status, stderr } = fines(["import", file, ...store]);
  assert.equal(status, 0, stderr);
  return store;
}

/** The flags of a new, empty PostgreSQL schema. */
export const database = () => ["--postgres", postgres, "--postgres-schema", `fines_${randomBytes(6).toString("hex")}`];

/** The flags of a new schema that `migrate` has prepared. */
export function migrated(store = database(), program = current) {
  const { status, stderr } = fines(["migrate", ...store], {}, program);
  assert.equal(status, 0, stderr);
  return store;
}

export const sql = (text, url = postgres) =>
  execFileSync("psql", [url, "--quiet", "--no-align", "--tuples-only", "--command", text], { encoding: "utf8" }).trim();

export async function freePort() {
  const server = net.createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await new Promise((closed) => server.close(closed));
  return port;
}

/** Asks until the answer is truthy. */
export async function eventually(ask) {
  for (const limit = Date.now() + 60_000; Date.now() < limit; await setImmediate()) {
    const answer = await ask();
    if (answer) return answer;
  }
  assert.fail(`never true: ${ask}`);
}

/** A list that grows, and can be waited on. */
class Growing extends EventEmitter {
  items = [];
  ended = false;

  add(item) {
    this.items.push(item);
    this.emit("change");
  }

  end(error) {
    Object.assign(this, { ended: true, error });
    this.emit("change");
  }

  async until(holds) {
    while (!holds(this)) {
      assert(!this.ended, `it ended first: ${JSON.stringify([this.error, this.items.slice(-5)])}`);
      await once(this, "change", { signal: AbortSignal.timeout(90_000) });
    }
    return holds(this);
  }
}

/** What a client holds of a live view. It checks the numbering and the first message as they come. */
class Live extends Growing {
  rows = new Map();
  /** The errors that came beside a change. */
  gaps = [];

  take({ data, errors }) {
    if (!data) return this.end(errors);
    this.gaps.push(...(errors ?? []));
    const [change] = Object.values(data);
    assert.equal(change.sequence, this.items.length + 1);
    assert(change.sequence > 1 || change.kind === "RESET");
    if (change.kind === "RESET") this.rows.clear();
    if (change.kind === "REMOVE") this.rows.delete(change.key);
    for (const { key, row } of change.entries) this.rows.set(key, row);
    this.add(change);
  }
}

export const statements = (window = "") =>
  `subscription { statements${window && `(${window})`} { sequence kind key cause entries { key row { paid owed collecting } } } }`;

/** Starts `fines serve`, by default on a new directory, and kills it after the test `t`. */
export async function serve(t, flags = ["--data", folder()], env = {}, [program, ...before] = current) {
  const listen = flags.includes("--listen") ? [] : ["--listen", "127.0.0.1:0"];
  const child = spawn(program, [...before, "serve", ...listen, ...flags], {
    env: { ...environment, ...env },
    stdio: ["ignore", "inherit", "pipe"],
  });
  const [log, exited] = [new Growing(), once(child, "close")];
  const clients = [];
  t.after(async () => {
    await Promise.allSettled(clients.map((client) => client.dispose()));
    child.kill("SIGKILL");
    await exited;
  });
  createInterface({ input: child.stderr })
    .on("line", (line) => log.add(line.startsWith("{") ? JSON.parse(line) : { text: line }))
    .on("close", () => log.end());
  const { address } = await log.until(({ items }) => items.find((line) => line.message === "listening"));
  const [url, clerk] = [`http://${address}`, token("clerk")];
  const bearer = (as) => (as ? { authorization: `Bearer ${as}` } : {});

  const service = {
    address,
    url,
    child,
    log,
    exited,
    clerk,
    get: (route, as) => fetch(url + route, { headers: bearer(as) }),
    post: (body, as = clerk, headers = {}) =>
      fetch(`${url}/graphql`, {
        method: "POST",
        headers: { "content-type": "application/json", ...bearer(as), ...headers },
        body: typeof body === "string" ? body : JSON.stringify(body),
      }),
    /** The whole answer, with its errors. */
    ask: async (query, variables, as) => (await service.post({ query, variables }, as)).json(),
    /** The one field's value. It fails on an error. */
    async value(query, variables, as) {
      const { data, errors } = await service.ask(query, variables, as);
      assert.equal(errors, undefined);
      return Object.values(data)[0];
    },
    code: async (query, variables, as) => (await service.ask(query, variables, as)).errors?.[0].extensions.code,
    /** Sends a command such as `issue` or `pay`, and gives its receipt. */
    send: (name, id, input, key) =>
      service.value(
        `mutation($id: ID!, $input: ${name[0].toUpperCase()}${name.slice(1)}Input!, $key: String) {
          ${name}(id: $id, input: $input, idempotencyKey: $key) { version position repeat } }`,
        { id, input, key },
      ),
    issue: (id, amount = 3500) => service.send("issue", id, { on: "2007-03-16", amount }),
    pay: (id, amount = 100, key = undefined) => service.send("pay", id, { on: "2007-04-01", amount }, key),
    /** A client of npm's graphql-ws or graphql-sse. */
    client(transport, as = clerk) {
      const client =
        transport === "ws"
          ? wsClient({ url: `ws://${address}/graphql/ws`, webSocketImpl: WebSocket, connectionParams: bearer(as), retryAttempts: 0 })
          : sseClient({ url: `${url}/graphql`, headers: bearer(as), retryAttempts: 0 });
      clients.push(client);
      return client;
    },
    watch(transport, query = statements(), as = clerk) {
      const live = new Live();
      live.stop = service.client(transport, as).subscribe(
        { query },
        { next: (answer) => live.take(answer), error: (error) => live.end(error), complete: () => live.ended || live.end() },
      );
      return live;
    },
    /** Writes bytes on a connection of its own, and collects what comes back. */
    raw(text) {
      const [host, port] = address.split(":");
      const [socket, heard] = [net.connect(Number(port), host), new Growing()];
      socket.on("data", (data) => heard.add(String(data))).on("close", () => heard.end()).on("error", () => {});
      socket.write(text);
      clients.push({ dispose: () => socket.destroy() });
      return { socket, heard, hears: (pattern) => heard.until(({ items }) => items.join("").match(pattern)) };
    },
    async metric(name) {
      const lines = (await (await service.get("/metrics")).text()).split("\n");
      return Number(lines.find((line) => line.startsWith(`${name} `))?.split(" ").at(-1));
    },
  };
  return service;
}
