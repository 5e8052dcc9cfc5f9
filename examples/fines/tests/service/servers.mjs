// PostgreSQL servers of a test's own, for what must not happen to the one that all tests share.
import { execFileSync } from "node:child_process";
import { appendFileSync, chownSync, statSync, writeFileSync } from "node:fs";
import path from "node:path";
import { folder, sql } from "./rig.mjs";

const scripts = path.join(import.meta.dirname, "../../../../.ci");

/**
 * Starts a server, as a standby of `primary` if that is given, and stops it after the test `t`.
 * `version` is one that `.ci/on-postgres` takes.
 */
export function server(t, primary = undefined, version = undefined) {
  const home = folder();
  const [script, ...before] = [...(version ? [`${scripts}/on-postgres`, version] : []), `${scripts}/postgres`];
  const control = (action, ...more) => execFileSync(script, [...before, action, home, ...more], { encoding: "utf8" }).trim();
  const url = primary ? control("follow", primary.url) : control("start");
  let isRunning = true;
  t.after(() => isRunning && control("stop"));
  return {
    url,
    host: new URL(url).host,
    port: new URL(url).port,
    sql: (text) => sql(text, url),
    set(name, value) {
      sql(`ALTER SYSTEM SET ${name} = '${value}'`, `${url}?options=-c%20default_transaction_read_only%3Doff`);
      sql("SELECT pg_reload_conf()", url);
    },
    /** Restarts it with more `settings`, and with `files`, given by name and content, in its data folder. */
    configure(settings, files = {}) {
      const data = path.join(home, "data");
      const { uid, gid } = statSync(data);
      for (const [name, content] of Object.entries(files)) {
        writeFileSync(path.join(data, name), content, { mode: 0o600 });
        chownSync(path.join(data, name), uid, gid);
      }
      appendFileSync(path.join(data, "postgresql.conf"), settings.map((setting) => `${setting}\n`).join(""));
      control("restart");
    },
    control(action) {
      control(action);
      isRunning = action !== "stop";
    },
  };
}
