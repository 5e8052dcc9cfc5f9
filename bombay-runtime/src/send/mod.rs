//! Sending, written once for every kind of address.
//!
//! An address is a [`Door`]. It accepts a message, refuses it, or keeps it in line under a ticket.

mod ask;
mod cycle;
mod error;
mod tell;

use core::task::{Poll, Waker};

pub use ask::Ask;
pub use cycle::{PendingAsk, WaitEdge};
pub use error::{AskError, SendError, SendErrorKind};
pub use tell::Tell;

/// How a sender comes to a door.
#[derive(Default)]
pub struct SendContext<'a> {
    /// Set if the sender is willing to wait.
    pub waker: Option<&'a Waker>,
    /// Set if the sender is an actor that will wait for an answer.
    pub pending_ask: Option<&'a mut PendingAsk>,
}

/// A ticket if the message waits in line, and none if it was accepted.
pub type Offered<Ticket, M> = Result<Option<Ticket>, SendError<M>>;

/// Something that messages are sent to. It cannot be named or implemented outside this crate.
pub trait Door {
    /// The message, as the sender gets it back.
    type Msg;
    /// The message, as a pending send holds it.
    type Parcel;
    /// A place in line.
    type Ticket;

    /// Hands the message over.
    fn offer(&self, parcel: Self::Parcel, context: SendContext<'_>) -> Offered<Self::Ticket, Self::Msg>;

    /// Looks after a message in line. Without a waker it is withdrawn, unless it was accepted already.
    fn poll_ticket(&self, ticket: &Self::Ticket, waker: Option<&Waker>) -> Poll<Result<(), SendError<Self::Msg>>>;
}
