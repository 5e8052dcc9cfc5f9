//! What an effect returns, and its limits.

use std::pin::pin;

use bombay::{CommandError, Error, Store};
use futures_util::future::join_all;
use futures_util::poll;

use super::desk::*;
use crate::site::Site;

on_every_store! {
    async fn w01_a_caller_gets_an_effects_value_and_a_repeat_gets_the_same_after_a_restart(site) {
        let api = Api::default();
        let desk = site.desk(&api).await;
        assert_eq!(desk.ask_value(&id("a"), Fetch).id("first").await.unwrap(), 1);
        assert_eq!(desk.ask_value(&id("a"), Fetch).await.unwrap(), 2);
        let desk = site.reopen(desk, &api).await;
        assert_eq!(desk.ask_value(&id("a"), Fetch).id("first").await.unwrap(), 1);
        assert!(desk.ask(&id("a"), Fetch).id("first").await.unwrap().is_repeat());
        assert_eq!(api.attempts("a").len(), 2);

        api.set("a", Mode::Refuse);
        assert_eq!(desk.ask_value(&id("a"), Fetch).await.unwrap_err().refusal(), Some(&No));
        api.set("a", Mode::Fail);
        assert!(matches!(desk.ask_value(&id("a"), Fetch).await, Err(CommandError::Unknown { .. })));
    }

    async fn w04_an_effect_whose_caller_has_gone_keeps_its_turn_and_stores_its_answer(site) {
        let api = Api::default();
        let desk = site.desk(&api).await;
        api.set("a", Mode::Hang);
        let sending = desk.ask_value(&id("a"), Fetch).id("first").into_future();
        futures_util::future::select(sending, pin!(api.until_attempts("a", 1))).await;

        let mut undoing = desk.ask(&id("a"), Undo).into_future();
        assert!(poll!(&mut undoing).is_pending());
        desk.ask(&id("b"), Undo).await.unwrap();
        assert!(poll!(&mut undoing).is_pending());
        assert_eq!(api.attempts("a"), ["fetch"]);
        api.set("a", Mode::Answer);
        undoing.await.unwrap();
        assert_eq!(desk.ask_value(&id("a"), Fetch).id("first").await.unwrap(), 1);
    }
}

/// The clock is tokio's paused one, so a sleep ends when nothing else can happen.
#[tokio::test(start_paused = true)]
async fn w04_no_more_commands_run_at_once_than_the_concurrency() {
    let api = Api::default();
    let desk = Site::memory().desk(&api).await;
    let ids = ["a", "b", "c", "d", "e"].map(id);
    ids.iter().for_each(|id| api.set(id, Mode::Hang));
    let mut all = pin!(join_all(ids.iter().map(|id| desk.ask(id, InPairs).into_future())));
    for (id, begun) in ids.iter().zip([2, 3, 4, 5, 5]) {
        assert!(tokio::time::timeout(SECOND, &mut all).await.is_err());
        assert_eq!(api.attempts("").len(), begun);
        api.set(id, Mode::Answer);
    }
    assert!(all.await.iter().all(Result::is_ok));
}

#[tokio::test(start_paused = true)]
async fn w04_commands_start_no_faster_than_the_rate_and_a_pause_saves_up_nothing() {
    let desk = Site::memory().desk(&Api::default()).await;
    tokio::time::sleep(MINUTE).await;
    let began = tokio::time::Instant::now();
    let send =
        async |target| desk.ask(&id(target), Paced).await.map(|_| began.elapsed().as_secs_f32().round()).unwrap();
    assert_eq!(join_all(["a", "b", "c", "d"].map(send)).await, [0.0, 2.0, 4.0, 6.0]);
}

#[tokio::test(start_paused = true)]
async fn w04_a_shutdown_lets_a_running_effect_finish_within_its_drain_and_no_longer() {
    for (finishes_after, attempts) in [(20, 1), (40, 2)] {
        let (site, api) = (Site::memory(), Api::default());
        let desk = Desk::open(site.options().drain(30 * SECOND), api.clone()).await.unwrap();
        api.set("a", Mode::Hang);
        desk.start("a", Plan::Brief).await;
        api.until_attempts("a", 1).await;

        let began = tokio::time::Instant::now();
        let closing = async { desk.shutdown().await.map(|()| began.elapsed().as_secs()) };
        let answering = async {
            tokio::time::sleep(finishes_after * SECOND).await;
            api.set("a", Mode::Answer);
        };
        let took = tokio::join!(closing, answering).0.unwrap();
        assert!(if attempts == 1 { took == 20 } else { (30..35).contains(&took) }, "{took}");
        assert_eq!(site.desk(&api).await.result("a").await, Ok(format!("Ok({attempts})")));
    }
}

#[tokio::test]
async fn what_needs_format_2_is_refused_by_name_on_a_store_in_format_1() {
    let directory = tempfile::tempdir().unwrap();
    Desk::open(Store::from(directory.path()), Api::default()).await.unwrap().shutdown().await.unwrap();
    std::fs::write(directory.path().join("FORMAT"), "1\n").unwrap();
    let Err(Error::Wiring(why)) = Desk::open(Store::from(directory.path()), Api::default()).await else { panic!() };
    assert!(why.starts_with("the value that the effect `Fetch` returns needs format 2"), "{why}");
}
