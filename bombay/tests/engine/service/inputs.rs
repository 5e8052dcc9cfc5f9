//! What a client sends reaches the handler as it was meant, and what it reads has no silent gaps.

use std::collections::HashSet;

use bombay::service::{Service, ViewOptions};
use bombay::{Recorded, Rows, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::client::{Client, code};
use super::{MEMBER, Trusting};
use crate::site::Site;
use crate::values::zoo::{Status, is_default, present};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Edit {
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    note: Option<Option<String>>,
    #[serde(deserialize_with = "present", alias = "label")]
    title: Option<Option<String>>,
    done: bool,
    status: Option<Status>,
    due: Option<Timestamp>,
    weight: f32,
    tags: HashSet<String>,
    step: Option<Step>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Step {
    Wait,
    #[serde(alias = "Ring")]
    Call(u8),
}

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
enum Edited {
    Edited(Edit),
}

#[derive(Debug, Default)]
struct Task;

#[bombay::aggregate(name = "task", id = String, event = Edited, always_exists)]
impl Task {
    #[command]
    fn edit(&self, edit: Edit) -> Edited {
        Edited::Edited(edit)
    }
}

fn yes() -> Option<bool> {
    Some(true)
}

fn port() -> u16 {
    8080
}

fn three() -> u8 {
    3
}

#[derive(Default, Serialize, Deserialize)]
struct Card {
    #[serde(default, skip_serializing_if = "is_default")]
    done: bool,
    #[serde(default = "three", skip_serializing_if = "Card::is_three")]
    priority: u8,
    #[serde(default = "port", skip_serializing_if = "Card::is_port")]
    port: u16,
    #[serde(default = "yes", skip_serializing_if = "Card::is_yes")]
    notify: Option<bool>,
    #[serde(skip_serializing)]
    #[expect(dead_code)]
    token: Option<String>,
    status: Option<Status>,
    due: Option<Timestamp>,
    weight: Option<f32>,
    step: Option<Step>,
}

#[bombay::projection(name = "card", key = String)]
impl Card {
    #[on(Task)]
    fn fold(
        rows: &mut Rows<Self>,
        Recorded { id, event: Edited::Edited(edit), .. }: &Recorded<Task>,
    ) -> Result<(), bombay::RowError> {
        let (Edit { done, status, due, weight, step, .. }, card) = (edit.clone(), rows.entry(id)?);
        let weight = (weight != 0.0).then(|| card.weight.unwrap_or_default() + weight);
        *card = Card { done, priority: three(), port: port(), notify: yes(), token: None, status, due, weight, step };
        Ok(())
    }
}

impl Card {
    fn is_yes(notify: &Option<bool>) -> bool {
        *notify == yes()
    }

    fn is_port(number: &u16) -> bool {
        *number == port()
    }

    fn is_three(priority: &u8) -> bool {
        *priority == three()
    }
}

#[bombay::command_bus(routes(Task: [Edit]), projections(Card))]
struct Tasks;

struct App(Tasks, Client);

impl App {
    async fn start() -> Self {
        let secret = ViewOptions::<Card>::default()
            .render(|_| (), |(), card| if card.done { Err("no".into()) } else { Ok(Some(card)) });
        let service = Service::new("tasks", Trusting).mutation::<Edit>("edit", MEMBER).view::<Card>("notes", MEMBER);
        let tasks = Tasks::open(Site::memory().options()).await.unwrap();
        let router = service.view_with("rendered", MEMBER, secret).router(&tasks).unwrap();
        Self(tasks, Client(router, "ann".into()))
    }

    async fn edit(&self, id: &str, input: &str) -> Value {
        let answer = self.1.ask(&format!("mutation {{ edit(id: {id:?}, input: {input}) {{ repeat }} }}")).await;
        self.0.settle().await.unwrap();
        answer
    }

    async fn edits(&self) -> Vec<Edit> {
        let history = self.0.history::<Task>(&"a".to_owned()).await.unwrap_or_default();
        history.into_iter().map(|Recorded { event: Edited::Edited(edit), .. }| edit).collect()
    }

    async fn keys(&self, filter: &str) -> String {
        let answer = self.1.ask(&format!("{{ notes(where: {filter}) {{ key }} }}")).await;
        let keys = answer["data"]["notes"].as_array().into_iter().flatten().map(|entry| entry["key"].as_str().unwrap());
        keys.chain([code(&answer)]).collect()
    }
}

#[tokio::test]
async fn leave_clear_and_set_all_reach_the_handler_and_a_variable_that_is_not_supplied_leaves() {
    let app = App::start().await;
    let mutation = r#"mutation($it: String) { edit(id: "a", input: { note: $it, label: $it }) { repeat } }"#;
    for variables in [json!({}), json!({ "it": null }), json!({ "it": "hi" })] {
        assert_eq!(code(&app.1.ask_with(mutation, variables).await), "");
    }
    let edits = Vec::from_iter(app.edits().await.into_iter().map(|edit| (edit.note, edit.title)));
    assert_eq!(edits, [None, Some(None), Some(Some("hi".to_owned()))].map(|note| (note.clone(), note)));
}

#[tokio::test]
async fn the_default_of_a_variable_applies_to_a_directive_and_is_validated() {
    let app = App::start().await;
    for mutation in [
        r#"mutation($s: Boolean = true) { edit(id: "a", input: {}) @skip(if: $s) { repeat } }"#,
        r#"mutation($s: Boolean = false) { ... @include(if: $s) { edit(id: "a", input: {}) { repeat } } }"#,
        r#"mutation($s: Boolean) { edit(id: "a", input: {}) @skip(if: $s) { repeat } }"#,
        r#"mutation($d: Boolean = true) { edit(id: "a", input: { done: $d, typo: 1 }) { repeat } }"#,
    ] {
        app.1.ask(mutation).await;
        assert!(app.edits().await.is_empty(), "{mutation}");
    }
    app.1
        .ask(r#"mutation($s: Boolean = true) { edit(id: "a", input: { done: $s }) @include(if: $s) { repeat } }"#)
        .await;
    assert!(app.edits().await[0].done);
}

#[tokio::test]
async fn input_that_means_nothing_or_could_not_be_shown_again_is_bad_input() {
    let app = App::start().await;
    for input in ["[]", "{ weight: 1e39 }", "{ step: { wait: false } }", r#"{ title: "a", label: "b" }"#] {
        assert_eq!(code(&app.edit("a", input).await), "BAD_INPUT", "{input}");
    }
    assert!(app.edit("a", "{ weight: 1e39 }").await.to_string().contains("`weight`"));
    app.edit("a", "{}").await;
    for filter in [r#""x""#, "[{ done: true }]", "1"] {
        assert_eq!(app.keys(filter).await, "BAD_INPUT", "{filter}");
    }
}

#[tokio::test]
async fn a_skipped_default_is_shown_and_a_filter_finds_a_value_however_it_is_written() {
    let app = App::start().await;
    app.edit("a", r#"{ status: PAUSED, due: "2030-01-01T01:00:00+01:00", weight: 0.1, step: { ring: 1 } }"#).await;
    app.edit("b", "{ done: true, status: OPEN }").await;
    let answer = app.1.ask(r#"{ notes(keys: "a") { row { done priority status weight step { ring call } } } }"#).await;
    let row =
        json!({ "done": false, "priority": 3, "status": "ON_HOLD", "weight": 0.1, "step": { "ring": 1, "call": 1 } });
    assert_eq!(answer, json!({ "data": { "notes": [{ "row": row }] } }));
    let answer = app.1.ask(r#"{ notes(keys: "a") { row { notify token port } } }"#).await;
    assert_eq!(answer["data"]["notes"][0]["row"], json!({ "notify": true, "token": null, "port": null }));
    assert!(code(&answer) == "FIELD_NOT_SHOWN" && answer["errors"].to_string().contains("`port`"), "{answer}");
    for filter in ["done: false", "status: ON_HOLD", "status: PAUSED", r#"due: "2030-01-01T01:00:00+01:00""#] {
        assert_eq!(app.keys(&format!("{{ {filter} }}")).await, "a", "{filter}");
    }
    assert_eq!(app.keys("{ priority: 3, port: 8080, status: null }").await, "ab");
    assert_eq!((app.keys("{ port: 80 }").await, app.keys(r#"{ token: "x" }"#).await), ("".into(), "".into()));
}

#[tokio::test]
async fn s09_an_identical_retry_with_a_hash_set_is_a_repeat() {
    let app = App::start().await;
    let mutation =
        r#"mutation($tags: [String!]) { edit(id: "a", input: { tags: $tags }, idempotencyKey: "k") { repeat } }"#;
    for is_repeat in [false, true] {
        let tags = json!({ "tags": Vec::from_iter((0..30).map(|tag| tag.to_string())) });
        assert_eq!(app.1.ask_with(mutation, tags).await, json!({ "data": { "edit": { "repeat": is_repeat } } }));
    }
}

#[tokio::test]
async fn s04_a_row_that_cannot_be_shown_is_an_error_beside_the_other_rows() {
    let app = App::start().await;
    app.edit("a", "{ weight: 3e38, status: OPEN }").await;
    app.edit("b", "{}").await;
    let subscribe = async |view: &str| {
        app.1.subscribe(format!("subscription {{ it: {view} {{ kind key entries {{ key }} }} }}")).await
    };
    let summary = |answer: Value| {
        let (change, error) = (&answer["data"]["it"], &answer["errors"][0]["extensions"]);
        json!([
            change["kind"],
            change["key"],
            change["entries"].as_array().unwrap().len(),
            error["code"],
            error["keys"]
        ])
    };
    let mut events = subscribe("notes").await;
    assert_eq!(summary(events.change().await), json!(["RESET", null, 2, null, null]));

    // The sum is infinite.
    app.edit("a", "{ weight: 3e38, status: OPEN }").await;
    assert_eq!(summary(events.change().await), json!(["REMOVE", "a", 0, "ROW_NOT_SHOWN", ["a"]]));
    assert_eq!(summary(subscribe("notes").await.change().await), json!(["RESET", null, 1, "ROW_NOT_SHOWN", ["a"]]));
    let answer = app.1.ask("{ notes(first: 1) { key } }").await;
    assert_eq!((&answer["data"]["notes"], &answer["errors"][0]["path"]), (&json!([{ "key": "b" }]), &json!(["notes"])));
    assert_eq!(
        answer["errors"][0]["message"],
        r#"a row cannot be shown; in "a", `weight` is NaN, or beyond the range of its type"#
    );
    assert_eq!(
        (app.keys("{ status: OPEN }").await, app.keys("{ status: ON_HOLD }").await),
        ("ROW_NOT_SHOWN".into(), "".into())
    );
    app.edit("a", "{}").await;
    assert_eq!(summary(events.change().await), json!(["UPSERT", "a", 1, null, null]));

    // `render` might have hidden this row, so its key is not told.
    let mut events = subscribe("rendered").await;
    events.change().await;
    app.edit("secret", "{ done: true }").await;
    for answer in [events.change().await, app.1.ask("{ rendered { key } }").await] {
        assert!(code(&answer) == "ROW_NOT_SHOWN" && !answer.to_string().contains("secret"), "{answer}");
    }
}
