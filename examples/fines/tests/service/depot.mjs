// Starts the service in `depot.rs`, whose faults a test can mend.
import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { folder, serve } from "./rig.mjs";

export const binary = process.env.DEPOT;
const secret = { DEPOT_SECRET: randomBytes(32).toString("hex") };

/** Runs a command that ends by itself. */
export const run = (flags, env = {}) => spawnSync(binary, flags, { env: { ...secret, ...env }, encoding: "utf8", timeout: 60_000 });
export const driver = (name, branch) => run(["token", name, "--scope=driver", `--fact=branch=${branch}`]).stdout.trim();
export const operator = (name) => run(["token", name, "--scope=operator"]).stdout.trim();

export async function depot(t, flags = ["--data", folder()]) {
  const [service, ann, olga] = [await serve(t, flags, secret, [binary]), driver("ann", "north"), operator("olga")];
  const book = "mutation($id: ID!, $input: BookInput!) { book(id: $id, input: $input) { position } }";
  return Object.assign(service, {
    ann,
    operator: olga,
    book: async (id, note = "", as = ann) => (await service.value(book, { id, input: { note } }, as)).position,
    mend: () => fetch(`${service.url}/mend`, { method: "POST" }),
    /** The command `console`, as the operator `otto`. */
    console: (...flags) => run(["console", "--url", service.url, ...flags], { DEPOT_TOKEN: operator("otto") }),
    /** The fields of each line that such a command prints. */
    lines: (...flags) => service.console(...flags).stdout.split("\n").filter(Boolean).map((line) => line.split("\t")),
    belt: async (atLeast) => (await service.value(`{ belts${atLeast ? `(atLeast: ${atLeast})` : ""} { row { bookings } } }`, {}, ann))[0]?.row.bookings,
  });
}
