//! Queries: messages that only read the actor's state, and so are answered concurrently on the actor's own task.
//!
//! Queries run inside one call of the handler, on a shared borrow of the actor, so the borrow checker keeps them from
//! overlapping a message that changes it. They are taken only from the head of the mailbox, so a stream of queries
//! cannot starve another message.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::future::poll_fn;
use core::pin::{Pin, pin};
use core::task::{self, Poll, ready};

use crate::mailbox::Mailbox;
use crate::platform::inline::Loan;
use crate::platform::{self, Panic, catch_panic_async};
use crate::{Actor, Context, StopReason};

const MAX_QUERIES: usize = 64;

impl<A: Actor> Context<A> {
    /// Answers read-only queries concurrently. This calls `answer` for `first`, and meanwhile for further queries as
    /// they reach the head of the mailbox, with at most 64 running at once. It stops taking queries once another kind
    /// of message is next, and returns when all those that it took are answered.
    ///
    /// `Q` is the field of a variant marked `#[msg(from)]`. Because `answer` borrows the actor, an actor that calls
    /// this must be `Sync`. If a query fails, the others finish before the actor fails.
    ///
    /// ```
    /// # use {bombay_macros::Msg, bombay_runtime::{self as bombay, *}};
    /// # struct Price(&'static str, Reply<u32>);
    /// # impl Shop { async fn look_up(&self, _: &str) -> Result<u32, BoxError> { Ok(3) } }
    /// # #[derive(Msg)] #[msg(crate = bombay)] enum ShopMsg { #[msg(from)] Price(Price), Close }
    /// # struct Shop;
    /// # impl Actor for Shop { type Msg = ShopMsg; type Error = BoxError;
    /// async fn handle(&mut self, msg: ShopMsg, cx: &mut Context<Self>) -> Result<(), BoxError> {
    ///     let shop = &*self;
    ///     let answer = |Price(item, reply)| async move { Ok(reply.send(shop.look_up(item).await?)) };
    ///     match msg {
    ///         ShopMsg::Price(first) => cx.query(first, answer).await,
    ///         ShopMsg::Close => Ok(cx.stop()),
    ///     }
    /// }
    /// # }
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
    /// # assert_eq!(bombay::spawn(Shop).ask(|reply| Price("tea", reply)).await?, 3);
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    /// Queries that were taken and not yet answered are dropped, and their askers get an error.
    pub async fn query<Q, F>(&mut self, first: Q, answer: impl Fn(Q) -> F) -> Result<(), A::Error>
    where
        Q: TryFrom<A::Msg, Error = A::Msg>,
        F: Future<Output = Result<(), A::Error>>,
    {
        // `first` is pinned on the stack, so that the common case, a query that never has to wait, does not allocate.
        let mut first = pin!(Some(catch_panic_async(answer(first))));
        let mut others = Vec::new();
        let (mut error, mut taking) = (None, true);
        poll_fn(|task| {
            let mailbox = &self.inbox.mailbox;
            if first.as_mut().as_pin_mut().is_some_and(|query| !advance(query, task, mailbox, &mut error)) {
                first.set(None);
            }
            others.retain_mut(|query: &mut Pin<Box<_>>| advance(Pin::as_mut(query), task, mailbox, &mut error));
            if first.is_none() && others.is_empty() {
                return Poll::Ready(error.take().map_or(Ok(()), Err));
            }
            if A::INLINE && Loan::of(task).is_some() {
                // A caller that has lent its thread runs only its own query. The actor's task takes the others.
                task.waker().wake_by_ref();
                return Poll::Pending;
            }
            while taking && error.is_none() && others.len() + usize::from(first.is_some()) < MAX_QUERIES {
                ready!(platform::poll_proceed(task));
                let Some((query, trace, edge)) = ready!(self.inbox.poll_next_if(Some(task.waker()), Q::try_from))
                else {
                    taking = false;
                    break;
                };
                let query = trace.in_span(self.id(), answer(query));
                let mut query = Box::pin(catch_panic_async(async move {
                    let _edge = edge;
                    query.await
                }));
                if advance(query.as_mut(), task, &self.inbox.mailbox, &mut error) {
                    others.push(query);
                }
            }
            Poll::Pending
        })
        .await
    }
}

/// Polls a query, and returns whether it is still running. An error goes to `first_error`, and a panic interrupts the
/// actor.
fn advance<A: Actor>(
    query: Pin<&mut impl Future<Output = Result<Result<(), A::Error>, Panic>>>,
    task: &mut task::Context<'_>,
    mailbox: &Mailbox<A>,
    first_error: &mut Option<A::Error>,
) -> bool {
    let Poll::Ready(outcome) = query.poll(task) else {
        return true;
    };
    match outcome {
        Ok(answered) => *first_error = first_error.take().or(answered.err()),
        Err(panic) => mailbox.interrupt(&StopReason::failed(panic)),
    }
    false
}
