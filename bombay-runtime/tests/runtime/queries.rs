//! Queries, which run side by side on a shared borrow of the actor.

use std::cell::Cell;
use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use bombay::{Actor, ActorRef, Context, Reply};
use bombay_macros::Msg;
use futures_util::future::join_all;
use tokio::sync::Barrier;
use tokio::time::sleep;

use super::probe::{Broken, SECOND, begin, settle, soon};

struct Shelf {
    value: u32,
    barrier: Barrier,
    reading: AtomicUsize,
}

#[derive(Msg)]
enum ShelfMsg {
    Set(u32, Reply<usize>),
    #[msg(from)]
    Read(Read),
}

enum Read {
    Meet(Reply<bool>),
    /// Answers after a second with the value, and with how many queries were running when this one began.
    Slowly(Reply<(u32, usize)>),
    Panic,
    Fail,
}

impl Shelf {
    async fn read(&self, query: Read) -> Result<(), Broken> {
        match query {
            Read::Meet(reply) => reply.send(self.barrier.wait().await.is_leader()),
            Read::Slowly(reply) => {
                let readers = self.reading.fetch_add(1, SeqCst) + 1;
                sleep(SECOND).await;
                self.reading.fetch_sub(1, SeqCst);
                reply.send((self.value, readers));
            }
            Read::Panic => std::panic::resume_unwind(Box::new("on purpose")),
            Read::Fail => return Err(Broken),
        }
        Ok(())
    }
}

impl Actor for Shelf {
    type Msg = ShelfMsg;
    type Error = Broken;
    const INLINE: bool = super::INLINE;

    async fn handle(&mut self, msg: ShelfMsg, cx: &mut Context<Self>) -> Result<(), Broken> {
        match msg {
            ShelfMsg::Set(value, readers) => {
                self.value = value;
                readers.send(self.reading.load(SeqCst));
            }
            ShelfMsg::Read(query) => cx.query(query, |query| self.read(query)).await?,
        }
        Ok(())
    }
}

fn shelf() -> ActorRef<Shelf> {
    bombay::spawn(Shelf { value: 0, barrier: Barrier::new(2), reading: AtomicUsize::new(0) })
}

#[tokio::test(start_paused = true)]
async fn m05_two_queries_meet_at_a_barrier_even_if_one_comes_late() {
    let shelf = shelf();
    let late = async {
        sleep(SECOND).await;
        shelf.ask(Read::Meet).await
    };
    let (first, second) = tokio::join!(soon(shelf.ask(Read::Meet)), soon(late));
    assert_ne!(first.unwrap(), second.unwrap());
}

#[tokio::test(start_paused = true)]
async fn m05_queries_neither_overlap_a_message_nor_overtake_it() {
    let shelf = shelf();
    let set = shelf.ask(|reply| ShelfMsg::Set(1, reply));
    let (before, readers, after) = tokio::join!(biased; shelf.ask(Read::Slowly), set, shelf.ask(Read::Slowly));
    assert_eq!((before.unwrap(), readers.unwrap(), after.unwrap()), ((0, 1), 0, (1, 1)));
}

#[tokio::test(start_paused = true)]
async fn m05_an_endless_stream_of_queries_does_not_starve_a_message() {
    let shelf = shelf();
    for stagger in 0..4 {
        let reader = shelf.clone();
        tokio::spawn(async move {
            sleep(stagger * SECOND / 4).await;
            while reader.ask(Read::Slowly).await.is_ok() {}
        });
    }
    sleep(5 * SECOND).await;
    assert_eq!(shelf.ask(|reply| ShelfMsg::Set(1, reply)).timeout(2 * SECOND).await.unwrap(), 0);
}

#[tokio::test(start_paused = true)]
async fn m05_an_actor_without_queries_need_not_be_sync() {
    struct Tally(Cell<u32>);
    #[derive(Msg)]
    enum TallyMsg {
        Bump(Reply<u32>),
    }
    impl Actor for Tally {
        type Msg = TallyMsg;
        type Error = Infallible;
        const INLINE: bool = super::INLINE;
        async fn handle(&mut self, TallyMsg::Bump(reply): TallyMsg, _: &mut Context<Self>) -> Result<(), Infallible> {
            sleep(SECOND).await;
            reply.send(self.0.replace(0));
            Ok(())
        }
    }
    assert_eq!(bombay::spawn(Tally(Cell::new(3))).ask(TallyMsg::Bump).await.unwrap(), 3);
}

#[tokio::test(start_paused = true)]
async fn at_most_64_queries_run_at_once() {
    let shelf = shelf();
    let answers = soon(join_all((0..300).map(|_| shelf.ask(Read::Slowly)))).await;
    assert_eq!(answers.into_iter().map(|answer| answer.unwrap().1).max(), Some(64));
}

#[tokio::test(start_paused = true)]
async fn a_failing_query_lets_the_others_finish_and_then_fails_the_actor() {
    for (failure, is_panic) in [(Read::Panic, true), (Read::Fail, false)] {
        let shelf = shelf();
        let (slow, _) = tokio::join!(biased; shelf.ask(Read::Slowly), shelf.tell(failure.into()));
        assert_eq!(slow.unwrap(), (0, 1));
        assert_eq!(soon(shelf.stopped()).await.fault().unwrap().is_panic(), is_panic);
    }
}

#[tokio::test(start_paused = true)]
async fn while_a_query_waits_the_next_asker_does_not_run_the_actor() {
    let shelf = shelf();
    let mut first = shelf.ask(Read::Meet);
    begin(&mut first).await;
    settle().await;
    let mut second = shelf.ask(Read::Meet);
    begin(&mut second).await;
    assert_ne!(soon(first).await.unwrap(), second.await.unwrap());
}
