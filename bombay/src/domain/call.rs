//! Calls: commands whose sender is told how they end. A call has a retry policy, and may have a time limit.

use alloc::string::String;
use core::fmt::{self, Display};
use core::time::Duration;

use serde::{Deserialize, Serialize};

use super::aggregate::{Handles, Target};
use super::codec::Stored;
use super::effect::Performs;

/// How often a call that fails is tried, and how long the pauses between its attempts are.
///
/// ```
/// use std::time::Duration;
///
/// let brief = bombay::Retry::attempts(3).pauses(Duration::from_millis(100), Duration::from_secs(1));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[must_use]
#[doc(alias = "RetryPolicy")]
pub struct Retry {
    pub(crate) attempts: Option<u32>,
    pub(crate) first: Duration,
    pub(crate) longest: Duration,
}

impl Retry {
    /// Tries until the call is answered. The pause doubles from a second up to five minutes. This is the default.
    pub const FOREVER: Self = Self { attempts: None, first: Duration::from_secs(1), longest: Duration::from_mins(5) };

    /// Gives the call up once it has failed this many times. There is always a first attempt.
    pub const fn attempts(attempts: u32) -> Self {
        Self { attempts: Some(attempts), ..Self::FOREVER }
    }

    /// Sets the pause after the first failure, which doubles after each further one up to `longest`.
    pub const fn pauses(self, first: Duration, longest: Duration) -> Self {
        Self { first, longest, ..self }
    }
}

/// The time limit and the retry policy of one command of a saga, for
/// [`Intents::send_with`](crate::Intents::send_with).
///
/// See [`Intents::send_with`](crate::Intents::send_with) for an example.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct CallOptions {
    pub(crate) timeout: Option<Duration>,
    pub(crate) retry: Option<Retry>,
}

impl CallOptions {
    /// Gives the call up if it has no answer after `limit`, all its attempts together. By default there is no limit.
    pub fn timeout(self, limit: Duration) -> Self {
        Self { timeout: Some(limit), ..self }
    }

    /// Sets the retry policy, in place of the effect's own or [`Retry::FOREVER`].
    pub fn retry(self, retry: Retry) -> Self {
        Self { retry: Some(retry), ..self }
    }
}

/// Why a call was given up.
///
/// See [`GivenUp`](crate::GivenUp) for an example.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum GiveUpCause {
    /// Its time limit has passed.
    TimedOut,
    /// It has used up its attempts. Holds the error of the last one.
    Failed(String),
    /// Its workflow was cancelled, or no longer waits for it.
    Cancelled,
    /// An operator has discarded its dead letter.
    Discarded,
}

impl Display for GiveUpCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TimedOut => f.write_str("its time limit passed"),
            Self::Failed(error) => write!(f, "its last attempt failed: {error}"),
            Self::Cancelled => f.write_str("it was cancelled"),
            Self::Discarded => f.write_str("an operator discarded it"),
        }
    }
}

/// A target that answers the command `C` with a value: an effect with what its handler returns, and an aggregate with
/// `()`. The compiler infers `Kind`, which only keeps the two impls from overlapping.
#[diagnostic::on_unimplemented(message = "`{Self}` has no handler for the command `{C}`", label = "no handler")]
pub trait Returns<C, Kind>: Target {
    /// The type of the value.
    type Output: Stored;
    /// The command's stored name, and its former ones.
    const NAMES: (&'static str, &'static [&'static str]);
    /// Whether the target is an effect, and not an aggregate.
    const IS_EFFECT: bool;
}

/// Holds if `Self`, the value that answers the command `C`, is the `V` that a saga expects. It stands for the bound
/// `Output = V`, whose compile error cannot be given a message.
#[diagnostic::on_unimplemented(
    message = "`{C}` is answered with `{Self}`, not with `{V}`",
    label = "gives `{Self}`",
    note = "the last type in `Answered<..>` is what the effect returns, and `()` for an aggregate"
)]
pub trait AnswerOf<C, V> {}

#[diagnostic::do_not_recommend]
impl<C, V> AnswerOf<C, V> for V {}

/// The `Kind` of [`Returns`] for an aggregate.
pub enum ByAggregate {}

/// The `Kind` of [`Returns`] for an effect.
pub enum ByEffect {}

#[diagnostic::do_not_recommend]
impl<A: Handles<C>, C> Returns<C, ByAggregate> for A {
    type Output = ();
    const NAMES: (&'static str, &'static [&'static str]) = (A::COMMAND, A::WAS);
    const IS_EFFECT: bool = false;
}

#[diagnostic::do_not_recommend]
impl<T: Performs<C>, C> Returns<C, ByEffect> for T {
    type Output = T::Output;
    const NAMES: (&'static str, &'static [&'static str]) = (T::SETTINGS.command, T::SETTINGS.was);
    const IS_EFFECT: bool = true;
}
