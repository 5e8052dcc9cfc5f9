// `loans` beside the staff directory, as real processes.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { describe, test } from "node:test";
import { relay } from "../../../fines/tests/service/relay.mjs";
import { database, eventually, folder, freePort, postgres, serve, sql } from "../../../fines/tests/service/rig.mjs";
import { binary, environment, loans, officer } from "./desk.mjs";

const secrets = { ...environment, STAFF_SECRET: randomBytes(32).toString("hex"), LOANS_STAFF: "1" };
const staff = (...flags) => execFileSync(process.env.STAFF, flags, { env: { ...process.env, ...secrets }, encoding: "utf8", stdio: "pipe" });
const personnel = staff("token", "pat", "--scope", "personnel").trim();
const tcp = (port) => `tcp/127.0.0.1:${port}`;
const ports = (count) => Promise.all(Array.from({ length: count }, freePort));
const readiness = async (node) => (await node.get("/readyz")).json();
const COLLEAGUES = "subscription { colleagues(first: 100) { sequence kind key entries { key row { name } } } }";

/** Two replicas on one PostgreSQL schema, each of which can be killed and started again. */
class Replicas {
  nodes = [];
  /** Each replica's id among the store's nodes. */
  ids = [];

  constructor(t, program, store, [first, second], flagsOf) {
    const cluster = [[first, second], [second, first]].map(([own, other]) => ["--cluster-listen", tcp(own), "--cluster-connect", tcp(other)]);
    Object.assign(this, { schema: store.at(-1), launch: (index) => serve(t, [...store, ...cluster[index], ...flagsOf(index)], secrets, [program]) });
  }

  async start(index) {
    this.nodes[index] = await this.launch(index);
    const others = this.ids.filter(Boolean).map((id) => ` AND id <> ${id}`).join("");
    this.ids[index] = await eventually(() => sql(`SELECT id FROM ${this.schema}.nodes WHERE true${others}`).split("\n")[0]);
  }

  async kill(index) {
    this.nodes[index].child.kill("SIGKILL");
    await this.nodes[index].exited;
  }

  get live() {
    return this.nodes.filter(({ child }) => child.exitCode === null && child.signalCode === null);
  }

  untilSpread() {
    return eventually(() => sql(`SELECT count(DISTINCT holder) || ' ' || count(*) FROM ${this.schema}.leases WHERE holder IN (${this.ids})`) === "2 64");
  }
}

async function twoAndTwo(t) {
  const [doors, staffCluster, loansCluster] = [await ports(2), await ports(2), await ports(2)];
  const links = await Promise.all(doors.map((port) => relay(t, port)));
  const [staffStore, loansStore, blobs, keys] = [database(), database(), folder(), folder()];
  staff("migrate", ...staffStore);
  loans("migrate", ...loansStore);
  const directory = new Replicas(t, process.env.STAFF, staffStore, staffCluster, (index) => ["--integration-listen", tcp(doors[index])]);
  const desk = new Replicas(t, binary, loansStore, loansCluster, () => ["--blobs", blobs, "--keys", keys, ...links.flatMap(({ port }) => ["--integration-connect", tcp(port)])]);

  /** Sends a command until a replica acknowledges it, as a client does while the service recovers. */
  async function send(name, id, input) {
    const key = randomBytes(8).toString("hex");
    const mutation = `mutation { ${name}(id: "${id}", input: ${input}, idempotencyKey: "${key}") { position } }`;
    return eventually(() => directory.live[0].value(mutation, {}, personnel).catch(() => false));
  }
  return { directory, desk, links, send };
}

describe("loans and its staff directory", () => {
  test("s13_s19_two_replicas_on_each_side_lose_no_change", async (t) => {
    const { directory, desk, links, send } = await twoAndTwo(t);
    for (const index of [0, 1]) await desk.start(index);
    await desk.untilSpread();
    for (const node of desk.nodes) {
      assert.deepEqual((await readiness(node)).failing, ["projection:colleague@1", "scopes"]);
    }

    // An empty source is a converged one.
    for (const index of [0, 1]) await directory.start(index);
    await directory.untilSpread();
    for (const node of desk.nodes) await eventually(async () => (await readiness(node)).ready);
    const manifests = await eventually(async () => (await directory.nodes[0].value("{ manifests { key row { scopes { key label } } } }", {}, personnel))[0]);
    assert.deepEqual(manifests, { key: "loans", row: { scopes: [{ key: "officer", label: "Loan officer" }, { key: "operator", label: "Operator" }, { key: "privacy", label: "Privacy officer" }] } });
    const ann = officer("ann");
    assert.equal(await desk.nodes[0].code("{ colleagues { entries { key } } }", {}, ann), "FORBIDDEN");

    const names = new Map();
    const ids = Array.from({ length: 20 }, (_, number) => `o${number}`);
    const rename = (suffix) => Promise.all(ids.map((id) => (names.set(id, `${id} ${suffix}`), send("rename", id, `"${names.get(id)}"`))));
    const mirrored = async (node) => {
      const { data } = await node.ask("{ colleagues(first: 100) { entries { key row { name } } } }", {}, ann);
      return new Map(data?.colleagues?.entries.map(({ key, row }) => [key, row.name]));
    };
    async function untilMirrored() {
      for (const node of desk.live) {
        await eventually(async () => {
          const rows = await mirrored(node);
          return rows.size === names.size && [...names].every(([id, name]) => rows.get(id) === name);
        });
      }
    }
    for (const id of ["ann", ...ids]) {
      names.set(id, id);
      await send("hire", id, `{ name: "${id}", isOfficer: true }`);
    }
    await send("hire", "cleaner", '{ name: "Cy", isOfficer: false }');
    await untilMirrored();

    // Only one of the two replicas runs the mirror, and the officer has a view open on each.
    const waits = [];
    for (const id of ids.slice(0, 10)) {
      const lives = desk.nodes.map((node) => node.watch("ws", COLLEAGUES, officer(id)));
      await Promise.all(lives.map((live) => live.until(({ rows }) => rows.size === names.size)));
      const start = performance.now();
      await send("setActive", id, "false");
      await Promise.all(lives.map((live) => live.until(({ ended }) => ended)));
      waits.push(Math.round(performance.now() - start));
      lives.forEach(({ error }) => assert.equal(error[0].extensions.code, "FORBIDDEN"));
    }
    t.diagnostic(`from sending a deactivation until both views have ended, in ms: ${waits.sort((a, b) => a - b).join(" ")}`);

    // Each replica is killed in turn while names change, so every lease moves at least once on each side.
    for (const [side, replicas] of Object.entries({ desk, directory })) {
      for (const index of [0, 1]) {
        const renaming = rename(`while ${side} ${index} dies`);
        await replicas.kill(index);
        await renaming;
        await untilMirrored();
        await Promise.all([replicas.start(index), rename(`while ${side} ${index} returns`)]);
        await replicas.untilSpread();
        await untilMirrored();
      }
    }

    for (const cut of ["closes", "swallows"]) {
      links.forEach((link) => link.set(cut));
      const before = await mirrored(desk.nodes[0]);
      await rename(`while the link ${cut}`);
      assert.deepEqual(await mirrored(desk.nodes[1]), before);
      assert((await readiness(desk.nodes[1])).ready);
      links.forEach((link) => link.set(null));
      await untilMirrored();
    }

    const [backup, kept] = [execFileSync("pg_dump", ["--clean", "--schema", directory.schema, postgres]), new Map(names)];
    names.set("lost", "Lost");
    await Promise.all([rename("lost"), send("hire", "lost", '{ name: "Lost", isOfficer: true }')]);
    await untilMirrored();
    execFileSync("psql", [postgres, "--quiet", "--single-transaction", "--set", "ON_ERROR_STOP=1"], { input: backup });
    names.clear();
    kept.forEach((name, id) => names.set(id, name));
    await untilMirrored();
    await rename("after the restore");
    await untilMirrored();
  });

  test("s19_a_manifest_that_is_rejected_ends_the_start_with_the_reason", async (t) => {
    const port = await freePort();
    const directory = await serve(t, ["--data", folder(), "--integration-listen", tcp(port)], secrets, [process.env.STAFF]);
    await directory.value('mutation { ban(id: "loans", input: "operator") { position } }', {}, personnel);
    const desk = await serve(t, ["--data", folder(), "--keys", folder(), "--integration-connect", tcp(port)], secrets, [binary]);
    assert.deepEqual(await desk.exited, [1, null]);
    assert.match(desk.log.items.at(-1).text, /the service `staff` rejects the scopes: the scope `operator` is banned/);
  });
});
