// Stands in for the kubelet, the cluster's DNS and a load balancer, since no container engine is at hand.
//
// A pod is a network namespace with a new address. A container is the real binary, started with the arguments,
// variables, mounts and user of the StatefulSet, in a root that has only its libraries and that it cannot write to.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, chownSync, cpSync, linkSync, mkdirSync, writeFileSync } from "node:fs";
import path from "node:path";
import { setTimeout } from "node:timers/promises";
import { eventually, folder } from "../../fines/tests/service/rig.mjs";

/** Where pods reach the servers of the test. */
export const HOST = "10.77.0.1";
/** How long the load balancer takes to notice that a pod is stopping. */
const BALANCER_LAG_MS = 1_000;

const ip = (line) => execFileSync("ip", line.split(" "));
const which = (program) => execFileSync("sh", ["-c", `command -v ${program}`], { encoding: "utf8" }).trim();

export function bridge() {
  for (const line of ["link add pods type bridge", `address add ${HOST}/24 dev pods`, "link set pods up"]) ip(line);
}

export class StatefulSet {
  /** The running pods, by their ordinals. */
  pods = [];
  /** The URLs that the load balancer sends requests to. */
  endpoints = new Set();
  #started = 0;
  #binary = path.join(folder(), "entrypoint");

  /** `secrets` has each secret's data by its name. */
  constructor(t, manifest, secrets, binary) {
    Object.assign(this, { t, manifest, secrets, libraries: execFileSync("ldd", [binary], { encoding: "utf8" }).match(/\/\S+/g) });
    cpSync(binary, this.#binary);
  }

  get #pod() {
    return this.manifest.spec.template.spec;
  }

  #publishNames() {
    const { metadata, spec } = this.manifest;
    const lines = this.pods.map(({ address }, ordinal) => `${address} ${metadata.name}-${ordinal}.${spec.serviceName}.${metadata.namespace}.svc.cluster.local\n`);
    for (const root of this.pods.flatMap(({ roots }) => roots)) writeFileSync(`${root}/etc/hosts`, lines.join(""));
  }

  #rootOf({ volumeMounts, securityContext }) {
    assert(securityContext.readOnlyRootFilesystem);
    const [root, { fsGroup }] = [folder(), this.#pod.securityContext];
    chmodSync(root, 0o755);
    for (const name of ["etc", "proc"]) mkdirSync(`${root}/${name}`);
    for (const library of this.libraries) cpSync(library, root + library, { dereference: true });
    linkSync(this.#binary, `${root}/entrypoint`);
    for (const { name, mountPath } of volumeMounts) {
      const { secret } = this.#pod.volumes.find((volume) => volume.name === name);
      mkdirSync(root + mountPath, { recursive: true });
      if (!secret) chmodSync(root + mountPath, 0o777);
      for (const [key, content] of Object.entries(this.secrets[secret?.secretName] ?? {})) {
        writeFileSync(`${root}${mountPath}/${key}`, content, { mode: secret.defaultMode });
        chownSync(`${root}${mountPath}/${key}`, 0, fsGroup);
      }
    }
    return root;
  }

  #run(pod, container) {
    const [root, { runAsUser, runAsGroup }] = [this.#rootOf(container), this.#pod.securityContext];
    pod.roots.push(root);
    this.#publishNames();
    const valueOf = ({ value, valueFrom }) => value?.replaceAll("$$", "$") ?? this.secrets[valueFrom.secretKeyRef.name][valueFrom.secretKeyRef.key];
    const env = Object.fromEntries(container.env.map((variable) => [variable.name, valueOf(variable)]));
    const confined = [which("unshare"), "--mount", "--mount-proc", `--root=${root}`, `--setuid=${runAsUser}`, `--setgid=${runAsGroup}`];
    const child = spawn(which("ip"), ["netns", "exec", pod.namespace, ...confined, "/entrypoint", ...container.args], { env, stdio: ["ignore", "inherit", "pipe"] });
    const exited = once(child, "close").then(([status]) => status);
    child.stderr.on("data", (text) => (pod.log += text));
    this.t.after(() => (child.kill("SIGKILL"), exited));
    return { child, exited };
  }

  /** Starts the pod with this ordinal, and gives it to the load balancer once its probes pass. */
  async start(ordinal) {
    const number = ++this.#started;
    const [namespace, address] = [`pod${number}`, `10.77.0.${number + 1}`];
    ip(`netns add ${namespace}`);
    ip(`link add ${namespace} master pods up type veth peer name eth0 netns ${namespace}`);
    for (const line of [`address add ${address}/24 dev eth0`, "link set eth0 up", "link set lo up"]) ip(`-n ${namespace} ${line}`);
    const pod = (this.pods[ordinal] = { namespace, address, roots: [], log: "" });
    for (const container of this.#pod.initContainers) assert.equal(await this.#run(pod, container).exited, 0, pod.log);

    const [serve] = this.#pod.containers;
    const urlOf = (name) => `http://${address}:${serve.ports.find((port) => port.name === name).containerPort}`;
    Object.assign(pod, this.#run(pod, serve), { url: urlOf("http") });
    for (const { httpGet } of [serve.startupProbe, serve.livenessProbe, serve.readinessProbe]) {
      await eventually(() => {
        assert.equal(pod.child.exitCode, null, pod.log);
        return fetch(urlOf(httpGet.port) + httpGet.path).then((answer) => answer.text().then(() => answer.ok), () => false);
      });
    }
    this.endpoints.add(pod.url);
  }

  /** Stops a pod as the kubelet does. The waits are the behaviour that is under test. */
  async stop(ordinal) {
    const pod = this.pods[ordinal];
    const noticed = setTimeout(BALANCER_LAG_MS).then(() => this.endpoints.delete(pod.url));
    const killing = globalThis.setTimeout(() => pod.child.kill("SIGKILL"), this.#pod.terminationGracePeriodSeconds * 1_000);
    await setTimeout((this.#pod.containers[0].lifecycle?.preStop.sleep.seconds ?? 0) * 1_000);
    pod.child.kill("SIGTERM");
    assert.equal(await pod.exited, 0, pod.log);
    clearTimeout(killing);
    await noticed;
    ip(`netns delete ${pod.namespace}`);
  }

  /** Replaces the pods one at a time, from the last to the first, with those of `manifest`. */
  async roll(manifest) {
    this.manifest = manifest;
    for (let ordinal = manifest.spec.replicas - 1; ordinal >= 0; ordinal--) {
      await this.stop(ordinal);
      await this.start(ordinal);
      await setTimeout(manifest.spec.minReadySeconds * 1_000);
    }
  }
}
