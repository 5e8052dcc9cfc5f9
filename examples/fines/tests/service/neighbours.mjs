// A test's own PostgreSQL, PgBouncer and certificates, all on loopback.
import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, chmodSync, chownSync, copyFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import net from "node:net";
import { tmpdir } from "node:os";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { eventually, folder, freePort } from "./rig.mjs";

const ci = fileURLToPath(new URL("../../../../.ci", import.meta.url));
const run = async (program, flags, options) => (await promisify(execFile)(program, flags, options)).stdout.trim();
export const sql = (url, text) => run("psql", [url, "--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--command", text]);

/** Neither PostgreSQL nor PgBouncer runs as root. */
const id = (flag) => Number(execFileSync("id", [flag, "postgres"]));
const owner = process.getuid() === 0 ? { uid: id("-u"), gid: id("-g") } : {};
function give(file) {
  if (owner.uid) chownSync(file, owner.uid, owner.gid);
  return file;
}

/** Starts a PostgreSQL for the test `t`, of the usual version or of one that `.ci/on-postgres` takes. */
export async function ownPostgres(t, version) {
  const env = { ...process.env };
  if (version) env.BOMBAY_POSTGRES_PROGRAMS = await run(`${ci}/on-postgres`, [version, "printenv", "BOMBAY_POSTGRES_PROGRAMS"]);
  const home = mkdtempSync(path.join(tmpdir(), "postgres-"));
  const control = (command) => run(`${ci}/postgres`, [command, home], { env });
  t.after(() => control("stop").finally(() => rmSync(home, { recursive: true })));
  const url = await control("start");
  return {
    url,
    port: new URL(url).port,
    /** Puts a copy of a file, or a text, in the data folder. */
    put(name, { file, text }) {
      const copy = path.join(home, "data", name);
      if (file) copyFileSync(file, copy);
      else writeFileSync(copy, text);
      chmodSync(give(copy), 0o600);
    },
    /** Restarts it with more settings. */
    configure(...settings) {
      appendFileSync(path.join(home, "data/postgresql.conf"), settings.map((setting) => `${setting}\n`).join(""));
      return control("restart");
    },
  };
}

/** Starts a streaming standby of the server at `primary`. */
export async function standbyOf(t, primary) {
  const programs = await sql(primary, "SELECT setting FROM pg_config WHERE name = 'BINDIR'");
  const [home, port] = [give(mkdtempSync(path.join(tmpdir(), "standby-"))), await freePort()];
  const as = (program, ...flags) => run(`${programs}/${program}`, ["--pgdata", "data", ...flags], { ...owner, cwd: home, env: { HOME: home } });
  t.after(() => as("pg_ctl", "stop", "--mode", "immediate").finally(() => rmSync(home, { recursive: true })));
  await as("pg_basebackup", "--dbname", primary, "--write-recovery-conf", "--checkpoint", "fast", "--no-sync");
  await as("pg_ctl", "start", "--wait", "--log", "log", "--options", `-p ${port}`);
  return { url: `postgres://bombay@127.0.0.1:${port}/postgres`, port };
}

/** Starts a PgBouncer in front of the server at `url`, and gives its URL. */
export async function pgBouncer(t, url, ...settings) {
  const [home, port] = [give(folder()), await freePort()];
  const ini = ["[databases]", `postgres = host=127.0.0.1 port=${new URL(url).port} user=bombay`, "[pgbouncer]"];
  ini.push("listen_addr = 127.0.0.1", `listen_port = ${port}`, "unix_socket_dir =", "auth_type = any", ...settings);
  writeFileSync(path.join(home, "pgbouncer.ini"), ini.join("\n"));
  const child = spawn("pgbouncer", ["pgbouncer.ini"], { ...owner, cwd: home, stdio: "ignore" });
  t.after(() => child.kill("SIGKILL"));
  const pooled = `postgres://bombay@127.0.0.1:${port}/postgres`;
  await eventually(() => sql(pooled, "SELECT 1").catch(() => false));
  return pooled;
}

/** A host that passes bytes on to `port` until it is `silent`. From then on it accepts, and never answers or closes. */
export async function relay(t, port) {
  const [host, sockets] = [{ silent: !port, accepted: 0 }, []];
  const server = net.createServer({ allowHalfOpen: true }, (client) => {
    host.accepted += 1;
    sockets.push(client.on("error", () => {}));
    if (host.silent) return;
    const upstream = net.connect(port, "127.0.0.1").on("error", () => {});
    sockets.push(upstream);
    for (const [from, to] of [[client, upstream], [upstream, client]]) {
      from.on("data", (data) => host.silent || to.write(data)).on("end", () => host.silent || to.end());
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => [server.close(), sockets.forEach((socket) => socket.destroy())]);
  return Object.assign(host, { port: server.address().port });
}

/** Makes a certificate for `name`. With no `issuer` it is self-signed and marked as an authority, as openssl has it. */
export function certificate(name, { issuer, names, days = 30 } = {}) {
  const home = folder();
  const made = { file: path.join(home, "certificate.pem"), key: path.join(home, "key.pem") };
  const flags = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", `/CN=${name}`, "-days", `${days}`];
  if (issuer) flags.push("-CA", issuer.file, "-CAkey", issuer.key, "-addext", "basicConstraints=CA:FALSE");
  if (names) flags.push("-addext", `subjectAltName=${names}`);
  execFileSync("openssl", [...flags, "-out", made.file, "-keyout", made.key], { stdio: "pipe" });
  return made;
}
