// A PgBouncer of a test's own.
import { spawn } from "node:child_process";
import { writeFileSync } from "node:fs";
import path from "node:path";
import { folder, freePort } from "./rig.mjs";

/** Starts a PgBouncer in front of the server at `url`, stops it after the test `t`, and gives its URL. */
export async function pgBouncer(t, url, ...settings) {
  const [file, port] = [path.join(folder(), "pgbouncer.ini"), await freePort()];
  const lines = ["[databases]", `postgres = host=127.0.0.1 port=${new URL(url).port} user=bombay`, "[pgbouncer]"];
  lines.push("listen_addr = 127.0.0.1", `listen_port = ${port}`, "unix_socket_dir =", "auth_type = any", ...settings);
  // It refuses to run as root.
  if (process.getuid() === 0) lines.push("user = postgres");
  writeFileSync(file, lines.join("\n"));
  const child = spawn("pgbouncer", [file], { stdio: ["ignore", "ignore", "pipe"] });
  t.after(() => child.kill("SIGKILL"));
  await new Promise((started, failed) => {
    let log = "";
    child.stderr.on("data", (data) => (log += data).includes("process up") && started());
    child.on("error", failed).on("close", () => failed(new Error(log)));
  });
  return `postgres://bombay@127.0.0.1:${port}/postgres`;
}
