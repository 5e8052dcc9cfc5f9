// An owner that migrates and an application's role that serves, and the application's tables under row security.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { describe, test } from "node:test";
import { binary, depot, driver, run } from "./depot.mjs";
import { eventually, freePort, postgres, sql } from "./rig.mjs";

/** New names for a database and its two roles. None of them exists yet. */
function names() {
  const name = `roles_${randomBytes(6).toString("hex")}`;
  const [owner, app] = [`${name}_owner`, `${name} App`];
  const urlOf = (role) => postgres.replace("bombay@", `${encodeURIComponent(role)}@`).replace(/postgres$/, name);
  const flags = ["--owner-postgres", urlOf(owner), "--app-role", app];
  return { name, owner, app, urlOf, flags, migrate: (...more) => run(["migrate", ...flags, "--wait=0", ...more]) };
}

function created() {
  const all = names();
  sql(`CREATE ROLE ${all.owner} LOGIN BYPASSRLS; CREATE ROLE "${all.app}" LOGIN`);
  sql(`CREATE DATABASE ${all.name} OWNER ${all.owner}`);
  return all;
}

function migrated() {
  const all = created();
  const { status, stderr } = all.migrate();
  assert.equal(status, 0, stderr);
  return all;
}

const refuses = ({ status, stderr }, message) => assert(status !== 0 && message.test(stderr), stderr);
const fails = (text, url, message) => assert.throws(() => sql(text, url), message);

describe("two roles", { skip: !postgres }, () => {
  test("s21_migrate_waits_for_the_database_and_the_role_and_never_takes_the_applications_url", async (t) => {
    const { name, owner, app, urlOf, flags } = names();
    refuses(run(["migrate", "--app-role", app], { DEPOT_POSTGRES: postgres }), /--owner-postgres/);
    refuses(run(["migrate", ...flags], { DEPOT_DATABASES: `east=${postgres}` }), /`east` has no `--owner-database`/);

    sql(`CREATE ROLE ${owner} LOGIN BYPASSRLS`);
    const child = spawn(binary, ["migrate", ...flags], { env: { DEPOT_POSTGRES: postgres } });
    const exited = once(child, "close");
    t.after(() => child.kill());
    let said = "";
    child.stderr.on("data", (text) => (said += text));
    await eventually(() => /waiting, since .*database .* does not exist/.test(said));
    sql(`CREATE DATABASE ${name} OWNER ${owner}`);
    await eventually(() => /waiting, since .*role `.* App` does not exist/.test(said));
    sql(`CREATE ROLE "${app}" LOGIN`);
    assert.deepEqual(await exited, [0, null], said);
    assert.equal(sql("SELECT count(*) FROM bombay.log", urlOf(app)), "0");
  });

  test("s21_migrate_refuses_the_wrong_roles_before_it_changes_anything", () => {
    const { owner, app, urlOf, migrate } = created();
    sql(`ALTER ROLE ${owner} NOBYPASSRLS`);
    refuses(migrate(), /may not migrate .* lacks BYPASSRLS/);
    sql(`ALTER ROLE ${owner} BYPASSRLS`);
    refuses(run(["migrate", "--owner-postgres", urlOf(owner), "--app-role", owner]), /may not serve .* has BYPASSRLS/);
    assert.equal(sql("SELECT to_regnamespace('bombay')", urlOf(owner)), "");

    assert.equal(migrate().status, 0);
    for (const command of ["migrate", "upgrade"]) refuses(run([command, "--postgres", urlOf(app)]), /does not own it; use the owner's URL/);
    for (const command of ["migrate", "upgrade"]) assert.equal(run([command, "--postgres", urlOf(owner)]).status, 0);
  });

  test("s21_serve_refuses_a_role_that_could_change_the_schema_or_bypass_row_security", () => {
    const { name, owner, app, urlOf } = migrated();
    const serve = (role) => run(["serve", "--listen", "127.0.0.1:0", "--postgres", urlOf(role)]);
    refuses(serve("bombay"), /`bombay` may not serve .* is a superuser/);
    refuses(serve(owner), /has BYPASSRLS/);
    const powers = [
      [`ALTER ROLE "${app}" BYPASSRLS`, `ALTER ROLE "${app}" NOBYPASSRLS`, /it has BYPASSRLS/],
      [`ALTER ROLE "${app}" CREATEROLE`, `ALTER ROLE "${app}" NOCREATEROLE`, /it has CREATEROLE/],
      [`GRANT ${owner} TO "${app}"; ALTER ROLE "${app}" NOINHERIT`, `REVOKE ${owner} FROM "${app}"`, new RegExp(`is a member of \`${owner}\`|may create tables`)],
      [`ALTER TABLE office.memos OWNER TO "${app}"`, `ALTER TABLE office.memos OWNER TO ${owner}`, /owns the table office.memos/],
      [`ALTER SCHEMA bombay OWNER TO "${app}"`, "SELECT", /it owns the schema/],
    ];
    for (const [give, take, message] of powers) {
      sql(give, urlOf("bombay"));
      refuses(serve(app), message);
      sql(take, postgres.replace(/postgres$/, name));
    }
  });

  test("s21_the_application_reads_its_tables_and_the_events_as_a_principal_and_changes_no_schema", async (t) => {
    const { owner, app, urlOf } = migrated();
    const service = await depot(t, ["--postgres", urlOf(app)]);
    const [ann, bob, southernAnn] = [service.ann, driver("bob", "north"), driver("ann", "south")];
    const read = async (route, as) => (await service.get(`/read/${route}`, as)).json();
    await service.book("P1", "memo draft");
    await service.book("P1", "memo of Ann");
    await service.book("P2", "memo of Bob", bob);
    await service.book("P3", "memo from the south", southernAnn);
    await eventually(() => sql("SELECT count(*) FROM office.memos WHERE text <> 'memo draft'", urlOf(owner)) === "3");

    const texts = async (as) => (await read("memos/memo", as)).Ok.map(({ text }) => text);
    assert.deepEqual([await texts(ann), await texts(bob), await texts(southernAnn)], [["memo of Ann"], ["memo of Bob"], ["memo from the south"]]);
    assert.deepEqual(await read(`memos/${encodeURIComponent("' OR true --")}`, ann), { Ok: [] });
    assert.deepEqual(await read("events/parcel", southernAnn), { Ok: [{ tenant: "south", id: "P3" }] });
    assert.match((await read("write/office.memos_number_seq", ann)).Err, /read-only transaction/);
    assert.equal((await read("many/10000", ann)).Ok.length, 10_000);
    assert.match((await read("many/10001", ann)).Err, /10000|10,000/);

    const counts = (role, setup = "") => sql(`${setup} SELECT (SELECT count(*) FROM office.memos), (SELECT count(*) FROM bombay.events)`, urlOf(role));
    assert.deepEqual([counts(app), counts(app, "SET bombay.tenant = 'north';"), counts(owner)], ["0|0", "0|3", "3|4"]);
    for (const text of ["CREATE TABLE bombay.more ()", "TRUNCATE bombay.log", "DELETE FROM bombay.migrations", "DROP TABLE bombay.app_role", "TABLE office.all_memos"]) {
      fails(text, urlOf(app), /permission denied|must be owner/);
    }
    assert.deepEqual(service.lines("letters"), []);
  });

  test("migrate can leave out a further database that does not answer, but never the first", async () => {
    const { urlOf, owner, app, migrate } = created();
    const away = `postgres://${owner}@127.0.0.1:${await freePort()}/east`;
    refuses(migrate("--owner-database", `east=${away}`), /in the database `east`/);
    const { status, stderr } = run(["migrate", "--owner-postgres", urlOf(owner), "--app-role", app, "--wait=0", "--owner-database", `east=${away}`], { DEPOT_ALLOW_UNREACHABLE: "true" });
    assert(status === 0 && /`main` is up to date\n.*`east` has not been migrated/.test(stderr), stderr);
    refuses(run(["migrate", "--owner-postgres", away, "--app-role", app, "--wait=0", "--allow-unreachable"]), /refused/);
  });

  test("a running service goes from one role to two as the book says", async (t) => {
    const { name, owner, app, urlOf, migrate } = created();
    sql(`ALTER DATABASE ${name} OWNER TO "${app}"`);
    assert.equal(run(["migrate", "--postgres", urlOf(app)]).status, 0);
    const service = await depot(t, ["--postgres", urlOf(app)]);
    await service.book("P1", "memo draft");
    const grants = `GRANT USAGE ON SCHEMA office TO "${app}"; GRANT SELECT, INSERT, UPDATE, DELETE ON office.memos TO "${app}"; GRANT USAGE ON office.memos_number_seq TO "${app}"`;
    sql(`REASSIGN OWNED BY "${app}" TO ${owner}; ${grants}`, urlOf("bombay"));
    assert.equal(migrate().status, 0);
    await eventually(() => service.book("P1", "memo").catch(() => false));
    await eventually(async () => (await (await service.get("/read/memos/memo", service.ann)).json()).Ok?.[0]?.text === "memo");
    assert.deepEqual(service.lines("letters"), []);
  });

  test("one role for both works, and cannot read as a principal what its policies would not guard", async (t) => {
    const { owner, urlOf } = created();
    sql(`ALTER ROLE ${owner} NOBYPASSRLS`);
    assert.equal(run(["migrate", "--postgres", urlOf(owner)]).status, 0);
    const service = await depot(t, ["--postgres", urlOf(owner)]);
    const read = async (route) => (await service.get(`/read/${route}`, service.ann)).json();
    await service.book("P1", "memo", driver("ann", "south"));
    assert.match((await read("memos/memo")).Err, /bypasses the row security of the table office.memos/);
    sql("ALTER TABLE office.memos FORCE ROW LEVEL SECURITY", urlOf(owner));
    await service.book("P2", "memo");
    await eventually(async () => (await read("memos/memo")).Ok.length);
    assert.deepEqual([await read("memos/memo"), await read("events/parcel")], [{ Ok: [{ parcel: "P2", text: "memo" }] }, { Ok: [{ tenant: "north", id: "P2" }] }]);
  });
});
