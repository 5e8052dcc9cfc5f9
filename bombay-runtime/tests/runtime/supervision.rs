//! Restarts, escalation, and the shutdown of trees.

use std::future::ready;

use bombay::{ActorRef, GaveUp, Reply, Restart, SpawnOptions, StopReason, Supervision, Supervisor};
use tokio::time::{Instant, sleep};

use super::probe::{Broken, Do, Log, Probe, SECOND, hold, settle, soon};

/// Gives `parent` a supervised child.
async fn child_of(parent: &ActorRef<Probe>, name: &'static str, policy: Supervision) -> ActorRef<Probe> {
    let spawn =
        |reply: Reply<_>| Do::with(move |probe, cx| reply.send(cx.supervisor(policy).spawn(probe.log.starter(name))));
    parent.ask(spawn).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_panic_is_contained_and_the_next_incarnation_handles_the_queue_in_order() {
    let log = Log::default();
    let actor = Supervisor::new(Supervision::one_for_one()).spawn(log.starter("a"));
    for message in [Do::Add(1), Do::Panic, Do::Add(2), Do::Add(3)] {
        actor.try_tell(message).unwrap();
    }
    settle().await;
    actor.try_tell(Do::Add(4)).unwrap();
    assert_eq!(soon(actor.ask(Do::Sum)).await.unwrap(), 9);
    assert_eq!(log.take(), ["a starts", "a 1", "a failed: panic: on purpose", "a starts", "a 2", "a 3", "a 4"]);
}

#[tokio::test(start_paused = true)]
async fn each_strategy_restarts_its_own_set_of_siblings() {
    for (policy, sums) in [
        (Supervision::one_for_one(), [1, 0, 1]),
        (Supervision::one_for_all(), [0, 0, 0]),
        (Supervision::rest_for_one(), [1, 0, 0]),
    ] {
        let supervisor = Supervisor::new(policy.budget(1, 60 * SECOND));
        let children = ["a", "b", "c"].map(|name| supervisor.spawn(Log::default().starter(name)));
        children.iter().for_each(|child| child.try_tell(Do::Add(1)).unwrap());
        settle().await;
        children[1].try_tell(Do::Fail).unwrap();
        settle().await;
        for (child, sum) in children.iter().zip(sums) {
            assert_eq!(soon(child.ask(Do::Sum)).await.unwrap(), sum);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_sibling_that_waits_for_the_failed_child_does_not_block_the_restart() {
    let (log, supervisor) = (Log::default(), Supervisor::new(Supervision::one_for_all()));
    let (a, b) = (supervisor.spawn(Log::default().starter("a")), supervisor.spawn(log.starter("b")));
    let crash_and_ask = Do::run(|probe, _| {
        Box::pin(async move {
            a.try_tell(Do::Fail).unwrap();
            probe.log.write(a.ask(Do::Sum).await.is_ok());
        })
    });
    b.try_tell(crash_and_ask).unwrap();
    soon(b.ask(Do::Sum)).await.unwrap();
    assert_eq!(log.take(), ["b starts", "true", "b was ended along with a sibling", "b starts"]);
}

#[tokio::test(start_paused = true)]
async fn a_child_restarts_always_on_failure_or_never() {
    let supervisor = Supervisor::new(Supervision::one_for_one());
    for (restart, expected) in
        [(Restart::Always, [true, true]), (Restart::OnFailure, [false, true]), (Restart::Never, [false, false])]
    {
        for (ending, restarts) in [Do::with(|_, cx| cx.stop()), Do::Fail].into_iter().zip(expected) {
            let child = supervisor.spawn_with(SpawnOptions::default(), restart, Log::default().starter("a"));
            child.try_tell(ending).unwrap();
            assert_eq!(soon(child.ask(Do::Sum)).await.is_ok(), restarts, "{restart:?}");
            child.stop();
            soon(child.stopped()).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn one_failure_past_the_budget_dead_letters_the_queue_and_stops_the_siblings() {
    let (log, supervisor) = (Log::default(), Supervisor::new(Supervision::one_for_one().budget(1, 60 * SECOND)));
    let (actor, sibling) = (supervisor.spawn(log.starter("a")), supervisor.spawn(Log::default().starter("b")));
    log.dead_letters_of(&actor);
    for message in [Do::Fail, Do::Add(1), Do::Fail, Do::Add(2), Do::Add(3)] {
        actor.try_tell(message).unwrap();
    }
    let reason = soon(supervisor.stopped()).await;
    assert_eq!(reason.fault().unwrap().downcast_ref::<GaveUp>().unwrap().child, actor.id());
    assert_eq!(log.take()[2..], ["a starts", "a 1", "dead 2", "dead 3", "a failed: broken"]);
    assert!(sibling.try_tell(Do::Add(1)).is_err());
    assert!(supervisor.spawn(log.starter("late")).started().await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_failing_start_is_retried_with_growing_jittered_waits() {
    let policy = Supervision::one_for_one().budget(3, 600 * SECOND).backoff(10 * SECOND, 100 * SECOND);
    let mut totals = Vec::new();
    for _ in 0..5 {
        let began = Instant::now();
        let actor: ActorRef<Probe> = Supervisor::new(policy.clone()).spawn(|| ready(Err(Broken)));
        assert!(matches!(soon(actor.stopped()).await, StopReason::StartFailed(_)));
        totals.push(began.elapsed());
    }
    assert!(totals.iter().all(|total| (35 * SECOND..71 * SECOND).contains(total)), "{totals:?}");
    assert!(totals.iter().any(|total| *total != totals[0]));
}

#[tokio::test(start_paused = true)]
async fn a_stop_ends_a_backoff_unless_accepted_messages_are_left() {
    let (log, supervisor) =
        (Log::default(), Supervisor::new(Supervision::one_for_one().backoff(100 * SECOND, 100 * SECOND)));
    let (empty, loaded) = (supervisor.spawn(Log::default().starter("empty")), supervisor.spawn(log.starter("a")));
    empty.try_tell(Do::Fail).unwrap();
    loaded.try_tell(Do::Fail).unwrap();
    loaded.try_tell(Do::Add(1)).unwrap();
    settle().await;
    assert!(matches!(empty.shutdown(SECOND).await, StopReason::Stopped));
    assert!(matches!(loaded.shutdown(200 * SECOND).await, StopReason::Stopped));
    assert_eq!(log.take()[2..], ["a starts", "a 1", "a stopped"]);
}

#[tokio::test(start_paused = true)]
async fn a_supervisor_that_gives_up_fails_its_actor() {
    let log = Log::default();
    let parent = Supervisor::new(Supervision::one_for_one()).spawn(log.starter("parent"));
    let child = child_of(&parent, "child", Supervision::one_for_one().budget(0, SECOND)).await;
    child.try_tell(Do::Fail).unwrap();
    sleep(SECOND).await;
    let escalated = format!("parent failed: the restart budget ran out when {} failed: broken", child.id());
    assert_eq!(log.take()[2..], ["child failed: broken", &escalated, "parent starts"]);
}

#[tokio::test(start_paused = true)]
async fn a_tree_shuts_down_children_first_and_last_first() {
    let (log, root) = (Log::default(), Supervisor::new(Supervision::one_for_one()));
    let (first, _) = (root.spawn(log.starter("first")), root.spawn(log.starter("second")));
    let child = child_of(&first, "child", Supervision::one_for_one()).await;
    child_of(&child, "grandchild", Supervision::one_for_one()).await;
    settle().await;
    log.take();
    soon(root.shutdown(SECOND)).await;
    assert_eq!(log.take(), ["second stopped", "grandchild stopped", "child stopped", "first stopped"]);
}

#[tokio::test(start_paused = true)]
async fn what_overruns_a_shutdown_is_killed_children_first() {
    let log = Log::default();
    let parent = log.spawn("parent", 1);
    let child = child_of(&parent, "child", Supervision::one_for_one()).await;
    let _stuck = hold(&child_of(&child, "grandchild", Supervision::one_for_one()).await).await;
    let began = Instant::now();
    soon(parent.shutdown(2 * SECOND)).await;
    assert_eq!(began.elapsed(), 2 * SECOND);
    assert_eq!(log.take()[3..], ["grandchild was killed", "child was killed", "parent was killed"]);
}

#[tokio::test(start_paused = true)]
async fn a_childs_ask_to_a_parent_that_stops_or_restarts_fails_promptly() {
    let endings: [fn() -> Do; 2] = [|| Do::with(|_, cx| cx.myself().stop()), || Do::Fail];
    for ending in endings {
        let log = Log::default();
        let parent = Supervisor::new(Supervision::one_for_one()).spawn(log.starter("parent"));
        let child = child_of(&parent, "child", Supervision::one_for_one()).await;
        let asked = parent.clone();
        let twice = Do::run(|probe, _| {
            Box::pin(async move {
                probe.log.write(asked.ask(Do::Keep).await.is_err());
                probe.log.write(asked.ask(Do::Sum).await.is_err());
            })
        });
        child.try_tell(twice).unwrap();
        settle().await;
        parent.try_tell(ending()).unwrap();
        settle().await;
        let lines = log.take();
        assert_eq!(lines[2..5], ["true", "true", "child stopped"]);
        assert!(lines[5].starts_with("parent"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_supervisor_keeps_its_children_alive_until_it_is_dropped() {
    let (log, supervisor) = (Log::default(), Supervisor::new(Supervision::one_for_one()));
    supervisor.spawn(log.starter("a"));
    settle().await;
    assert_eq!(log.take(), ["a starts"]);
    drop(supervisor);
    settle().await;
    assert_eq!(log.take(), ["a stopped"]);
}
