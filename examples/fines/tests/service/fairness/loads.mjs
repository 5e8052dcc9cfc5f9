// @ts-check
// What one principal may do to a service that holds the fines F0 to F9999. Each load goes on until its process ends.
import WebSocket from "ws";
import { Connection, get, head, isRefusal, post } from "./wire.mjs";

/** @typedef {{ port: number, token: string, count: (wasRefused: boolean) => void }} Target */
/** @typedef {(target: Target) => void} Load */

/** @type {<T>(length: number, make: (index: number) => T) => T[]} */
export const times = (length, make) => Array.from({ length }, (_, index) => make(index));
/** @type {(count: number, field: string) => string} */
const aliases = (count, field) => times(count, (index) => `a${index}:${field}`).join(" ");

/** @type {(fine: number) => string} */
export const payment = (fine) => `mutation { pay(id: "F${fine}", input: { on: "2030-01-01", amount: 1 }) { version } }`;
/** @type {(fine: number) => string} */
export const lookup = (fine) => `{ statements(keys: ["F${fine}"]) { key row { paid owed } } }`;

/**
 * Sends the requests in rotation on each of so many connections, each as soon as the last one is answered.
 * @type {(connections: number, make: (token: string) => (Buffer | string)[]) => Load}
 */
const flood = (connections, make) => ({ port, token, count }) => {
  const requests = make(token);
  let sent = 0;
  times(connections, async () => {
    for (const connection = new Connection(port); ; ) count(isRefusal(await connection.ask(requests[sent++ % requests.length])));
  });
};

/**
 * Opens 100 subscriptions on each of so many WebSockets, and reads all that comes.
 * @type {(sockets: number, window: (index: number) => string) => Load}
 */
const subscriptions = (sockets, window) => ({ port, token, count }) =>
  times(sockets, (number) => {
    const socket = new WebSocket(`ws://127.0.0.1:${port}/graphql/ws`, "graphql-transport-ws", { skipUTF8Validation: true });
    socket.on("error", () => count(true)).on("message", (/** @type {Buffer} */ message) => count(message.includes('"error"')));
    socket.on("open", () => {
      socket.send(JSON.stringify({ type: "connection_init", payload: { authorization: `Bearer ${token}` } }));
      times(100, (id) => {
        const query = `subscription { statements(${window(100 * number + id)}) { kind entries { key row { paid owed } } } }`;
        socket.send(JSON.stringify({ type: "subscribe", id: `${id}`, payload: { query } }));
      });
    });
  });

/** @type {Record<string, Load>} */
export const ordinary = {
  "64 clients read": flood(64, (token) => times(10_000, (fine) => post(token, lookup(fine)))),
  "64 clients pay": flood(64, (token) => times(10_000, (fine) => post(token, payment(fine)))),
  "512 clients pay": flood(512, (token) => times(10_000, (fine) => post(token, payment(fine)))),
};

/**
 * The other principal pays and reads F0.
 * @type {Record<string, Load>}
 */
export const worst = {
  "large reads": flood(32, (token) => [post(token, `{ statements { ${aliases(150, "key")} } }`)]),
  "many reads": flood(1_000, (token) => [post(token, "{ statements(first: 128) { key row { charged paid owed penalised } } }")]),
  "large parsing": flood(32, (token) => [
    post(token, "{ me { id } }", { unused: times(999_000, () => 0) }),
    post(token, `{ me ${"@a ".repeat(20_000)} { id } }`),
  ]),
  "much parsing": flood(1_000, (token) => [post(token, `{ me ${"@a".repeat(500)} { ${aliases(60, "id")} } }`)]),
  commands: flood(2_000, (token) => times(10_000, (fine) => post(token, payment(fine)))),
  "commands to F0": flood(2_000, (token) => [post(token, payment(0))]),
  "one window": subscriptions(100, () => 'keys: ["F0"]'),
  "many windows": subscriptions(100, (index) => `keys: ["F0", "F${index}"]`),
  "unfinished bodies": flood(500, (token) => [Buffer.from(head(token, 16 << 20).padEnd(2 << 20, ", "))]),
  connections: flood(3_000, () => [""]),
  "wrong tokens": flood(1_000, (token) => [post(`${token.slice(0, -4)}AAAA`, "{ me { id } }")]),
  probes: flood(1_000, () => ["/readyz", "/metrics"].map(get)),
};
