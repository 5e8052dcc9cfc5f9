// @ts-check
// Measures what one principal's load does to another's latency. The load runs in a process of its own.
import { fork } from "node:child_process";
import { once } from "node:events";
import { cpSync, readFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { parseArgs } from "node:util";
import { clerkCalled, current, folder, postgres, serve, withFullWindow } from "../rig.mjs";
import { lookup, ordinary, payment, worst } from "./loads.mjs";
import { Connection, get, isRefusal, post } from "./wire.mjs";

const MAX_RATIO = 3;
/** With so few descriptors, the load of connections takes all that the service has. */
const DESCRIPTORS = { connections: 2_048, otherwise: 8_192 };
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { seconds: { type: "string", default: "5" }, memory: { type: "string" }, load: { type: "string" } },
});
const duration = 1_000 * Number(values.seconds);

if (values.load) {
  const [[port, token], counts] = [positionals, { answers: 0, refusals: 0 }];
  process.on("message", () => process.send?.(counts)).on("disconnect", () => process.exit());
  ({ ...ordinary, ...worst })[values.load]({ port: Number(port), token, count: (wasRefused) => counts[wasRefused ? "refusals" : "answers"]++ });
} else {
  const names = Object.keys({ ...ordinary, ...worst });
  const unknown = positionals.find((name) => !names.includes(name));
  if (unknown) throw new Error(`there is no load "${unknown}", only "${names.join('", "')}"`);
  process.exit((await measure(positionals.length ? positionals : names)) ? 0 : 1);
}

/** @param {number[]} times */
function median(times) {
  return times.toSorted((a, b) => a - b)[times.length >> 1];
}

/** @param {number | undefined} pid */
function processorMs(pid) {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ").slice(11, 13);
  return 10 * (Number(user) + Number(system));
}

/**
 * Starts a load, and lets it build up. The function that it gives counts the load's answers a second since then.
 * @param {string} name
 * @param {number} port
 * @param {(() => unknown)[]} endings
 */
async function startLoad(name, port, endings) {
  const child = fork(import.meta.filename, ["--load", name, `${port}`, clerkCalled("greedy")]);
  endings.push(() => child.kill("SIGKILL"));
  /** @type {() => Promise<{ answers: number, refusals: number, at: number }>} */
  const counts = async () => (child.send("count"), { ...(await once(child, "message"))[0], at: performance.now() });
  await counts();
  await setTimeout(duration / 2);
  const before = await counts();
  return async () => {
    const { answers, refusals, at } = await counts();
    const rate = (/** @type {number} */ count) => Math.round((1_000 * count) / (at - before.at));
    return { answers: rate(answers - before.answers), refusals: rate(refusals - before.refusals) };
  };
}

/**
 * Pays, reads and probes in rotation, with pauses. Each probe has a new connection, as Kubernetes' has.
 * @param {Connection} kept
 * @param {string} token
 */
async function sample(kept, token) {
  const requests = { pay: post(token, payment(0)), read: post(token, lookup(0)), livez: get("/livez"), readyz: get("/readyz") };
  /** @type {Record<string, number[]>} */
  const times = { pay: [], read: [], livez: [], readyz: [] };
  let refused = 0;
  for (const end = performance.now() + duration; performance.now() < end; ) {
    for (const [name, request] of Object.entries(requests)) {
      await setTimeout(5);
      const [connection, start] = [name.endsWith("z") ? new Connection(kept.port) : kept, performance.now()];
      const answer = await Promise.race([connection.ask(request), setTimeout(10_000, { status: 0, start: "" })]);
      times[name].push(performance.now() - start);
      refused += Number(isRefusal(answer));
      if (connection !== kept || !answer.status) connection.close();
    }
  }
  return { times, refused };
}

/**
 * Prints the figures, and returns whether every load left the other principal its due.
 * @param {string[]} names
 */
async function measure(names) {
  // `import` takes no schema, so on PostgreSQL all loads share the default one.
  const imported = withFullWindow(postgres ? ["--postgres", postgres] : undefined);
  /** @type {Record<string, object>[]} */
  const [throughput, latency] = [{}, {}];
  let isFair = true;
  for (const name of names) {
    /** @type {(() => unknown)[]} */
    const endings = [];
    const store = postgres ? imported : ["--data", folder()];
    if (!postgres) cpSync(imported[1], store[1], { recursive: true });
    const limits = [`--nofile=${DESCRIPTORS[name === "connections" ? name : "otherwise"]}`];
    if (values.memory) limits.push(`--data=${Number(values.memory) * 2 ** 20}`);
    const service = await serve({ after: endings.push.bind(endings) }, store, {}, ["prlimit", ...limits, ...current]);
    /** @type {import("node:child_process").ChildProcess} */
    const child = service.child;
    process.on("exit", () => child.kill("SIGKILL"));
    const port = Number(new URL(service.url).port);

    if (name in ordinary) {
      const rates = await startLoad(name, port, endings);
      const before = processorMs(child.pid);
      await setTimeout(duration);
      const [used, { answers, refusals }] = [processorMs(child.pid) - before, await rates()];
      throughput[name] = { answers, refusals, "µs of processor each": Math.round((1e6 * used) / duration / answers) };
    } else {
      const kept = new Connection(port);
      await sample(kept, service.clerk);
      const quiet = await sample(kept, service.clerk);
      const rates = await startLoad(name, port, endings);
      const { times, refused } = await sample(kept, service.clerk);
      const ratio = (/** @type {string} */ kind) => median(times[kind]) / median(quiet.times[kind]);
      const shown = (/** @type {string} */ kind) => `${median(quiet.times[kind]).toFixed(2)} → ${median(times[kind]).toFixed(2)} ×${ratio(kind).toFixed(1)}`;
      const load = await rates();
      const status = child.signalCode ?? child.exitCode ?? readFileSync(`/proc/${child.pid}/status`, "utf8");
      latency[name] = {
        ...Object.fromEntries(Object.keys(times).map((kind) => [kind, shown(kind)])),
        "slowest probe": Math.round(Math.max(...times.livez, ...times.readyz)),
        refused,
        "load's answers, refusals/s": Object.values(load).join(", "),
        "peak MiB": Number(`${status}`.match(/VmHWM:\s+(\d+)/)?.[1]) >> 10 || `died: ${status}`,
      };
      isFair &&= !refused && ratio("pay") <= MAX_RATIO && ratio("read") <= MAX_RATIO;
    }
    // A node that is killed would keep its leases from the next one.
    await endings.pop()?.();
    if (postgres && child.kill("SIGTERM")) await service.exited;
    for (const ending of endings) await ending();
  }
  console.log("One principal alone, a second:");
  console.table(throughput);
  console.log("Another principal's median in ms, quiet → under load:");
  console.table(latency);
  return isFair;
}
