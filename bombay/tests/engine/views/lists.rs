//! Lists read once: their cost, their rights, their relations and their state.

use bombay::service::axum::{Router, routing};
use bombay::service::{Keys, Scope, Service, ViewOptions};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::screen::{boss, building, keys, own_tasks, service};
use super::tasks::*;
use crate::service::client::{Client, code};
use crate::service::{MEMBER, Trusting};
use crate::site::{Site, until};

async fn page(client: &Client, field: &str, selected: &str) -> Value {
    let mut answer = client.ask(&format!("{{ list: {field} {{ {selected} }} }}")).await;
    assert_eq!(answer["errors"], Value::Null, "{field}");
    answer["data"]["list"].take()
}

/// A task without its cost.
#[derive(Serialize, Deserialize)]
struct Outline {
    status: Status,
    size: Option<u16>,
}

/// Hides the tasks that cost over 99.
fn outlines(options: ViewOptions<Task>) -> ViewOptions<Task, (), Outline> {
    options.render(|_| (), |(), Task { status, size, cost, .. }| Ok((cost < 100).then_some(Outline { status, size })))
}

on_every_store! {
    async fn q02_q05_a_page_reads_little_more_than_itself_and_nothing_outside_its_rights(site) {
        let office = Office::open(site.options()).await.unwrap();
        let task = |number: u32| Task { title: format!("job n{number}x"), ..Task::plain(if number.is_multiple_of(100) { "ann" } else { "bob" }, number as i32) };
        office.put(0, (0..3_000).map(|number| (number, task(number)))).await;
        let (boss, read) = (boss(service(), &office), || site.faults.rows_scanned() + site.faults.rows_fetched());
        let cost = async |who: &str, arguments: &str| {
            let before = read();
            let page = page(&boss.named(who), &format!("tasks({arguments})"), "entries { key } pageInfo { hasNextPage }").await;
            (keys(&page).join(" "), read() - before)
        };
        assert_eq!(cost("boss", "where: { status: { eq: OPEN }, cost: { lt: 2000 } }, orderBy: COST_DESC, first: 2").await, ("0/1999 0/1998".into(), 3));
        assert_eq!(cost("boss", "orderBy: COST_ASC, last: 1").await, ("0/2999".into(), 2));
        assert_eq!(cost("ann", "orderBy: COST_DESC, first: 1").await, ("0/2900".into(), 2));
        assert_eq!(cost("ann", "where: { size: { eq: 1 } }").await, (String::new(), 30));
        assert_eq!(cost("ann", r#"where: { owner: { eq: "bob" } }"#).await, (String::new(), 0));
        // The few rows that a word finds are sorted, and where it finds many, the order's index is read.
        assert_eq!(cost("boss", r#"search: "N299", orderBy: COST_DESC, first: 1"#).await, ("0/2999".into(), 22));
        assert_eq!(cost("boss", r#"search: "job", orderBy: COST_DESC, first: 1"#).await, ("0/2999".into(), 2));

        let before = read();
        let totals = boss.named("ann").ask(r#"{ own: tasks { total { count } } all: short(where: { owner: { eq: "bob" } }) { total { count } } }"#).await;
        assert_eq!(totals["data"], json!({ "own": { "total": { "count": 30 } }, "all": { "total": { "count": 0 } } }));
        assert_eq!(page(&boss, "short", "total { count isExact }").await["total"], json!({ "count": 90, "isExact": false }));
        assert_eq!(read(), before);
    }

    async fn q06_related_rows_follow_the_rights_and_the_arguments_of_their_own_list(site) {
        let office = Office::open(site.options()).await.unwrap();
        let after = |task: Task, after| Task { after: Some(after), ..task };
        office.put(1, [(1, Task::plain("bob", 5)), (2, after(Task::plain("ann", 7), 1)), (3, after(Task::plain("ann", 6), 2))]).await;
        let boss = boss(service(), &office);
        let selected = "entries { key a: tasks(last: 1) { entries { key earlier { key earlier { key } } } total { count } }
            b: tasks(where: { cost: { lte: 6 } }) { entries { key cover { row { changes } } } } }";
        let covered = |key: &str| json!({ "key": key, "cover": { "row": { "changes": 1 } } });
        let expected = |first: Value, count: u8, cheap: Vec<Value>| {
            let last = json!({ "key": "1/3", "earlier": { "key": "1/2", "earlier": first } });
            json!({ "entries": [{ "key": "1", "a": { "entries": [last], "total": { "count": count } }, "b": { "entries": cheap } }] })
        };
        assert_eq!(page(&boss, "covers", selected).await, expected(json!({ "key": "1/1" }), 3, vec![covered("1/1"), covered("1/3")]));
        let by_cost = page(&boss, "covers", "entries { tasks(orderBy: COST_DESC, first: 2) { entries { key } } }").await;
        assert_eq!(keys(&by_cost["entries"][0]["tasks"]), ["1/2", "1/3"]);
        assert_eq!(page(&boss.named("ann"), "covers", selected).await, expected(Value::Null, 2, vec![covered("1/3")]));
    }
}

#[tokio::test]
async fn q02_a_filter_that_no_index_serves_gives_a_short_page_and_a_cursor() {
    let office = Office::open(Site::memory().options()).await.unwrap();
    office.put(0, (0..25).map(|number| (number, Task { size: Some(number as u16), ..Task::plain("ann", 0) }))).await;
    let (boss, mut pages, mut after) = (boss(service(), &office), Vec::new(), Value::Null);
    for has_next in [true, true, false] {
        let field = format!("short(where: {{ size: {{ in: [3, 24] }} }}, first: 5, after: {after})");
        let page = page(&boss, &field, "entries { key } pageInfo { hasNextPage endCursor }").await;
        assert_eq!(page["pageInfo"]["hasNextPage"], has_next);
        after = page["pageInfo"]["endCursor"].clone();
        pages.push(keys(&page).join(" "));
    }
    assert_eq!(pages, ["0/3", "", "0/24"]);
}

#[tokio::test]
async fn q05_no_cursor_count_filter_or_order_gives_away_what_is_hidden() {
    let office = Office::open(Site::memory().options()).await.unwrap();
    office.put(0, (0..12).map(|number| (number, Task::plain("ann", if number < 2 { 1 } else { 7_777 })))).await;
    office.put(1, [(0, Task::plain("bob", 0))]).await;
    let service = service()
        .list_with("outlines", MEMBER, outlines(ViewOptions::default().capacity(4)))
        .list_with("queued", MEMBER, outlines(own_tasks().expose_index(Task::QUEUE)))
        .list_with("leaky", MEMBER, outlines(own_tasks()));
    let (boss, selected) = (boss(service, &office), "entries { key cursor } pageInfo { endCursor } total { count }");
    let ann = boss.named("ann");

    let cut = page(&ann, "outlines", selected).await;
    assert_eq!((keys(&cut), &cut["total"]["count"]), (vec!["0/0", "0/1"], &json!(2)));
    assert_eq!(cut["pageInfo"]["endCursor"], cut["entries"][1]["cursor"]);
    let past_hidden = format!("{{ outlines(after: {}) {{ {selected} }} }}", cut["pageInfo"]["endCursor"]);
    assert_eq!(code(&ann.ask(&past_hidden).await), "WINDOW_TOO_LARGE");
    for hidden in ["outlines(orderBy: COST_ASC)", "queued(where: { cost: { gt: 1 } })", r#"queued(search: "x")"#] {
        assert_eq!(code(&ann.ask(&format!("{{ {hidden} {{ state }} }}")).await), "BAD_QUERY", "{hidden}");
    }
    assert_eq!(page(&ann, "queued(orderBy: DUE_DESC)", selected).await["total"]["count"], 2);
    assert_eq!(code(&ann.ask("{ leaky { state } }").await), "INTERNAL");

    let first = page(&boss, "tasks(orderBy: COST_DESC, last: 2)", selected).await["entries"][0]["cursor"].take();
    let widened = page(&ann, &format!(r#"tasks(orderBy: COST_DESC, after: {first}, keys: ["1/0"])"#), selected).await;
    assert_eq!((keys(&widened), &widened["total"]["count"]), (vec![], &json!(0)));
}

#[tokio::test]
async fn a_request_that_does_not_fit_is_refused_with_its_cause_whatever_the_rows() {
    let office = Office::open(Site::memory().options()).await.unwrap();
    let boss = boss(
        service().list_with("secret", Scope::new("secret"), ViewOptions::<Cover>::default()).list_with(
            "open",
            MEMBER,
            ViewOptions::<Cover>::default().has_one::<Cover>("secret", "secret", |key, _| Some(*key)),
        ),
        &office,
    );
    let many = format!("tasks(where: {{ cost: {{ in: {:?} }} }})", Vec::from_iter(0..257));
    for (who, field, expected, cause) in [
        ("boss", "tasks(first: 1, last: 1)", "BAD_INPUT", "not both"),
        ("boss", "tasks(last: -1)", "BAD_INPUT", "`last` cannot be negative"),
        ("boss", "short(first: 10)", "WINDOW_TOO_LARGE", "at most 9 keys"),
        ("boss", r#"tasks(after: "0/1")"#, "BAD_INPUT", "the cursor is none of this order"),
        (
            "boss",
            r#"tasks(where: { due: { lt: "soon" } })"#,
            "BAD_INPUT",
            "`due: { lt }` in `where`: not valid: the time `soon`",
        ),
        (
            "boss",
            r#"tasks(where: { due: { lt: "15.1.2027" } })"#,
            "BAD_INPUT",
            r#"write it like "2007-03-16T11:00:00Z""#,
        ),
        ("boss", "tasks(where: { status: OPEN })", "BAD_INPUT", "`status` in `where` must be an object"),
        ("boss", &many, "BAD_INPUT", "it may list 256 values"),
        ("boss", "covers { entries { tasks(first: -1) { state } } } a: covers", "BAD_INPUT", "negative"),
        ("boss", "open { entries { secret { key } } } a: open", "FORBIDDEN", "the scope `secret`"),
        ("ann", "tasks(orderBy: KEY_ASC)", "BAD_INPUT", "needs an index `(owner)`"),
    ] {
        let answer = boss.named(who).ask(&format!("{{ {field} {{ state }} }}")).await;
        assert!(
            code(&answer) == expected && answer["errors"][0]["message"].as_str().unwrap().contains(cause),
            "{field}: {answer}"
        );
    }
}

#[test]
fn options_that_cannot_work_are_refused_at_the_start() {
    let refusal = |service: Service<Office>| service.sdl().unwrap_err().to_string();
    let (new, covers) = (|| Service::new("office", Trusting), ViewOptions::<Cover>::default);
    assert!(refusal(new().view_with("tasks", MEMBER, own_tasks())).contains("`within`, which needs `list_with`"));
    let astray = new().list_with("covers", MEMBER, covers().has_one::<Task>("task", "covers", |_, _| None));
    assert!(refusal(astray).contains("no such list of the projection `task`"));
    let twice = new().list_with("covers", MEMBER, covers().has_one::<Cover>("row", "covers", |_, _| None));
    assert!(refusal(twice).contains("`row` occurs twice"));
}

#[tokio::test]
async fn q06_related_rows_share_the_capacity_of_the_list_that_shows_them() {
    let office = Office::open(Site::memory().options()).await.unwrap();
    office.put(0, (0..101).map(|number| (number, Task::plain("ann", 0)))).await;
    let nested =
        |first| format!("{{ tasks {{ entries {{ cover {{ tasks(first: {first}) {{ entries {{ key }} }} }} }} }} }}");
    let boss = boss(service(), &office);
    assert_eq!((code(&boss.ask(&nested(90)).await), code(&boss.ask(&nested(100)).await)), ("", "WINDOW_TOO_LARGE"));
}

#[tokio::test]
async fn q01_q07_while_an_index_is_built_a_filter_does_without_it_and_rights_that_need_it_say_so() {
    let site = Site::memory();
    let office = building(&site).await;
    let boss = boss(service(), &office);
    let (ann, query) = (boss.named("ann"), "{ own: tasks(where: { cost: { eq: 1 } }) { state entries { key } } }");
    let whole = json!({ "state": "CURRENT", "entries": [{ "key": "0/1" }] });
    assert_eq!(boss.ask(query).await, json!({ "data": { "own": whole } }));
    let data = json!({ "own": { "state": "BUILDING", "entries": [] } });
    assert_eq!(ann.ask(query).await, json!({ "data": data, "extensions": { "viewStates": { "own": "BUILDING" } } }));
    site.faults.release();
    office.settle().await.unwrap();
    assert_eq!(ann.ask(query).await, json!({ "data": { "own": whole } }));

    office.ask(&0, Raise(u32::MAX)).await.unwrap();
    until(async || {
        boss.ask("{ plain { key } }").await["extensions"] == json!({ "viewStates": { "plain": "STALLED" } })
    })
    .await;
}

#[cfg(feature = "cluster")]
#[test]
fn q06_related_rows_are_fetched_in_batches() {
    crate::site::run(async {
        let (site, requests) = crate::pipeline::round_trips::counted_site().await;
        let office = Office::open(site.options()).await.unwrap();
        let edits =
            (0..=255).map(|sheet| office.ask(&sheet, Edit(vec![(1, Some(Task::plain("ann", 0)))])).into_future());
        futures_util::future::try_join_all(edits).await.unwrap();
        office.settle().await.unwrap();
        let boss = boss(service(), &office);
        requests.store(0, std::sync::atomic::Ordering::Relaxed);
        let covers =
            page(&boss, "covers", "entries { key tasks { total { count } entries { key cover { key } } } }").await;
        assert_eq!(covers["entries"][255]["tasks"]["entries"], json!([{ "key": "255/1", "cover": { "key": "255" } }]));
        let requests = requests.load(std::sync::atomic::Ordering::Relaxed);
        assert!(requests < 384, "{requests} round trips for 512 related pages and 256 counts");
    });
}

#[tokio::test]
async fn q06_related_rows_that_are_sought_and_not_found_count_too() {
    let office = Office::open(Site::memory().options()).await.unwrap();
    office.put(0, (0..101).map(|number| (number, Task::plain("ann", 0)))).await;
    let nested = |count| {
        let absent = Vec::from_iter((0..count).map(|number| format!("0/{}", 1_000 + 2 * number)));
        format!("{{ tasks {{ entries {{ cover {{ tasks(keys: {absent:?}) {{ entries {{ key }} }} }} }} }} }}")
    };
    let boss = boss(service(), &office);
    assert_eq!((code(&boss.ask(&nested(90)).await), code(&boss.ask(&nested(100)).await)), ("", "WINDOW_TOO_LARGE"));
}

#[tokio::test]
async fn q05_what_is_read_of_hidden_rows_does_not_follow_from_a_clients_arguments() {
    let site = Site::memory();
    let office = Office::open(site.options()).await.unwrap();
    let red = |owner, cost| Task { tags: vec!["red".into()], ..Task::plain(owner, cost) };
    office.put(0, [(0, red("ann", 1))]).await;
    office.put(1, (0..6).map(|number| (number, red("bob", number as i32)))).await;
    let open = ViewOptions::<Cover>::default().has_many("open", "tasks", |_, _| Task::BY_TAG.under("red"));
    let of_sheet =
        ViewOptions::<Task>::default().keys(|_| Keys::under(&0)).within(|_| Task::BY_COST.under(&Status::Open));
    let service = service()
        .list_with("open", MEMBER, open)
        .list_with("tiny", MEMBER, own_tasks().capacity(2))
        .list_with("ofSheet", MEMBER, of_sheet);
    let (ann, read) = (boss(service, &office).named("ann"), || site.faults.rows_scanned() + site.faults.rows_fetched());
    let mut costs = Vec::new();
    for least in [0, 3, 9] {
        let before = read();
        let selected = format!(
            "entries {{ open(where: {{ cost: {{ gte: {least} }} }}, orderBy: COST_ASC) {{ entries {{ key }} }} }}"
        );
        let covers = page(&ann, "open(first: 1)", &selected).await;
        assert_eq!(keys(&covers["entries"][0]["open"]).len(), usize::from(least == 0));
        costs.push(read() - before);
    }
    assert_eq!(costs, [costs[0]; 3]);

    let probe = page(&ann, r#"tiny(keys: ["1/0", "1/1", "1/2"])"#, "entries { key } total { count isExact }").await;
    assert_eq!(probe, json!({ "entries": [], "total": { "count": 0, "isExact": true } }));
    let before = read();
    assert_eq!((keys(&page(&ann, "ofSheet", "entries { key }").await), read() - before), (vec!["0/0"], 1));
}

#[tokio::test]
async fn an_applications_own_page_at_graphql_wins_over_queries_by_get() {
    let office = Office::open(Site::memory().options()).await.unwrap();
    let playground = |_| Router::new().route("/graphql", routing::get(async || "a playground"));
    let (own, plain) = (boss(service().public_routes(playground), &office), boss(service(), &office));
    let route = "/graphql?query=%7Bme%7Bid%7D%7D";
    assert_eq!(own.call("GET", route, Value::Null).await, (200, "a playground".into()));
    assert_eq!(plain.call("GET", route, Value::Null).await, (200, r#"{"data":{"me":{"id":"boss"}}}"#.into()));
    assert_eq!(plain.call("PUT", route, Value::Null).await.0, 405);
}

#[tokio::test]
async fn an_answers_fields_come_in_the_order_of_its_query() {
    let office = Office::open(Site::memory().options()).await.unwrap();
    office.put(0, (0..1_000).map(|number| (number, Task::plain("ann", 0)))).await;
    let query =
        "{ z: tasks { entries { key } } ...rest a: __typename } fragment rest on Query { ... { m: me { id } } }";
    let (_, answer) = boss(service(), &office).call("POST", "/graphql", json!({ "query": query })).await;
    assert!([r#""z":"#, r#""m":"#, r#""a":"#].map(|key| answer.find(key).unwrap()).is_sorted());
}
