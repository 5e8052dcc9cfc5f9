// The chart, from linting to a rollout under load. `.ci/chart` runs this in a network of its own.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { certificate } from "../../fines/tests/service/certificates.mjs";
import { relay } from "../../fines/tests/service/relay.mjs";
import { eventually, folder, freePort, postgres, sql } from "../../fines/tests/service/rig.mjs";
import { apiServer, charts, customKind, daemon, helm } from "./kubernetes.mjs";
import { HOST, StatefulSet, bridge } from "./pods.mjs";

const binary = process.env.LOANS;
const succeeds = ({ status, stdout, stderr }) => assert(status === 0 && !/warning/i.test(stderr), stdout + stderr);
const promtool = (...flags) => spawnSync("promtool", flags, { cwd: charts, encoding: "utf8" });
succeeds(helm("dependency", "build", "loans", "--skip-refresh"));

test("both charts pass Helm's linter, and the alerts their own tests", () => {
  succeeds(helm("lint", "--strict", "bombay", "loans"));
  succeeds(promtool("test", "rules", "tests/alerts.yaml"));
});

test("a value that is missing or mistaken is named", () => {
  const secret = { name: "shop", key: "url" };
  const database = { appRole: "shop", url: secret, ownerUrl: secret };
  const render = (change) => {
    const least = { name: "web-shop", image: { repository: "shop", tag: "1" }, database, tls: { secretName: "tls" } };
    writeFileSync(`${charts}/shop/values.yaml`, JSON.stringify({ bombay: { ...least, ...change } }));
    return helm("template", "shop", "shop");
  };
  cpSync(`${charts}/loans`, `${charts}/shop`, { recursive: true });
  assert.match(render({}).stdout, /WEB_SHOP_POSTGRES/);
  const mistakes = [
    [{ replica: 3 }, /replica/],
    [{ user: 0 }, /user/],
    [{ database: { ...database, ownerUrl: {} } }, /ownerUrl must name/],
    [{ database: { ...database, url: "postgres://in-the-clear" } }, /database.url/],
    [{ database: { ...database, appRole: "" } }, /appRole must be/],
    [{ keys: { url: secret } }, /needs both url and ownerUrl/],
    [{ resources: { limit: {} } }, /limit/],
    [{ networkPolicy: { clients: [{ namespaceSelecter: {} }] } }, /namespaceSelecter/],
    [{ ports: { http: 7447 } }, /ports must differ/],
    [{ tls: {} }, /mutual TLS/],
    [{ env: { WEB_SHOP_POSTGRES: "x" } }, /WEB_SHOP_POSTGRES, which the chart sets itself/],
  ];
  for (const [change, message] of mistakes) assert.match(render(change).stderr, message);
});

/** The secrets that the values of `loans` name, for a new database with two roles. */
async function secretsFor(t) {
  sql("CREATE ROLE loans_owner LOGIN BYPASSRLS; CREATE ROLE loans LOGIN");
  sql("CREATE DATABASE loans OWNER loans_owner");
  const [database, bucket] = await Promise.all([postgres, process.env.BOMBAY_S3].map((url) => relay(t, new URL(url).port, HOST)));
  const urls = (role) => Object.fromEntries(["database-url", "keys-url"].map((key) => [key, `postgres://${role}@${HOST}:${database.port}/loans?sslmode=disable`]));
  const authority = certificate("authority");
  const own = certificate("loans", { issuer: authority, names: "DNS:*.loans-peers.bank.svc.cluster.local" });
  const { AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION } = process.env;
  return {
    "loans-owner": urls("loans_owner"),
    "loans-tls": { "ca.crt": readFileSync(authority.file), "tls.crt": readFileSync(own.file), "tls.key": readFileSync(own.key) },
    loans: {
      ...urls("loans"),
      ...{ "master-key": randomBytes(32).toString("hex"), "token-secret": randomBytes(32).toString("hex") },
      ...{ "bucket-url": `http://${HOST}:${bucket.port}/blobs`, "bucket-key-id": AWS_ACCESS_KEY_ID, "bucket-key": AWS_SECRET_ACCESS_KEY, "bucket-region": AWS_REGION },
    },
  };
}

/** Submits and cancels loans through the load balancer, and never tries a command again. */
function load(endpoints, token) {
  const tally = { accepted: 0, failures: [], isOver: false };
  const send = async (query, variables) => {
    const url = [...endpoints][Math.floor(Math.random() * endpoints.size)];
    const headers = { "content-type": "application/json", authorization: `Bearer ${token}` };
    const answer = await fetch(`${url}/graphql`, { method: "POST", headers, body: JSON.stringify({ query, variables }) }).then((it) => it.text(), (error) => String(error.cause));
    return answer.includes('"position"') ? ++tally.accepted : void tally.failures.push(answer);
  };
  const submit = (id) =>
    send("mutation($id: ID!, $input: SubmitInput!) { submit(id: $id, input: $input) { receipt { position } } }", {
      id,
      input: { euros: 5_000, applicant: { name: "An Applicant", email: `${id}@example.org` } },
    });
  const client = async (number) => {
    for (let turn = 0; !tally.isOver; turn++) {
      const id = `L${number}-${turn}`;
      if (await submit(id)) await send(`mutation { cancel(id: "${id}") { receipt { position } } }`);
    }
  };
  const clients = Promise.all([1, 2, 3, 4].map(client));
  return { tally, submit, end: () => ((tally.isOver = true), clients) };
}

test("s22_the chart installs, rolls under load without a failed command, and is monitored", async (t) => {
  const api = await apiServer(t);
  const labels = { "pod-security.kubernetes.io/enforce": "restricted", "pod-security.kubernetes.io/warn": "restricted" };
  await api("/api/v1/namespaces", { metadata: { name: "bank", labels } });
  for (const kind of ["PodMonitor", "PrometheusRule"]) await customKind(api, "monitoring.coreos.com", kind);
  await customKind(api, "cert-manager.io", "Certificate");
  const get = (group, what) => api(`/${group ? `apis/${group}` : "api"}/v1/namespaces/bank/${what}`);
  const release = (name, values) => {
    writeFileSync(`${charts}/more.json`, JSON.stringify({ bombay: values }));
    succeeds(helm("upgrade", "--install", name, "loans", "--namespace=bank", "--values=more.json"));
  };
  const values = { shutdown: { noticeSeconds: 2 }, monitoring: { prometheusOperator: true, dashboard: true } };
  release("loans", values);
  const manifest = await get("apps", "statefulsets/loans");

  await t.test("the API server takes every option, and the pod as a restricted one", async () => {
    const secret = { name: "more", key: "urls" };
    release("east", {
      ...{ replicas: 1, listenAddress: "[::]", ports: { integration: 7448 }, env: { LOANS_LOG: "$(HOME)$" } },
      database: { others: secret, ownerOthers: secret },
      image: { pullSecrets: ["registry"] },
      tls: { secretName: "", issuer: { name: "own", kind: "Issuer" } },
      volumes: [{ name: "authority", mountPath: "/etc/database", configMap: { name: "authority" } }],
      networkPolicy: { clients: [], egress: [{ ports: [{ port: 5432 }] }] },
    });
    const [other, policy] = [await get("apps", "statefulsets/east-loans"), await get("networking.k8s.io", "networkpolicies/east-loans")];
    for (const { spec } of [manifest, other]) await api("/api/v1/namespaces/bank/pods?dryRun=All", { metadata: { name: "pod" }, spec: spec.template.spec });
    assert.equal(other.spec.template.spec.containers[0].env.find(({ name }) => name === "LOANS_LOG").value, "$$(HOME)$$");
    assert.deepEqual(policy.spec.ingress.map(({ ports }) => ports[0].port), [7447]);
    assert.equal((await get("policy", "poddisruptionbudgets/loans")).spec.maxUnavailable, 1);
  });

  await t.test("only the init container gets the owner's secret", () => {
    const { initContainers, containers, volumes } = manifest.spec.template.spec;
    assert.deepEqual([initContainers, containers, volumes].map((part) => JSON.stringify(part).includes('"loans-owner"')), [true, false, false]);
  });

  bridge();
  const secrets = await secretsFor(t);
  const nodes = new StatefulSet(t, manifest, secrets, binary);
  await Promise.all([0, 1, 2].map((ordinal) => nodes.start(ordinal)));
  const env = { LOANS_SECRET: secrets.loans["token-secret"] };
  const token = execFileSync(binary, ["token", "ann", "--scope=officer", "--fact=branch=north"], { env, encoding: "utf8" }).trim();
  const { tally, submit, end } = load(nodes.endpoints, token);
  t.after(end);

  await t.test("a rollout fails no command, and stores each once", async (t) => {
    await eventually(() => tally.accepted > 20 || tally.failures.length);
    release("loans", { ...values, podAnnotations: { rolled: "once" } });
    await nodes.roll(await get("apps", "statefulsets/loans"));
    await end();
    assert.deepEqual(tally.failures, []);
    const stored = sql("SELECT count(*) FROM bombay.events WHERE command IN ('Submit', 'Cancel')", postgres.replace(/postgres$/, "loans"));
    assert.equal(Number(stored), tally.accepted);
    t.diagnostic(`${tally.accepted} commands`);
  });

  await t.test("the alerts and the dashboard use metrics that the nodes have", async (t) => {
    const rules = (await get("monitoring.coreos.com", "prometheusrules/loans")).spec;
    const [home, url] = [folder(), `127.0.0.1:${await freePort()}`];
    const scrape = { job_name: "bank/loans", static_configs: [{ targets: nodes.pods.map((pod) => new URL(pod.url).host) }] };
    writeFileSync(`${home}/rules.yml`, JSON.stringify(rules));
    writeFileSync(`${home}/own.yml`, JSON.stringify({ global: { scrape_interval: "1s" }, scrape_configs: [scrape] }));
    succeeds(promtool("check", "rules", `${home}/rules.yml`));
    assert.equal(await submit("L1-0"), undefined, "a second submission is refused");
    daemon(t, "prometheus", [`--config.file=${home}/own.yml`, `--storage.tsdb.path=${home}/data`, `--web.listen-address=${url}`]);
    const series = (query) => fetch(`http://${url}/api/v1/query?${new URLSearchParams({ query })}`).then((it) => it.json()).then(({ data }) => data.result, () => []);

    const { panels } = JSON.parse(Object.values((await get("", "configmaps/loans-dashboard")).data)[0]);
    const queries = panels.flatMap(({ targets }) => targets.map(({ expr }) => expr.replaceAll("$job", "bank/loans").replaceAll("$__rate_interval", "1m")));
    const alerts = rules.groups[0].rules.map(({ expr }) => expr);
    await eventually(async () => (await series("count_over_time(bombay_log_position[1m]) > 1")).length === 3);
    for (const query of [...queries, ...alerts.flatMap((expr) => expr.match(/bombay_\w+(\{job="[^"]*")?/g).map((name) => `${name}}`))]) {
      assert((await series(query)).length, `nothing for ${query}`);
    }
    for (const expr of alerts.filter((expr) => !expr.includes("bombay_commit_seconds"))) assert.deepEqual(await series(expr), [], expr);
  });
});
