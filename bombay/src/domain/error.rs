//! Everything that can go wrong apart from a domain's own refusal.

use alloc::string::{String, ToString};
use alloc::vec::Vec;

use super::codec::{MAX_BYTES, MAX_DEPTH};
use super::key::MAX_ID_BYTES;
use super::order::Position;

/// A failure that is not a domain's refusal. Each variant names its cause.
///
/// ```
/// # use book::*;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
/// # let library = Library::open(bombay::Store::memory()).await?;
/// assert_eq!(library.query(&Barcode(404), Borrower).await, Err(bombay::Error::NotFound));
/// # Ok(()) }
/// ```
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
    /// Stored bytes cannot be decoded as the program's current types.
    #[error("cannot read {0}")]
    Unreadable(String),
    /// The application's code panicked. Nothing that it decided was stored.
    #[error("panicked: {0}")]
    Panicked(String),
    /// A projection, saga, sink or side effect returned this error.
    #[error("{0}")]
    Handler(String),
    /// The command's id was already used for a different command.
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
    /// A command was given by its name, from the store or over the network, and the bus has no route for that name.
    #[error("the bus does not route {0}")]
    UnknownCommand(String),
    /// A result or a list, such as a saga's intents, would have more items than is allowed. Holds the limit.
    #[error("more than {0} items")]
    TooMany(usize),
    /// A chain of commands and events, each caused by the one before, has reached its limit. Holds the limit.
    #[error("a chain of causes reached {0} links; sagas are probably feeding each other in a loop")]
    ChainTooLong(u32),
    /// The request was turned away, because too many are waiting already. Try again later.
    #[error("too many commands are waiting; try again later")]
    Busy,
    /// The write was given up, because another writer kept changing the same data first.
    #[error("another writer changed the same stream first")]
    Conflict,
    /// No answer came in time.
    #[error("timed out")]
    TimedOut,
    /// The command's sender has given it up, so it is not carried out.
    #[error("the call has been given up")]
    GivenUp,
    /// The command had no effect, because another command of its transaction was refused. Only interceptors see this.
    #[error("another command of its transaction was refused")]
    Aborted,
    /// A read waited for a projection to apply an event, but the projection failed on that event and set it aside as a
    /// dead letter. Holds the event's position.
    #[error("the event at position {0} is a dead letter of this projection; retry or discard it")]
    Parked(Position),
    /// A saga, projection, sink or one instance of a workflow is not making progress.
    #[error("{consumer} has stopped: {reason}")]
    #[non_exhaustive]
    Stopped {
        /// The name of the saga, projection, sink or workflow.
        consumer: String,
        /// Why it stopped.
        reason: String,
    },
    /// Another node of the cluster has taken over the partition, so this node stored nothing. The cluster forwards a
    /// command to that node automatically.
    #[error("another node has taken over")]
    Moved,
    /// The node that is responsible for the request could not be reached in time.
    #[error("no node can take it: {0}")]
    Unavailable(String),
    /// The tenant with this name is being moved to another database. Try again later.
    #[error("the tenant {0:?} is paused while it is moved; try again later")]
    Paused(String),
    /// The key of a personal value is missing or wrong, or the master key is. An erased value is no error.
    #[error("the keys of personal values: {0}")]
    KeyStore(String),
    /// The command has a new personal value of a subject that has been forgotten. It was not carried out.
    #[error("the person has been forgotten, and nothing more can be stored about them")]
    Forgotten,
    /// The instance has been purged, so nothing is left to read.
    #[error("it has been purged")]
    Purged,
    /// The instance cannot be purged yet, for this reason.
    #[error("it cannot be purged yet: {0}")]
    StillNeeded(String),
    /// The bus was opened read-only.
    #[error("the store was opened read-only")]
    ReadOnly,
    /// The bus has shut down.
    #[error("the bus has shut down")]
    ShutDown,
    /// The bus or service is set up wrongly: for example, a name is declared twice, or an option does not fit the bus.
    #[error("wiring: {0}")]
    Wiring(String),
    /// The store is already open in another process, or in another bus of this process.
    #[error("the store in {0} is in use by another process or bus")]
    Locked(String),
    /// The directory or schema holds no store, and none may be created there.
    #[error("no store: {0}")]
    NoStore(String),
    /// The stored data was written by a later release of Bombay, in a format that this release cannot read.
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

    /// Whether the program has met data or a name that it does not know, and that another release of it may.
    pub(crate) fn needs_other_release(&self) -> bool {
        matches!(self, Self::Unreadable(_) | Self::UnknownCommand(_))
    }

    /// Makes an [`Error::Handler`] whose text is `error` followed by its chain of sources, on one line.
    pub(crate) fn of_handler(error: &(dyn core::error::Error + 'static)) -> Self {
        let chain = core::iter::successors(Some(error), |error| error.source()).take(16);
        Self::Handler(chain.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}
