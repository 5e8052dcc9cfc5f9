//! How a command ends: with a receipt, or in one of three kinds of failure.

use std::fmt::{self, Debug, Display};

use serde::{Deserialize, Serialize};

use super::stream::StreamId;
use crate::domain::codec;
use crate::domain::personal::keys::{self, Keys};
use crate::{CommandId, Error, Position, Reason, Refusal, Version};

/// Proof that a command is durable. Pass it to [`View::after`](crate::View::after) to read
/// your own write.
///
/// See [`Request`](crate::Request) and [`View`](crate::View) for examples.
#[derive(Clone, PartialEq, Eq)]
pub struct Receipt {
    pub(crate) stream: StreamId,
    pub(crate) version: Version,
    pub(crate) position: Position,
    /// How many events the command recorded. The last of them is at `position`.
    pub(crate) events: u32,
    pub(crate) repeat: bool,
    /// What an effect's handler has returned, encoded. It is empty for `()`.
    pub(crate) value: Box<[u8]>,
    /// For a transaction, the receipt of each of its commands.
    pub(crate) parts: Vec<Receipt>,
}

impl Receipt {
    /// The receipt of a command that has recorded no event, such as an effect's.
    pub(crate) fn without_events(stream: &StreamId) -> Self {
        let (version, position) = (Version::ZERO, Position::ZERO);
        let (value, parts) = Default::default();
        Self { stream: stream.clone(), version, position, events: 0, repeat: false, value, parts }
    }

    /// The aggregate's version just after the command.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The position in the log of the aggregate's event at that [`version`](Self::version); zero if there is none.
    pub fn position(&self) -> Position {
        self.position
    }

    /// Whether the command's id had been seen before, so that nothing new happened.
    pub fn is_repeat(&self) -> bool {
        self.repeat
    }
}

impl Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receipt")
            .field("version", &self.version)
            .field("position", &self.position)
            .field("repeat", &self.repeat)
            .finish_non_exhaustive()
    }
}

/// Why sending the command `C` gave no [`Receipt`]. `R` is the type of the refusals of the command's target.
///
/// ```
/// # use book::*;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
/// # let library = Library::open(bombay::Store::memory()).await?;
/// # let book = Barcode(7);
/// # library.ask(&book, Shelve).await?;
/// # library.ask(&book, Lend { member: "ann".into() }).await?;
/// use bombay::{CommandError, Reason};
///
/// match library.ask(&book, Lend { member: "bob".into() }).await {
///     Ok(_) => println!("lent"),
///     Err(CommandError::Refused(Reason::Domain(OnLoan))) => println!("someone else has it"),
///     Err(CommandError::Refused(Reason::NotFound)) => println!("there is no such book"),
///     Err(CommandError::Unknown { id, .. }) => println!("send it again with the id {id}"),
///     Err(error) => println!("{error}"),
/// }
/// # Ok(()) }
/// ```
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum CommandError<C, R> {
    /// The command's target refused the command.
    #[error("refused: {0}")]
    Refused(Reason<R>),
    /// The command had no effect, and is handed back to the sender.
    #[error("not sent: {cause}")]
    #[non_exhaustive]
    NotSent {
        /// The command that was not sent.
        command: C,
        /// The error that stopped the command.
        cause: Error,
    },
    /// The command may have taken effect. To find out, send the command again with the same id.
    #[error("the outcome of the command `{id}` is unknown: {cause}")]
    #[non_exhaustive]
    Unknown {
        /// The command's id, whether given or generated.
        id: CommandId,
        /// What went wrong.
        cause: Error,
    },
}

impl<C, R> CommandError<C, R> {
    /// The domain's own refusal, or `None` if the command failed or was refused for another reason.
    pub fn refusal(&self) -> Option<&R> {
        match self {
            Self::Refused(Reason::Domain(refusal)) => Some(refusal),
            _ => None,
        }
    }

    /// What went wrong, unless the command was refused.
    pub fn fault(&self) -> Option<&Error> {
        match self {
            Self::Refused(_) => None,
            Self::NotSent { cause, .. } | Self::Unknown { cause, .. } => Some(cause),
        }
    }
}

// This is not derived, so that a command need not be `Debug` and its content stays out of logs.
impl<C, R: Debug> Debug for CommandError<C, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(reason) => f.debug_tuple("Refused").field(reason).finish(),
            Self::NotSent { cause, .. } => f.debug_struct("NotSent").field("cause", cause).finish_non_exhaustive(),
            Self::Unknown { id, cause } => f.debug_struct("Unknown").field("id", id).field("cause", cause).finish(),
        }
    }
}

/// How a call ended, as an interceptor sees it.
///
/// See [`Failure`] for an example.
pub type Outcome = Result<Receipt, Failure>;

/// A [`CommandError`] without the types of one particular command.
///
/// ```
/// use bombay::Reason;
/// use bombay::intercept::{Failure, Outcome};
///
/// fn report(outcome: &Outcome) {
///     if let Err(Failure::Refused(Reason::Domain(refusal))) = outcome {
///         println!("the domain has refused it: {refusal}");
///     }
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// The command's target refused the command.
    #[error("refused: {0}")]
    Refused(Reason<StoredRefusal>),
    /// The command had no effect.
    #[error("not sent: {0}")]
    NotSent(#[from] Error),
    /// The command may have taken effect.
    #[error("outcome unknown: {0}")]
    Unknown(Error),
}

impl Failure {
    /// The error for the sender of `command`, with the refusal decoded as its own type.
    pub(crate) fn typed<C, R: Refusal>(self, command: C, id: &CommandId) -> CommandError<C, R> {
        match self {
            Self::Refused(reason) => match reason.try_map(|refusal| refusal.read()) {
                Ok(reason) => CommandError::Refused(reason),
                Err(cause) => CommandError::NotSent { command, cause },
            },
            Self::NotSent(cause) => CommandError::NotSent { command, cause },
            Self::Unknown(cause) => CommandError::Unknown { id: id.clone(), cause },
        }
    }
}

/// A domain's refusal in its stored form. It prints as the refusal does.
///
/// See [`Failure`] for an example.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredRefusal {
    pub(crate) text: String,
    #[serde(with = "serde_bytes")]
    pub(crate) payload: Vec<u8>,
    /// What opens its personal values, once it has reached its sender. A transaction's refusal passes these on to the
    /// refusal inside it.
    #[serde(skip, default = "Keys::in_scope")]
    pub(crate) keys: Keys,
}

impl StoredRefusal {
    pub(crate) fn of<R: Refusal>(refusal: &R) -> Result<Self, Error> {
        let text = keys::withhold(|| refusal.to_string());
        Ok(Self { text, payload: codec::encode_value(refusal)?, keys: Keys::default() })
    }

    pub(crate) fn read<R: Refusal>(&self) -> Result<R, Error> {
        self.keys.decode(&self.payload)
    }
}

impl Display for StoredRefusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
