//! A reference to an actor whose type is erased. A send through it costs a dynamic call but no extra allocation: the
//! message is converted to the actor's enum on the stack, and queued like any other.

use core::fmt;
use core::task::{Poll, Waker};

use crate::mailbox::{Control, Mailbox, Ticket};
use crate::platform::Shared;
use crate::send::{Door, Offered, SendContext};
use crate::{Actor, ActorId, Ask, Msg, Reply, SendError, Tell};

/// A strong reference to any actor that takes an `M`. Get one from
/// [`ActorRef::recipient`](crate::ActorRef::recipient).
///
/// ```
/// # use {bombay_macros::Msg, bombay_runtime::{self as bombay, *}};
/// # #[derive(Msg)] #[msg(crate = bombay)] enum CounterMsg { #[msg(from)] Add(u64), Get(Reply<u64>) }
/// # struct Counter(u64);
/// # impl Actor for Counter { type Msg = CounterMsg; type Error = BoxError;
/// #     async fn handle(&mut self, msg: CounterMsg, _: &mut Context<Self>) -> Result<(), BoxError> {
/// #         Ok(match msg { CounterMsg::Add(n) => self.0 += n, CounterMsg::Get(to) => to.send(self.0) }) } }
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// // `CounterMsg` has the variant `#[msg(from)] Add(u64)`.
/// let counter = bombay::spawn(Counter(0));
/// let amounts: Recipient<u64> = counter.recipient();
///
/// amounts.tell(2).await?;
/// assert_eq!(counter.ask(CounterMsg::Get).await?, 2);
/// # Ok(()) }
/// ```
pub struct Recipient<M>(pub(crate) Shared<dyn Inlet<M>>);

/// A mailbox that takes an `M`, as a trait object. Its methods are those of [`Door`].
pub trait Inlet<M>: Control {
    fn offer(&self, message: M, context: SendContext<'_>) -> Offered<Ticket, M>;
    fn poll_ticket(&self, ticket: &Ticket, waker: Option<&Waker>) -> Poll<Result<(), SendError<M>>>;
}

impl<A: Actor<Msg: From<M>>, M: TryFrom<A::Msg>> Inlet<M> for Mailbox<A> {
    fn offer(&self, message: M, context: SendContext<'_>) -> Offered<Ticket, M> {
        let slot = A::Msg::from(message).pack();
        Door::offer(&self, || slot, context).map_err(narrow)
    }

    fn poll_ticket(&self, ticket: &Ticket, waker: Option<&Waker>) -> Poll<Result<(), SendError<M>>> {
        Door::poll_ticket(&self, ticket, waker).map_err(narrow)
    }
}

fn narrow<Enum, M: TryFrom<Enum>>(error: SendError<Enum>) -> SendError<M> {
    error.map(|message| M::try_from(message).ok().expect("a recipient's `TryFrom` must undo its `From`"))
}

impl<M> Door for &dyn Inlet<M> {
    type Msg = M;
    type Parcel = M;
    type Ticket = Ticket;

    fn offer(&self, message: impl FnOnce() -> M, context: SendContext<'_>) -> Offered<Ticket, M> {
        Inlet::offer(*self, message(), context)
    }

    fn poll_ticket(&self, ticket: &Ticket, waker: Option<&Waker>) -> Poll<Result<(), SendError<M>>> {
        Inlet::poll_ticket(*self, ticket, waker)
    }
}

impl<M> Recipient<M> {
    pub(crate) fn share(inlet: Shared<dyn Inlet<M>>) -> Self {
        inlet.retain();
        Self(inlet)
    }

    /// Sends a message, waiting for room if the mailbox is full.
    ///
    /// # Cancel safety
    /// A cancelled send withdraws its message unless it has been accepted. See [`Tell`].
    pub fn tell(&self, message: M) -> Tell<&dyn Inlet<M>> {
        Tell::new(&*self.0, message)
    }

    /// Sends a message if there is room now, and otherwise hands it back.
    pub fn try_tell(&self, message: M) -> Result<(), SendError<M>> {
        Inlet::offer(&*self.0, message, SendContext::default()).map(drop)
    }

    /// Sends the message that `question` builds around a reply port, and waits for the answer.
    ///
    /// # Cancel safety
    /// A message that was accepted is still handled, and its answer is discarded. See [`Ask`].
    pub fn ask<T>(&self, question: impl FnOnce(Reply<T>) -> M) -> Ask<&dyn Inlet<M>, T> {
        Ask::new(|reply| self.tell(question(reply)))
    }

    /// The id of the actor.
    pub fn id(&self) -> ActorId {
        self.0.id()
    }
}

impl<M> Clone for Recipient<M> {
    fn clone(&self) -> Self {
        Self::share(self.0.clone())
    }
}

impl<M> Drop for Recipient<M> {
    fn drop(&mut self) {
        self.0.release();
    }
}

impl<M> fmt::Debug for Recipient<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Recipient").field(&self.id()).finish()
    }
}
