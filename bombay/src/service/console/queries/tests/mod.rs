//! Tests of the console's queries at their limits, which a test in a browser would take too long to reach.

mod shop;

use std::sync::LazyLock;
use std::time::Duration;

use futures_util::future::try_join_all;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::shop::{DAY, Place, Restock, Shop, Touch};
use super::{Outline, PAGE_SIZE, Queries, deadlines, matches, search, tree};
use crate::bus::stream::StreamKind;
use crate::domain::metadata::Lineage;
use crate::engine::journal::record::Body;
use crate::store::port::{Commit, Note};
use crate::testing::TestClock;
use crate::{ConsumerOptions, Error, Metadata, OnFailure, Options, Position, Store};

async fn open(on_failure: OnFailure) -> (Shop, TestClock) {
    let (clock, consumers) = (TestClock::default(), ConsumerOptions::default().on_failure(on_failure));
    (Shop::open(Options::new(Store::memory()).clock(&clock).consumers(consumers)).await.unwrap(), clock)
}

static OUTLINE: LazyLock<Outline> = LazyLock::new(Outline::of::<Shop>);

fn queries(shop: &Shop) -> Queries<'_> {
    Queries { node: shop.inspector(0).unwrap(), outline: &OUTLINE, shows_personal: false }
}

async fn place(shop: &Shop, ids: impl IntoIterator<Item = u64>, note: &str) {
    for id in ids {
        shop.ask(&id, Place(note.into())).await.unwrap();
    }
    shop.settle().await.unwrap();
}

async fn touch(shop: &Shop, id: u64, events: u64) {
    for _ in 0..events / 4 {
        shop.ask(&id, Touch).await.unwrap();
    }
}

fn query<T: DeserializeOwned>(fields: Value) -> T {
    serde_json::from_value(fields).unwrap()
}

fn json_of(answer: Result<impl Serialize, Error>) -> Value {
    serde_json::to_value(answer.unwrap()).unwrap()
}

fn column<'a>(rows: &'a Value, field: &str) -> Vec<&'a str> {
    rows.as_array().unwrap().iter().map(|row| row.pointer(field).unwrap().as_str().unwrap()).collect()
}

#[tokio::test]
async fn a_history_pages_back_from_its_newest_event() {
    let (shop, _) = open(OnFailure::Skip).await;
    place(&shop, [u64::MAX], "").await;
    touch(&shop, u64::MAX, 120).await;
    let (mut versions, mut until) = (Vec::new(), None);
    loop {
        let asked = json!({ "kind": "aggregate", "owner": "order", "id": u64::MAX.to_string(), "until": until });
        let page = json_of(queries(&shop).history(query(asked)).await);
        assert!(column(&page["entries"], "/version").len() <= PAGE_SIZE);
        versions.extend(column(&page["entries"], "/version").iter().map(|version| version.parse::<u64>().unwrap()));
        let Some(older) = page["older"].as_str() else { break };
        until = older.parse::<u64>().ok();
    }
    assert_eq!(versions, (1..=121).rev().collect::<Vec<_>>());
}

#[tokio::test]
async fn text_that_is_no_id_is_refused() {
    let (shop, _) = open(OnFailure::Skip).await;
    for (owner, id) in [("order", "seven"), ("order", ""), ("expiry", "7")] {
        let answer = queries(&shop).history(query(json!({ "kind": "aggregate", "owner": owner, "id": id }))).await;
        assert!(matches!(answer, Err(Error::Invalid(_))), "{owner} {id}");
    }
}

#[tokio::test]
async fn the_tree_reaches_a_deadline_that_fired_far_later_in_the_log() {
    let (shop, clock) = open(OnFailure::Skip).await;
    place(&shop, [1], "").await;
    clock.run_for(&shop, DAY).await.unwrap();
    place(&shop, [2], "").await;
    touch(&shop, 2, 2 * tree::WINDOW).await;
    clock.run_for(&shop, 29 * DAY).await.unwrap();

    let tree = json_of(queries(&shop).tree(Position::new(1)).await);
    let mut effects = column(&tree["effects"], "/name");
    effects[3..].sort();
    assert_eq!(effects, ["Began", "Timeout", "RanOut", "Bounced", "Expired", "Restock"]);
    assert_eq!(tree["is_cut"], false);

    let last = Position::new(column(&tree["effects"], "/position")[2].parse().unwrap());
    assert_eq!(column(&json_of(queries(&shop).tree(last).await)["causes"], "/name"), ["Placed", "Began", "Timeout"]);
    for absent in [0, u64::MAX] {
        assert!(matches!(queries(&shop).tree(Position::new(absent)).await, Err(Error::NotFound)));
    }
}

#[tokio::test]
async fn a_long_chain_is_cut_on_both_sides_and_says_so() {
    let (shop, _) = open(OnFailure::Skip).await;
    let link = |cause| {
        let lineage = Lineage { cause: Some(Position::new(cause)).filter(|_| cause > 0), ..Lineage::default() };
        Body::new("Link", Vec::new(), Metadata { lineage, ..Metadata::default() })
            .into_note(StreamKind::Tick.stream("x", b"y"), crate::store::format::Format::NEWEST)
    };
    let notes = (0..400).map(link).collect::<Result<_, _>>().unwrap();
    shop.node().context.store.commit(Commit { notes, ..Commit::default() }).await.unwrap();
    let tree = json_of(queries(&shop).tree(Position::new(150)).await);
    assert_eq!([&tree["causes"], &tree["effects"]].map(|side| column(side, "/name").len()), [100, 200]);
    assert_eq!([&tree["has_more_causes"], &tree["is_cut"]], [true, true]);
}

#[tokio::test]
async fn traffic_is_counted_exactly_and_then_estimated() {
    let (shop, _) = open(OnFailure::Skip).await;
    place(&shop, [1], "").await;
    touch(&shop, 1, 8).await;
    let traffic = json_of(queries(&shop).traffic(query(json!({ "after": 0 }))).await);
    let counts = json!({
        "command:order/Place": 1.0, "command:order/Touch": 2.0, "aggregate:/order": 3.0, "saga:/expiry": 1.0,
        "events:/order": 9.0, "event:order/Placed": 1.0, "event:order/Touched": 8.0,
    });
    assert_eq!((&traffic["counts"], &traffic["is_estimate"]), (&counts, &json!(false)));
    let map = serde_json::to_string(&OUTLINE.map(Vec::new())).unwrap();
    assert!(counts.as_object().unwrap().keys().all(|key| map.contains(key)));

    touch(&shop, 1, 3_000).await;
    let traffic = json_of(queries(&shop).traffic(query(json!({ "after": 10 }))).await);
    assert_eq!((&traffic["counts"]["command:order/Touch"], &traffic["is_estimate"]), (&json!(750.0), &json!(true)));
    assert_eq!(json_of(queries(&shop).traffic(query(json!({ "after": u64::MAX }))).await)["records"], 0.0);
}

#[tokio::test]
async fn deadlines_page_past_the_expiry_of_command_ids() {
    let (shop, clock) = open(OnFailure::Skip).await;
    place(&shop, 1..=60, "").await;
    let commands = (0..deadlines::MAX_SCANNED).map(|id| shop.ask(&1, Restock).id(id.to_string()).into_future());
    for some in commands.collect::<Vec<_>>().chunks_mut(50) {
        try_join_all(some).await.unwrap();
    }
    shop.schedule("later", clock.now() + 40 * DAY, &1, Restock).await.unwrap();

    let (mut pages, mut cursor) = (Vec::new(), Value::Null);
    while pages.is_empty() || !cursor.is_null() {
        let page = json_of(queries(&shop).deadlines(query(json!({ "cursor": cursor }))).await);
        pages.push(column(&page["pending"], "/name").len());
        cursor = page["next"].clone();
    }
    assert_eq!(pages, [0, 50, 11]);
    let late = json_of(queries(&shop).deadlines(query(json!({ "from": (clock.now() + 31 * DAY).to_string() }))).await);
    assert_eq!(column(&late["pending"], "/name"), ["later"]);
}

#[tokio::test]
async fn dead_letters_are_paged_counted_and_found_by_their_exact_place() {
    let (shop, _) = open(OnFailure::Skip).await;
    place(&shop, 1..=60, "!no").await;
    let (queries, consumer) = (queries(&shop), "projection:notes@1");
    let first = json_of(queries.dead_letters(query(json!({}))).await);
    let last: u64 = column(&first["letters"], "/record/position")[PAGE_SIZE - 1].parse().unwrap();
    let second =
        json_of(queries.dead_letters(query(json!({ "after_consumer": consumer, "after_position": last }))).await);
    assert_eq!((&first["has_more"], &second["has_more"]), (&json!(true), &json!(false)));
    assert_eq!(column(&second["letters"], "/reason"), ["!no"; 10]);
    assert_eq!(json_of(queries.dead_letters(query(json!({ "consumer": "bus" }))).await)["letters"], json!([]));
    assert_eq!(json_of(queries.progress().await)["letters"], 60);

    let find = async |consumer: &str, position: u64| {
        queries.node.dead_letter(consumer, Position::new(position)).await.map(|(letter, _)| letter)
    };
    shop.dead_letters().discard(&find(consumer, last).await.unwrap()).await.unwrap();
    for (consumer, position) in [(consumer, last), (consumer, 0), ("bus", 1)] {
        assert_eq!(find(consumer, position).await, Err(Error::NotFound));
    }
}

#[tokio::test]
async fn a_damaged_record_is_listed_among_the_others() {
    let (shop, _) = open(OnFailure::Skip).await;
    place(&shop, [1], "").await;
    let notes = vec![Note { stream: b"?".to_vec(), body: vec![0xFF] }];
    shop.node().context.store.commit(Commit { notes, ..Commit::default() }).await.unwrap();
    let log = json_of(queries(&shop).log(query(json!({}))).await);
    assert_eq!(column(&log["entries"], "/kind"), ["unreadable", "saga_event", "event"]);
}

/// The positions of all records that match `filter`, and how many requests it took to find them.
async fn all_matches(shop: &Shop, mut filter: Value) -> (Vec<u64>, usize) {
    let mut found = Vec::new();
    for requests in 1.. {
        let page = json_of(queries(shop).matches(query(filter.clone())).await);
        found.extend(column(&page["entries"], "/position").iter().map(|position| position.parse::<u64>().unwrap()));
        let Some(older) = page["older"].as_str() else { return (found, requests) };
        filter["until"] = older.parse::<u64>().unwrap().into();
    }
    unreachable!()
}

#[tokio::test]
async fn a_filter_reads_the_log_in_stretches_and_goes_straight_to_a_time() {
    let (shop, clock) = open(OnFailure::Skip).await;
    place(&shop, 1..=60, "").await;
    let placed = Vec::from_iter(all_matches(&shop, json!({ "name": "Placed" })).await.0);
    let next_day = clock.now() + DAY;
    clock.run_for(&shop, DAY).await.unwrap();
    touch(&shop, 1, 2 * matches::MAX_SCANNED).await;

    assert!(placed.len() == 60 && placed.is_sorted_by(|a, b| a > b));
    assert_eq!(all_matches(&shop, json!({ "owner": "order", "name": "placed" })).await, (placed.clone(), 4));
    assert_eq!(all_matches(&shop, json!({ "owner": "expiry", "name": "Placed" })).await, (Vec::new(), 3));
    let earlier = (next_day - Duration::from_hours(1)).to_string();
    assert_eq!(all_matches(&shop, json!({ "name": "Placed", "to": earlier })).await, (placed.clone(), 2));
    assert_eq!(all_matches(&shop, json!({ "name": "Placed", "to": earlier, "whole": true })).await, (placed, 4));
    assert!(all_matches(&shop, json!({ "name": "Placed", "from": next_day.to_string() })).await.0.is_empty());
}

#[tokio::test]
async fn an_id_that_is_a_number_is_found_whole_and_not_by_its_bytes() {
    let (shop, _) = open(OnFailure::Skip).await;
    place(&shop, [7, 70, 0x3700_0000_0000_0000], "").await;
    let found = json_of(search(vec![("main".into(), Ok(queries(&shop)))], 0, query(json!({ "text": " 7\n" }))).await);
    assert_eq!(column(&found["entities"], "/entity/id"), ["7", "7"]);
    assert_eq!(column(&found["entities"], "/entity/owner"), ["order", "expiry"]);
}

#[tokio::test]
async fn the_activity_covers_one_hour_and_tells_refusals_from_the_rest() {
    let (shop, clock) = open(OnFailure::Skip).await;
    queries(&shop).node.note_activity(7);
    place(&shop, [1], "").await;
    clock.run_for(&shop, Duration::from_mins(30)).await.unwrap();
    for _ in 0..40 {
        shop.ask(&2, Touch).await.unwrap_err();
    }
    let figures = async || {
        let activity = json_of(Ok(queries(&shop).activity().await));
        let of_slot = |slot: &Value| json!([slot["age"], slot["accepted"], slot["refused"], slot["lag"]]);
        (Value::from_iter(activity["slots"].as_array().unwrap().iter().map(of_slot)), activity["commands"].clone())
    };
    let (slots, commands) = figures().await;
    assert_eq!(slots, json!([[180, 1, 0, 7.0], [0, 0, 40, 0.0]]));
    assert_eq!((&commands[1]["name"], &commands[1]["refused"]), (&json!("Touch"), &json!(40)));
    assert!(commands[1]["last_refusal"][1].is_string() && commands[1]["p99_ms"].as_f64() > Some(0.0));

    clock.run_for(&shop, Duration::from_mins(30)).await.unwrap();
    assert_eq!(figures().await.0, json!([[180, 0, 40, 0.0]]));
}
