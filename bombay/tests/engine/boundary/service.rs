//! Refusals, queries, actions and transactions in GraphQL and on an application's own routes.

use bombay::service::axum::routing::post;
use bombay::service::axum::{Json, Router};
use bombay::service::{AuthError, Authenticator, Credentials, Principal, Scope, Service};
use bombay::{Bus, Error};
use serde_json::{Value, json};

use super::vault::*;
use crate::service::MEMBER;
use crate::service::client::{Client, code};
use crate::site::Site;

const CLOSE: Scope = Scope::new("close");

/// Takes the token for the principal's id and role.
struct ByRole;

impl Authenticator for ByRole {
    async fn authenticate(&self, credentials: &Credentials) -> Result<Principal, AuthError> {
        let name = credentials.bearer().unwrap_or_default();
        Ok(Principal::new(name).with_scope(MEMBER).with_fact("role", name).with_fact("branch", "north"))
    }
}

fn routes(vault: Bus<Vault>) -> Router {
    let other = vault.clone();
    let debit = async move |who: Principal, Json(amount): Json<u64>| {
        vault.ask(&id("a"), Debit(amount)).on_behalf_of(&who).id(who.command_id("key")).await.map(drop)
    };
    let pay = async move |Json(payment): Json<Payment>| payment.add_to(other.transaction()).await.map(drop);
    Router::new().route("/debit", post(debit)).route("/pay", post(pay))
}

fn service() -> Service<Vault> {
    Service::new("vault", ByRole)
        .mutation::<Debit>("debit", MEMBER)
        .mutation::<Freeze>("freeze", MEMBER)
        .mutation::<Name>("name", MEMBER)
        .mutation::<Sign>("sign", MEMBER)
        .mutation::<Close>("close", CLOSE)
        .mutation::<Found>("found", MEMBER)
        .transaction("pay", MEMBER, |who, payment: Payment, transaction| match payment.amount {
            0 => Err(Error::Invalid(format!("{} pays nothing", who.id()))),
            65 => Ok((0..65).fold(transaction, |all, _| all.ask(&payment.to, Credit(1)))),
            _ => Ok(transaction
                .principal("ignored")
                .ask(&payment.to, Credit(payment.amount))
                .ask(&payment.from, Debit(payment.amount))),
        })
        .list_as_action::<Debit>("pay")
        .query_if::<Balance>("balance", MEMBER, |_, wallet, _| wallet != "c")
        .actions_if::<Wallet>("can", MEMBER, |_, wallet| wallet != "c")
        .view::<Funds>("funds", MEMBER)
        .routes(MEMBER, routes)
}

async fn start(service: Service<Vault>) -> (Vault, Client) {
    let vault = Site::memory().funded_vault().await;
    let client = Client(service.router(&vault).unwrap(), "ann".into());
    (vault, client)
}

fn extensions(answer: &Value) -> &Value {
    &answer["errors"][0]["extensions"]
}

#[tokio::test]
async fn r01_the_sender_comes_from_the_credentials() {
    let (vault, client) = start(service()).await;
    assert_eq!(code(&client.ask(r#"mutation { freeze(id: "a", input: true) { version } }"#).await), "TELLERS_ONLY");
    assert_eq!(code(&client.named("teller").ask(r#"mutation { freeze(id: "a", input: true) { version } }"#).await), "");
    client.ask(r#"mutation { sign(id: "a") { version } }"#).await;
    let WalletEvent::Signed { by, branch, .. } = vault.history::<Wallet>(&id("a")).await.unwrap().pop().unwrap().event
    else {
        panic!()
    };
    assert_eq!((by, branch), (Some(id("ann")), Some(id("north"))));
}

#[tokio::test]
async fn r04_a_refusals_fields_are_in_the_error_in_graphql_and_on_an_own_route() {
    let (vault, client) = start(service()).await;
    vault.ask(&id("b"), name("bee")).await.unwrap();
    let short = json!({ "code": "SHORT", "refused": true, "fields": { "centsLeft": 100 } });
    let mut in_transaction = short.clone();
    (in_transaction["command"], in_transaction["index"]) = (json!("Debit"), json!(1));
    // The second time, a known query takes a shorter way.
    for _ in 0..2 {
        for (request, expected) in [
            (r#"debit(id: "a", input: 101)"#, short.clone()),
            (r#"name(id: "a", input: "bee")"#, json!({ "code": "TAKEN", "refused": true, "fields": "bee" })),
            (r#"freeze(id: "a", input: true)"#, json!({ "code": "TELLERS_ONLY", "refused": true })),
            (r#"found(id: 1, input: ["bee"])"#, json!({ "code": "HANDLE_TAKEN", "refused": true })),
            (r#"pay(input: { from: "a", to: "b", amount: 101 })"#, in_transaction.clone()),
        ] {
            assert_eq!(*extensions(&client.ask(&format!("mutation {{ {request} {{ version }} }}")).await), expected);
        }
    }
    in_transaction["index"] = json!(0);
    for (route, body, expected) in
        [("/debit", json!(101), short), ("/pay", json!(Payment::new("a", "b", 101)), in_transaction)]
    {
        let (status, answer) = client.call("POST", route, body).await;
        assert_eq!((status, extensions(&serde_json::from_str(&answer).unwrap())), (409, &expected));
    }
}

#[tokio::test]
async fn r04_a_refusal_can_be_typed_data() {
    let service = service().refusals_as_data();
    let sdl = service.sdl().unwrap();
    assert!(sdl.contains("wallet: WalletRefusal") && sdl.contains("centsLeft: Long!"), "{sdl}");
    let (_vault, client) = start(service).await;
    let selection =
        "{ receipt { version } refusal { code command index details { club wallet { frozen short { centsLeft } } } } }";
    let short = json!({ "club": null, "wallet": { "frozen": null, "short": { "centsLeft": 100 } } });
    let refused = |code, command: Value, index: Value, details: &Value| json!({ "receipt": null, "refusal": { "code": code, "command": command, "index": index, "details": details } });
    for _ in 0..2 {
        for (request, expected) in [
            (r#"debit(id: "a", input: 101)"#, refused("SHORT", Value::Null, Value::Null, &short)),
            (r#"debit(id: "z", input: 1)"#, refused("NOT_FOUND", Value::Null, Value::Null, &Value::Null)),
            (r#"pay(input: { from: "a", to: "b", amount: 101 })"#, refused("SHORT", json!("Debit"), json!(1), &short)),
            (r#"sign(id: "c", idempotencyKey: "k")"#, json!({ "receipt": { "version": 2 }, "refusal": null })),
        ] {
            let answer = client.ask(&format!("mutation {{ it: {request} {selection} }}")).await;
            assert_eq!(answer, json!({ "data": { "it": expected } }));
        }
        assert_eq!(code(&client.ask(r#"mutation { close(id: "a") { __typename } }"#).await), "FORBIDDEN");
        let named = client.ask(r#"mutation { sign(id: "b") { __typename } }"#).await;
        assert_eq!(named["data"]["sign"]["__typename"], "Outcome");
    }
}

#[tokio::test]
async fn r03_a_mutation_of_ones_own_sends_a_transaction_under_the_clients_key() {
    let (vault, client) = start(service()).await;
    let pay = async |amount: u64, key: &str| {
        let request = "mutation($amount: Long!, $key: String) {
            pay(input: { from: \"a\", to: \"b\", amount: $amount }, idempotencyKey: $key) { position repeat } }";
        client.ask_with(request, json!({ "amount": amount, "key": key })).await
    };
    for repeat in [false, true] {
        assert_eq!(pay(10, "k").await, json!({ "data": { "pay": { "position": 5, "repeat": repeat } } }));
    }
    for (amount, key, expected) in
        [(11, "k", "IDEMPOTENCY_KEY_REUSED"), (0, "l", "BAD_INPUT"), (65, "m", "BAD_INPUT"), (1, "", "BAD_INPUT")]
    {
        assert_eq!(code(&pay(amount, key).await), expected);
    }
    assert_eq!(vault.history::<Wallet>(&id("b")).await.unwrap()[1].metadata.principal(), Some("ann"));
    let read =
        client.ask(r#"{ a: balance(id: "a") z: balance(id: "z") funds(keys: ["b"], atLeast: 5) { row } }"#).await;
    assert_eq!(read, json!({ "data": { "a": 90, "z": null, "funds": [{ "row": 110 }] } }));
    assert_eq!(code(&client.ask(r#"{ balance(id: "c") }"#).await), "FORBIDDEN");
    assert_eq!(code(&client.ask(r#"{ balance(id: "") }"#).await), "BAD_INPUT");
}

#[tokio::test]
async fn r05_a_client_is_told_which_actions_are_allowed_and_hears_when_that_changes() {
    let (vault, client) = start(service()).await;
    let read = client
        .ask(r#"{ can(id: "a") { debit { allowed } freeze { refusal { code message } } close { refusal { code } } } }"#)
        .await;
    let expected = json!({
        "debit": { "allowed": true },
        "freeze": { "refusal": { "code": "TELLERS_ONLY", "message": "only a teller may do that" } },
        "close": { "refusal": { "code": "FORBIDDEN" } },
    });
    assert_eq!(read, json!({ "data": { "can": expected } }));
    assert_eq!(code(&client.ask(r#"{ can(id: "c") { debit { allowed } } }"#).await), "FORBIDDEN");

    let mut events =
        client.subscribe(r#"subscription { can(id: "n") { pay { allowed refusal { code } } } }"#.into()).await;
    let mut next = async || events.change().await["data"]["can"]["pay"].take();
    assert_eq!(next().await, json!({ "allowed": false, "refusal": { "code": "NOT_FOUND" } }));
    vault.ask(&id("n"), Open(1)).await.unwrap();
    assert_eq!(next().await, json!({ "allowed": true, "refusal": null }));
    // This changes no answer, so it sends no message.
    vault.ask(&id("n"), Credit(1)).await.unwrap();
    vault.transaction().ask(&id("n"), Freeze(true)).fact("role", "teller").await.unwrap();
    assert_eq!(next().await, json!({ "allowed": false, "refusal": { "code": "FROZEN" } }));
    vault.shutdown().await.unwrap();
    assert_eq!(next().await, Value::Null);
}

#[tokio::test]
async fn r06_keys_can_be_kept_apart_by_principal() {
    for (service, expected) in
        [(service(), [90, 90, 90, 90]), (service().idempotency_keys_by_principal(), [90, 80, 70, 70])]
    {
        let (vault, client) = start(service).await;
        let mut balances = Vec::new();
        // A principal cannot reach another's keys by putting a part of that one's name into its own key.
        for (who, key) in [("ann", "b:k"), ("bob", "b:k"), ("ann:b", "k"), ("ann", "b:k")] {
            let key = if expected[1] == 90 { "k" } else { key };
            client
                .named(who)
                .ask(&format!(r#"mutation {{ debit(id: "a", input: 10, idempotencyKey: "{key}") {{ repeat }} }}"#))
                .await;
            balances.extend(vault.balances(["a"]).await);
        }
        assert_eq!(balances, expected);
    }
    let (_vault, client) = start(service().idempotency_keys_by_principal()).await;
    let sign = async |bytes| {
        let key = "k".repeat(bytes);
        client.ask(&format!(r#"mutation {{ sign(id: "a", idempotencyKey: "{key}") {{ repeat }} }}"#)).await
    };
    assert_eq!(code(&sign(506).await), "");
    assert!(sign(507).await.to_string().contains("`idempotencyKey` may take 506 bytes, and takes 507"));
}

#[test]
fn actions_that_name_no_mutation_are_an_error() {
    let cause = |service: Service<Vault>| service.sdl().unwrap_err().to_string();
    assert_eq!(
        cause(service().list_as_action::<Debit>("typo")),
        "wiring: the action `typo` is no mutation of the service"
    );
    let empty = Service::new("vault", ByRole).actions::<Club>("can", MEMBER);
    assert_eq!(cause(empty), "wiring: `can` has no actions, since no mutation goes to `club`");
}
