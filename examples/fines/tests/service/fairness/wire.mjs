// @ts-check
// A bare HTTP client, which leaves as much of the machine as it can to the service.
import net from "node:net";

/** @typedef {{ status: number, start: string }} Answer The status is 0 if the connection was closed. */

/** @type {(token: string, bytes: number) => string} */
export const head = (token, bytes) =>
  `POST /graphql HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer ${token}\r\ncontent-type: application/json\r\ncontent-length: ${bytes}\r\n\r\n`;

/** @type {(token: string, query: string, variables?: object) => Buffer} */
export function post(token, query, variables) {
  const body = JSON.stringify({ query, variables });
  return Buffer.from(head(token, body.length) + body);
}

/** @type {(route: string) => Buffer} */
export const get = (route) => Buffer.from(`GET ${route} HTTP/1.1\r\nhost: localhost\r\n\r\n`);

/** @type {(answer: Answer) => boolean} */
export const isRefusal = ({ status, start }) => status !== 200 || start.includes('"errors"');

const shared = Buffer.alloc(256 << 10);

/** One connection to the service on loopback, for one request at a time. It connects again after it was closed. */
export class Connection {
  /** @type {net.Socket | undefined} */
  #socket;
  /** @type {(answer: Answer) => void} */
  #answered = () => {};
  #start = "";
  #left = 0;

  /** @param {number} port */
  constructor(port) {
    this.port = port;
  }

  /** @type {(...request: (Buffer | string)[]) => Promise<Answer>} */
  ask(...request) {
    const socket = (this.#socket ??= this.#connect());
    this.#start = "";
    for (const part of request) socket.write(part);
    return new Promise((answered) => (this.#answered = answered));
  }

  close() {
    this.#socket?.destroy();
    this.#socket = undefined;
  }

  #connect() {
    const onread = { buffer: shared, callback: (/** @type {number} */ bytes) => (this.#take(bytes), true) };
    const socket = net.connect({ host: "127.0.0.1", port: this.port, noDelay: true, onread });
    return socket.on("error", () => {}).on("close", () => {
      if (this.#socket !== socket) return;
      this.#socket = undefined;
      this.#answered({ status: 0, start: "" });
    });
  }

  /** @param {number} bytes */
  #take(bytes) {
    if (!this.#start) {
      this.#start = shared.toString("latin1", 0, Math.min(bytes, 2_048));
      this.#left = this.#start.indexOf("\r\n\r\n") + 4 + Number(this.#start.match(/content-length: (\d+)/)?.[1] ?? 0);
    }
    this.#left -= bytes;
    if (this.#left <= 0) this.#answered({ status: Number(this.#start.slice(9, 12)), start: this.#start });
  }
}
