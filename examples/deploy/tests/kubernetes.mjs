// A real API server and its etcd on loopback, and Helm for them.
import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import https from "node:https";
import path from "node:path";
import { json } from "node:stream/consumers";
import { certificate } from "../../fines/tests/service/certificates.mjs";
import { eventually, folder, freePort } from "../../fines/tests/service/rig.mjs";

/** Starts a server, and kills it after the test `t`. */
export function daemon(t, program, flags) {
  const child = spawn(program, flags, { stdio: "ignore" });
  const exited = once(child, "close");
  t.after(() => (child.kill("SIGKILL"), exited));
}

/** A copy of the charts, so that building the dependency leaves nothing in the repository. */
export const charts = folder();
cpSync(path.join(import.meta.dirname, ".."), charts, { recursive: true });

export function helm(...flags) {
  const env = { PATH: process.env.PATH, HOME: charts, KUBECONFIG: path.join(charts, "kubeconfig") };
  return spawnSync("helm", flags, { cwd: charts, env, encoding: "utf8" });
}

/** Gives a function that calls the API. The server refuses unknown fields, and a warning fails the test. */
export async function apiServer(t) {
  const [home, token] = [folder(), randomBytes(16).toString("hex")];
  const [port, etcd, etcdPeer] = [await freePort(), `http://127.0.0.1:${await freePort()}`, `http://127.0.0.1:${await freePort()}`];
  const own = certificate("api", { names: "IP:127.0.0.1" });
  writeFileSync(`${home}/tokens`, `${token},admin,1,system:masters\n`);
  daemon(t, "etcd", [`--data-dir=${home}/etcd`, `--listen-client-urls=${etcd}`, `--advertise-client-urls=${etcd}`, `--listen-peer-urls=${etcdPeer}`, "--unsafe-no-fsync"]);
  daemon(t, "kube-apiserver", [
    ...[`--etcd-servers=${etcd}`, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", `--secure-port=${port}`],
    ...[`--tls-cert-file=${own.file}`, `--tls-private-key-file=${own.key}`, `--token-auth-file=${home}/tokens`],
    ...[`--service-account-key-file=${own.file}`, `--service-account-signing-key-file=${own.key}`, "--service-account-issuer=https://127.0.0.1"],
    ...["--service-cluster-ip-range=10.96.0.0/24", "--endpoint-reconciler-type=none", "--disable-admission-plugins=ServiceAccount"],
  ]);
  const config = {
    "current-context": "own",
    contexts: [{ name: "own", context: { cluster: "own", user: "own" } }],
    clusters: [{ name: "own", cluster: { server: `https://127.0.0.1:${port}`, "certificate-authority": own.file } }],
    users: [{ name: "own", user: { token } }],
  };
  writeFileSync(path.join(charts, "kubeconfig"), JSON.stringify(config), { mode: 0o600 });

  const send = async (route, body) => {
    const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
    const request = https.request({ host: "127.0.0.1", port, path: route, method: body ? "POST" : "GET", headers, ca: readFileSync(own.file) });
    return (await once(request.end(JSON.stringify(body)), "response"))[0];
  };
  await eventually(async () => (await send("/readyz").catch(() => undefined))?.resume().statusCode === 200);
  return async (route, body) => {
    const response = await send(body ? `${route}${route.includes("?") ? "&" : "?"}fieldValidation=Strict` : route, body);
    const answer = await json(response);
    assert(response.statusCode < 300 && !response.headers.warning, response.headers.warning ?? answer.message);
    return answer;
  };
}

/** Lets the server store a kind that an operator would bring. Its fields are not checked. */
export async function customKind(api, group, kind) {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  const spec = { group, scope: "Namespaced", names: { kind, plural }, versions: [{ name: "v1", served: true, storage: true, schema }] };
  await api("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", { metadata: { name: `${plural}.${group}` }, spec });
  await eventually(() => api(`/apis/${group}/v1`).then(({ resources }) => resources.some(({ name }) => name === plural), () => false));
}
