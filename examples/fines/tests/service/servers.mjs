// PostgreSQL servers of a test's own, for what must not happen to the one that all tests share.
import { execFileSync } from "node:child_process";
import path from "node:path";
import { folder, sql } from "./rig.mjs";

const script = path.join(import.meta.dirname, "../../../../.ci/postgres");

/** Starts a server, as a standby of `primary` if that is given, and stops it after the test `t`. */
export function server(t, primary = undefined) {
  const home = folder();
  const control = (action, ...more) => execFileSync(script, [action, home, ...more], { encoding: "utf8" }).trim();
  const url = primary ? control("follow", primary.url) : control("start");
  let isRunning = true;
  t.after(() => isRunning && control("stop"));
  return {
    url,
    host: new URL(url).host,
    sql: (text) => sql(text, url),
    set(name, value) {
      sql(`ALTER SYSTEM SET ${name} = '${value}'`, `${url}?options=-c%20default_transaction_read_only%3Doff`);
      sql("SELECT pg_reload_conf()", url);
    },
    control(action) {
      control(action);
      isRunning = action !== "stop";
    },
  };
}
