//! A workflow's steps, and what a caller can do with an instance.

use bombay::__private::{Commits, Mishap};
use bombay::workflow::{Failed, Status};
use bombay::{CommandError, Error, Reason};
use futures_util::future::join_all;

use super::desk::*;
use crate::site::{Site, until};

fn refusal<T, C, R>(answer: Result<T, CommandError<C, R>>) -> Option<Reason<R>> {
    if let Err(CommandError::Refused(reason)) = answer { Some(reason) } else { None }
}

on_every_store! {
    async fn w05_after_restarts_and_lost_commits_it_goes_on_with_its_values_and_repeats_no_step(site) {
        let api = Api::default();
        let desk = site.desk(&api).await;
        for mishap in [Mishap::Lost, Mishap::Unacknowledged, Mishap::Conflict] {
            site.faults.plan(Commits::Of("workflow:errand"), mishap);
        }
        desk.start("a", Plan::TwoFetches).await;
        desk.settle().await.unwrap();
        let desk = site.reopen(desk, &api).await;
        assert_eq!(desk.errand("a").status().await, Ok(Status::Running));
        site.clock.run_for(&desk, 2 * HOUR).await.unwrap();

        let desk = site.reopen(desk, &api).await;
        let [own] = &desk.log().await[..] else { panic!() };
        assert_eq!(desk.errand("a").status().await, Ok(Status::Ended(Ok(format!("{own}: 1 2 after 3600s")))));
        assert_eq!((api.attempts("a").len(), site.faults.planned()), (2, 0));
        desk.start("b", Plan::TwoFetches).await;
        desk.settle().await.unwrap();
        assert_ne!(&desk.log().await[1], own);
    }

    async fn w06_an_event_starts_it_once_and_one_that_comes_early_is_not_missed(site) {
        let api = Api::default();
        let desk = site.desk(&api).await;
        for text in ["a", r#"begin "Events""#, "a", r#"begin "Sleep""#] {
            desk.ask(&id("x"), note(text)).await.unwrap();
        }
        desk.settle().await.unwrap();
        let desk = site.reopen(desk, &api).await;
        desk.ask(&id("y"), note("b")).await.unwrap();
        desk.ask(&id("x"), note("b")).await.unwrap();
        assert_eq!(desk.result("x").await.unwrap(), "3 5");
        assert_eq!(desk.errand("y").status().await, Err(Error::NotFound));
    }

    async fn w06_a_wait_times_out_at_its_own_time(site) {
        let desk = site.desk(&Api::default()).await;
        desk.start("x", Plan::Events).await;
        site.clock.run_for(&desk, HOUR - SECOND).await.unwrap();
        desk.ask(&id("x"), note("b")).await.unwrap();
        site.clock.run_for(&desk, HOUR - SECOND).await.unwrap();
        assert_eq!(desk.errand("x").status().await, Ok(Status::Running));
        site.clock.run_for(&desk, SECOND).await.unwrap();
        assert_eq!(desk.errand("x").status().await, Ok(Status::Ended(Err(Failed::TimedOut))));
    }

    async fn w06_the_loser_of_a_race_is_cancelled_and_the_winner_stays_the_same(site) {
        let api = Api::default();
        let desk = site.desk(&api).await;
        api.set("a", Mode::Fail);
        for key in ["a", "b"] {
            desk.start(key, Plan::Race).await;
            desk.settle().await.unwrap();
        }
        desk.errand("a").signal(Poke(1)).await.unwrap();
        desk.settle().await.unwrap();
        api.set("a", Mode::Answer);

        let desk = site.reopen(desk, &api).await;
        site.clock.run_for(&desk, HOUR).await.unwrap();
        for (key, winner) in [("a", "Poke(1)"), ("b", "Ok(2)")] {
            desk.errand(key).signal(Poke(2)).await.unwrap();
            assert_eq!(desk.result(key).await.unwrap(), winner);
        }
        assert_eq!(api.attempts("a").len(), 1);
    }

    async fn w06_joined_calls_run_side_by_side(site) {
        let api = Api::default();
        let desk = site.desk(&api).await;
        api.set("a0", Mode::Hang);
        desk.start("a", Plan::Join(100)).await;
        api.until_attempts("", 100).await;
        api.set("a0", Mode::Answer);
        assert_eq!(desk.result("a").await.unwrap(), "5050");
        bombay::testing::assert_replays::<Errand>(&desk.errand("a").journal().await.unwrap());
    }

    async fn w06_a_parent_gets_its_childrens_results_and_cannot_take_over_a_key(site) {
        let api = Api::default();
        let desk = site.desk(&api).await;
        desk.start("taken", Plan::Sleep).await;
        desk.start("parent", Plan::Children(vec![id("child"), id("taken")], Plan::Sum(1).into())).await;
        desk.start("starter", Plan::Detach(id("free"))).await;
        desk.settle().await.unwrap();
        let desk = site.reopen(desk, &api).await;
        desk.errand("child").signal(Poke(1)).await.unwrap();
        assert_eq!(desk.result("parent").await.unwrap(), r#"[Ok("summed"), Err(KeyReused)]"#);
        assert_eq!(desk.result("starter").await.unwrap(), "free");
        site.clock.run_for(&desk, HOUR).await.unwrap();
        assert_eq!(desk.result("free").await.unwrap(), "2030-01-01T01:00:00Z");
        assert!(desk.result("taken").await.is_ok());
    }

    async fn w08_a_key_is_started_once_however_many_callers_race(site) {
        let api = Api::default();
        let desk = site.desk(&api).await;
        let starts = join_all((0..16).map(|_| desk.errand("a").start(Plan::Brief).into_future())).await;
        assert_eq!(starts.into_iter().filter(|start| !start.as_ref().unwrap().is_repeat()).count(), 1);
        assert_eq!(refusal(desk.errand("a").start(Plan::Sleep).await), Some(Reason::KeyReused));
        assert_eq!(desk.result("a").await.unwrap(), "Ok(1)");
        assert!(desk.errand("a").start(Plan::Brief).await.unwrap().is_repeat());

        desk.ask(&id("b"), note(r#"begin "Sleep""#)).await.unwrap();
        assert_eq!(desk.errand("b").status().await, Ok(Status::Running));
        assert_eq!(refusal(desk.errand("b").start(Plan::Sleep).await), Some(Reason::KeyReused));
        assert_eq!(desk.errand("").status().await, Err(Error::InvalidId(0)));
        assert_eq!(desk.errand("c").result().await, Err(Error::NotFound));
    }

    async fn w08_a_signal_is_taken_once_and_is_refused_before_the_start_and_after_the_end(site) {
        let desk = site.desk(&Api::default()).await;
        assert_eq!(refusal(desk.errand("a").signal(Poke(1)).await), Some(Reason::NotFound));
        site.faults.hold(Commits::Of("workflow:errand"));
        desk.ask(&id("a"), note(r#"begin {"Sum": 3}"#)).await.unwrap();
        let mut signalling = desk.errand("a").signal(Poke(1)).id("one").into_future();
        assert!(futures_util::poll!(&mut signalling).is_pending());
        site.faults.release();
        assert!(!signalling.await.unwrap().is_repeat());
        for _ in 0..2 {
            assert!(desk.errand("a").signal(Poke(1)).id("one").await.unwrap().is_repeat());
        }
        desk.settle().await.unwrap();
        assert_eq!(desk.errand("a").status().await, Ok(Status::Running));
        desk.errand("a").signal(Poke(2)).await.unwrap();
        assert_eq!(desk.result("a").await.unwrap(), "summed");
        assert_eq!(refusal(desk.errand("a").signal(Poke(1)).await), Some(Reason::Ended));
        assert_eq!(refusal(desk.errand("a").cancel().await), Some(Reason::Ended));
    }

    async fn w08_a_cancelled_workflow_compensates_and_a_second_cancellation_does_not_stop_that(site) {
        let api = Api::default();
        let desk = site.desk(&api).await;
        api.set("calling", Mode::Fail);
        api.set("undo", Mode::Fail);
        for key in ["calling", "waiting"] {
            desk.start(key, Plan::Cancellable).await;
            for _ in 0..2 {
                desk.settle().await.unwrap();
                desk.errand(key).cancel().await.unwrap();
            }
        }
        desk.settle().await.unwrap();
        api.set("undo", Mode::Answer);
        site.clock.run_for(&desk, HOUR).await.unwrap();
        for key in ["calling", "waiting"] {
            assert_eq!((desk.result(key).await, api.attempts(key)), (Err(Failed::Cancelled), vec!["fetch", "undo", "undo"]));
        }
    }

    async fn w08_a_cancellation_reaches_the_children_and_the_parent_waits_for_them(site) {
        let api = Api::default();
        let desk = site.desk(&api).await;
        desk.start("parent", Plan::Children(vec![id("child")], Plan::Cancellable.into())).await;
        desk.settle().await.unwrap();
        desk.errand("parent").cancel().await.unwrap();
        assert_eq!(desk.result("parent").await.unwrap(), "[Err(Cancelled)]");
        assert_eq!(api.attempts("child"), ["fetch", "undo"]);
    }

    async fn w08_ending_an_instance_gives_up_its_calls_and_cancels_its_children(site) {
        let api = Api::default();
        let desk = site.desk(&api).await;
        api.set("a", Mode::Fail);
        desk.start("a", Plan::Cancellable).await;
        desk.start("parent", Plan::Children(vec![id("child")], Plan::Sleep.into())).await;
        desk.settle().await.unwrap();
        for key in ["a", "parent", "a"] {
            desk.errand(key).terminate().await.unwrap();
            assert_eq!(desk.errand(key).status().await, Ok(Status::Ended(Err(Failed::Terminated))));
        }
        site.clock.run_for(&desk, 2 * HOUR).await.unwrap();
        assert_eq!((desk.result("child").await, api.attempts("a")), (Err(Failed::Cancelled), vec!["fetch"]));
    }

    async fn continuing_as_new_keeps_the_signals_that_wait_and_empties_the_journal(site) {
        let api = Api::default();
        let desk = site.desk(&api).await;
        desk.start("a", Plan::Sum(30)).await;
        join_all((0..29).map(|_| desk.errand("a").signal(Poke(1)).into_future())).await;
        desk.settle().await.unwrap();
        let desk = site.reopen(desk, &api).await;
        let journal = desk.errand("a").journal().await.unwrap().to_string();
        assert_eq!(journal, "2030-01-01T00:00:00Z started with {\"Sum\":1}; step 59 is a wait for the signal `Poke`\n");
        desk.errand("a").signal(Poke(1)).await.unwrap();
        assert_eq!(desk.result("a").await.unwrap(), "summed");
    }
}

#[tokio::test]
async fn w05_a_long_workflow_does_not_read_its_journal_at_each_step_and_stops_at_its_bound() {
    let site = Site::memory();
    let desk = site.desk(&Api::default()).await;
    desk.start("bounded", Plan::Loop(10_001, false)).await;
    desk.start("anew", Plan::Loop(10_001, true)).await;
    assert_eq!(desk.result("anew").await.unwrap(), "looped");
    let Err(Error::Stopped { reason, .. }) = desk.errand("bounded").result().await else { panic!() };
    assert!(reason.contains("desk.rs") && reason.ends_with("a long workflow must `continue_as_new`"), "{reason}");
    assert!(site.faults.events_read() < 100, "{}", site.faults.events_read());
}

#[tokio::test]
async fn w05_only_a_bounded_number_of_waiting_instances_is_in_memory() {
    let site = Site::memory();
    let desk = site.desk(&Api::default()).await;
    for number in 0..9_000 {
        desk.start(&number.to_string(), Plan::Sleep).await;
    }
    desk.settle().await.unwrap();
    site.clock.run_for(&desk, HOUR).await.unwrap();
    until(async || desk.errand("8999").status().await != Ok(Status::Running)).await;
    // The timer reads each instance's one entry, and so does the runner for each instance that it has let go.
    assert!(site.faults.events_read() >= 2 * 9_000 - 4_096, "{}", site.faults.events_read());
}
