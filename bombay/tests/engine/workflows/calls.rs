//! Retries, time limits and giving up, for workflows and for sagas.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use bombay::__private::{Commits, Mishap};
use bombay::intercept::Authorize;
use bombay::{CauseKind, ConsumerOptions, OnFailure};

use super::desk::*;
use crate::site::until;

on_every_store! {
    async fn w02_a_call_is_retried_with_one_key_and_growing_pauses_until_its_attempts_are_used_up(site) {
        let api = Api::default();
        let skipping = ConsumerOptions::default().on_failure(OnFailure::Skip);
        let desk = Desk::open(site.options().consumers(skipping), api.clone()).await.unwrap();
        api.set("a", Mode::Fail);
        desk.start("a", Plan::Brief).await;
        for attempts in [1, 2, 2] {
            desk.settle().await.unwrap();
            assert_eq!(api.attempts("a").len(), attempts);
            site.jump(SECOND);
        }
        let desk = site.reopen(desk, &api).await;
        assert_eq!(desk.result("a").await.unwrap(), r#"Failed("it is down") true"#);
        site.clock.run_for(&desk, HOUR).await.unwrap();
        assert_eq!(api.keys(), vec![api.keys()[0].clone(); 3]);
        assert_eq!(desk.dead_letters().list(None, 10).await.unwrap(), []);
    }

    async fn w02_an_effects_own_policy_applies_to_a_call_that_has_none(site) {
        let api = Api::default();
        let desk = site.desk(&api).await;
        api.set("a", Mode::Fail);
        desk.start("a", Plan::Paired).await;
        site.clock.run_for(&desk, 30 * SECOND).await.unwrap();
        assert_eq!((desk.result("a").await.unwrap().as_str(), api.attempts("a").len()), (r#"Failed("it is down") true"#, 2));
    }

    async fn w03_a_time_limit_acts_while_its_call_waits_for_a_retry_and_no_attempt_follows(site) {
        let api = Api::default();
        let desk = site.desk(&api).await;
        api.set("a", Mode::Fail);
        desk.start("a", Plan::Timed).await;
        site.clock.run_for(&desk, MINUTE).await.unwrap();
        // The next attempt was planned for a minute later, and the undoing has not waited for that.
        assert_eq!(api.attempts("a"), ["fetch", "fetch", "undo"]);
        assert_eq!(desk.result("a").await.unwrap(), "TimedOut true");

        api.set("a", Mode::Answer);
        site.clock.run_for(&desk, 24 * HOUR).await.unwrap();
        assert_eq!(api.attempts("a").len(), 3);
        assert_eq!(desk.dead_letters().list(None, 10).await.unwrap(), []);
    }

    async fn w02_a_result_that_comes_after_the_time_limit_is_recorded_and_the_undoing_waits_for_it(site) {
        let api = Api::default();
        let desk = site.desk(&api).await;
        api.set("a", Mode::Hang);
        desk.start("a", Plan::Timed).await;
        api.until_attempts("a", 1).await;
        site.jump(MINUTE);
        until(async || desk.log().await == ["timed out"]).await;
        assert_eq!(api.attempts("a"), ["fetch"]);

        site.faults.plan(Commits::OfCommands, Mishap::Lost);
        api.set("a", Mode::Answer);
        assert_eq!(desk.result("a").await.unwrap(), "TimedOut true");
        let journal = desk.errand("a").journal().await.unwrap().to_string();
        assert!(journal.contains("late: `Fetch` of step 1 returned 1"), "{journal}");
        assert_eq!(api.attempts("a"), ["fetch", "undo"]);
    }

    async fn w02_a_call_that_never_got_its_turn_is_known_to_have_had_no_effect(site) {
        let api = Api::default();
        let desk = site.desk(&api).await;
        for (running, key) in (1..).zip(["a", "b"]) {
            api.set(key, Mode::Hang);
            desk.start(key, Plan::Paired).await;
            api.until_attempts("", running).await;
        }
        desk.start("c", Plan::Paired).await;
        until(async || desk.errand("c").journal().await.unwrap().to_string().contains("InPairs")).await;
        site.jump(MINUTE);
        assert_eq!([desk.result("b").await.unwrap(), desk.result("c").await.unwrap()], ["TimedOut true", "TimedOut false"]);
        ["a", "b"].into_iter().for_each(|key| api.set(key, Mode::Answer));
        until(async || desk.errand("b").journal().await.unwrap().to_string().contains("late")).await;
        desk.settle().await.unwrap();
        assert_eq!(api.attempts("c"), [""; 0]);
    }

    async fn w02_a_command_to_an_aggregate_that_was_given_up_never_takes_effect(site) {
        let is_open = Arc::new(AtomicBool::new(false));
        let gate = is_open.clone();
        let options = site.options().intercept(Authorize::new(move |call| call.target() != "pad" || gate.load(SeqCst)));
        let desk = Desk::open(options, Api::default()).await.unwrap();
        desk.start("a", Plan::TimedNote).await;
        site.clock.run_for(&desk, MINUTE).await.unwrap();
        is_open.store(true, SeqCst);
        site.clock.run_for(&desk, HOUR).await.unwrap();
        assert_eq!((desk.result("a").await.unwrap().as_str(), desk.log().await), ("TimedOut false", vec![]));
    }

    async fn w02_discarding_a_calls_dead_letter_tells_its_sender(site) {
        let api = Api::default();
        let desk = site.desk(&api).await;
        api.set("a", Mode::Fail);
        desk.start("a", Plan::Brief).await;
        desk.settle().await.unwrap();
        let [letter] = &desk.dead_letters().list(None, 10).await.unwrap()[..] else { panic!() };
        assert!(letter.to_string().ends_with("(workflow errand a called Fetch): `Fetch` to api a: it is down"), "{letter}");
        desk.dead_letters().discard(letter).await.unwrap();
        assert_eq!(desk.result("a").await.unwrap(), "Discarded true");
    }

    async fn w01_a_workflow_gets_each_kind_of_refusal(site) {
        let api = Api::default();
        let desk = site.desk(&api).await;
        api.set("a", Mode::Refuse);
        desk.start("a", Plan::Refusals).await;
        let refusals = "Err(Refused(Domain(No))) Err(Refused(Domain(No))) Err(Refused(NotFound))";
        assert_eq!(desk.result("a").await.unwrap(), refusals);
    }

    async fn w01_a_saga_gets_an_effects_value_or_refusal_once_whatever_commit_is_lost(site) {
        let api = Api::default();
        let desk = site.desk(&api).await;
        site.faults.plan(Commits::Of("commands:fetcher"), Mishap::Lost);
        site.faults.plan(Commits::Of("saga:fetcher"), Mishap::Unacknowledged);
        desk.ask(&id("a"), note("fetch")).await.unwrap();
        desk.settle().await.unwrap();
        api.set("a", Mode::Refuse);
        desk.ask(&id("a"), note("fetch")).await.unwrap();
        site.clock.run_for(&desk, HOUR).await.unwrap();
        assert_eq!((desk.log().await, site.faults.planned()), (vec![id("1"), id("refused: no")], 0));

        let last = desk.history::<Pad>(&id("log")).await.unwrap()[0].position;
        let kinds: Vec<_> = desk.why(last).await.unwrap().iter().map(|cause| cause.kind).collect();
        assert_eq!(kinds, [CauseKind::Event, CauseKind::Call, CauseKind::Answer, CauseKind::Call, CauseKind::Event]);
    }

    async fn w03_a_sagas_hanging_call_holds_back_no_other_target_and_its_late_result_reaches_the_saga(site) {
        let api = Api::default();
        let desk = site.desk(&api).await;
        api.set("a", Mode::Hang);
        for text in ["fetch", "echo"] {
            desk.ask(&id("a"), note(text)).await.unwrap();
        }
        api.until_attempts("a", 1).await;
        until(async || desk.log().await == ["echoed"]).await;
        site.jump(MINUTE);
        until(async || desk.log().await == ["echoed", "TimedOut true"]).await;
        api.set("a", Mode::Answer);
        until(async || desk.log().await == ["echoed", "TimedOut true", "1 late"]).await;
    }

    async fn w03_a_failing_call_holds_back_its_instances_later_calls_to_the_same_target(site) {
        let api = Api::default();
        let desk = site.desk(&api).await;
        api.set("a", Mode::Fail);
        for _ in 0..2 {
            desk.ask(&id("a"), note("fetch")).await.unwrap();
        }
        desk.settle().await.unwrap();
        assert_eq!(api.attempts("a").len(), 1);
        api.set("a", Mode::Answer);
        site.clock.run_for(&desk, SECOND).await.unwrap();
        let keys = api.keys();
        assert!(keys[0] == keys[1] && keys[1] != keys[2] && keys.len() == 3, "{keys:?}");
    }
}

#[tokio::test]
async fn w03_thousands_of_calls_that_wait_for_one_slow_effect_hold_up_no_other_target() {
    let api = Api::default();
    let desk = crate::site::Site::memory().desk(&api).await;
    for key in (0..2_000).map(|number| number.to_string()) {
        api.set(&key, Mode::Hang);
        desk.start(&key, Plan::Paired).await;
    }
    desk.start("other", Plan::TimedNote).await;
    let result = tokio::time::timeout(20 * SECOND, desk.result("other")).await;
    assert_eq!(result.expect("it waits for the effect's time limit"), Ok(id("Ok(())")));
}
