//! Refusals: the reasons for which a target rejects a command.

use core::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::codec::Stored;

/// The error type with which a domain's handlers reject a command. A refusal is stored, so that a repeat of the command
/// gets the same answer.
///
/// ```
/// #[derive(Debug, serde::Serialize, serde::Deserialize, thiserror::Error)]
/// #[error("the book is on loan")]
/// struct OnLoan;
///
/// fn assert_refusal<R: bombay::Refusal>() {}
/// assert_refusal::<OnLoan>();
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a refusal",
    label = "must be an error that can be stored",
    note = "implement `core::error::Error` for `{Self}`, and derive serde's `Serialize` and `Deserialize`"
)]
pub trait Refusal: core::error::Error + Stored + Send + Sync {}

#[diagnostic::do_not_recommend]
impl<T: core::error::Error + Stored + Send + Sync> Refusal for T {}

/// The refusal type of a target that never refuses a command. It has no values.
///
/// See [`Effect`](crate::Effect) for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Never {}

/// Why a command was refused: either the application's code refused it, or the aggregate is missing, already exists or
/// has ended.
///
/// See [`CommandError`](crate::CommandError) for an example.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Reason<R> {
    /// The command's handler, or a gate, policy or unique rule of its aggregate, gave this refusal.
    Domain(R),
    /// The aggregate does not exist, and the command does not create it.
    NotFound,
    /// The command would create the aggregate, but an aggregate with this id already exists.
    KeyReused,
    /// The aggregate has recorded an event that ends it.
    Ended,
}

impl<R> Reason<R> {
    #[cfg(feature = "service")]
    pub(crate) fn map<T>(&self, map: impl FnOnce(&R) -> T) -> Reason<T> {
        match self {
            Self::Domain(refusal) => Reason::Domain(map(refusal)),
            Self::NotFound => Reason::NotFound,
            Self::KeyReused => Reason::KeyReused,
            Self::Ended => Reason::Ended,
        }
    }

    pub(crate) fn try_map<T, E>(self, map: impl FnOnce(R) -> Result<T, E>) -> Result<Reason<T>, E> {
        Ok(match self {
            Self::Domain(refusal) => Reason::Domain(map(refusal)?),
            Self::NotFound => Reason::NotFound,
            Self::KeyReused => Reason::KeyReused,
            Self::Ended => Reason::Ended,
        })
    }
}

impl<R> From<R> for Reason<R> {
    fn from(refusal: R) -> Self {
        Self::Domain(refusal)
    }
}

impl<R: Display> Display for Reason<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Domain(refusal) => refusal.fmt(f),
            Self::NotFound => f.write_str("nothing has this id (NOT_FOUND)"),
            Self::KeyReused => f.write_str("this id is already taken (KEY_REUSED)"),
            Self::Ended => f.write_str("what had this id has ended (ENDED)"),
        }
    }
}
