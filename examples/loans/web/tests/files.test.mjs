// Files from outside the page: urql's multipart requests, a letter through a kill, and what an export says.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { test } from "node:test";
import { Client, fetchExchange } from "@urql/core";
import { eventually, folder } from "../../../fines/tests/service/rig.mjs";
import { binary, desk, environment, officer } from "./desk.mjs";

const ann = officer("ann");

test("s07_urql_sends_a_file_with_its_mutation_and_an_export_says_that_it_lacks_the_bytes", async (t) => {
  const data = folder();
  const service = await desk(t, [], {}, data);
  const client = new Client({ url: `${service.url}/graphql`, exchanges: [fetchExchange], fetchOptions: { headers: { authorization: `Bearer ${ann}` } } });
  const attach = `mutation($file: BlobInput!) { attach(id: "L1", input: { file: $file }) { receipt { position uploads { blob { id name status } } } } }`;
  const sent = await client.mutation(attach, { file: new File(["%PDF-1.7"], "zoë.pdf", { type: "application/pdf" }) });
  assert.ifError(sent.error);
  const { position, uploads: [{ blob }] } = sent.data.attach.receipt;
  assert.deepEqual([blob.name, blob.status], ["zoë.pdf", "UPLOADED"]);
  const { url } = await service.value(`{ dossiersDownload(key: "L1", blob: "${blob.id}", atLeast: ${position}) { url } }`, {}, ann);
  assert.equal(await (await fetch(new URL(url, service.url))).text(), "%PDF-1.7");

  const exported = spawnSync(binary, ["export", `${folder()}/backup`, "--data", data], { env: { ...process.env, ...environment }, encoding: "utf8" });
  assert.equal(exported.status, 0, exported.stderr);
  assert.match(exported.stderr, /does not hold their bytes/);
});

test("s17_a_letter_goes_on_after_a_kill_and_has_each_word_once", async (t) => {
  const data = folder();
  const first = await desk(t, [], {}, data);
  await first.submit("L1", 900, ann);
  await first.value(`mutation { decline(id: "L1", input: BY_OFFICER) { receipt { version } } }`, {}, ann);
  const headers = { authorization: `Bearer ${ann}`, "content-type": "application/json", accept: "text/event-stream" };
  const events = await fetch(`${first.url}/graphql`, { method: "POST", headers, body: JSON.stringify({ query: `subscription { letter(id: "L1") { text } }` }) });
  for await (const event of events.body.pipeThrough(new TextDecoderStream())) if (event.includes("for ")) break;
  first.child.kill("SIGKILL");
  await first.exited;

  const second = await desk(t, [], {}, data);
  const read = async () => (await second.value(`{ dossiers { entries { row { letter { text isCutShort } } } } }`, {}, ann)).entries[0]?.row.letter;
  await eventually(read);
  const text = "Dear applicant,\n\nThank you for your application L1. After looking at it with care, we cannot offer you this loan.\n\nYours sincerely,\nThe loan desk";
  assert.deepEqual(await read(), { text, isCutShort: false });
});
