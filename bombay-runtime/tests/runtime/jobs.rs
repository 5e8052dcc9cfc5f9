//! Timers, attached streams and background work.

use std::future::pending;

use bombay::{LimitReached, Reply, Supervision, Supervisor};
use futures_util::{StreamExt, stream};
use tokio::time::sleep;

use super::probe::{Do, Log, SECOND, hold, settle, soon};

#[tokio::test(start_paused = true)]
async fn timers_fire_once_or_repeatedly_until_cancelled() {
    let log = Log::default();
    let actor = log.spawn("a", 4);
    let set = |reply: Reply<_>| {
        Do::with(|_, cx| {
            cx.after(3 * SECOND, Do::Add(3));
            cx.after(SECOND, Do::Add(1)).cancel();
            reply.send(cx.every(2 * SECOND, || Do::Add(2)));
        })
    };
    let ticks = actor.ask(set).await.unwrap();
    sleep(5 * SECOND).await;
    ticks.cancel();
    sleep(10 * SECOND).await;
    assert_eq!(log.take(), ["a starts", "a 2", "a 3", "a 2"]);
}

#[tokio::test(start_paused = true)]
async fn ticks_that_find_no_room_do_not_pile_up() {
    let actor = Log::default().spawn("a", 1);
    actor.tell(Do::with(|_, cx| drop(cx.every(SECOND, || Do::Add(1))))).await.unwrap();
    let release = hold(&actor).await;
    sleep(100 * SECOND).await;
    drop(release);
    settle().await;
    assert_eq!(actor.ask(Do::Sum).await.unwrap(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_stream_is_read_in_order_and_only_as_fast_as_there_is_room() {
    let (log, read) = (Log::default(), Log::default());
    let (actor, reads) = (log.spawn("a", 2), read.clone());
    let (release, held) = Reply::channel();
    let numbers = stream::iter(1..=5_u32).inspect(move |number| reads.write(number));
    actor.try_tell(Do::with(|_, cx| drop(cx.attach(numbers)))).unwrap();
    actor.try_tell(Do::Hold(held)).unwrap();
    settle().await;
    assert_eq!(read.take(), ["1", "2", "3"]);
    drop(release);
    settle().await;
    assert_eq!(log.take(), ["a starts", "a 1", "a 2", "a 3", "a 4", "a 5"]);
}

#[tokio::test(start_paused = true)]
async fn background_work_leaves_the_actor_free_and_comes_back_as_a_message() {
    let actor = Log::default().spawn("a", 4);
    actor.try_tell(Do::Add(1)).unwrap();
    let start = Do::with(|_, cx| {
        let myself = cx.myself();
        cx.background(async move { Do::Add(myself.ask(Do::Sum).await.unwrap() + 10) });
    });
    actor.try_tell(start).unwrap();
    settle().await;
    assert_eq!(actor.ask(Do::Sum).await.unwrap(), 12);
}

#[tokio::test(start_paused = true)]
async fn jobs_end_with_their_incarnation_and_keep_no_actor_alive() {
    let actor = Supervisor::new(Supervision::one_for_one()).spawn(Log::default().starter("a"));
    let start = |reply: Reply<_>| {
        Do::with(|_, cx| {
            let timers = [cx.after(SECOND, Do::Add(1)), cx.every(SECOND, || Do::Add(1))];
            reply.send([timers, [cx.attach(stream::pending::<u32>()), cx.background(pending())]]);
        })
    };
    let jobs = actor.ask(start).await.unwrap();
    assert!(!jobs.as_flattened().iter().any(|job| job.is_over()));
    actor.try_tell(Do::Fail).unwrap();
    sleep(5 * SECOND).await;
    assert!(jobs.as_flattened().iter().all(|job| job.is_over()));
    assert_eq!(actor.ask(Do::Sum).await.unwrap(), 0);

    actor.ask(start).await.unwrap();
    let stopped = actor.stopped();
    drop(actor);
    soon(stopped).await;
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_job_fails_its_actor() {
    let actor = Log::default().spawn("a", 4);
    let work = async { std::panic::resume_unwind(Box::new("on purpose")) };
    actor.try_tell(Do::with(|_, cx| drop(cx.background(work)))).unwrap();
    assert!(soon(actor.stopped()).await.fault().unwrap().is_panic());
}

#[tokio::test(start_paused = true)]
async fn one_job_past_the_limit_fails_the_actor() {
    let actor = Log::default().spawn("a", 4);
    let start = |jobs| Do::with(move |_, cx| (0..jobs).for_each(|_| drop(cx.background(pending()))));
    actor.try_tell(start(65_536)).unwrap();
    actor.ask(Do::Sum).await.unwrap();
    actor.try_tell(start(1)).unwrap();
    assert!(soon(actor.stopped()).await.fault().unwrap().downcast_ref::<LimitReached>().is_some());
}
