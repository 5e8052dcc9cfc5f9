//! How a remote send fails, and how a remote actor ends.

use alloc::string::String;
use core::fmt;

/// Why a remote `tell` or `ask` failed. Only [`RemoteError::NotSent`] guarantees that the message had no effect.
///
/// ```
/// # use bombay_runtime::remote::*;
/// fn is_safe_to_retry<M>(error: &RemoteError<M>) -> bool {
///     matches!(error, RemoteError::NotSent(Rejection::Busy | Rejection::Unreachable, _))
/// }
/// ```
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum RemoteError<M> {
    /// The message was not accepted. The variant holds the reason and the unsent message.
    #[error("the message was not sent: {0}")]
    NotSent(Rejection, M),
    /// The message was accepted, but its reply port was dropped.
    #[error("the message was sent, but the reply port was dropped without an answer")]
    NoReply,
    /// The message was accepted, but not answered within the time limit. It may still take effect.
    #[error("the message was sent, but not answered within the time limit")]
    TimedOut,
    /// The actor answered, but the answer is too large, too deeply nested, or not of the expected type.
    #[error("the message was sent, but its answer cannot be read: {0}")]
    BadAnswer(String),
    /// The other node went away or fell silent. The message may or may not have been accepted.
    #[error("the other node went away or fell silent, so the message may or may not have arrived")]
    Unknown,
}

impl<M> fmt::Debug for RemoteError<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotSent(rejection, _) => f.debug_tuple("NotSent").field(rejection).finish(),
            Self::NoReply => f.write_str("NoReply"),
            Self::TimedOut => f.write_str("TimedOut"),
            Self::BadAnswer(detail) => f.debug_tuple("BadAnswer").field(detail).finish(),
            Self::Unknown => f.write_str("Unknown"),
        }
    }
}

/// Why a message did not enter a remote mailbox.
///
/// See [`RemoteError`] for an example.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Rejection {
    /// No connected node serves the name, or this node is closed.
    #[error("no node in reach serves this name")]
    Unreachable,
    /// The mailbox had no room within the time limit, or too many calls are waiting already.
    #[error("the actor is busy; try again later")]
    Busy,
    /// The actor takes no more messages.
    #[error("the actor has stopped")]
    Stopped,
    /// The actor's enum has no such variant, or one side marks it `#[msg(local)]`.
    #[error("the actor does not take this message from other nodes")]
    UnknownMessage,
    /// The other node does not speak this version of the wire format.
    #[error("the node does not speak this version of the wire format")]
    Version,
    /// The message cannot be encoded, or the other node cannot read it.
    #[error("the message is malformed: {0}")]
    Malformed(String),
    /// The message's fields take more than 1 MiB.
    #[error("the payload is over 1 MiB")]
    TooLarge,
    /// The message's fields are nested more than 128 deep.
    #[error("the payload is nested more than 128 deep")]
    TooDeep,
}

/// Why a watch on a remote actor is over.
///
/// ```
/// # use bombay_runtime::remote::*;
/// # async fn watch(counter: RemoteRef<impl RemoteMsg>) {
/// if let Ended::Failed(reason) = counter.stopped().await {
///     eprintln!("the counter {reason}");
/// }
/// # }
/// ```
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Ended {
    /// The actor stopped without a failure.
    #[error("stopped")]
    Stopped,
    /// The actor failed or was killed. The text is its [`StopReason`](crate::StopReason), cut short if it is long.
    #[error("{0}")]
    Failed(String),
    /// The actor's node died or cannot be reached, or the actor is no longer served under the name. The actor may still
    /// be running.
    #[error("is out of reach")]
    Unreachable,
}
