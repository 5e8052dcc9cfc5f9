//! A workflow whose code changes under its instances, or is not a function of its steps.

use std::cell::Cell;
use std::time::Duration;

use bombay::testing::assert_replays;
use bombay::workflow::{Failed, Flow, Journal, Status};
use bombay::{ConsumerOptions, Error, OnFailure};
use futures_util::StreamExt;

use super::desk::*;
use crate::site::Site;

#[derive(Clone, Copy, PartialEq)]
enum Code {
    First,
    /// Has a new step at its start.
    Unmarked,
    Marked,
    OtherContent,
    Shorter,
    Panicking,
    /// Awaits a timer of tokio's, alone or around a step.
    Sleeping,
    Timing,
    Unordered,
}

thread_local! {
    /// Stands for the release that is deployed. Each test runs on one thread.
    static CODE: Cell<Code> = const { Cell::new(Code::First) };
}

#[bombay::workflow(name = "changing", sends(Pad: [Note]), signals(Poke))]
async fn changing(flow: Flow<Changing>, key: String) -> Result<(), Failed> {
    assert_ne!(key, "doomed");
    let (log, code) = (id("log"), CODE.get());
    if code == Code::Unmarked || (code == Code::Marked && flow.changed("greeting")) {
        flow.sleep(Duration::ZERO).await?;
        flow.ask(&log, note("hello")).await?;
    }
    flow.ask(&log, note(if code == Code::OtherContent { "uno" } else { "one" })).await?;
    if code != Code::Shorter {
        flow.signal::<Poke>().await?;
    }
    match code {
        Code::Panicking => panic!("oh"),
        Code::Sleeping => tokio::time::sleep(HOUR).await,
        Code::Timing => _ = tokio::time::timeout(HOUR, flow.ask(&log, note("timed"))).await,
        Code::Unordered => {
            let mut calls = futures_util::stream::FuturesUnordered::from_iter([flow.ask(&log, note("any"))]);
            while calls.next().await.is_some() {}
        }
        _ => {}
    }
    Ok(flow.ask(&log, note("two")).await?)
}

#[bombay::command_bus(routes(Pad: [Note]), workflows(Changing))]
struct App;

impl App {
    async fn deploy(site: &Site, code: Code) -> Self {
        CODE.set(code);
        let skipping = ConsumerOptions::default().on_failure(OnFailure::Skip);
        Self::open(site.options().consumers(skipping)).await.unwrap()
    }

    /// Starts the instance "old" under the first code, and signals it under `code`.
    async fn changed_to(site: &Site, code: Code) -> Self {
        let app = Self::deploy(site, Code::First).await;
        app.old().start(()).await.unwrap();
        app.settle().await.unwrap();
        app.shutdown().await.unwrap();
        let app = Self::deploy(site, code).await;
        app.old().signal(Poke(1)).await.unwrap();
        app.settle().await.unwrap();
        app
    }

    fn old(&self) -> bombay::workflow::Instance<'_, Changing> {
        self.workflow(&id("old"))
    }

    async fn log(&self) -> Vec<String> {
        timed_log(self).await.into_iter().map(|(text, _)| text).collect()
    }
}

/// How an error names the place in this file at which `code` stands.
fn place(code: &str) -> String {
    let line = include_str!("change.rs").lines().position(|line| line.contains(code)).unwrap() + 1;
    format!("{}:{line}:", file!())
}

#[tokio::test]
async fn w07_code_that_does_not_fit_stops_its_instance_at_a_named_place_and_sends_nothing() {
    let (first, signal) = (place(r#"{ "uno" }"#), place("flow.signal::<Poke>"));
    for (code, place, what) in [
        (
            Code::Unmarked,
            place("flow.sleep("),
            "step 1 is a sleep until 2030-01-01T00:00:00Z, and in the journal the call `Note` to pad",
        ),
        (Code::OtherContent, first, "step 1 is the call `Note` to pad, with another id or content than in the journal"),
        (Code::Shorter, place(r#"note("two")"#), "and in the journal a wait for the signal `Poke`"),
        (Code::Panicking, signal.clone(), "oh"),
        (Code::Sleeping, signal.clone(), "it awaits something that is no step of its `flow`"),
        (Code::Timing, signal, "it awaits something that is no step of its `flow`"),
    ] {
        let app = App::changed_to(&Site::memory(), code).await;
        let Ok(Status::Stopped(reason)) = app.old().status().await else { panic!("{what}") };
        assert!(reason.contains(&place) && reason.ends_with(what), "{reason}");
        assert!(matches!(app.old().result().await, Err(Error::Stopped { .. })));
        assert_eq!(app.log().await, ["one"]);
    }
}

#[tokio::test]
async fn a_combinator_with_wakers_of_its_own_can_run_steps() {
    let app = App::changed_to(&Site::memory(), Code::Unordered).await;
    assert_eq!(app.log().await, ["one", "any", "two"]);
}

#[tokio::test]
async fn w07_a_marked_change_lets_old_instances_finish_the_old_way() {
    let site = Site::memory();
    let app = App::changed_to(&site, Code::Marked).await;
    assert_eq!(app.old().result().await, Ok(Ok(())));
    app.workflow::<Changing>(&id("new")).start(()).await.unwrap();
    app.settle().await.unwrap();
    app.shutdown().await.unwrap();

    // Once no old instance is left, the mark can go.
    let app = App::deploy(&site, Code::Unmarked).await;
    app.workflow::<Changing>(&id("new")).signal(Poke(1)).await.unwrap();
    app.settle().await.unwrap();
    assert_eq!(app.log().await, ["one", "two", "hello", "one", "two"]);
}

#[tokio::test]
async fn w07_a_stopped_instance_holds_up_no_other_and_goes_on_by_itself_under_mended_code() {
    let site = Site::fjall();
    let app = App::changed_to(&site, Code::Unmarked).await;
    app.workflow::<Changing>(&id("new")).start(()).await.unwrap();
    app.settle().await.unwrap();
    assert_eq!(app.log().await, ["one", "hello", "one"]);
    app.shutdown().await.unwrap();

    let app = App::deploy(&site, Code::Marked).await;
    app.settle().await.unwrap();
    assert_eq!(app.old().result().await, Ok(Ok(())));
    assert_eq!(app.dead_letters().list(None, 10).await.unwrap(), []);
}

#[tokio::test]
async fn w08_an_operator_resumes_a_stopped_instance() {
    let app = App::changed_to(&Site::memory(), Code::Panicking).await;
    assert!(app.old().resume().await.unwrap_err().to_string().ends_with("oh"));
    CODE.set(Code::First);
    app.old().resume().await.unwrap();
    assert_eq!(app.old().result().await, Ok(Ok(())));
}

#[tokio::test]
async fn w08_an_operator_ends_a_stopped_instance_and_its_dead_letters_go() {
    let app = App::changed_to(&Site::memory(), Code::Unmarked).await;
    app.old().signal(Poke(2)).await.unwrap();
    app.old().terminate().await.unwrap();
    app.settle().await.unwrap();
    assert_eq!(app.old().result().await, Ok(Err(Failed::Terminated)));
    assert_eq!((app.log().await, app.dead_letters().list(None, 10).await.unwrap()), (vec![id("one")], vec![]));
}

#[tokio::test]
async fn discarding_what_an_instance_has_stopped_at_lets_it_wait_again() {
    let app = App::changed_to(&Site::memory(), Code::Panicking).await;
    app.dead_letters().discard(&app.dead_letters().list(None, 1).await.unwrap()[0]).await.unwrap();
    assert_eq!(app.old().status().await, Ok(Status::Running));
}

#[tokio::test]
async fn w07_a_kept_journal_tells_whether_new_code_fits() {
    let kept = App::changed_to(&Site::memory(), Code::First).await.old().journal().await.unwrap().to_bytes();
    let fits = |code| {
        CODE.set(code);
        std::panic::catch_unwind(|| assert_replays::<Changing>(&Journal::from_bytes(&kept).unwrap())).is_ok()
    };
    assert_eq!([Code::First, Code::Marked, Code::Unmarked, Code::Shorter].map(fits), [true, true, false, false]);
    assert!((0..kept.len()).all(|length| Journal::from_bytes(&kept[..length]).is_err()));
}

#[tokio::test]
async fn a_record_that_an_instance_depends_on_cannot_be_discarded() {
    let app = App::deploy(&Site::memory(), Code::Shorter).await;
    app.workflow::<Changing>(&id("doomed")).start(()).await.unwrap();
    app.settle().await.unwrap();
    let letter = app.dead_letters().list(None, 1).await.unwrap().remove(0);
    assert!(matches!(app.dead_letters().discard(&letter).await, Err(Error::Invalid(_))));
    app.workflow::<Changing>(&id("doomed")).terminate().await.unwrap();
    assert_eq!(app.dead_letters().list(None, 1).await.unwrap(), []);
}
