// Starts the real `loans` binary, with the helpers of the tests of `fines`.
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { folder, serve } from "../../../fines/tests/service/rig.mjs";

export const binary = process.env.LOANS;
export const environment = { LOANS_SECRET: randomBytes(32).toString("hex"), LOANS_MASTER_KEY: randomBytes(32).toString("hex"), LOANS_ISSUER: "" };

export const loans = (...flags) => execFileSync(binary, flags, { env: { ...process.env, ...environment }, encoding: "utf8", stdio: "pipe" });

export const officer = (name) => loans("token", name, "--scope", "officer", "--fact", "branch=head-office").trim();

/** The key directory of each data directory. */
const keys = new Map();

/** Starts `loans serve`, by default on a new directory. */
export async function desk(t, flags = [], env = {}, data = folder()) {
  if (!keys.has(data)) keys.set(data, folder());
  const service = await serve(t, ["--data", data, "--keys", keys.get(data), ...flags], { ...environment, ...env }, [binary]);
  const submit = "mutation($id: ID!, $input: SubmitInput!) { submit(id: $id, input: $input) { receipt { position } } }";
  return Object.assign(service, {
    submit: async (id, euros, as, email = `${id}@example.org`) => (await service.value(submit, { id, input: { euros, applicant: { name: "An Applicant", email } } }, as)).receipt.position,
  });
}
