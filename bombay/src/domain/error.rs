//! Everything that can go wrong apart from a domain's own refusal.

use alloc::string::{String, ToString};
use alloc::vec::Vec;

use super::codec::{MAX_BYTES, MAX_DEPTH};
use super::key::MAX_ID_BYTES;
use super::order::Position;

/// A failure that is not a domain's refusal. Each variant names its cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An id, key or command id is empty or too long. Holds its length in bytes.
    #[error("an id must be 1 to {MAX_ID_BYTES} bytes long, and this one is {0}")]
    InvalidId(usize),
    /// A value is too large to store. Holds its encoded length in bytes.
    #[error("a stored value may take {MAX_BYTES} bytes, and this one takes {0}")]
    TooLarge(usize),
    /// A value is nested too deeply to store.
    #[error("a stored value may be nested {MAX_DEPTH} deep, and this one is deeper")]
    TooDeep,
    /// A value's `Serialize` failed, or what it wrote does not read back.
    #[error("cannot store {0}")]
    Unstorable(String),
    /// Stored bytes do not fit today's types.
    #[error("cannot read {0}")]
    Unreadable(String),
    /// The application's code panicked. Nothing that it decided was stored.
    #[error("panicked: {0}")]
    Panicked(String),
    /// A projection, saga, sink or side effect returned this error.
    #[error("{0}")]
    Handler(String),
    /// The command id was used before, for a command with other content.
    #[error("the command id `{0}` was already used for a different command")]
    IdReused(String),
    /// An interceptor found that the caller may not send the command.
    #[error("not authorized: {0}")]
    Denied(String),
    /// An argument, or a command that an interceptor checked, is not valid.
    #[error("not valid: {0}")]
    Invalid(String),
    /// There is no such aggregate, event or dead letter.
    #[error("not found")]
    NotFound,
    /// The bus has no route for a command that came by name: stored, or over the wire.
    #[error("the bus does not route {0}")]
    UnknownCommand(String),
    /// An answer, or a saga's list of intents, would have more items than its limit. Holds the limit.
    #[error("more than {0} items")]
    TooMany(usize),
    /// A chain of commands and events, each caused by the one before, has reached its limit. Holds the limit.
    #[error("a chain of causes reached {0} links; sagas are probably feeding each other in a loop")]
    ChainTooLong(u32),
    /// Too many callers are waiting already.
    #[error("too many commands are waiting; try again later")]
    Busy,
    /// Another writer kept changing the same data.
    #[error("another writer changed the same stream first")]
    Conflict,
    /// No answer came in time.
    #[error("timed out")]
    TimedOut,
    /// A reader is waiting for a projection to apply an event that has become one of its dead letters. Holds the
    /// event's position.
    #[error("the event at position {0} is a dead letter of this projection; retry or discard it")]
    Parked(Position),
    /// A saga, projection or sink is not making progress.
    #[error("{consumer} has stopped: {reason}")]
    #[non_exhaustive]
    Stopped {
        /// The name of the saga, projection or sink.
        consumer: String,
        /// Why it stopped.
        reason: String,
    },
    /// Another node has taken over the partition, so this one stored nothing. A cluster forwards the command by itself.
    #[error("another node has taken over")]
    Moved,
    /// The node that is responsible could not be reached in time.
    #[error("no node can take it: {0}")]
    Unavailable(String),
    /// The bus was opened read-only.
    #[error("the store was opened read-only")]
    ReadOnly,
    /// The bus has shut down.
    #[error("the bus has shut down")]
    ShutDown,
    /// The bus and its options do not fit together.
    #[error("wiring: {0}")]
    Wiring(String),
    /// Another process, or another bus in this one, has the store open.
    #[error("the store in {0} is in use by another process or bus")]
    Locked(String),
    /// The directory or schema holds no store, and none may be created there.
    #[error("no store: {0}")]
    NoStore(String),
    /// The data was written by a later release.
    #[error("the data has format {found}, and this program reads up to {supported}; upgrade the program")]
    #[non_exhaustive]
    NewerFormat {
        /// The format of the data.
        found: u32,
        /// The newest format that this release reads.
        supported: u32,
    },
    /// The store or the disk failed.
    #[error("the store failed: {0}")]
    Store(String),
}

impl Error {
    /// Adds the record's position in the log to an `Unreadable` error. Other errors are returned unchanged.
    pub(crate) fn at(self, position: Position) -> Self {
        match self {
            Self::Unreadable(what) => Self::Unreadable(alloc::format!("{what} (at position {position})")),
            error => error,
        }
    }

    /// A handler's error with its chain of sources, as one line.
    pub(crate) fn of_handler(error: &(dyn core::error::Error + 'static)) -> Self {
        let chain = core::iter::successors(Some(error), |error| error.source()).take(16);
        Self::Handler(chain.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}
