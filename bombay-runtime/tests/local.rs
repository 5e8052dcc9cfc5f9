//! The `single-thread` build on tokio. `.ci/tiers` runs it, because `multi-thread` wins wherever it is on.

#![cfg(all(feature = "single-thread", not(feature = "multi-thread"), not(bombay_loom)))]

extern crate bombay_runtime as bombay;

use std::cell::RefCell;
use std::future::ready;
use std::rc::Rc;
use std::sync::Barrier;
use std::time::Duration;

use bombay::{Actor, ActorRef, BoxError, Context, Entities, EntityOptions, Reply, StopReason, Supervision, Supervisor};
use bombay_macros::Msg;

// ANCHOR: actor
struct Scribe(Rc<RefCell<Vec<Rc<str>>>>);

#[derive(Msg)]
enum ScribeMsg {
    Write(Rc<str>),
    Count(Reply<usize>),
    Do(Work),
}

type Work = Box<dyn FnOnce(&mut Context<Scribe>)>;

impl Actor for Scribe {
    type Msg = ScribeMsg;
    type Error = BoxError;

    async fn handle(&mut self, msg: ScribeMsg, cx: &mut Context<Self>) -> Result<(), BoxError> {
        match msg {
            ScribeMsg::Write(line) => self.0.borrow_mut().push(line),
            ScribeMsg::Count(reply) => reply.send(self.0.borrow().len()),
            ScribeMsg::Do(work) => work(cx),
        }
        Ok(())
    }
}
// ANCHOR_END: actor

fn write(line: &str) -> ScribeMsg {
    ScribeMsg::Write(line.into())
}

fn doing(work: impl FnOnce(&mut Context<Scribe>) + 'static) -> ScribeMsg {
    ScribeMsg::Do(Box::new(work))
}

static_assertions::assert_not_impl_any!(ActorRef<Scribe>: Send, Sync);
static_assertions::assert_not_impl_any!(Reply<u8>: Send, Sync);

#[tokio::test(start_paused = true)]
async fn m07_actors_messages_ids_jobs_and_hooks_may_all_hold_an_rc() {
    bombay::run(async {
        let lines = Rc::new(RefCell::new(Vec::new()));
        let (started, dead_letters) = (lines.clone(), lines.clone());
        let scribes = Entities::new(EntityOptions::default(), move |_: Rc<str>| ready(Ok(Scribe(started.clone()))));
        scribes.on_dead_letter(move |id, _, _| dead_letters.borrow_mut().push(id.clone()));
        let (id, held) = (Rc::from("id"), Rc::<str>::from("job"));
        scribes.tell(&id, doing(|cx| drop(cx.background(async { ScribeMsg::Write(held) })))).await.unwrap();
        scribes.tell(&id, doing(|cx| drop(cx.after(Duration::from_secs(1), write("timer"))))).await.unwrap();
        bombay::sleep(Duration::from_secs(2)).await;
        assert_eq!(*lines.borrow(), ["job".into(), "timer".into()]);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn m08_a_panic_is_supervised_on_one_thread_too() {
    bombay::run(async {
        let supervisor = Supervisor::new(Supervision::one_for_one());
        let scribe = supervisor.spawn(|| ready(Ok(Scribe(Rc::default()))));
        for message in [write("a"), write("b"), doing(|_| std::panic::resume_unwind(Box::new("boom"))), write("c")] {
            scribe.tell(message).await.unwrap();
        }
        assert_eq!(scribe.ask(ScribeMsg::Count).await.unwrap(), 1);
    })
    .await;
}

#[tokio::test]
async fn m07_a_steady_tell_allocates_nothing_on_one_thread() {
    bombay::run(async {
        let (scribe, line) = (bombay::spawn(Scribe(Rc::default())), Rc::<str>::from("a"));
        let mut allocations = Vec::new();
        for _ in 0..4 {
            let telling = allocation_counter::measure(|| scribe.try_tell(ScribeMsg::Write(line.clone())).unwrap());
            allocations.push(telling.count_total);
            scribe.ask(ScribeMsg::Count).await.unwrap();
        }
        assert_eq!(allocations[2..], [0, 0]);
    })
    .await;
}

#[tokio::test]
async fn the_end_of_run_kills_the_actors_and_dead_letters_their_queues() {
    let dead = Rc::new(RefCell::new(0));
    let counted = dead.clone();
    let scribe = bombay::run(async {
        let scribe = bombay::spawn(Scribe(Rc::default()));
        scribe.on_dead_letter(move |_, _| *counted.borrow_mut() += 1);
        scribe.try_tell(write("a")).unwrap();
        scribe
    })
    .await;
    assert!(matches!(scribe.stopped().await, StopReason::Killed));
    assert_eq!(*dead.borrow(), 1);
}

/// Both threads are inside a handler when each asks its own actor, which must be seen as asking itself.
#[test]
fn two_threads_do_not_mistake_each_others_actors() {
    static BOTH: Barrier = Barrier::new(2);
    let asks_itself = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        runtime.block_on(bombay::run(async {
            let (reply, answer) = Reply::channel();
            let ask = doing(|cx| {
                BOTH.wait();
                let asked = futures_util::FutureExt::now_or_never(cx.myself().ask(ScribeMsg::Count));
                BOTH.wait();
                reply.send(format!("{asked:?}").contains("Deadlock"));
            });
            let scribe = bombay::spawn(Scribe(Rc::default()));
            scribe.tell(ask).await.unwrap();
            answer.await.unwrap()
        }))
    };
    let threads = [(); 2].map(|()| std::thread::spawn(asks_itself));
    assert_eq!(threads.map(|thread| thread.join().unwrap()), [true, true]);
}
