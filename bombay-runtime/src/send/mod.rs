//! The `tell` and `ask` futures, which work with every kind of address.
//!
//! Each kind of address implements [`Door`]. An address accepts a message, refuses it, or puts it in a wait queue and
//! gives the sender a ticket with which to poll or withdraw it.

mod ask;
mod cycle;
mod error;
mod tell;

use core::task::{Poll, Waker};

pub use ask::Ask;
pub use cycle::{PendingAsk, WaitEdge};
pub use error::{AskError, SendError, SendErrorKind};
pub use tell::Tell;

/// What a mailbox needs to know about the sender of a message.
#[derive(Default)]
pub struct SendContext<'a> {
    /// The sender's waker, if the sender is willing to wait for room.
    pub waker: Option<&'a Waker>,
    /// The ask to check for deadlock, if the sender is an actor that will wait for an answer.
    pub pending_ask: Option<&'a mut PendingAsk>,
    /// Whether the sender will wait for an answer, and so may as well run an idle inline actor itself.
    pub is_ask: bool,
}

/// The result of offering a message: a ticket if the message waits for room, and `None` if it was accepted.
pub type Offered<Ticket, M> = Result<Option<Ticket>, SendError<M>>;

/// An address that messages are sent to: a mailbox, a recipient or an entity. This trait cannot be named or implemented
/// outside this crate.
pub trait Door {
    /// The message type that the sender gets back in an error.
    type Msg;
    /// The form in which a pending send holds the message, such as the mailbox's slot type.
    type Parcel;
    /// Identifies a message that is waiting for room.
    type Ticket;

    /// Offers a message, which is accepted, put in the wait queue, or handed back in the error.
    ///
    /// `parcel` is called exactly once, maybe under a lock, so it must only move the message. It is a function so that the
    /// message goes straight from the sender's future into the queue, without slow copies through the stack.
    fn offer(
        &self,
        parcel: impl FnOnce() -> Self::Parcel,
        context: SendContext<'_>,
    ) -> Offered<Self::Ticket, Self::Msg>;

    /// Polls a waiting message, and is ready once it is accepted or refused. Without a waker, this withdraws the
    /// message unless it was accepted already.
    fn poll_ticket(&self, ticket: &Self::Ticket, waker: Option<&Waker>) -> Poll<Result<(), SendError<Self::Msg>>>;
}
