//! The inputs of a saga: a durable event, a deadline that has fired, and the three ways in which its command can end.

use core::fmt::{self, Debug};
use core::ops::Deref;

use nexus::{DomainEvent, EventOf, Message};

use super::aggregate::{Aggregate, IdOf, Target};
use super::call::GiveUpCause;
use super::metadata::Metadata;
use super::order::{Position, Version};
use super::refusal::Reason;
use super::time::Timestamp;

/// A durable event of the aggregate `A`, with where and when it happened.
///
/// See [`Bus::history`](crate::Bus::history) and [`Sink`](crate::Sink) for examples.
#[non_exhaustive]
#[doc(alias = "EventEnvelope")]
pub struct Recorded<A: Aggregate> {
    /// The id of the aggregate that recorded the event.
    pub id: IdOf<A>,
    /// The event, upcast to its current version.
    pub event: EventOf<A>,
    /// The event's version in the aggregate's stream.
    pub version: Version,
    /// The event's position in the whole log.
    pub position: Position,
    /// When and why the event happened.
    pub metadata: Metadata,
}

impl<A: Aggregate> Recorded<A> {
    /// The time at which the event was decided.
    pub fn time(&self) -> Timestamp {
        self.metadata.time
    }
}

impl<A: Aggregate> Debug for Recorded<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorded")
            .field("id", &self.id)
            .field("version", &self.version)
            .field("event", &self.event)
            .finish_non_exhaustive()
    }
}

impl<A: Aggregate> Message for Recorded<A> {}

impl<A: Aggregate> DomainEvent for Recorded<A> {
    fn name(&self) -> &'static str {
        self.event.name()
    }
}

/// A saga's deadline of the type `D` that has fired. It dereferences to the value that the saga passed to
/// [`Intents::set_deadline`](crate::Intents::set_deadline).
///
/// ```
/// # use book::*;
/// // In the saga's block, a method that takes this is marked `#[deadline]`.
/// fn delay(due: &bombay::Due<DueDate>) -> std::time::Duration {
///     due.fired_at.since(due.at)
/// }
/// ```
#[non_exhaustive]
pub struct Due<D> {
    /// The value that the saga gave when it set the deadline.
    pub deadline: D,
    /// The time for which the deadline was set.
    pub at: Timestamp,
    /// The time at which the deadline fired. After downtime this is later than `at`.
    pub fired_at: Timestamp,
}

impl<D> Deref for Due<D> {
    type Target = D;

    fn deref(&self) -> &D {
        &self.deadline
    }
}

impl<D> Debug for Due<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Due").field("at", &self.at).field("fired_at", &self.fired_at).finish_non_exhaustive()
    }
}

impl<D: Send + Sync + 'static> Message for Due<D> {}

impl<D: Send + Sync + 'static> DomainEvent for Due<D> {
    fn name(&self) -> &'static str {
        "Due"
    }
}

/// A saga's command `C` that the target `T` refused.
///
/// ```
/// # use book::*;
/// // In the saga's block, a method that takes this is marked `#[refused]`.
/// fn is_on_loan(refused: &bombay::Refused<Book, Lend>) -> bool {
///     refused.reason == bombay::Reason::Domain(OnLoan)
/// }
/// ```
#[non_exhaustive]
pub struct Refused<T: Target, C> {
    /// The id of the target that refused the command.
    pub id: T::Id,
    /// The command as it was sent.
    pub command: C,
    /// Why the command was refused.
    pub reason: Reason<T::Refusal>,
    /// When the refusal was recorded.
    pub time: Timestamp,
}

impl<T: Target, C> Debug for Refused<T, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Refused").field("id", &self.id).field("reason", &self.reason).finish_non_exhaustive()
    }
}

impl<T: Target, C: Send + Sync + 'static> Message for Refused<T, C> {}

impl<T: Target, C: Send + Sync + 'static> DomainEvent for Refused<T, C> {
    fn name(&self) -> &'static str {
        "Refused"
    }
}

/// A saga's command `C` that the target `T` has carried out. `V` is what an effect's handler returns.
///
/// ```
/// # use book::*;
/// // In the saga's block, a method that takes this is marked `#[answered]`.
/// fn lent(answer: &bombay::Answered<Book, Lend>) -> LoanEvent {
///     LoanEvent::Began { until: answer.time + THREE_WEEKS }
/// }
/// ```
#[non_exhaustive]
pub struct Answered<T: Target, C, V = ()> {
    /// The id of the target that answered.
    pub id: T::Id,
    /// The command as it was sent.
    pub command: C,
    /// What the handler returned.
    pub value: V,
    /// Whether the saga has been told already that the command was [given up](GivenUp).
    pub is_late: bool,
    /// When the answer was recorded.
    pub time: Timestamp,
}

impl<T: Target, C, V> Debug for Answered<T, C, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answered").field("id", &self.id).field("is_late", &self.is_late).finish_non_exhaustive()
    }
}

impl<T: Target, C: Send + Sync + 'static, V: Send + Sync + 'static> Message for Answered<T, C, V> {}

impl<T: Target, C: Send + Sync + 'static, V: Send + Sync + 'static> DomainEvent for Answered<T, C, V> {
    fn name(&self) -> &'static str {
        "Answered"
    }
}

/// A saga's command `C` to the target `T` that has been given up. No attempt at it starts any more.
///
/// ```
/// # use book::*;
/// // In the saga's block, a method that takes this is marked `#[given_up]`.
/// fn can_ask_again(call: &bombay::GivenUp<Book, Lend>) -> bool {
///     call.cause == bombay::GiveUpCause::TimedOut && !call.may_have_happened
/// }
/// ```
#[non_exhaustive]
pub struct GivenUp<T: Target, C> {
    /// The id of the command's target.
    pub id: T::Id,
    /// The command as it was sent.
    pub command: C,
    /// Why the command was given up.
    pub cause: GiveUpCause,
    /// Whether an effect's handler may have been started for the command. If not, the command has had no effect.
    pub may_have_happened: bool,
    /// When the command was given up.
    pub time: Timestamp,
}

impl<T: Target, C> Debug for GivenUp<T, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GivenUp").field("id", &self.id).field("cause", &self.cause).finish_non_exhaustive()
    }
}

impl<T: Target, C: Send + Sync + 'static> Message for GivenUp<T, C> {}

impl<T: Target, C: Send + Sync + 'static> DomainEvent for GivenUp<T, C> {
    fn name(&self) -> &'static str {
        "GivenUp"
    }
}
