// Tokens from a real OpenID provider, npm's oidc-provider, on loopback.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createHmac, generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import { describe, test } from "node:test";
import Provider from "oidc-provider";
import { certificate } from "../../../fines/tests/service/certificates.mjs";
import { folder } from "../../../fines/tests/service/rig.mjs";
import { binary, desk } from "./desk.mjs";

const KINDS = { RS256: ["rsa", { modulusLength: 2048 }], ES256: ["ec", { namedCurve: "P-256" }], EdDSA: ["ed25519"] };
const key = (kid, alg) => ({ ...generateKeyPairSync(...KINDS[alg]).privateKey.export({ format: "jwk" }), kid, alg, use: "sig" });

/** A provider whose one client has the role `officer`. It signs with the first of the keys that it is given. */
async function provider(t, keys, tls) {
  let handle;
  const state = { fetches: 0, isDown: false };
  const serve = (request, response) => {
    state.fetches += request.url === "/jwks";
    return state.isDown ? response.writeHead(503).end() : handle(request, response);
  };
  const server = tls ? https.createServer({ cert: readFileSync(tls.file), key: readFileSync(tls.key) }, serve) : http.createServer(serve);
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const issuer = `${tls ? "https" : "http"}://127.0.0.1:${server.address().port}`;
  const rotate = (keys) => {
    const [{ alg, kid }] = keys;
    const client = { client_id: "ann", client_secret: "secret", grant_types: ["client_credentials"], redirect_uris: [], response_types: [] };
    const resource = (_, audience) => ({ audience: audience.split(":")[1], scope: "officer operator", accessTokenFormat: "jwt", jwt: { sign: { alg, kid } } });
    handle = new Provider(issuer, {
      jwks: { keys },
      clients: [{ ...client, id_token_signed_response_alg: alg }],
      cookies: { keys: ["unused"] },
      ttl: { ClientCredentials: 600 },
      features: { devInteractions: { enabled: false }, clientCredentials: { enabled: true }, resourceIndicators: { getResourceServerInfo: resource } },
      extraTokenClaims: () => ({ realm_access: { roles: ["officer"] }, branch: "north" }),
    }).callback();
  };
  rotate(keys);
  const token = async (audience = "loans") => {
    const options = { method: "POST", auth: "ann:secret", headers: { "content-type": "application/x-www-form-urlencoded" }, ca: tls?.authority };
    const request = (tls ? https : http).request(`${issuer}/token`, options);
    request.end(String(new URLSearchParams({ grant_type: "client_credentials", resource: `urn:${audience}`, scope: "operator" })));
    const answer = JSON.parse(await text((await once(request, "response"))[0]));
    assert(answer.access_token, JSON.stringify(answer));
    return answer.access_token;
  };
  return Object.assign(state, { issuer, rotate, token });
}

const status = async (service, token) => (await service.post({ query: "{ applications { state } }" }, token)).status;

/** What the service says when it refuses to start. */
async function refusal(env) {
  const child = spawn(binary, ["serve", "--listen", "127.0.0.1:0", "--data", folder(), "--keys", folder()], { env: { ...process.env, LOANS_MASTER_KEY: "5a".repeat(32), ...env }, timeout: 60_000 });
  const [said, [code]] = await Promise.all([text(child.stderr), once(child, "close")]);
  assert.equal(code, 1, said);
  return said;
}

const part = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");

describe("an identity provider", { concurrency: true }, () => {
  test("its_keys_are_found_from_the_issuer_and_followed_through_a_rotation", async (t) => {
    const [first, second, third] = [key("a", "RS256"), key("b", "ES256"), key("c", "EdDSA")];
    const idp = await provider(t, [first]);
    const service = await desk(t, [], { LOANS_ISSUER: idp.issuer });
    const oldest = await idp.token();
    assert.deepEqual(await service.value("{ me { id scopes } }", {}, oldest), { id: "ann", scopes: ["officer"] }, "the scope that was asked for does not count");
    assert.deepEqual([await status(service, await idp.token("shop")), idp.fetches], [401, 1]);

    idp.rotate([second, first]);
    const older = await idp.token();
    assert.deepEqual([await status(service, older), await status(service, oldest), idp.fetches], [200, 200, 2]);
    idp.rotate([third, second]);
    assert.deepEqual([await status(service, await idp.token()), await status(service, older)], [200, 200]);
    assert.equal(await status(service, oldest), 401, "a token that was remembered ends with its key");
  });

  test("unknown_keys_share_fetches_and_an_outage_stops_no_known_one", async (t) => {
    const own = key("a", "RS256");
    const idp = await provider(t, [own]);
    const [service, good] = [await desk(t, [], { LOANS_ISSUER: idp.issuer }), await idp.token()];
    const withHeader = (header) => `${part(header)}.${good.split(".")[1]}`;
    const unknown = (number) => `${withHeader({ alg: "RS256", kid: `unknown ${number}` })}.${good.split(".")[2]}`;
    const statuses = await Promise.all(Array.from({ length: 60 }, (_, number) => status(service, unknown(number))));
    assert.deepEqual(new Set(statuses), new Set([401]));
    assert(idp.fetches < 10, `${idp.fetches} fetches`);

    const shared = withHeader({ alg: "HS256", kid: "a" });
    assert.equal(await status(service, `${shared}.${createHmac("sha256", own.n).update(shared).digest("base64url")}`), 401);
    assert.equal(await status(service, `${withHeader({ alg: "none", kid: "a" })}.`), 401);
    idp.isDown = true;
    assert.deepEqual([await status(service, unknown(0)), await status(service, good)], [500, 200]);
  });

  test("over_tls_the_systems_authorities_are_trusted", async (t) => {
    const authority = certificate("authority");
    const tls = { ...certificate("provider", { issuer: authority, names: "IP:127.0.0.1" }), authority: readFileSync(authority.file) };
    const idp = await provider(t, [key("a", "ES256")], tls);
    assert.match(await refusal({ LOANS_ISSUER: idp.issuer }), /cannot fetch https:.*certificate/);
    assert.equal(await status(await desk(t, [], { LOANS_ISSUER: idp.issuer, SSL_CERT_FILE: authority.file }), await idp.token()), 200);
  });

  test("a_provider_whose_keys_cannot_be_used_is_refused_at_the_start", async (t) => {
    const idp = await provider(t, [key("a", "RS256")]);
    assert.match(await refusal({ LOANS_ISSUER: `${idp.issuer}/` }), /the issuer calls itself "http:.*\d"; give exactly that/);
    idp.rotate([{ ...generateKeyPairSync("ec", { namedCurve: "P-521" }).privateKey.export({ format: "jwk" }), kid: "b", alg: "ES512" }]);
    assert.match(await refusal({ LOANS_ISSUER: idp.issuer }), /has no key for signatures/);
    idp.isDown = true;
    assert.match(await refusal({ LOANS_ISSUER: idp.issuer }), /cannot fetch .*openid-configuration.*503/);
  });
});
