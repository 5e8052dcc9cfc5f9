//! The entity lifecycle.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use bombay::{
    Actor, AskError, BoxError, Context, Directory, Entities, EntityOptions, Generation, Reply, SendErrorKind,
    StopReason,
};
use tokio::time::sleep;

use super::probe::{Broken, Do, Log, Probe, SECOND, begin, settle, soon};

type Probes = Entities<&'static str, Probe>;

/// Entities that take a second to start.
fn probes(options: EntityOptions) -> (Probes, Log) {
    let log = Log::default();
    let shared = log.clone();
    let start = move |id| {
        let probe = shared.probe(id);
        async {
            sleep(SECOND).await;
            Ok(probe)
        }
    };
    (Entities::new(options, start), log)
}

async fn hold(entities: &Probes, id: &'static str) -> Reply<()> {
    let (release, held) = Reply::channel();
    entities.tell(&id, Do::Hold(held)).await.unwrap();
    settle().await;
    release
}

#[tokio::test(start_paused = true)]
async fn e01_concurrent_commands_cause_one_activation_that_survives_its_first_caller() {
    let (entities, log) = probes(EntityOptions::default());
    let mut sends: Vec<_> = (1..=3).map(|number| entities.tell(&"a", Do::Add(number))).collect();
    for send in &mut sends {
        begin(send).await;
    }
    drop(sends.remove(0));
    for send in sends {
        soon(send).await.unwrap();
    }
    settle().await;
    assert_eq!(log.take(), ["a starts", "a 2", "a 3"]);

    begin(&mut entities.tell(&"b", Do::Add(1))).await;
    sleep(2 * SECOND).await;
    assert_eq!(log.take(), ["b starts"]);
}

#[tokio::test(start_paused = true)]
async fn e02_an_older_incarnations_idle_time_does_not_passivate_a_newer_one() {
    let (entities, log) = probes(EntityOptions::default().idle_after(10 * SECOND));
    entities.tell(&"a", Do::Add(1)).await.unwrap();
    sleep(5 * SECOND).await;
    assert!(entities.passivate(&"a"));
    assert!(!entities.passivate(&"a"));
    entities.tell(&"a", Do::Add(2)).await.unwrap();
    sleep(9 * SECOND).await;
    assert_eq!(log.take(), ["a starts", "a 1", "a stopped", "a starts", "a 2"]);
    sleep(2 * SECOND).await;
    assert_eq!((log.take(), entities.live()), (vec!["a stopped".to_owned()], 0));
}

#[tokio::test(start_paused = true)]
async fn e03_refusals_are_typed_and_hand_the_command_back() {
    let (entities, _) = probes(EntityOptions::default().mailbox(1).max_live(1).max_waiting(1));
    let release = hold(&entities, "a").await;
    entities.try_tell(&"a", Do::Add(1)).unwrap();
    let full = entities.try_tell(&"a", Do::Add(2)).unwrap_err();
    assert!(full.is_busy());
    assert_eq!(full.into_message().number(), 2);
    assert!(entities.try_tell(&"b", Do::Add(0)).unwrap_err().is_busy());

    let (mut for_room, mut for_permit) = (entities.tell(&"a", Do::Add(3)), entities.tell(&"b", Do::Add(4)));
    begin(&mut for_room).await;
    begin(&mut for_permit).await;
    assert!(soon(entities.tell(&"a", Do::Add(0))).await.unwrap_err().is_busy());
    assert!(soon(entities.tell(&"c", Do::Add(0))).await.unwrap_err().is_busy());

    entities.passivate(&"a");
    let draining = entities.try_tell(&"a", Do::Add(5)).unwrap_err();
    assert!(matches!(draining.kind(), SendErrorKind::Draining));
    assert_eq!(draining.into_message().number(), 5);

    drop(release);
    soon(entities.shutdown()).await;
    for (send, number) in [(for_room, 3), (for_permit, 4), (entities.tell(&"a", Do::Add(6)), 6)] {
        let gone = soon(send).await.unwrap_err();
        assert!(matches!(gone.kind(), SendErrorKind::Unavailable(StopReason::Stopped)));
        assert_eq!(gone.into_message().number(), number);
    }
}

#[tokio::test(start_paused = true)]
async fn e04_a_crashed_entity_is_replaced_by_one_incarnation_that_gets_its_queue() {
    let (entities, log) = probes(EntityOptions::default());
    entities.tell(&"a", Do::with(|probe, _| probe.on_stop = Some(Box::pin(sleep(5 * SECOND))))).await.unwrap();
    for message in [Do::Panic, Do::Add(1), Do::Add(2)] {
        entities.try_tell(&"a", message).unwrap();
    }
    settle().await;
    entities.tell(&"a", Do::Add(3)).await.unwrap();
    settle().await;
    assert_eq!(log.take(), ["a starts", "a failed: panic: on purpose", "a starts", "a 1", "a 2", "a 3"]);
    assert_eq!(entities.live(), 1);
}

#[tokio::test(start_paused = true)]
async fn e04_a_command_that_arrives_while_an_entity_retires_reaches_a_fresh_one_once() {
    let (entities, log) = probes(EntityOptions::default());
    let retire = Do::with(|probe, cx| {
        probe.on_stop = Some(Box::pin(sleep(5 * SECOND)));
        cx.stop();
    });
    entities.tell(&"a", retire).await.unwrap();
    settle().await;
    soon(entities.tell(&"a", Do::Add(1))).await.unwrap();
    settle().await;
    assert_eq!(log.take(), ["a starts", "a stopped", "a starts", "a 1"]);
}

#[tokio::test(start_paused = true)]
async fn e05_passivation_closes_admission_and_then_drains() {
    let (entities, log) = probes(EntityOptions::default());
    let release = hold(&entities, "a").await;
    entities.tell(&"a", Do::Add(1)).await.unwrap();
    entities.passivate(&"a");
    let mut late = entities.tell(&"a", Do::Add(2));
    begin(&mut late).await;
    drop(release);
    soon(late).await.unwrap();
    settle().await;
    assert_eq!(log.take(), ["a starts", "a 1", "a stopped", "a starts", "a 2"]);
}

#[tokio::test(start_paused = true)]
async fn e06_a_failed_start_installs_nothing_and_a_later_command_starts_afresh() {
    let (log, broken) = (Log::default(), Arc::new(AtomicBool::new(true)));
    let (shared, letters) = (log.clone(), log.clone());
    let entities: Probes = Entities::new(EntityOptions::default(), move |id| {
        std::future::ready(if broken.swap(false, SeqCst) { Err(Broken) } else { Ok(shared.probe(id)) })
    });
    entities.on_dead_letter(move |id, message, why| letters.write(format!("{id} {why}, with {}", message.number())));

    entities.try_tell(&"a", Do::Add(1)).unwrap();
    let refused = soon(entities.tell(&"a", Do::Add(2))).await.unwrap_err();
    let SendErrorKind::Unavailable(StopReason::StartFailed(fault)) = refused.kind() else { panic!("{refused}") };
    assert_eq!(fault.downcast_ref(), Some(&Broken));
    assert_eq!((refused.into_message().number(), entities.live()), (2, 0));

    assert_eq!(soon(entities.ask(&"a", Do::Sum)).await.unwrap(), 0);
    assert_eq!(log.take(), ["a failed to start: broken, with 1", "a starts"]);
}

#[tokio::test(start_paused = true)]
async fn e07_callers_get_typed_replies_and_nothing_that_keeps_an_incarnation() {
    let (entities, _) = probes(EntityOptions::default().idle_after(SECOND));
    let () = entities.tell(&"a", Do::Add(2)).await.unwrap();
    let sum: u32 = entities.ask(&"a", Do::Sum).await.unwrap();
    assert_eq!((sum, entities.ask(&"b", Do::Sum).await.unwrap()), (2, 0));
    sleep(2 * SECOND).await;
    assert_eq!(entities.live(), 0);
}

/// A directory that several nodes share.
#[derive(Clone, Default)]
struct Claims(Arc<Mutex<HashMap<&'static str, Generation>>>);

impl Directory<&'static str> for Claims {
    async fn claim(&self, id: &&'static str, generation: Generation) -> Result<(), BoxError> {
        sleep(SECOND).await;
        let mut claims = self.0.lock().unwrap();
        if claims.contains_key(id) {
            return Err("held elsewhere".into());
        }
        claims.insert(id, generation);
        Ok(())
    }

    async fn release(&self, id: &&'static str, generation: Generation) {
        sleep(SECOND).await;
        self.0.lock().unwrap().retain(|held, by| (held, *by) != (id, generation));
    }
}

#[tokio::test(start_paused = true)]
async fn e08_a_shared_directory_behaves_as_the_local_one_and_keeps_an_id_on_one_node() {
    let (claims, log) = (Claims::default(), Log::default());
    let node = || -> Probes {
        let log = log.clone();
        let start = move |id| std::future::ready(Ok(log.probe(id)));
        Entities::with_directory(EntityOptions::default(), claims.clone(), start)
    };
    let (first, second) = (node(), node());
    for (entities, log) in [probes(EntityOptions::default()), (first.clone(), log.clone())] {
        entities.tell(&"a", Do::Add(1)).await.unwrap();
        entities.passivate(&"a");
        entities.tell(&"a", Do::Add(2)).await.unwrap();
        settle().await;
        assert_eq!(log.take(), ["a starts", "a 1", "a stopped", "a starts", "a 2"]);
    }
    assert!(second.tell(&"a", Do::Add(3)).await.unwrap_err().to_string().ends_with("held elsewhere"));
    first.shutdown().await;
    assert_eq!(second.ask(&"a", Do::Sum).await.unwrap(), 0);
}

/// A directory in which the id's last owner is gone, and nobody may succeed it for a minute.
struct SafetyWait;

impl Directory<&'static str> for SafetyWait {
    async fn claim(&self, _: &&'static str, _: Generation) -> Result<(), BoxError> {
        sleep(60 * SECOND).await;
        Ok(())
    }

    async fn release(&self, _: &&'static str, _: Generation) {}
}

#[tokio::test(start_paused = true)]
async fn e08_until_there_is_a_new_owner_traffic_is_held_within_a_bound_or_refused() {
    let log = Log::default();
    let (options, shared) = (EntityOptions::default().mailbox(1).max_waiting(2), log.clone());
    let entities = Entities::with_directory(options, SafetyWait, move |id| std::future::ready(Ok(shared.probe(id))));
    entities.try_tell(&"a", Do::Add(1)).unwrap();
    let late = entities.tell(&"a", Do::Add(2)).timeout(SECOND).await.unwrap_err();
    let mut held = entities.tell(&"a", Do::Add(3));
    begin(&mut held).await;
    let refused = soon(entities.tell(&"a", Do::Add(4))).await.unwrap_err();
    assert!(matches!((late.kind(), refused.kind()), (SendErrorKind::TimedOut, SendErrorKind::Busy)));

    sleep(58 * SECOND).await;
    assert_eq!(log.take(), [""; 0]);
    soon(held).await.unwrap();
    settle().await;
    assert_eq!(log.take(), ["a starts", "a 1", "a 3"]);
}

#[tokio::test(start_paused = true)]
async fn a_stalled_instance_shows_and_its_death_releases_the_wait_for_a_retry() {
    let (entities, log) = probes(EntityOptions::default());
    assert!(matches!(entities.ask(&"a", Do::Keep).timeout(5 * SECOND).await, Err(AskError::TimedOut)));
    let (waited, _) = tokio::join!(biased; soon(entities.ask(&"a", Do::Keep)), entities.tell(&"a", Do::Panic));
    assert!(matches!(waited, Err(AskError::NoReply)));
    assert_eq!(soon(entities.ask(&"a", Do::Sum)).await.unwrap(), 0);
    assert_eq!(log.take(), ["a starts", "a failed: panic: on purpose", "a starts"]);
}

#[tokio::test(start_paused = true)]
async fn an_entity_that_stops_before_its_first_message_is_not_started_for_ever() {
    struct Quitter;
    impl Actor for Quitter {
        type Msg = Do;
        type Error = Broken;
        const INLINE: bool = super::INLINE;
        async fn on_start(&mut self, cx: &mut Context<Self>) -> Result<(), Broken> {
            settle().await;
            cx.stop();
            Ok(())
        }
        async fn handle(&mut self, _: Do, _: &mut Context<Self>) -> Result<(), Broken> {
            Ok(())
        }
    }
    let entities = Entities::new(EntityOptions::default(), |_: u8| async { Ok(Quitter) });
    let log = Log::default();
    let letters = log.clone();
    entities.on_dead_letter(move |_, message, _| letters.write(message.number()));
    entities.try_tell(&0, Do::Add(1)).unwrap();
    sleep(SECOND).await;
    assert_eq!((log.take(), entities.live()), (vec!["1".to_owned()], 0));
}

#[tokio::test(start_paused = true)]
async fn the_cap_evicts_the_least_recently_used_idle_entity() {
    let (entities, log) = probes(EntityOptions::default().max_live(3));
    let _busy = hold(&entities, "busy").await;
    for id in ["a", "b", "a", "c"] {
        soon(entities.ask(&id, Do::Sum)).await.unwrap();
    }
    assert_eq!(log.take(), ["busy starts", "a starts", "b starts", "b stopped", "c starts"]);
    assert_eq!(entities.live(), 3);
}

#[tokio::test(start_paused = true)]
async fn by_default_a_hundred_thousand_entities_stay_and_one_more_evicts_the_oldest() {
    let log = Log::default();
    let shared = log.clone();
    let start = move |id: u32| std::future::ready(Ok(shared.probe(if id == 0 { "oldest" } else { "other" })));
    let entities = Entities::new(EntityOptions::default(), start);
    for id in 0..100_000 {
        entities.ask(&id, Do::Sum).await.unwrap();
    }
    assert!(entities.live() == 100_000 && log.take().iter().all(|line| line.ends_with("starts")));
    entities.ask(&100_000, Do::Sum).await.unwrap();
    assert_eq!((entities.live(), log.take()), (100_000, vec!["oldest stopped".into(), "other starts".into()]));
}

#[tokio::test(start_paused = true)]
async fn at_the_cap_a_send_waits_until_an_entity_is_idle() {
    let (entities, log) = probes(EntityOptions::default().max_live(1));
    let release = hold(&entities, "a").await;
    let mut waiting = entities.tell(&"b", Do::Add(1));
    begin(&mut waiting).await;
    sleep(5 * SECOND).await;
    assert_eq!(log.take(), ["a starts"]);
    drop(release);
    assert!(waiting.timeout(2 * SECOND).await.is_ok());
    settle().await;
    assert_eq!(log.take(), ["a stopped", "b starts", "b 1"]);
}

#[tokio::test(start_paused = true)]
async fn shutdown_drains_even_through_a_crash() {
    let (entities, log) = probes(EntityOptions::default());
    for message in [Do::Fail, Do::Add(1)] {
        entities.try_tell(&"a", message).unwrap();
    }
    soon(entities.shutdown()).await;
    assert_eq!(log.take(), ["a starts", "a failed: broken", "a starts", "a 1", "a stopped"]);
}

#[tokio::test(start_paused = true)]
async fn dropping_the_last_handle_drains_the_entities() {
    let (entities, log) = probes(EntityOptions::default());
    entities.tell(&"a", Do::Add(1)).await.unwrap();
    drop(entities);
    settle().await;
    assert_eq!(log.take(), ["a starts", "a 1", "a stopped"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_senders_order_holds_through_constant_eviction() {
    let log = Log::default();
    let shared = log.clone();
    let options = EntityOptions::default().max_live(3).mailbox(2);
    let entities = Entities::new(options, move |id: u32| std::future::ready(Ok(shared.probe(id))));
    let senders = (0..8).map(|id| {
        let entities = entities.clone();
        tokio::spawn(async move {
            for number in 0..500 {
                entities.tell(&id, Do::Add(number)).await.unwrap();
                assert!(entities.live() <= 3);
            }
        })
    });
    for sender in senders.collect::<Vec<_>>() {
        sender.await.unwrap();
    }
    entities.shutdown().await;
    let lines = log.take();
    for id in 0..8 {
        let numbers = lines.iter().filter_map(|line| line.strip_prefix(&format!("{id} "))?.parse::<u32>().ok());
        assert!(numbers.eq(0..500));
    }
}

#[test]
fn a_plain_thread_can_start_an_entity_and_is_refused_once_the_executor_is_gone() {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_time().build().unwrap();
    let entities = runtime.block_on(async {
        Entities::new(EntityOptions::default(), |id: u32| async move { Ok(Log::default().probe(id)) })
    });
    entities.tell(&1, Do::Add(5)).blocking().unwrap();
    assert_eq!(entities.ask(&1, Do::Sum).blocking().unwrap(), 5);
    drop(runtime);
    assert!(entities.tell(&2, Do::Add(1)).blocking().is_err());
}

#[test]
fn a_send_that_waits_at_the_cap_is_refused_when_the_executor_goes() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let (entities, _) = runtime.block_on(async { probes(EntityOptions::default().max_live(1)) });
    let (_busy, mut waiting) = (runtime.block_on(hold(&entities, "a")), entities.tell(&"b", Do::Add(1)));
    runtime.block_on(begin(&mut waiting));
    drop(runtime);
    assert_eq!(entities.live(), 0);
    assert!(matches!(waiting.blocking().unwrap_err().kind(), SendErrorKind::Unavailable(StopReason::Killed)));
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_waits_for_the_last_dead_letter() {
    let (log, entities) = (Log::default(), Probes::new(EntityOptions::default(), |_| async { Err(Broken) }));
    let (seen, same) = (log.clone(), entities.clone());
    entities
        .on_dead_letter(move |_, _, _| seen.write(futures_util::FutureExt::now_or_never(same.shutdown()).is_some()));
    entities.try_tell(&"a", Do::Add(1)).unwrap();
    settle().await;
    assert_eq!(log.take(), ["false"]);
}

#[tokio::test(start_paused = true)]
async fn the_idle_timer_lasts_one_period_when_it_finds_nobody_idle() {
    let start = |id: u32| std::future::ready(Ok(Log::default().probe(id)));
    let entities = Entities::new(EntityOptions::default().idle_after(10 * SECOND), start);
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    // The test runs as a task, so that it gives the entity work again before the idle timer's task is first polled.
    let test = tokio::spawn(async move {
        for _ in 0..2 {
            let (_release, held) = Reply::channel();
            entities.ask(&1, Do::Sum).await.unwrap();
            entities.tell(&1, Do::Hold(held)).await.unwrap();
            sleep(9 * SECOND).await;
            let with_timer = tasks();
            sleep(2 * SECOND).await;
            assert_eq!((with_timer, tasks()), (3, 2));
        }
    });
    test.await.unwrap();
}

#[tokio::test]
async fn handles_print_what_they_are() {
    let supervisor = bombay::Supervisor::new(bombay::Supervision::one_for_one());
    let printed = format!("{:?}", (probes(EntityOptions::default()).0, Reply::<()>::channel(), supervisor));
    assert!(printed.starts_with("(Entities { live: 0, .. }, (Reply, Answer), Supervisor(Supervision {"), "{printed}");
}
