//! When a caller runs an inline actor, and when it must not.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use bombay::{ActorRef, AskError, Entities, EntityOptions, Reply, StopReason, Supervision, Supervisor};
use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::{self, coop};
use tokio::time::{Instant, advance, sleep};

use crate::inline::probe::{Do, Log, Probe, SECOND, settle, soon};

fn tasks() -> usize {
    Handle::current().metrics().num_alive_tasks()
}

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_time().start_paused(true).build().unwrap()
}

/// A question that is answered with what `look` returns in the handler.
fn observe<T: Send + 'static>(look: fn() -> T) -> impl FnOnce(Reply<T>) -> Do {
    move |reply| Do::with(move |_, _| reply.send(look()))
}

#[tokio::test(start_paused = true)]
async fn an_actor_that_never_waits_starts_answers_and_stops_without_a_task() {
    let log = Log::default();
    let supervisor = Supervisor::new(Supervision::one_for_one());
    for actor in [bombay::spawn(log.probe("a")), log.spawn("a", 1), supervisor.spawn(log.starter("a"))] {
        assert_eq!(actor.ask(Do::Sum).now_or_never().unwrap().unwrap(), 0);
        actor.stop();
        assert!(matches!(actor.stopped().now_or_never(), Some(StopReason::Stopped)));
    }
    assert_eq!((log.take().len(), tasks()), (6, 0));
}

#[tokio::test(start_paused = true)]
async fn an_actor_that_has_not_opted_in_is_never_run_by_its_caller() {
    let log = crate::probe::Log::default();
    let actor = log.spawn("a", 1);
    assert!(log.take().is_empty());
    settle().await;
    assert!(actor.ask(crate::probe::Do::Sum).now_or_never().is_none());
    settle().await;
    actor.stop();
    assert_eq!(log.take(), ["a starts"]);
}

#[tokio::test(start_paused = true)]
async fn a_live_entity_is_run_by_its_asker() {
    let entities = Entities::new(EntityOptions::default(), |id: u32| ready(Ok(Log::default().probe(id))));
    entities.tell(&1, Do::Add(2)).await.unwrap();
    settle().await;
    assert_eq!(entities.ask(&1, Do::Sum).now_or_never().unwrap().unwrap(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_tell_a_kill_and_the_last_reference_leave_the_work_to_a_task() {
    let log = Log::default();
    let [told, killed, dropped] = ["a", "b", "c"].map(|name| log.spawn(name, 1));
    log.take();
    told.tell(Do::Add(1)).await.unwrap();
    killed.kill();
    drop(dropped);
    assert!(log.take().is_empty());
    settle().await;
    assert_eq!(log.take().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_waits_goes_on_without_its_asker_and_can_be_handed_over_again() {
    let log = Log::default();
    let actor = log.spawn("a", 1);
    let slow = |_: Reply<()>| {
        Do::run(|probe, _| {
            Box::pin(async {
                probe.sum += 1;
                sleep(SECOND).await;
                probe.sum += 1;
            })
        })
    };
    drop(actor.ask(slow).now_or_never());
    sleep(2 * SECOND).await;
    assert_eq!((actor.ask(Do::Sum).now_or_never().unwrap().unwrap(), tasks()), (2, 1));
    actor.stop();
    settle().await;
    assert_eq!(tasks(), 0);
}

#[tokio::test(start_paused = true)]
async fn the_time_of_a_hand_over_counts_towards_the_asks_timeout() {
    let (actor, began) = (Log::default().spawn("a", 1), Instant::now());
    let slow = |reply| {
        Do::with(|probe, _| {
            // The first poll of `advance` moves the clock, as a long computation would.
            let _ = advance(2 * SECOND).now_or_never();
            probe.kept.push(reply);
        })
    };
    assert!(matches!(actor.ask(slow).timeout(3 * SECOND).await, Err(AskError::TimedOut)));
    assert_eq!(began.elapsed(), 3 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn an_asker_runs_only_its_own_message() {
    let log = Log::default();
    let actor = log.spawn("a", 4);
    let answer = actor.ask(|reply| {
        Do::with(|_, cx| {
            cx.myself().try_tell(Do::Add(1)).unwrap();
            reply.send(());
        })
    });
    answer.now_or_never().unwrap().unwrap();
    assert_eq!(log.take(), ["a starts"]);
    settle().await;
    assert_eq!(log.take(), ["a 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_panic_on_the_askers_thread_restarts_the_actor_and_spares_the_asker() {
    let log = Log::default();
    let supervisor = Supervisor::new(Supervision::one_for_one());
    let actor = supervisor.spawn(log.starter("a"));
    let answer = actor.ask(|_: Reply<()>| Do::Panic).await;
    assert!(matches!(answer, Err(AskError::NoReply)));
    assert_eq!(soon(actor.ask(Do::Sum)).await.unwrap(), 0);
    assert_eq!(log.take().iter().filter(|line| *line == "a starts").count(), 2);
}

/// Passes a question down `chain`, and answers how many of its actors the task `first` has run.
fn relay(mut chain: Vec<ActorRef<Probe>>, first: task::Id, reply: Reply<usize>) -> Do {
    Do::run(move |_, _| {
        Box::pin(async move {
            let own = usize::from(task::id() == first);
            let below = match chain.pop() {
                Some(next) => next.ask(|reply| relay(chain, first, reply)).await.unwrap(),
                None => 0,
            };
            reply.send(own + below);
        })
    })
}

#[tokio::test(start_paused = true)]
async fn a_chain_of_asks_puts_at_most_eight_handlers_on_one_stack() {
    let mut chain: Vec<_> = (0..10_000).map(|_| Log::default().spawn("a", 1)).collect();
    let head = chain.pop().unwrap();
    let asker = tokio::spawn(async move { head.ask(|reply| relay(chain, task::id(), reply)).await.unwrap() });
    assert_eq!(soon(asker).await.unwrap(), 8);
}

#[tokio::test(start_paused = true)]
async fn actors_that_spawn_each_other_on_start_do_not_overflow_the_stack() {
    fn spawn(left: u32, done: Reply<()>) {
        drop(bombay::spawn_with::<Probe>(Default::default(), async move {
            if left == 0 {
                done.send(())
            } else {
                spawn(left - 1, done)
            }
            Ok(Log::default().probe(left))
        }));
    }
    let (done, all) = Reply::channel();
    spawn(10_000, done);
    soon(all).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn asks_and_stops_spend_the_callers_budget_so_other_tasks_get_their_turn() {
    let actor = Log::default().spawn("a", 1);
    for stops in [false, true] {
        let has_run = Arc::new(AtomicBool::new(false));
        let other = has_run.clone();
        tokio::spawn(async move { other.store(true, SeqCst) });
        for _ in 0..1_000 {
            if stops {
                Log::default().spawn("b", 1).shutdown(SECOND).await;
            } else {
                actor.ask(Do::Sum).await.unwrap();
            }
        }
        assert!(has_run.load(SeqCst), "stops: {stops}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_caller_whose_budget_is_spent_runs_no_more_actors() {
    let actors: Vec<_> = (0..1_000).map(|_| Log::default().spawn("a", 1)).collect();
    let asker = tokio::spawn(async move {
        // Each ask is polled here first, since `join_all` would stop polling by itself.
        let mut asks: Vec<_> = actors.iter().map(|actor| actor.ask(observe(task::id)).boxed().fuse()).collect();
        let at_once = asks.iter_mut().filter_map(|ask| ask.now_or_never()).count();
        assert!(!coop::has_budget_remaining() && at_once <= 128, "{at_once}");
        let waiting = asks.into_iter().skip(at_once);
        assert!(join_all(waiting).await.into_iter().all(|runner| runner.unwrap() != task::id()));
    });
    soon(asker).await.unwrap();
}

#[test]
fn a_plain_thread_and_another_runtime_leave_the_actor_on_its_own_runtime() {
    let home = Builder::new_multi_thread().worker_threads(1).build().unwrap();
    let actor = home.block_on(async { Log::default().spawn("a", 1) });
    let runtime_id = || observe(|| Handle::current().id());
    assert_eq!(actor.ask(runtime_id()).blocking().unwrap(), home.handle().id());
    for _ in 0..100 {
        let (actor, other) = (actor.clone(), runtime());
        let asker = other.spawn(async move { actor.ask(runtime_id()).await.unwrap() });
        assert_eq!(other.block_on(asker).unwrap(), home.handle().id());
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_while_a_panic_unwinds_leaves_the_work_to_a_task() {
    struct StopOnDrop(ActorRef<Probe>);
    impl Drop for StopOnDrop {
        fn drop(&mut self) {
            self.0.stop();
        }
    }
    let log = Log::default();
    let actor = log.spawn("a", 1);
    let guard = StopOnDrop(actor.clone());
    let _ = bombay::platform::catch_panic(move || {
        let _guard = guard;
        std::panic::resume_unwind(Box::new("on purpose"))
    });
    assert_eq!(log.take(), ["a starts"]);
    assert!(matches!(soon(actor.stopped()).await, StopReason::Stopped));
}

#[test]
fn nobody_waits_for_ever_on_an_actor_whose_runtime_has_ended() {
    let (home, (_never, held)) = (runtime(), Reply::channel());
    let [busy, awaited] = home.block_on(async { ["a", "b"].map(|name| Log::default().spawn(name, 1)) });
    drop(home.block_on(async { busy.ask(|_: Reply<()>| Do::Hold(held)).now_or_never() }));
    let (mut queued, stopped) = (busy.ask(Do::Sum), awaited.stopped());
    assert!((&mut queued).now_or_never().is_none());
    drop(home);
    assert!(matches!(queued.now_or_never(), Some(Err(AskError::NoReply))));
    assert!(matches!(stopped.now_or_never(), Some(StopReason::Killed)));
}

#[test]
fn an_actor_that_is_first_watched_during_a_hand_over_ends_with_its_runtime() {
    let home = runtime();
    let (_actor, stopped) = home.block_on(async {
        let actor = Log::default().spawn("a", 1);
        let stopped = actor.ask(|reply| Do::with(|_, cx| reply.send(cx.myself().stopped()))).await.unwrap();
        (actor, stopped)
    });
    drop(home);
    assert!(matches!(stopped.now_or_never(), Some(StopReason::Killed)));
}

#[test]
fn a_long_chain_of_actors_that_outlives_its_runtime_is_dropped_without_overflowing_the_stack() {
    let (last, is_dropped) = Reply::<()>::channel();
    let head = runtime().block_on(async {
        let holding = |held: Box<dyn Send>| {
            let on_stop = async move { drop(held) }.boxed();
            bombay::spawn(Probe { on_stop: Some(on_stop), ..Log::default().probe("a") })
        };
        (0..20_000).fold(holding(Box::new(last)), |next, _| holding(Box::new(next)))
    });
    drop(head);
    assert!(is_dropped.now_or_never().is_some());
}

#[test]
fn an_actor_without_a_task_ends_at_the_first_message_after_its_runtime_has() {
    let log = Log::default();
    let actor = runtime().block_on(async { log.spawn("a", 1) });
    log.dead_letters_of(&actor);
    actor.try_tell(Do::Add(1)).unwrap();
    assert_eq!(log.take(), ["a starts", "dead 1"]);
    assert!(matches!(actor.stopped().now_or_never(), Some(StopReason::Killed)));
}
