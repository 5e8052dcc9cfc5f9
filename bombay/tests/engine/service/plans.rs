//! A query that the service has seen before takes a shorter path, and gets the same answer.

use bombay::service::Scope;
use fastrand::Rng;
use serde_json::{Value, json};

use super::board::{Beg, Board, Crash, Note, Pin, Unpin};
use super::client::{Client, code};
use super::forms::Sample;
use super::{MEMBER, service, start};
use crate::site::Site;

async fn open() -> (Board, Client) {
    let service = service().mutation::<Pin>("pin", MEMBER).mutation::<Sample>("sample", MEMBER);
    let service = service.mutation::<Beg>("beg", MEMBER).mutation::<Crash>("crash", MEMBER);
    start(&Site::memory(), service.mutation::<Unpin>("unpin", Scope::new("other")).view::<Note>("notes", MEMBER)).await
}

const PIN: &str = "mutation Pin($id: ID!, $input: PinInput!, $key: String) { pin(id: $id, input: $input, idempotencyKey: $key) { version } }";

fn pin() -> Value {
    json!({ "id": "red", "input": { "from": 1, "until": 2, "text": "hi" }, "key": "first" })
}

/// Documents, each with variables that are valid for it, unless the document itself is not.
fn operations() -> Vec<(&'static str, Value)> {
    let sample = json!({
        "smallNumber": 1, "ratio": 0.5, "at": "2020-01-01T00:00:00Z", "address": "127.0.0.1", "newName": "a", "extra": 1,
        "maybe": { "x": 1 }, "points": [{ "x": "2" }], "shapes": [{ "nothing": true }, { "circle": { "radius": 1 } }],
        "colour": "GREEN", "map": { "a": [1, true] }, "tree": { "children": [] }, "other": { "isFar": true },
    });
    let id = json!({ "id": "red" });
    vec![
        (PIN, pin()),
        ("mutation($it: SampleInput!) { sample(id: 1, input: $it) { repeat } }", json!({ "it": sample })),
        (
            r#"mutation($from: Long = 1, $text: String) {
                done: pin(id: "red", input: { from: $from, until: 3, text: $text }) { __typename at: position repeat v: version }
            }"#,
            json!({ "from": 2, "text": "hi" }),
        ),
        // The declared type is not the argument's, which async-graphql notices only from the value.
        (
            r#"mutation($text: Int) { pin(id: 1, input: { from: 1, until: 1, text: $text }) { version } }"#,
            json!({ "text": "a" }),
        ),
        ("mutation($id: ID!) { no: beg(id: $id) { version } }", id.clone()),
        ("mutation($id: ID!) { crash(id: $id) { version } }", id.clone()),
        ("mutation($id: ID!) { unpin(id: $id, input: 1) { version } }", id.clone()),
        ("mutation($id: ID!) { a: beg(id: $id) { version } b: beg(id: $id) { repeat } }", id.clone()),
        ("mutation($id: ID!) { beg(id: $id) { nothing } }", id.clone()),
        ("mutation($id: ID!, $unused: Int) { beg(id: $id) { version } }", id.clone()),
        ("mutation($id: ID!) { beg(id: $id) @skip(if: true) { version } }", id.clone()),
        ("mutation($id: ID!) { ... on Mutation { beg(id: $id) { version } } }", id.clone()),
        ("mutation Pin($id: ID!) { beg(id: $id) { version } } query Other { me { id } }", id),
        ("mutation($input: PinInput!) { pin(id: 1, input: $input) { version version } }", pin()),
        ("mutation($input: PinInput!) { pin(id: 1, input: $input) { ... on Receipt { version } } }", pin()),
        (
            "mutation($no: Boolean!, $input: PinInput!) { pin(id: 1, input: $input) { version repeat @skip(if: $no) } }",
            { json!({ "no": true, "input": pin()["input"] }) },
        ),
        (
            "query($first: Int, $keys: [ID!]) { notes(first: $first, keys: $keys) { key } }",
            json!({ "first": 1, "keys": ["a"] }),
        ),
        ("query($name: String!) { __type(name: $name) { kind } }", json!({ "name": "Receipt" })),
    ]
}

/// Replaces, removes or adds one part of `value`.
fn spoil(value: &mut Value, rng: &mut Rng) {
    let other =
        [json!(null), json!(true), json!(7), json!(0.5), json!("DARK_RED"), json!("x"), json!([null]), json!({})];
    let other = rng.choice(other).unwrap();
    match value {
        Value::Object(fields) if !fields.is_empty() && rng.u8(..8) > 0 => {
            let name = rng.choice(fields.keys()).unwrap().clone();
            match rng.u8(..8) {
                0 => drop(fields.remove(&name)),
                1 => drop(fields.insert("dot".into(), json!({ "x": 1 }))),
                _ => spoil(&mut fields[&name], rng),
            }
        }
        Value::Array(items) if !items.is_empty() && rng.u8(..4) > 0 => spoil(rng.choice(items).unwrap(), rng),
        _ => *value = other,
    }
}

#[tokio::test]
async fn a_known_query_gets_the_answer_of_a_new_one_whatever_its_variables() {
    let ((known_board, known), (new_board, new)) = (open().await, open().await);
    let (mut rng, mut codes) = (Rng::with_seed(19), std::collections::BTreeSet::new());
    for (query, valid) in operations() {
        for round in 0..if query.contains("SampleInput") { 600 } else { 60 } {
            let (mut variables, mut name) = (valid.clone(), None);
            if round > 1 {
                spoil(&mut variables, &mut rng);
                name = rng.choice([None, None, None, None, Some("Pin"), Some("Other")]).unwrap();
            }
            let body = |query| json!({ "query": query, "variables": variables, "operationName": name });
            let expected = new.call("POST", "/graphql", body(format!("{query} # {round:03}"))).await;
            assert_eq!(
                known.call("POST", "/graphql", body(format!("{query} # all"))).await,
                expected,
                "{query} {variables}"
            );
            codes.insert(code(&serde_json::from_str(&expected.1).unwrap()).to_owned());
        }
        for board in [&known_board, &new_board] {
            board.settle().await.unwrap();
        }
    }
    for wanted in ["", "BAD_QUERY", "BAD_INPUT", "FORBIDDEN", "INTERNAL", "IDEMPOTENCY_KEY_REUSED", "NOT_ALLOWED"] {
        assert!(codes.contains(wanted), "{wanted} is not among {codes:?}");
    }
}

#[test]
fn a_known_query_is_neither_parsed_nor_validated_again() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (_board, client) = runtime.block_on(open());
    let allocations = |query: &str, variables: Value| {
        let ask = || assert_eq!(code(&runtime.block_on(client.ask_with(query, variables))), "");
        allocation_counter::measure(ask).count_total
    };
    // The counts include the client's and the router's. The command is a repeat, after its first time.
    for (query, variables, most) in [(PIN, pin(), 140), ("{ me { id } }", json!({}), 95)] {
        let [new, known] = [(); 2].map(|()| allocations(query, variables.clone()));
        assert!(known <= most && most < new, "{query}: {known}, after {new}");
    }
}
