// `dbos.mjs ADDRESS POSTGRES SCHEMA`: a workflow of three steps in DBOS. A POST to /KEY starts it, and awaits its result.

import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { DBOS } from "@dbos-inc/dbos-sdk";

const [address, systemDatabaseUrl, systemDatabaseSchemaName] = process.argv.slice(2);

/** @param {number} value */
async function order(value) {
  for (let step = 0; step < 3; step++) value = await DBOS.runStep(async () => 2 * value, { name: "double" });
  return value;
}

const workflow = DBOS.registerWorkflow(order);
DBOS.setConfig({ name: "orders", systemDatabaseUrl, systemDatabaseSchemaName, runAdminServer: false, logLevel: "warn" });
await DBOS.launch();

const { hostname, port } = new URL(`http://${address}`);
createServer(async (request, response) => {
  // wrk drops its connections at the end of a run, perhaps in the middle of a request.
  const value = await json(request).catch(() => null);
  if (value === null) return;
  response.end(JSON.stringify(await DBOS.withNextWorkflowID(request.url, () => workflow(value))));
}).listen(Number(port), hostname);
