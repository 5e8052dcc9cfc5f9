import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHmac } from "node:crypto";
import { readFileSync } from "node:fs";
import { describe, test } from "node:test";
import { buildClientSchema, buildSchema, getIntrospectionQuery, lexicographicSortSchema, parse, validate, validateSchema } from "graphql";
import { fines, serve, token } from "./rig.mjs";

const head = (headers) =>
  `POST /graphql HTTP/1.1\r\nhost: localhost\r\n${Object.entries(headers).map((header) => `${header.join(": ")}\r\n`).join("")}\r\n`;
const json = (service) => ({ "content-type": "application/json", authorization: `Bearer ${service.clerk}` });
const PAY = 'mutation($id: ID!) { pay(id: $id, input: { on: "2007-04-01", amount: 1 }) { version } }';

describe("POST /graphql", { concurrency: true }, () => {
  test("s05_a_mutation_is_stored_and_a_query_reads_that_write", async (t) => {
    const service = await serve(t);
    await service.issue("A1");
    const { version, position } = await service.pay("A1", 500);
    const query = "query($at: Long) { statements(atLeast: $at) { key row { charged paid owed } } years(atLeast: $at) { key row { paidCents } } }";
    assert.equal(version, 2);
    assert.deepEqual((await service.ask(query, { at: position })).data, {
      statements: [{ key: "A1", row: { charged: 3500, paid: 500, owed: 3000 } }],
      years: [{ key: "2007", row: { paidCents: 500 } }],
    });
    assert.equal(await service.code(query, { at: 999 }), "BAD_INPUT");
  });

  test("the_schema_is_valid_and_holds_only_what_was_named", async (t) => {
    const service = await serve(t);
    const introspected = buildClientSchema((await service.ask(getIntrospectionQuery())).data);
    const sdl = await (await service.get("/sdl")).text();
    assert.equal(sdl, fines(["schema"], { FINES_SECRET: "" }).stdout);
    for (const schema of [introspected, buildSchema(sdl)].map(lexicographicSortSchema)) {
      assert.deepEqual(validateSchema(schema), []);
      assert.deepEqual(Object.keys(schema.getMutationType().getFields()), ["appeal", "collect", "issue", "notify", "pay", "post"]);
      assert.deepEqual(Object.keys(schema.getQueryType().getFields()), ["me", "statements", "years"]);
    }
  });

  test("the_books_graphql_fits_the_schema_and_its_javascript_parses", () => {
    const book = ["service/graphql", "service/live", "fines"].map((page) => readFileSync(`../../../../book/src/${page}.md`, "utf8")).join("");
    const found = (pattern) => [...book.matchAll(pattern)].map((match) => match[1]);
    const [schema, queries] = [buildSchema(fines(["schema"]).stdout), [/```graphql\n(.*?)```/gs, /query(?: =|":) "(.*?)"/g].flatMap(found)];
    assert.deepEqual(queries.map((query) => validate(schema, parse(query))), [[], [], [], [], [], []]);
    execFileSync(process.execPath, ["--check", "--input-type=module"], { input: found(/```js\n(.*?)```/gs)[0] });
  });

  test("s09_an_idempotency_key_travels_with_a_mutation", async (t) => {
    const service = await serve(t);
    await service.issue("A1");
    const [first, again] = [await service.pay("A1", 100, "bank-7"), await service.pay("A1", 100, "bank-7")];
    assert.deepEqual(again, { ...first, repeat: true });
    const other = 'mutation { pay(id: "A1", input: { on: "2007-04-01", amount: 2 }, idempotencyKey: "bank-7") { version } }';
    assert.equal(await service.code(other), "IDEMPOTENCY_KEY_REUSED");
    assert.equal((await service.pay("A1")).version, 3);
  });

  test("s08_a_refusal_has_a_stable_code_and_bad_input_is_named", async (t) => {
    const service = await serve(t);
    await service.issue("A1");
    const { data, errors } = await service.ask('mutation { pay(id: "A1", input: { on: "2001-01-01", amount: 1 }) { version } }');
    assert.deepEqual(data, { pay: null });
    assert.deepEqual(errors, [
      {
        message: "it is dated before the fine was issued, on 2007-03-16",
        locations: [{ line: 1, column: 12 }],
        path: ["pay"],
        extensions: { code: "BEFORE_ISSUE", refused: true, fields: "2007-03-16" },
      },
    ]);
    assert.equal(await service.code(PAY, { id: "B2" }), "NOT_FOUND");
    const issue = "mutation($id: ID!, $on: String!, $amount: Long!) { issue(id: $id, input: { on: $on, amount: $amount }) { version } }";
    const valid = { id: "A1", on: "2007-03-16", amount: 1 };
    assert.equal(await service.code(issue, valid), "KEY_REUSED");
    for (const wrong of [{ id: "" }, { id: "x".repeat(513) }, { on: "soon" }, { amount: -1 }, { amount: 1.5 }, { amount: "many" }]) {
      assert.equal(await service.code(issue, { ...valid, id: "C3", ...wrong }), "BAD_INPUT", JSON.stringify(wrong));
    }
    for (const query of ["", "{", "{ nothing }", issue, "query($a: Unknown = 1) { me { id } }", "subscription { years { kind } }"]) {
      assert.equal(await service.code(query), "BAD_QUERY", query);
    }
    for (const body of ["", "[{}]", '{"query": 1}', `{"variables": ${"[".repeat(100_000)}`]) {
      assert.equal((await service.post(body)).status, 400);
    }
    assert.deepEqual(service.log.items.filter((line) => line.level !== "INFO"), []);
  });

  test("any_text_is_an_id_and_a_large_number_keeps_its_digits", async (t) => {
    const service = await serve(t);
    const id = '*/"<b>\u0000é\n😀';
    const { position } = await service.issue(id, "9007199254740993");
    const rows = await service.value("query($at: Long, $id: ID!) { statements(atLeast: $at, keys: [$id]) { key row { owed } } }", { at: position, id });
    assert.deepEqual(rows, [{ key: id, row: { owed: "9007199254740993" } }]);
  });

  test("s06_authentication_comes_before_any_byte_of_the_body", async (t) => {
    const service = await serve(t);
    const part = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");
    const claims = part({ sub: "clerk", scope: "clerk", exp: 2 ** 32 });
    const forged = `${part({ alg: "HS256" })}.${claims}`;
    const wrong = [
      "nonsense",
      `${part({ alg: "none" })}.${claims}.`,
      `${forged}.${createHmac("sha256", "another secret").update(forged).digest("base64url")}`,
      token("clerk", "--valid-for", "0"),
    ];
    for (const authorization of [{}, ...wrong.map((wrong) => ({ authorization: `Bearer ${wrong}` }))]) {
      // The body never comes, and would be too large and of the wrong type.
      const client = service.raw(head({ ...authorization, "content-length": 1 << 30, expect: "100-continue" }));
      await client.hears(/^HTTP\/1.1 401 .*www-authenticate: Bearer.*UNAUTHENTICATED/s);
    }
  });

  test("s06_scopes_are_checked_for_each_command_and_view", async (t) => {
    const service = await serve(t);
    await Promise.all(["A1", "B2"].map((id) => service.issue(id)));
    const [offender, operator] = [token("offender:A1"), token("operator")];
    const appeal = 'mutation($id: ID!) { appeal(id: $id, input: { on: "2007-04-01", stage: LODGED }) { version } }';
    assert.deepEqual(await service.value("{ me { id scopes } }", {}, offender), { id: "offender:A1", scopes: ["party"] });
    assert.equal(await service.code(PAY, { id: "A1" }, offender), "FORBIDDEN");
    assert.equal(await service.code("{ years { key } }", {}, offender), "FORBIDDEN");
    assert.equal(await service.code("{ statements { key } }", {}, operator), "FORBIDDEN");
    assert.equal(await service.code(appeal, { id: "B2" }, offender), "FORBIDDEN");
    assert.deepEqual(await service.value(appeal, { id: "A1" }, offender), { version: 2 });
    assert.equal((await service.pay("B2")).version, 2);
    assert.deepEqual(await Promise.all([undefined, offender, operator].map(async (as) => (await service.get("/console", as)).status)), [401, 403, 200]);
  });

  test("a_page_on_another_site_cannot_use_the_console", async (t) => {
    const service = await serve(t);
    const from = (origin) => fetch(`${service.url}/console/api/progress`, { headers: { origin, authorization: `Bearer ${token("operator")}` } });
    assert.deepEqual([(await from("https://other.invalid")).status, (await from(service.url)).status], [403, 200]);
  });

  test("s07_a_body_over_16_mib_is_413_whether_or_not_it_says_so", async (t) => {
    const service = await serve(t);
    const query = '{"query": "{ me { id } }"}';
    assert.equal((await service.post(query.padEnd(16 << 20))).status, 200);
    await service.raw(head({ ...json(service), "content-length": (16 << 20) + 1 })).hears(/^HTTP\/1.1 413 .*BODY_TOO_LARGE/s);
    assert.equal((await service.post(`{"variables": {"a": [${"0,".repeat(1_000_000)}0]}}`)).status, 413);
    const chunked = head({ ...json(service), "transfer-encoding": "chunked" });
    await service.raw(`${chunked}1000001\r\n${query.padEnd((16 << 20) + 1)}`).hears(/^HTTP\/1.1 413 .*BODY_TOO_LARGE/s);
  });

  test("s07_a_body_slower_than_30_s_is_408", async (t) => {
    const service = await serve(t);
    const [start, client] = [performance.now(), service.raw(`${head({ ...json(service), "content-length": 100 })}{`)];
    await client.hears(/^HTTP\/1.1 408 .*BODY_READ_TIMEOUT/s);
    assert(performance.now() - start > 29_900);
  });

  test("s07_a_multipart_request_is_refused_unread", async (t) => {
    const service = await serve(t);
    const headers = { ...json(service), "content-type": "multipart/form-data; boundary=x", "content-length": 1000, expect: "100-continue" };
    await service.raw(head(headers)).hears(/^HTTP\/1.1 415 .*UNSUPPORTED_MEDIA_TYPE/s);
  });

  test("a_query_has_a_bound_on_its_depth_and_its_complexity", async (t) => {
    const service = await serve(t);
    const times = (count, make) => Array.from({ length: count }, (_, index) => make(index)).join(" ");
    const nested = (depth) => `{ __schema { queryType { ${"ofType { ".repeat(depth - 3)} name ${"}".repeat(depth)}`;
    const wide = (count) => `{ me { ${times(count - 1, (n) => `a${n}: id`)} } }`;
    const cases = {
      undefined: [nested(20), wide(1000), `{ statements(from: "${"[".repeat(99)}") { key } } # ${"{".repeat(99)}`],
      QUERY_TOO_DEEP: [
        nested(21),
        `{ statements(keys: ${"[".repeat(30_000)}) { key } }`,
        `{ statements(keys: ${'["]" """]\\"""""" '.repeat(3_000)}) { key } }`,
        "{ ...a } fragment a on Query { ...a }",
        "{ __schema { types { fields { type { fields { type { fields { name } } } } } } } }",
      ],
      QUERY_TOO_COMPLEX: [
        wide(1001),
        `{ me { ${"a".repeat(65)}: id } }`,
        "{ __schema { a: types { name } } }",
        `{ ${times(17, (n) => `a${n}: me { id }`)} }`,
        `{ me { ...f0 } } ${times(40, (n) => `fragment f${n} on Me { ...f${n + 1} ...f${n + 1} }`)} fragment f40 on Me { id }`,
        "{ me { id } }".padEnd(65_537),
      ],
    };
    for (const [code, queries] of Object.entries(cases)) {
      for (const query of queries) assert.equal(String(await service.code(query)), code, query.slice(0, 80));
    }
    const copied = `query($a: ID!) { statements(keys: [${times(100, () => "$a")}]) { key } }`;
    assert.equal(await service.code(copied, { a: "x".repeat(1 << 20) }), "QUERY_TOO_COMPLEX");
  });
});
