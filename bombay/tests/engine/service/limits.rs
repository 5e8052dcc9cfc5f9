use std::sync::{Mutex, mpsc};
use std::time::Duration;

use bombay::service::ViewOptions;
use bombay::service::axum::body::Bytes;
use bombay::service::axum::extract::DefaultBodyLimit;
use bombay::service::axum::{Router, routing};
use serde_json::{Value, json};

use super::board::{Note, Unpin};
use super::client::code;
use super::{MEMBER, service, start};
use crate::site::Site;

#[tokio::test]
async fn a_long_read_leaves_the_runtimes_only_worker_to_probes_and_commands() {
    let ((entered, mut has_entered), (release, released)) = (tokio::sync::mpsc::unbounded_channel(), mpsc::channel());
    let released = Mutex::new(released);
    let options = ViewOptions::<Note>::default().render(
        |_| (),
        move |(), note| {
            if note.text == "slow" {
                entered.send(())?;
                released.lock().unwrap().recv_timeout(Duration::from_secs(30))?;
            }
            Ok(Some(note))
        },
    );
    let service = service().view_with("notes", MEMBER, options).mutation::<Unpin>("unpin", MEMBER);
    let (board, client) = start(&Site::memory(), service).await;
    board.pin("red", 0..999, "a").await;
    board.pin("red", 999..1_000, "slow").await;
    let meanwhile = async {
        has_entered.recv().await;
        for probe in ["/livez", "/readyz", "/metrics"] {
            assert_eq!(client.call("GET", probe, Value::Null).await.0, 200);
        }
        let bob = client.named("bob");
        assert_eq!(code(&bob.ask(r#"mutation { unpin(id: "blue", input: 1) { version } }"#).await), "");
        assert_eq!(code(&bob.ask("{ notes(first: 999) { key } }").await), "");
        release.send(()).unwrap();
    };
    let (answer, ()) = tokio::join!(client.ask("{ notes { key } }"), meanwhile);
    assert_eq!(answer["data"]["notes"].as_array().unwrap().len(), 1_000, "the slow row's render timed out");
}

#[tokio::test]
async fn s07_an_applications_route_takes_16_mib_or_what_it_says_and_refuses_more_with_a_code() {
    let own = |_| {
        let length = routing::post(async |body: Bytes| body.len().to_string());
        let large = length.clone().layer(DefaultBodyLimit::max(20 << 20));
        Router::new()
            .route("/usual", length.clone())
            .route("/small", length.layer(DefaultBodyLimit::max(9)))
            .route("/large", large)
    };
    let (_board, client) = start(&Site::memory(), service().routes(MEMBER, own)).await;
    for (route, limit) in [("/usual", 16 << 20), ("/small", 9), ("/large", 20 << 20)] {
        let send = |bytes: usize| client.call("POST", route, "x".repeat(bytes - "\"\"".len()).into());
        assert_eq!(send(limit).await, (200, limit.to_string()));
        let (status, text) = send(limit + 1).await;
        assert_eq!((status, code(&serde_json::from_str(&text).unwrap())), (413, "BODY_TOO_LARGE"));
    }
}

#[tokio::test]
async fn answers_that_a_principal_does_not_read_leave_room_for_its_small_ones_and_for_others() {
    // One principal's answers may then take 8.3 MiB, which is two of those below.
    let service = service().view::<Note>("notes", MEMBER).memory_limit(256 << 20);
    let (board, client) = start(&Site::memory(), service).await;
    board.pin("red", 0..1, &"x".repeat(1_000_000)).await;
    let rows = "row { a: text b: text c: text }";
    let query = format!("{{ notes {{ {rows} }} }}");
    let leave_unread = || client.send("POST", "/graphql", "*/*", json!({ "query": query }));
    let is_busy = async || code(&client.ask(&query).await) == "BUSY";
    let subscribe = || client.subscribe(format!("subscription {{ notes {{ sequence entries {{ {rows} }} }} }}"));

    let (unread, mut stalled) = (leave_unread().await, subscribe().await);
    assert!(stalled.begin().await);
    assert!(is_busy().await);
    assert_eq!(client.ask("{ notes { key } }").await["data"]["notes"][0]["key"], "red/0");
    assert_eq!(code(&client.named("bob").ask(&query).await), "");

    drop((unread, stalled));
    let (_unread, mut reading) = (leave_unread().await, subscribe().await);
    assert_eq!(code(&reading.change().await), "", "an answer that is gone takes no room");
    board.ask(&"red".to_owned(), Unpin(0)).await.unwrap();
    assert_eq!(code(&reading.change().await), "");
    board.pin("red", 0..1, &"x".repeat(1_000_000)).await;
    assert!(!is_busy().await, "a message that was read takes no room");
}
