//! Tell and ask in all their forms.

use bombay::{ActorRef, AskError, Reply, SendErrorKind, StopReason};
use futures_util::future::join_all;

use super::probe::{Do, Log, Probe, SECOND, begin, hold, settle, soon};

#[tokio::test(start_paused = true)]
async fn m01_a_fast_producer_cannot_grow_a_slow_actors_queue() {
    let actor = bombay::spawn(Log::default().probe("a"));
    let _release = hold(&actor).await;
    assert_eq!((0..1000).take_while(|&number| actor.try_tell(Do::Add(number)).is_ok()).count(), 64);

    let refused = actor.try_tell(Do::Add(1)).unwrap_err();
    assert!(matches!(refused.kind(), SendErrorKind::Busy));
    assert_eq!(refused.into_message().number(), 1);
    let late = actor.tell(Do::Add(2)).timeout(SECOND).await.unwrap_err();
    assert!(matches!(late.kind(), SendErrorKind::TimedOut));
    assert_eq!(late.into_message().number(), 2);
    let Err(AskError::NotSent(unasked)) = actor.ask(Do::Sum).timeout(SECOND).await else { panic!("it was sent") };
    assert!(matches!(unasked.into_message(), Do::Sum(_)));
}

#[tokio::test(start_paused = true)]
async fn m01_the_taken_batch_counts_against_the_bound_and_frees_room_as_it_goes() {
    let actor = Log::default().spawn("a", 3);
    let (_release, held) = Reply::channel();
    for message in [Do::Hold(held), Do::Add(1), Do::Add(2)] {
        actor.try_tell(message).unwrap();
    }
    let mut waiting = actor.tell(Do::Add(3));
    begin(&mut waiting).await;
    soon(waiting).await.unwrap();
    assert!(actor.try_tell(Do::Add(4)).unwrap_err().is_busy());
}

#[tokio::test(start_paused = true)]
async fn m01_stop_and_exit_signals_need_no_room() {
    let log = Log::default();
    let (actor, other) = (log.spawn("a", 1), Log::default().spawn("b", 1));
    let watched = other.clone();
    actor.tell(Do::with(move |_, cx| cx.watch(&watched))).await.unwrap();
    let release = hold(&actor).await;
    actor.try_tell(Do::Add(1)).unwrap();
    other.shutdown(SECOND).await;
    actor.stop();
    drop(release);
    soon(actor.stopped()).await;
    assert_eq!(log.take(), ["a starts", "a 1", "a hears: stopped", "a stopped"]);
}

#[tokio::test(start_paused = true)]
async fn m01_waiting_sends_are_bounded_too() {
    let actor = Log::default().spawn("a", 1);
    let _release = hold(&actor).await;
    actor.try_tell(Do::Add(0)).unwrap();
    let mut waiting: Vec<_> = (0..65_536).map(|number| actor.tell(Do::Add(number))).collect();
    for send in &mut waiting {
        begin(send).await;
    }
    assert!(soon(actor.tell(Do::Add(0))).await.unwrap_err().is_busy());
}

#[tokio::test(start_paused = true)]
async fn m03_a_dropped_port_is_an_error_and_never_a_hang() {
    let actor = Log::default().spawn("a", 4);
    assert!(matches!(soon(actor.ask(|_: Reply<u32>| Do::Add(1))).await, Err(AskError::NoReply)));
    assert!(matches!(actor.ask(Do::Keep).timeout(SECOND).await, Err(AskError::TimedOut)));
    let (kept, _) = tokio::join!(soon(actor.ask(Do::Keep)), actor.tell(Do::Panic));
    assert!(matches!(kept, Err(AskError::NoReply)));
}

#[tokio::test(start_paused = true)]
async fn m03_a_reply_can_be_deferred_forwarded_or_sent_from_a_thread() {
    let (front, back) = (Log::default().spawn("front", 4), Log::default().spawn("back", 4));
    back.tell(Do::Add(7)).await.unwrap();
    let forwarded = front.ask(|reply| Do::with(move |_, _| back.try_tell(Do::Sum(reply)).unwrap()));
    assert_eq!(soon(forwarded).await.unwrap(), 7);

    let from_a_thread = Do::with(|probe, _| {
        let reply = probe.kept.remove(0);
        std::thread::spawn(|| reply.send(8)).join().unwrap();
    });
    let (deferred, _) = tokio::join!(biased; front.ask(Do::Keep), front.tell(from_a_thread));
    assert_eq!(deferred.unwrap(), 8);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn m05_one_senders_order_holds_for_every_way_of_sending() {
    let log = Log::default();
    let actor = log.spawn("a", 2);
    let recipient = actor.recipient::<u32>();
    for first in (0..400).step_by(4) {
        actor.tell(Do::Add(first)).await.unwrap();
        while actor.try_tell(Do::Add(first + 1)).is_err() {
            tokio::task::yield_now().await;
        }
        recipient.tell(first + 2).await.unwrap();
        actor.tell(Do::Add(first + 3)).timeout(3600 * SECOND).await.unwrap();
    }
    join_all((400..900).map(|number| actor.tell(Do::Add(number)))).await;
    let blocking = actor.clone();
    let thread = move || (900..1000).for_each(|number| blocking.tell(Do::Add(number)).blocking().unwrap());
    tokio::task::spawn_blocking(thread).await.unwrap();
    actor.shutdown(3600 * SECOND).await;
    assert_eq!(log.take()[1..1001], (0..1000).map(|number| format!("a {number}")).collect::<Vec<_>>());
}

#[tokio::test(start_paused = true)]
async fn waiting_senders_get_room_in_turn_and_a_cancelled_one_leaves_nothing() {
    let log = Log::default();
    let actor = log.spawn("a", 1);
    let release = hold(&actor).await;
    actor.try_tell(Do::Add(0)).unwrap();
    let mut sends: Vec<_> = (1..=3).map(|number| actor.tell(Do::Add(number))).collect();
    for send in &mut sends {
        begin(send).await;
    }
    drop((sends.remove(1), release));
    soon(actor.tell(Do::Add(4))).await.unwrap();
    settle().await;
    assert_eq!(log.take(), ["a starts", "a 0", "a 1", "a 3", "a 4"]);
}

#[tokio::test(start_paused = true)]
async fn try_next_takes_queued_messages_and_frees_their_room() {
    let log = Log::default();
    let actor = log.spawn("a", 3);
    let batch = Do::with(|probe, cx| {
        let numbers: Vec<_> = std::iter::from_fn(|| cx.try_next()).map(Do::number).collect();
        probe.log.write(format!("{numbers:?}"));
    });
    join_all([batch, Do::Add(1), Do::Add(2), Do::Add(3)].map(|message| actor.tell(message))).await;
    assert_eq!(log.take(), ["a starts", "[1, 2, 3]"]);
}

/// A message that makes its receiver ask the first actor of `chain`, which asks the next, and so on. An actor whose ask
/// fails logs the error.
fn ask_along(mut chain: Vec<ActorRef<Probe>>, reply: Reply<()>) -> Do {
    Do::run(move |probe, _| {
        Box::pin(async move {
            if !chain.is_empty()
                && let Err(error) = chain.remove(0).ask(|reply| ask_along(chain, reply)).await
            {
                probe.log.write(error);
            }
            reply.send(());
        })
    })
}

#[tokio::test(start_paused = true)]
async fn an_actor_that_would_wait_for_itself_gets_an_error() {
    let log = Log::default();
    let actor = log.spawn("a", 1);
    soon(actor.ask(|reply| ask_along(vec![actor.clone()], reply))).await.unwrap();
    assert!(log.take()[1].contains(&format!("for ever: [{}]", actor.id())));

    let overfill = |reply: Reply<_>| {
        Do::run(|_, cx| {
            Box::pin(async move {
                cx.myself().tell(Do::Add(1)).await.unwrap();
                reply.send(cx.myself().tell(Do::Add(2)).await.unwrap_err());
            })
        })
    };
    assert!(matches!(soon(actor.ask(overfill)).await.unwrap().kind(), SendErrorKind::Deadlock(_)));
}

#[cfg(debug_assertions)]
#[tokio::test(start_paused = true)]
async fn a_cycle_of_asks_fails_with_an_error_that_names_its_members() {
    let log = Log::default();
    let [a, b, c] = ["a", "b", "c"].map(|name| log.spawn(name, 1));
    soon(a.ask(|reply| ask_along(vec![b.clone(), c.clone(), a.clone()], reply))).await.unwrap();
    assert!(log.take()[3].contains(&format!("[{}, {}, {}]", c.id(), a.id(), b.id())));
}

#[tokio::test(start_paused = true)]
async fn asking_back_after_answering_or_forwarding_is_no_cycle() {
    let log = Log::default();
    let [a, b, c] = ["a", "b", "c"].map(|name| log.spawn(name, 4));
    let (asker, asked) = (a.clone(), b.clone());
    let answer_and_ask_back = |reply: Reply<()>| {
        Do::run(|probe, _| {
            Box::pin(async move {
                reply.send(());
                probe.log.write(asker.ask(Do::Sum).await.is_ok());
            })
        })
    };
    a.try_tell(Do::run(|_, _| Box::pin(async move { asked.ask(answer_and_ask_back).await.unwrap() }))).unwrap();
    settle().await;
    assert_eq!(log.take()[3..], ["true"]);

    let (asked, third) = (b.clone(), c.clone());
    let forward = move |reply| Do::with(move |_, _| third.try_tell(Do::Keep(reply)).unwrap());
    a.try_tell(Do::run(|_, _| Box::pin(async move { drop(asked.ask(forward).await) }))).unwrap();
    settle().await;
    let mut back = b.ask(|reply| ask_along(vec![a.clone()], reply));
    begin(&mut back).await;
    settle().await;
    c.try_tell(Do::with(|probe, _| probe.kept.remove(0).send(0))).unwrap();
    soon(back).await.unwrap();
    assert_eq!(log.take(), [""; 0]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_send_that_races_a_drain_is_handled_or_handed_back() {
    for _ in 0..200 {
        let log = Log::default();
        let actor = log.spawn("a", 2);
        let target = actor.clone();
        let sender = tokio::spawn(async move {
            let mut accepted = 0;
            loop {
                match target.tell(Do::Add(1)).await {
                    Ok(()) => accepted += 1,
                    Err(error) => break (accepted, error),
                }
            }
        });
        actor.ask(Do::Sum).await.unwrap();
        actor.shutdown(3600 * SECOND).await;
        let (accepted, error) = sender.await.unwrap();
        assert!(matches!(error.kind(), SendErrorKind::Unavailable(StopReason::Stopped)));
        assert_eq!(log.take().len(), accepted + 2);
    }
}
