//! How a send or an ask fails. Whatever was not sent comes back in the error.

use alloc::boxed::Box;
use core::error::Error;
use core::fmt;

use crate::{ActorId, NoReply, StopReason};

/// The error of a send whose message was not accepted. It holds the reason and the message.
///
/// ```
/// # use {bombay_macros::Msg, bombay_runtime::{self as bombay, *}};
/// # #[derive(Msg)] #[msg(crate = bombay)] enum CounterMsg { Add(u64), Get(Reply<u64>) }
/// # struct Counter(u64);
/// # impl Actor for Counter { type Msg = CounterMsg; type Error = BoxError;
/// #     async fn handle(&mut self, msg: CounterMsg, _: &mut Context<Self>) -> Result<(), BoxError> {
/// #         Ok(match msg { CounterMsg::Add(n) => self.0 += n, CounterMsg::Get(to) => to.send(self.0) }) } }
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// let counter = bombay::spawn(Counter(0));
/// counter.stop();
///
/// let error = counter.try_tell(CounterMsg::Add(2)).unwrap_err();
/// assert!(matches!(error.kind(), SendErrorKind::Unavailable(_)));
/// assert!(matches!(error.into_message(), CounterMsg::Add(2)));
/// # Ok(()) }
/// ```
// The contents are boxed, so that a send's `Result` is one word whatever the size of the message.
pub struct SendError<M>(Box<(SendErrorKind, M)>);

/// Why a message was not accepted.
///
/// See [`SendError`] for an example.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum SendErrorKind {
    /// There is no room for the message, and either the send does not wait (`try_tell`) or too many sends are waiting
    /// already.
    #[error("the actor is busy; try again later")]
    Busy,
    /// The mailbox had no room within the time limit.
    #[error("the actor had no room within the time limit")]
    TimedOut,
    /// The entity is being passivated, so `try_tell` failed. A `tell` would wait until the entity has started again.
    #[error("the entity is draining; try again later")]
    Draining,
    /// The actor takes no more messages, or the entity failed to start.
    #[error("the actor {0}")]
    Unavailable(StopReason),
    /// The send would deadlock: each of the listed actors would wait for the next, and the last for the first.
    #[error("these actors would wait for each other for ever: {0:?}; use `tell`, or ask in the background")]
    Deadlock(Box<[ActorId]>),
}

impl<M> SendError<M> {
    #[cold]
    pub(crate) fn new(kind: SendErrorKind, message: M) -> Self {
        Self(Box::new((kind, message)))
    }

    /// Why the message was not accepted.
    pub fn kind(&self) -> &SendErrorKind {
        &self.0.0
    }

    /// Whether the message was refused for lack of room, either at once or after a timeout.
    pub fn is_busy(&self) -> bool {
        matches!(self.kind(), SendErrorKind::Busy | SendErrorKind::TimedOut)
    }

    /// Returns the unsent message, so that it can be sent again or elsewhere.
    pub fn into_message(self) -> M {
        self.0.1
    }

    pub(crate) fn map<N>(self, convert: impl FnOnce(M) -> N) -> SendError<N> {
        let (kind, message) = *self.0;
        SendError::new(kind, convert(message))
    }
}

impl<M> fmt::Debug for SendError<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SendError").field(self.kind()).finish()
    }
}

impl<M> fmt::Display for SendError<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the message was not sent: {}", self.kind())
    }
}

impl<M> Error for SendError<M> {}

/// Why an ask has no answer.
///
/// ```
/// # use bombay_runtime::AskError;
/// fn is_safe_to_retry<M>(error: &AskError<M>) -> bool {
///     matches!(error, AskError::NotSent(unsent) if unsent.is_busy())
/// }
/// ```
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum AskError<M> {
    /// The message was not accepted, and had no effect.
    #[error("{0}")]
    NotSent(SendError<M>),
    /// The message was accepted, but no answer will come. It may have taken effect.
    #[error("the message was sent, but {NoReply}")]
    NoReply,
    /// The message was accepted, but not answered within the time limit. It may still take effect.
    #[error("the message was sent, but not answered within the time limit")]
    TimedOut,
}

impl<M> From<SendError<M>> for AskError<M> {
    fn from(error: SendError<M>) -> Self {
        Self::NotSent(error)
    }
}

impl<M> From<NoReply> for AskError<M> {
    fn from(_: NoReply) -> Self {
        Self::NoReply
    }
}

impl<M> fmt::Debug for AskError<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotSent(error) => f.debug_tuple("NotSent").field(error.kind()).finish(),
            Self::NoReply => f.write_str("NoReply"),
            Self::TimedOut => f.write_str("TimedOut"),
        }
    }
}
