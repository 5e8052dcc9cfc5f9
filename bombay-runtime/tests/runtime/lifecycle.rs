//! Starting, stopping, watching and linking.

use std::future::{pending, ready};

use bombay::{ActorRef, Exit, SendErrorKind, SpawnOptions, StopReason};
use tokio::time::Instant;

use super::probe::{Broken, Do, Log, Probe, SECOND, begin, hold, settle, soon};

#[tokio::test(start_paused = true)]
async fn stop_drains_what_was_accepted_and_hands_back_the_rest() {
    let log = Log::default();
    let actor = log.spawn("a", 1);
    let release = hold(&actor).await;
    actor.try_tell(Do::Add(1)).unwrap();
    let mut waiting = actor.tell(Do::Add(2));
    begin(&mut waiting).await;
    actor.stop();
    assert_eq!(soon(waiting).await.unwrap_err().into_message().number(), 2);
    drop(release);
    assert!(matches!(soon(actor.stopped()).await, StopReason::Stopped));
    assert_eq!(log.take(), ["a starts", "a 1", "a stopped"]);
}

#[tokio::test(start_paused = true)]
async fn kill_cancels_the_handler_and_dead_letters_the_queue() {
    let log = Log::default();
    let actor = log.spawn("a", 4);
    log.dead_letters_of(&actor);
    let _release = hold(&actor).await;
    actor.try_tell(Do::Add(1)).unwrap();
    actor.kill();
    assert!(matches!(soon(actor.stopped()).await, StopReason::Killed));
    assert_eq!(log.take(), ["a starts", "dead 1", "a was killed"]);
}

#[tokio::test(start_paused = true)]
async fn kill_takes_effect_in_the_middle_of_a_batch() {
    let log = Log::default();
    let actor = log.spawn("a", 4);
    log.dead_letters_of(&actor);
    for message in [Do::Add(1), Do::with(|_, cx| cx.myself().kill()), Do::Add(2)] {
        actor.try_tell(message).unwrap();
    }
    soon(actor.stopped()).await;
    assert_eq!(log.take(), ["a starts", "a 1", "dead 2", "a was killed"]);
}

#[tokio::test(start_paused = true)]
async fn shutdown_ends_even_if_on_stop_does_not() {
    let actor = Log::default().spawn("a", 4);
    actor.try_tell(Do::with(|probe, _| probe.on_stop = Some(Box::pin(pending())))).unwrap();
    let began = Instant::now();
    assert!(matches!(soon(actor.shutdown(3 * SECOND)).await, StopReason::Killed));
    assert_eq!(began.elapsed(), 4 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_on_stop_turns_an_orderly_stop_into_a_failure() {
    let actor = Log::default().spawn("a", 1);
    let last = Box::pin(async { std::panic::resume_unwind(Box::new("on purpose")) });
    actor.try_tell(Do::with(|probe, _| probe.on_stop = Some(last))).unwrap();
    assert!(soon(actor.shutdown(SECOND)).await.fault().unwrap().is_panic());
}

#[tokio::test(start_paused = true)]
async fn an_actor_drains_and_ends_when_its_last_strong_reference_goes() {
    let log = Log::default();
    let actor = bombay::spawn(log.probe("a"));
    let (weak, stopped, recipient) = (actor.downgrade(), actor.stopped(), actor.recipient::<u32>());
    drop(actor);
    settle().await;
    weak.upgrade().unwrap().try_tell(Do::Add(1)).unwrap();
    drop(recipient);
    assert!(weak.upgrade().is_none());
    soon(stopped).await;
    assert_eq!(log.take(), ["a starts", "a 1", "a stopped"]);
}

#[tokio::test(start_paused = true)]
async fn an_unsupervised_failure_is_told_to_on_stop_and_to_later_senders() {
    let log = Log::default();
    let actor = log.spawn("a", 4);
    actor.on_dead_letter(|_, _| std::panic::resume_unwind(Box::new("a faulty hook")));
    actor.started().await.unwrap();
    for message in [Do::Fail, Do::Add(1)] {
        actor.try_tell(message).unwrap();
    }
    assert_eq!(soon(actor.stopped()).await.fault().unwrap().downcast_ref(), Some(&Broken));
    assert!(matches!(
        actor.try_tell(Do::Add(2)).unwrap_err().kind(),
        SendErrorKind::Unavailable(StopReason::Failed(_))
    ));
    assert_eq!(log.take(), ["a starts", "a failed: broken"]);
}

#[tokio::test(start_paused = true)]
async fn watchers_get_exactly_one_notice_of_a_failed_start() {
    let log = Log::default();
    let doomed: ActorRef<Probe> = bombay::spawn_with(SpawnOptions::default(), async {
        tokio::time::sleep(SECOND).await;
        Err(Broken)
    });
    log.dead_letters_of(&doomed);
    doomed.try_tell(Do::Add(1)).unwrap();
    let watch = |watcher: &ActorRef<Probe>, times| {
        let doomed = doomed.clone();
        watcher.try_tell(Do::with(move |_, cx| (0..times).for_each(|_| cx.watch(&doomed)))).unwrap();
    };
    let (early, late) = (log.spawn("early", 1), log.spawn("late", 1));
    watch(&early, 2);
    assert!(matches!(soon(doomed.started()).await, Err(StopReason::StartFailed(_))));
    watch(&late, 1);
    settle().await;
    assert_eq!(
        log.take()[2..],
        ["dead 1", "early hears: failed to start: broken", "late hears: failed to start: broken"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_link_carries_a_failure_either_way_but_not_an_orderly_stop() {
    let log = Log::default();
    let [a, b, c, calm, parted] = ["a", "b", "c", "calm", "parted"].map(|name| log.spawn(name, 4));
    let peers = [a.clone(), c.clone(), calm.clone(), parted.clone()];
    let link = Do::with(move |_, cx| {
        peers.iter().for_each(|peer| cx.link(peer));
        cx.unwatch(&peers[3]);
    });
    b.try_tell(link).unwrap();
    settle().await;
    calm.shutdown(SECOND).await;
    b.ask(Do::Sum).await.unwrap();
    a.try_tell(Do::Fail).unwrap();

    let reason = soon(c.stopped()).await;
    let exit: &Exit = reason.fault().unwrap().downcast_ref().unwrap();
    assert_eq!((exit.actor, exit.linked), (a.id(), true));
    assert_eq!(log.take().iter().filter(|line| line.contains("hears")).count(), 3);
    parted.ask(Do::Sum).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_failure_crosses_a_long_chain_of_links_without_growing() {
    let chain: Vec<_> = (0..10_000).map(|_| Log::default().spawn("a", 1)).collect();
    for [actor, next] in chain.array_windows() {
        let next = next.clone();
        actor.try_tell(Do::with(move |_, cx| cx.link(&next))).unwrap();
    }
    settle().await;
    chain[0].try_tell(Do::Fail).unwrap();
    assert_eq!(soon(chain[9_999].stopped()).await.to_string(), format!("failed: {} failed: broken", chain[0].id()));
}

#[tokio::test(start_paused = true)]
async fn the_death_of_an_instance_releases_whoever_waits_on_it() {
    let log = Log::default();
    let (worker, flow) = (log.spawn("worker", 1), log.spawn("flow", 1));
    let _release = hold(&worker).await;
    let asked = worker.clone();
    let step = Do::run(|probe, _| Box::pin(async move { probe.log.write(asked.ask(Do::Sum).await.unwrap_err()) }));
    flow.try_tell(step).unwrap();
    settle().await;
    worker.kill();
    soon(flow.ask(Do::Sum)).await.unwrap();
    assert!(log.take().iter().any(|line| line.ends_with("dropped without an answer")));
}

#[test]
fn an_executor_that_goes_away_leaves_dead_letters_and_no_hang() {
    let log = Log::default();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let actor = runtime.block_on(async { bombay::spawn_with(SpawnOptions::default(), ready(Ok(log.probe("a")))) });
    log.dead_letters_of(&actor);
    actor.try_tell(Do::Add(1)).unwrap();
    drop(runtime);
    assert_eq!(log.take(), if super::INLINE { &["a starts", "dead 1"][..] } else { &["dead 1"] });
    assert!(actor.ask(Do::Sum).blocking().is_err());
}
