// The GraphQL clients that people use, as they come, and graphql-http's audit of the protocol.
import assert from "node:assert/strict";
import { on, EventEmitter } from "node:events";
import { readFileSync } from "node:fs";
import { describe, test } from "node:test";
import { ApolloClient, ApolloLink, CombinedGraphQLErrors, HttpLink, InMemoryCache, gql } from "@apollo/client";
import { GraphQLWsLink } from "@apollo/client/link/subscriptions";
import { Client, cacheExchange, fetchExchange } from "@urql/core";
import { buildSchema, parse, validate } from "graphql";
import { auditServer } from "graphql-http";
import { desk, loans, officer } from "./desk.mjs";

const ann = officer("ann");
const headers = { authorization: `Bearer ${ann}` };
const SUBMIT = gql`
  mutation Submit($id: ID!, $input: SubmitInput!) { submit(id: $id, input: $input) { receipt { position } refusal { code } } }
`;
const LARGEST = gql`
  query Largest($at: Long, $where: ApplicationsFilter) {
    applications(where: $where, orderBy: EUROS_DESC, first: 1, atLeast: $at) { entries { key row { euros } } total { count } }
  }
`;
const LIVE = gql`
  subscription { applications(orderBy: EUROS_DESC, first: 1) { kind entries { key } } }
`;
const submission = (id, euros) => ({ id, input: { euros, applicant: { name: "Ada", email: `${id}@example.org` } } });
const large = { status: { in: ["OPEN"] }, euros: { gte: 500 } };

/** Gives a function that waits for each value that `subscribe` passes to its callback. */
function inTurn(subscribe) {
  const emitter = new EventEmitter();
  const values = on(emitter, "value");
  subscribe((value) => emitter.emit("value", value));
  return async () => (await values.next()).value[0];
}

describe("clients", { concurrency: true }, () => {
  test("graphql_https_audit_passes_whole", async (t) => {
    const { url } = await desk(t);
    const fetchFn = (to, init = {}) => fetch(to, { ...init, headers: { ...init.headers, ...headers } });
    const results = await auditServer({ url: `${url}/graphql`, fetchFn });
    assert.deepEqual(results.filter(({ status }) => status !== "ok").map(({ name, reason }) => `${name}: ${reason}`), []);
    assert(results.length >= 60);
    t.diagnostic(`${results.length} audits`);
  });

  for (const preferGetMethod of [undefined, false]) {
    test(`urql_queries_mutates_and_subscribes_${preferGetMethod === false ? "by_post" : "as_it_comes"}`, async (t) => {
      const service = await desk(t);
      const methods = [];
      const counted = (to, init) => (methods.push(init.method), fetch(to, init));
      const options = { exchanges: [cacheExchange, fetchExchange], fetchOptions: { headers }, fetchSubscriptions: true, fetch: counted };
      const client = new Client({ url: `${service.url}/graphql`, ...options, ...(preferGetMethod === false && { preferGetMethod }) });
      await client.mutation(SUBMIT, submission("L1", 100));
      const { data: { submit } } = await client.mutation(SUBMIT, submission("L2", 900));
      const { data, error } = await client.query(LARGEST, { at: submit.receipt.position, where: large });
      assert.deepEqual([error, data.applications.entries[0].key, data.applications.total.count], [undefined, "L2", 1]);
      assert.equal(methods.at(-1), preferGetMethod === false ? "POST" : "GET");
      assert.equal((await client.query("{ nothing }", {})).error.graphQLErrors[0].extensions.code, "BAD_QUERY");

      const next = inTurn((take) => client.subscription(LIVE, {}).subscribe(take));
      assert.equal((await next()).data.applications.kind, "RESET");
      await service.submit("L3", 2000, ann);
      assert.equal((await next()).data.applications.kind, "REMOVE");
      assert.equal((await next()).data.applications.entries[0].key, "L3");
      service.child.kill("SIGTERM");
      const last = await next();
      assert.deepEqual([last.error, last.hasNext], [undefined, false], "a stream that completes is no error");
    });
  }

  for (const useGETForQueries of [false, true]) {
    test(`apollo_queries_mutates_and_subscribes_by_${useGETForQueries ? "get" : "post"}`, async (t) => {
      const service = await desk(t);
      const http = (headers) => new HttpLink({ uri: `${service.url}/graphql`, headers, useGETForQueries });
      const isLive = ({ operationType }) => operationType === "subscription";
      const link = ApolloLink.split(isLive, new GraphQLWsLink(service.client("ws", ann)), http(headers));
      const client = new ApolloClient({ link, cache: new InMemoryCache() });
      const { data: { submit } } = await client.mutate({ mutation: SUBMIT, variables: submission("L1", 900) });
      const { data } = await client.query({ query: LARGEST, variables: { at: submit.receipt.position, where: large } });
      assert.equal(data.applications.entries[0].row.euros, 900);

      const next = inTurn((take) => client.subscribe({ query: LIVE }).subscribe(take));
      assert.equal((await next()).data.applications.entries[0].key, "L1");
      await service.submit("L2", 2000, ann);
      await next();
      assert.equal((await next()).data.applications.entries[0].key, "L2");

      const hasCode = (code) => (error) => CombinedGraphQLErrors.is(error) && error.errors[0].extensions.code === code;
      await assert.rejects(client.query({ query: gql`{ nothing }` }), hasCode("BAD_QUERY"));
      const stranger = new ApolloClient({ link: http({}), cache: new InMemoryCache() });
      await assert.rejects(stranger.query({ query: LARGEST }), hasCode("UNAUTHENTICATED"));
    });
  }

  test("a_get_needs_a_token_is_never_cached_and_changes_nothing", async (t) => {
    const service = await desk(t);
    const get = (query, more) => fetch(`${service.url}/graphql?${new URLSearchParams({ query })}`, { headers: { ...headers, ...more } });
    const mutation = 'mutation { submit(id: "L1", input: { euros: 1, applicant: { name: "Ada", email: "a@example.org" } }) { receipt { version } } }';
    const refused = await get(mutation);
    assert.deepEqual([refused.status, refused.headers.get("allow")], [405, "POST"]);
    assert.match(await (await get(mutation, { accept: "text/event-stream" })).text(), /METHOD_NOT_ALLOWED/);
    const read = await get("{ applications { total { count } } }");
    assert.deepEqual([read.headers.get("cache-control"), (await read.json()).data.applications.total.count], ["no-store", 0]);
    assert.equal((await get("{ me { id } }", { authorization: "" })).status, 401);
  });

  test("other_origins_are_shut_out_until_they_are_named_and_never_reach_the_console", async (t) => {
    const origin = "https://desk.bank.example";
    const allowed = async ({ url }, route, method, from = origin) => {
      const asking = { origin: from, "access-control-request-method": "POST", "access-control-request-headers": "authorization" };
      const response = await fetch(url + route, { method, headers: asking });
      return ["origin", "credentials"].map((name) => response.headers.get(`access-control-allow-${name}`));
    };
    const [closed, named, open] = await Promise.all([desk(t), desk(t, ["--cors-origin", `${origin}/`]), desk(t, [], { LOANS_CORS_ORIGIN: "*" })]);
    for (const method of ["OPTIONS", "POST", "GET"]) {
      assert.deepEqual(await allowed(closed, "/graphql", method), [null, null]);
      assert.deepEqual(await allowed(named, "/graphql", method), [origin, "true"]);
      assert.equal((await allowed(named, "/graphql", method, `${origin}.other.example`))[0], null);
      assert.deepEqual(await allowed(open, "/graphql", method), ["*", null]);
      for (const route of ["/console", "/console/api/overview", "/metrics"]) assert.equal((await allowed(open, route, method))[0], null);
    }
    assert.throws(() => loans("serve", "--data", "unused", "--cors-origin", "desk.bank.example"), /is no origin; write it as/);
  });

  test("a_token_takes_claims_of_any_shape", () => {
    const token = loans("token", "ann", "--claim", 'teams=["north"]', "--claim", 'realm_access={"roles":["officer"]}');
    const { teams, realm_access } = JSON.parse(Buffer.from(token.split(".")[1], "base64url"));
    assert.deepEqual([teams, realm_access.roles], [["north"], ["officer"]]);
    assert.throws(() => loans("token", "ann", "--claim", "team=north"), /for plain text use --fact/);
  });
});

test("the_books_operations_fit_the_schema", () => {
  const book = ["service/lists", "service/live", "service/files", "service/actions", "domain/personal"].map((page) => readFileSync(`${import.meta.dirname}/../../../../book/src/${page}.md`, "utf8")).join("");
  const errors = [...book.matchAll(/```gql\n([^`]*)/g)].map(([, query]) => validate(buildSchema(loans("schema")), parse(query)));
  assert.deepEqual(errors, Array(12).fill([]));
});
