use std::time::Duration;

use bombay::__private::{Commits, Mishap};
use bombay::{ConsumerOptions, OnFailure};
use serde_json::{Value, json};

use super::board::{Beg, Board, Crash, Note, Pin, Unpin};
use super::client::{Client, code};
use super::{MEMBER, service, start};
use crate::site::Site;

#[tokio::test]
async fn s08_a_refusal_has_its_code_and_any_other_failure_is_internal_with_no_detail() {
    let (site, service) = (Site::memory(), service().mutation::<Beg>("beg", MEMBER).mutation::<Crash>("crash", MEMBER));
    let service = service
        .mutation::<Unpin>("unpin", MEMBER)
        .mutation_if::<Crash>("guarded", MEMBER, |_, _, _| panic!("a secret detail"));
    let (_board, client) = start(&site, service).await;
    assert_eq!(code(&client.ask(r#"mutation { beg(id: "red") { version } }"#).await), "NOT_ALLOWED");
    site.faults.plan(Commits::OfCommands, Mishap::Unacknowledged);
    for call in [r#"crash(id: "red")"#, r#"guarded(id: "red")"#, r#"unpin(id: "red", input: 1)"#] {
        let error = &client.ask(&format!("mutation {{ {call} {{ version }} }}")).await["errors"][0];
        assert_eq!(
            (&error["message"], &error["extensions"]),
            (&"internal error".into(), &json!({ "code": "INTERNAL" }))
        );
    }
}

#[tokio::test]
async fn s16_a_dead_worker_lowers_readiness_and_is_named() {
    let options = Site::memory().options().consumer::<Note>(ConsumerOptions::default().on_failure(OnFailure::Stop));
    let board = Board::open(options).await.unwrap();
    let client = Client(service().router(&board).unwrap(), String::new());
    assert_eq!(client.call("GET", "/readyz", Value::Null).await.0, 200);
    board.ask(&"red".to_owned(), Pin { from: 0, until: 1, text: "poison".into() }).await.unwrap();
    board.settle().await.unwrap_err();
    let answer = r#"{"ready":false,"draining":false,"failing":["projection:note@1"],"reasons":{"projection:note@1":"it has stopped or stalled"}}"#;
    assert_eq!(client.call("GET", "/readyz", Value::Null).await, (503, answer.into()));
    let metrics = client.call("GET", "/metrics", Value::Null).await.1;
    for line in [
        r#"bombay_consumer_up{consumer="projection:note@1"} 0"#,
        r#"bombay_consumer_lag{consumer="projection:note@1"} 1"#,
        r#"bombay_messages_total{actor="engine::service::board::Wall"}"#,
    ] {
        assert!(metrics.contains(line), "{metrics}");
    }
}

#[cfg(feature = "cluster")]
#[tokio::test]
async fn s10_a_receiver_that_is_down_shows_in_the_metrics_and_leaves_its_producer_ready() {
    let options = Site::memory().options().integration("press", bombay::remote::Network::default());
    let press = crate::integration::services::Press::open(options).await.unwrap();
    let client = Client(bombay::service::Service::new("press", super::Trusting).router(&press).unwrap(), String::new());
    press.write("k", &["one"]).await;
    press.settle().await.unwrap_err();
    assert_eq!(client.call("GET", "/readyz", Value::Null).await.0, 200);
    let metrics = client.call("GET", "/metrics", Value::Null).await.1;
    assert!(metrics.contains(r#"bombay_consumer_up{consumer="outbox:archive"} 0"#), "{metrics}");
}

#[tokio::test]
async fn a_tick_that_cannot_fire_counts_as_overdue_and_lowers_readiness() {
    let site = Site::memory();
    let (board, client) = start(&site, service()).await;
    board.schedule("later", board.now() + Duration::from_secs(60), &"red".to_owned(), Unpin(1)).await.unwrap();
    board.settle().await.unwrap();
    (0..100).for_each(|_| site.faults.plan(Commits::OfTheTimer, Mishap::Lost));
    site.clock.set(board.now() + Duration::from_secs(120));
    board.settle().await.unwrap_err();
    assert!(client.call("GET", "/metrics", Value::Null).await.1.contains("bombay_overdue_deadlines 1\n"));
    assert!(client.call("GET", "/readyz", Value::Null).await.1.contains(r#"["timer"]"#));
}

#[tokio::test]
async fn dropping_the_router_and_the_bus_frees_the_store() {
    let site = Site::fjall();
    let (board, client) = start(&site, service().view::<Note>("notes", MEMBER).console(MEMBER)).await;
    assert_eq!(client.watch("").await.next().await, "RESET");
    drop((board, client));
    let reopened = async { while Board::open(site.options()).await.is_err() {} };
    tokio::time::timeout(Duration::from_secs(60), reopened).await.unwrap();
}
