//! How a workflow, or one of its steps, can fail.

use alloc::string::{String, ToString};
use core::fmt::Display;

use serde::{Deserialize, Serialize};

use super::call::GiveUpCause;
use super::refusal::Reason;

/// Why a workflow, or something that it waited for, has no result. `?` turns a [`CallError`] into it.
///
/// ```
/// # use bombay::workflow::Failed;
/// fn check(price: u32, budget: u32) -> Result<u32, Failed> {
///     if price <= budget { Ok(price) } else { Err(Failed::Because("it is over the budget".into())) }
/// }
/// assert_eq!(check(40, 30).unwrap_err().to_string(), "it is over the budget");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum Failed {
    /// The event or signal did not come in time.
    #[error("what it waited for did not come in time")]
    TimedOut,
    /// The workflow has been cancelled.
    #[error("it was cancelled")]
    Cancelled,
    /// A call was refused. Holds the reason as text.
    #[error("a call was refused: {0}")]
    Refused(String),
    /// A call was given up. Holds the cause as text.
    #[error("a call was given up: {0}")]
    GivenUp(String),
    /// A child was not started, because an instance with its key exists already.
    #[error("a workflow with this key has been started already")]
    KeyReused,
    /// An operator has terminated the workflow.
    #[error("an operator terminated it")]
    Terminated,
    /// The workflow's own reason.
    #[error("{0}")]
    Because(String),
}

/// Why a workflow's call has no result. `R` is the type of its target's refusals.
///
/// See [`Flow::ask`](crate::workflow::Flow::ask) for an example.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CallError<R> {
    /// The target refused the command.
    #[error("refused: {0}")]
    Refused(Reason<R>),
    /// The call has been given up. No attempt at it starts any more.
    #[error("given up: {cause}")]
    #[non_exhaustive]
    GivenUp {
        /// Why the call was given up.
        cause: GiveUpCause,
        /// Whether an effect's handler may have been started for it. If not, the call has had no effect.
        may_have_happened: bool,
    },
}

impl<R> CallError<R> {
    /// The domain's own refusal, if that is what this is.
    pub fn refusal(&self) -> Option<&R> {
        match self {
            Self::Refused(Reason::Domain(refusal)) => Some(refusal),
            _ => None,
        }
    }

    /// Whether the command may have taken effect all the same, and so may need to be undone.
    pub fn may_have_happened(&self) -> bool {
        matches!(self, Self::GivenUp { may_have_happened: true, .. })
    }
}

impl<R: Display> From<CallError<R>> for Failed {
    fn from(error: CallError<R>) -> Self {
        match error {
            CallError::Refused(reason) => Self::Refused(reason.to_string()),
            CallError::GivenUp { cause: GiveUpCause::Cancelled, .. } => Self::Cancelled,
            CallError::GivenUp { cause, .. } => Self::GivenUp(cause.to_string()),
        }
    }
}
