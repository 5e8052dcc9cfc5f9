// A URL that psql takes works, or the message says what to do. psql itself vouches for each URL that should work.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { chmodSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import path from "node:path";
import { describe, test } from "node:test";
import { certificate, renew, revocations } from "./certificates.mjs";
import { eventually, fines, folder, postgres, released, serve, sql } from "./rig.mjs";
import { server as startServer } from "./servers.mjs";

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

/** A server that shows the certificate `shown`, and takes only TLS. With `clients`, it wants a certificate from that authority. */
function secured(t, shown, clients = undefined) {
  const server = startServer(t);
  server.configure(clients ? ["ssl_ca_file = 'clients.crt'"] : [], {
    "server.crt": readFileSync(shown.file),
    "server.key": readFileSync(shown.key),
    "clients.crt": clients ? readFileSync(clients.file) : "",
    "pg_hba.conf": `hostssl all all 127.0.0.1/32 ${clients ? "cert" : "trust"}\n`,
  });
  return server;
}

describe("URLs", () => {
  const [authority, stranger] = [certificate("provider"), certificate("stranger")];
  const issued = certificate("db", { issuer: authority, names: "DNS:localhost" });

  test("a_private_authority_is_trusted_as_far_as_sslmode_says", (t) => {
    const server = secured(t, issued);
    const [named, unnamed] = [server.url.replace("127.0.0.1", "localhost"), server.url];
    works(`${named}?sslmode=verify-full&sslrootcert=${authority.file}`);
    works(`${unnamed}?sslmode=verify-ca&sslrootcert=${authority.file}`);
    works(`${named}?sslmode=allow&sslrootcert=${authority.file}`);
    works(`${named}?sslmode=verify-full&hostaddr=127.0.0.1&sslrootcert=${file(`\ufeff${readFileSync(authority.file)}`)}`);
    works("user=bombay dbname=postgres", { PGHOST: "localhost", PGPORT: server.port, PGSSLMODE: "verify-full", PGSSLROOTCERT: authority.file });
    // psql knows `system` from version 16.
    works(`${named}?sslrootcert=system`, { SSL_CERT_FILE: authority.file }, { psqlToo: false });

    refused(named, /no encryption; if the server demands TLS, write `sslmode=require`/);
    refused(`${unnamed}?sslmode=verify-full&sslrootcert=${authority.file}`, /not valid for name.*sslmode=verify-ca/);
    refused(`${unnamed}?sslmode=verify-ca&sslrootcert=system`, /not valid for name/, { SSL_CERT_FILE: authority.file });
    refused(`${unnamed}?sslmode=verify-ca&sslrootcert=${stranger.file}`, /UnknownIssuer/);
    refused(`${named}?sslmode=require`, /UnknownIssuer; name the server's authority in `sslrootcert`/, { SSL_CERT_FILE: stranger.file });
    refused(`${named}?sslmode=require&sslrootcert=${HOME}/absent.pem`, /absent.pem: No such file/);
    refused(`${named}?sslmode=require&sslrootcert=${authority.key}`, /holds no PEM certificate/);

    const list = (...revoked) => `${named}?sslmode=verify-full&sslrootcert=${authority.file}&sslcrl=${revocations(authority, ...revoked)}`;
    works(list());
    refused(list(issued), /Revoked/);
  });

  test("a_self_signed_certificate_is_trusted_only_if_it_is_the_one_named", (t) => {
    const own = certificate("localhost");
    const server = secured(t, own);
    works(`${server.url}?sslmode=verify-ca&sslrootcert=${own.file}`);
    refused(`${server.url}?sslmode=verify-full&sslrootcert=${own.file}`, /not valid for name/);
    refused(`${server.url}?sslmode=verify-ca&sslrootcert=${certificate("localhost").file}`, /own certificate in `sslrootcert`/);
  });

  test("a_client_certificate_is_shown_and_a_renewed_one_is_picked_up", async (t) => {
    const server = secured(t, issued, authority);
    const [client, renewed] = [1, 2].map(() => certificate("bombay", { issuer: authority }));
    const anonymous = `${server.url}?sslmode=verify-ca&sslrootcert=${authority.file}`;
    const url = `${anonymous}&sslcert=${client.file}&sslkey=${client.key}`;
    works(url);
    refused(anonymous, /requires a valid client certificate/);
    refused(`${anonymous}&sslcert=${client.file}&sslkey=${renewed.key}`, /not the key of `sslcert`/);

    const service = await serve(t, ["--postgres", url]);
    await service.issue("A1");
    const own = certificate("bombay", { issuer: authority });
    const serials = "SELECT DISTINCT client_serial FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'bombay'";
    for (const change of [() => renew(client, renewed), () => rmSync(client.key)]) {
      change();
      server.control("restart");
      await eventually(() => service.pay("A1", 100).catch(() => false));
      assert.equal(sql(serials, `${anonymous}&sslcert=${own.file}&sslkey=${own.key}`), `${renewed.serial}`);
    }
  });

  test("a_password_and_the_rest_come_from_the_url_the_environment_or_a_file", (t) => {
    const [server, sockets] = [startServer(t), folder()];
    chmodSync(sockets, 0o777);
    server.sql(`ALTER ROLE bombay PASSWORD '${SECRET}'`);
    server.configure([`unix_socket_directories = '${sockets}'`], { "pg_hba.conf": "host all all 127.0.0.1/32 scram-sha-256\nlocal all all scram-sha-256\n" });
    const { url, port } = server;
    works(url, { PGPASSWORD: SECRET });
    works(url.replace("@", `:${encodeURIComponent(SECRET)}@`), { PGPASSWORD: "wrong" });
    works("postgres://", { PGHOST: "127.0.0.1", PGPORT: port, PGUSER: "bombay", PGDATABASE: "postgres", PGPASSWORD: SECRET });
    works(`host = 127.0.0.1 port=${port} user=bombay dbname='postgres' password='${SECRET}' keepalives_count=3 gssencmode=disable client_encoding=UTF8`);
    works(`postgres:///postgres?host=${sockets}&port=${port}&user=bombay&sslmode=require`, { PGPASSWORD: SECRET });
    const line = `127.0.0.1:1:*:*:wrong\n127.0.0.1:${port}:postgres:bombay:${SECRET}\n`;
    works(`${url}?passfile=${file(line)}`);
    works(url, { HOME: path.dirname(file(line, path.join(folder(), ".pgpass"))) });
    refused(`${url}?passfile=${file(`*:*:*:*:${SECRET} \n`)}`, /password is from .*file, where a space at the end of a line counts/);
    refused(url, /password missing; give it in the URL, in PGPASSWORD/);
    refused(url, /password authentication failed/, { PGPASSWORD: "hush" });
    refused(url.replace("bombay@", ""), /PGUSER is ignored, since the URL names a host; write `user` in it/, { PGUSER: "bombay", PGPASSWORD: SECRET });
  });

  test("variables_for_other_programs_leave_a_url_meaning_what_it_meant_to_the_first_release", async (t) => {
    const { url, port } = startServer(t);
    sql("CREATE DATABASE bombay", url);
    const env = { PGDATABASE: "postgres", PGSSLMODE: "verify-full", PGOPTIONS: "-c default_transaction_read_only=on", PGSERVICE: "other" };
    const store = ["--postgres", `postgres://bombay@127.0.0.1:${port}?options=-c%20default_transaction_isolation%3Dserializable`];
    assert.equal(fines(["migrate", ...store], env, released).status, 0);
    assert.equal(fines(["migrate", ...store], env).status, 0);
    await (await serve(t, store, env)).issue("A1");
    assert.equal(sql("SELECT count(*) FROM bombay.events", url.replace(/postgres$/, "bombay")), "1");
  });

  test("what_is_not_supported_is_named_with_its_cure_and_no_password_shows", () => {
    const url = postgres.replace("@", ":hush@");
    refused(`${url}?service=office`, /`service` is not supported.*write the service's parameters in the URL/);
    refused(`${url}?sslpassword=hush`, /`sslpassword` is not supported.*openssl pkey/);
    refused(`${url}?gssencmode=require`, /`gssencmode` is not supported.*sslmode=verify-full/);
    refused(`${url}?sslmode=hush`, /`sslmode` must be one of prefer, disable, allow, require, verify-ca, verify-full/);
    refused(`${url}?connect_timeout=hush`, /invalid value for option `connect_timeout`/);
    refused(`${url}?pgbouncer=true`, /`pgbouncer` is not supported; correct it, or leave it out/);
    refused(`${postgres}?password=a&hush=b`, /unknown parameter/);
    refused("host=127.0.0.1 password=a hush=b", /unknown parameter/);
    refused("host=127.0.0.1 password=a hush", /`key=value` pairs/);
    refused(`${url.replace("postgres:", "postgresql+psycopg:")}?a=b`, /must start with `postgres:\/\/`/);
    refused("postgres://127.0.0.1:hush/postgres", /invalid value for option `port`/);
    refused(url.replace("hush", "a@hush"), /write it as `%40`/);
  });
});
