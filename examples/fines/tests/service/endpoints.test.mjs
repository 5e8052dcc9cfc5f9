// The endpoints and certificates of a cluster, as an operator gives them.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { certificate, expire, renew } from "./certificates.mjs";
import { database, eventually, fines, freePort, migrated, serve } from "./rig.mjs";

describe("endpoints", () => {
  test("a_bad_endpoint_is_refused_under_the_name_of_its_flag", () => {
    const boot = (...flags) => fines(["serve", "--listen", "127.0.0.1:0", ...database(), ...flags]).stderr;
    for (const bad of ["127.0.0.1:1", "tcp://127.0.0.1:1", "tcp/127.0.0.1"]) {
      assert.match(boot("--cluster-listen", "tcp/127.0.0.1:0", "--cluster-connect", bad), new RegExp(`--cluster-connect\`: \`${bad}\` is not an endpoint`));
    }
    assert.match(boot("--cluster-listen", "tls/127.0.0.1:0"), /`--cluster-listen`: .* give `--tls-authority`/);
    assert.match(boot("--integration-connect", "udp/127.0.0.1:1"), /`--integration-connect`: /);
  });

  test("a_node_that_dials_itself_logs_no_warning", async (t) => {
    const endpoint = `tcp/127.0.0.1:${await freePort()}`;
    const flags = ["--cluster-listen", endpoint, "--cluster-connect", endpoint, "--log", "info,zenoh::net::runtime=debug"];
    const { log } = await serve(t, [...migrated(), ...flags]);
    await log.until(({ items }) => items.filter(({ message }) => /Unable to connect/.test(message)).length > 1);
    assert.deepEqual(log.items.filter(({ level }) => ["WARN", "ERROR"].includes(level)), []);
  });

  test("a4_a_metric_has_the_expiry_of_the_certificate_that_the_listener_shows", async (t) => {
    const authority = certificate("office");
    const [own, renewed, other] = [2, 20, 30].map((days) => certificate("node", { issuer: authority, names: "IP:127.0.0.1", days }));
    const [store, endpoint] = [migrated(), `tls/127.0.0.1:${await freePort()}`];
    const node = (flag, { file, key }) => serve(t, [...store, flag, endpoint, "--tls-authority", authority.file, "--tls-certificate", file, "--tls-key", key]);
    const expiry = (service) => service.metric(`bombay_certificate_expiry_timestamp_seconds{endpoint="${endpoint}"}`);
    const [listener, dialler] = [await node("--cluster-listen", own), await node("--cluster-connect", other)];
    renew(own, renewed);
    assert.equal(await expiry(listener), own.expires);

    // The book's cure is a restart.
    listener.child.kill("SIGTERM");
    await listener.exited;
    assert.equal(await expiry(await node("--cluster-listen", own)), renewed.expires);
    await eventually(async () => (await dialler.metric("bombay_peers_reachable")) === 1);
  });

  test("a_listener_whose_certificate_has_expired_says_so", async (t) => {
    const own = certificate("node");
    expire(own);
    const files = ["--tls-authority", own.file, "--tls-certificate", own.file, "--tls-key", own.key];
    const { log } = await serve(t, [...migrated(), "--cluster-listen", "tls/127.0.0.1:0", ...files]);
    assert(log.items.some(({ message }) => /certificate has expired/.test(message)));
  });
});
