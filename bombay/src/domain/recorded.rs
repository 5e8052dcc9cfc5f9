//! The three things that reach a saga: a durable event, a deadline and a refusal.

use core::fmt::{self, Debug};
use core::ops::Deref;

use nexus::{DomainEvent, EventOf, Message};

use super::aggregate::{Aggregate, IdOf, Target};
use super::metadata::Metadata;
use super::order::{Position, Version};
use super::refusal::Reason;
use super::time::Timestamp;

/// A durable event of the aggregate `A`, with where and when it happened.
#[non_exhaustive]
pub struct Recorded<A: Aggregate> {
    /// The aggregate that recorded it.
    pub id: IdOf<A>,
    /// The event, in today's form.
    pub event: EventOf<A>,
    /// Its place in the aggregate's stream.
    pub version: Version,
    /// Its place in the whole log.
    pub position: Position,
    /// When and why it happened.
    pub metadata: Metadata,
}

impl<A: Aggregate> Recorded<A> {
    /// When it was decided.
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

/// A saga's deadline `D` that has come. It dereferences to the value that was set.
#[non_exhaustive]
pub struct Due<D> {
    /// The value that was set.
    pub deadline: D,
    /// The time for which it was set.
    pub at: Timestamp,
    /// When it really fired, which is later after downtime.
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
#[non_exhaustive]
pub struct Refused<T: Target, C> {
    /// The instance that refused it.
    pub id: T::Id,
    /// The command as it was sent.
    pub command: C,
    /// Why it was refused.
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
