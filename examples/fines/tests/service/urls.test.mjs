// A URL that psql takes works, or the message says what to do. psql itself vouches for each URL that should work.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { X509Certificate } from "node:crypto";
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { describe, test } from "node:test";
import { database, eventually, fines, folder, freePort, postgres, serve } from "./rig.mjs";
import { certificate, ownPostgres, sql } from "./neighbours.mjs";

const HOME = folder();
const SECRET = "hush hush";

function works(url, env = {}, { psqlToo = true } = {}) {
  const psql = psqlToo && spawnSync("psql", [url, "--no-password", "--command", "SELECT"], { env: { ...process.env, HOME, ...env }, encoding: "utf8" });
  assert(!psql || psql.status === 0, `psql refuses ${url}: ${psql.stderr}`);
  const { status, stderr } = fines(["migrate", "--postgres", url], { HOME, ...env });
  assert.equal(status, 0, `${url}: ${stderr}`);
}

function refused(url, message, env = {}) {
  const { status, stderr } = fines(["serve", "--listen", "127.0.0.1:0", "--postgres", url, "--log", "trace"], { HOME, ...env });
  assert.equal(status, 1, url);
  assert.match(stderr, message);
  assert.doesNotMatch(stderr, /hush/);
}

function file(text, name = path.join(folder(), "file")) {
  writeFileSync(name, text, { mode: 0o600 });
  return name;
}

/** A server that shows `shown`, and takes only TLS. */
async function secured(t, shown, method = "trust") {
  const server = await ownPostgres(t);
  server.put("server.crt", { file: shown.file });
  server.put("server.key", { file: shown.key });
  server.put("pg_hba.conf", { text: `hostssl all all 127.0.0.1/32 ${method}\n` });
  return server;
}

describe("URLs", () => {
  const [authority, stranger] = [certificate("provider"), certificate("stranger")];
  const issued = certificate("db", { issuer: authority, names: "DNS:localhost" });

  test("a_private_authority_is_trusted_as_far_as_sslmode_says", async (t) => {
    const server = await secured(t, issued);
    await server.configure();
    const [named, unnamed] = [server.url.replace("127.0.0.1", "localhost"), server.url];
    works(`${named}?sslmode=verify-full&sslrootcert=${authority.file}`);
    works(`${unnamed}?sslmode=verify-ca&sslrootcert=${authority.file}`);
    works(`${named}?sslmode=allow&sslrootcert=${authority.file}`);
    works(`${named}?sslmode=verify-full&hostaddr=127.0.0.1&ssl_max_protocol_version=TLSv1.2`, { PGSSLROOTCERT: authority.file });
    // psql knows `system` from version 16.
    works(`${named}?sslrootcert=system`, { SSL_CERT_FILE: authority.file }, { psqlToo: false });

    refused(`${unnamed}?sslmode=verify-full&sslrootcert=${authority.file}`, /not valid for name.*sslmode=verify-ca/);
    refused(`${unnamed}?sslmode=verify-ca&sslrootcert=system`, /not valid for name/, { SSL_CERT_FILE: authority.file });
    refused(`${unnamed}?sslmode=verify-ca&sslrootcert=${stranger.file}`, /UnknownIssuer/);
    refused(`${named}?sslmode=require`, /UnknownIssuer; name the server's authority in `sslrootcert`/, { SSL_CERT_FILE: stranger.file });
    refused(`${named}?sslmode=require&sslrootcert=${HOME}/absent.pem`, /absent.pem: No such file/);
    refused(`${named}?sslmode=require&sslrootcert=${authority.key}`, /holds no PEM certificate/);

    const list = (...revoked) => {
      const config = file(`[ca]\ndefault_ca = own\n[own]\ndatabase = ${file("")}\ncrlnumber = ${file("01")}\ndefault_md = sha256\ndefault_crl_days = 1\n`);
      const ca = (...flags) => spawnSync("openssl", ["ca", "-config", config, "-cert", authority.file, "-keyfile", authority.key, ...flags]).stdout;
      for (const one of revoked) ca("-revoke", one.file);
      return `${named}?sslmode=verify-full&sslrootcert=${authority.file}&sslcrl=${file(ca("-gencrl"))}`;
    };
    works(list());
    refused(list(issued), /Revoked/);
  });

  test("a_self_signed_certificate_is_trusted_only_if_it_is_the_one_named", async (t) => {
    const own = certificate("localhost");
    const server = await secured(t, own);
    await server.configure();
    works(`${server.url}?sslmode=verify-ca&sslrootcert=${own.file}`);
    refused(`${server.url}?sslmode=verify-full&sslrootcert=${own.file}`, /not valid for name/);
    refused(`${server.url}?sslmode=verify-ca&sslrootcert=${certificate("localhost").file}`, /own certificate in `sslrootcert`/);
  });

  test("a_client_certificate_is_shown_and_a_renewed_one_is_picked_up", async (t) => {
    const server = await secured(t, issued, "cert");
    server.put("clients.crt", { file: authority.file });
    await server.configure("ssl_ca_file = 'clients.crt'");
    const [client, renewed] = [1, 2].map(() => certificate("bombay", { issuer: authority }));
    const anonymous = `${server.url}?sslmode=verify-ca&sslrootcert=${authority.file}`;
    const url = `${anonymous}&sslcert=${client.file}&sslkey=${client.key}`;
    works(url);
    refused(anonymous, /requires a valid client certificate/);
    refused(`${anonymous}&sslcert=${client.file}&sslkey=${renewed.key}`, /not the key of `sslcert`/);

    const service = await serve(t, ["--postgres", url]);
    await service.issue("A1");
    copyFileSync(renewed.file, client.file);
    copyFileSync(renewed.key, client.key);
    await server.configure();
    await eventually(() => service.pay("A1", 100, "once").catch(() => false));
    const serials = await sql(url, "SELECT DISTINCT client_serial FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'bombay'");
    assert.equal(serials, BigInt(`0x${new X509Certificate(readFileSync(renewed.file)).serialNumber}`).toString());
  });

  test("a_password_and_the_rest_come_from_the_url_the_environment_or_a_file", async (t) => {
    const [server, sockets] = [await ownPostgres(t), folder()];
    spawnSync("chmod", ["777", sockets]);
    await sql(server.url, `ALTER ROLE bombay PASSWORD '${SECRET}'`);
    server.put("pg_hba.conf", { text: "host all all 127.0.0.1/32 scram-sha-256\nlocal all all scram-sha-256\n" });
    await server.configure(`unix_socket_directories = '${sockets}'`);
    const { url, port } = server;
    works(url, { PGPASSWORD: SECRET });
    works(url.replace("@", `:${encodeURIComponent(SECRET)}@`), { PGPASSWORD: "wrong" });
    works("postgres://", { PGHOST: "127.0.0.1", PGPORT: port, PGUSER: "bombay", PGDATABASE: "postgres", PGPASSWORD: SECRET });
    works(`host = 127.0.0.1 port=${port} user=bombay dbname='postgres' password='${SECRET}' keepalives_count=3 gssencmode=disable client_encoding=UTF8`);
    works(`postgres:///postgres?host=${sockets}&port=${port}&user=bombay&sslmode=require`, { PGPASSWORD: SECRET });
    const line = `127.0.0.1:1:*:*:wrong\n127.0.0.1:${port}:postgres:bombay:${SECRET}\n`;
    works(`${url}?passfile=${file(line)}`);
    works(url, { HOME: path.dirname(file(line, path.join(folder(), ".pgpass"))) });
    refused(url, /password missing; give it in the URL, in PGPASSWORD/);
    refused(url, /password authentication failed/, { PGPASSWORD: "hush" });
  });

  test("what_is_not_supported_is_named_with_its_cure_and_no_password_shows", async () => {
    const url = postgres.replace("@", ":hush@");
    refused(`${url}?service=office`, /`service` is not supported.*write the service's parameters in the URL/);
    refused(`${url}?sslpassword=hush`, /`sslpassword` is not supported.*openssl pkey/);
    refused(`${url}?gssencmode=require`, /`gssencmode` is not supported.*sslmode=verify-full/);
    refused(`${url}?sslmode=hush`, /`sslmode` must be one of disable, allow, prefer, require, verify-ca, verify-full/);
    refused(`${url}?connect_timeout=hush`, /invalid value for option `connect_timeout`/);
    refused(`${url}?pgbouncer=true`, /`pgbouncer` is not a parameter/);
    refused(`${postgres}?password=a&hush=b`, /unknown parameter/);
    refused("host=127.0.0.1 password=a hush=b", /unknown parameter/);
    refused("host=127.0.0.1 password=a hush", /`key=value` pairs/);
    refused(`${url.replace("postgres:", "postgresql+psycopg:")}?a=b`, /must start with `postgres:\/\/`/);
    refused("postgres://127.0.0.1:hush/postgres", /a port must be a number/);
  });
});

describe("endpoints", () => {
  test("a_bad_endpoint_is_refused_under_the_name_of_its_flag", () => {
    const boot = (...flags) => fines(["serve", "--listen", "127.0.0.1:0", ...database(), ...flags]).stderr;
    assert.match(boot("--cluster-listen", "tcp/127.0.0.1:0", "--cluster-connect", "127.0.0.1:1"), /`--cluster-connect`: `127.0.0.1:1` is not an endpoint/);
    assert.match(boot("--cluster-listen", "tls/127.0.0.1:0"), /`--cluster-listen`: .* give `--tls-authority`/);
    assert.match(boot("--integration-connect", "udp/127.0.0.1:1"), /`--integration-connect`: /);
  });

  test("a_metric_has_the_expiry_of_the_certificate_that_the_listener_shows", async (t) => {
    const authority = certificate("office");
    const [own, renewed] = [2, 20].map((days) => certificate("node", { issuer: authority, names: "IP:127.0.0.1", days }));
    const expires = Date.parse(new X509Certificate(readFileSync(own.file)).validTo) / 1000;
    const [store, endpoint] = [database(), `tls/127.0.0.1:${await freePort()}`];
    fines(["migrate", ...store]);
    const service = await serve(t, [...store, "--cluster-listen", endpoint, "--tls-authority", authority.file, "--tls-certificate", own.file, "--tls-key", own.key]);
    copyFileSync(renewed.file, own.file);
    copyFileSync(renewed.key, own.key);
    assert.equal(await service.metric(`bombay_certificate_expiry_timestamp_seconds{endpoint="${endpoint}"}`), expires);
  });
});
