//! A record of the log, described as one step in a chain of causes.

use std::fmt::{self, Display};

use crate::{Metadata, Position};

/// A record of the log, described as one step in a chain of causes. Its `Display` form is a sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cause {
    /// The record's position in the log.
    pub position: Position,
    /// What sort of thing happened.
    pub kind: CauseKind,
    /// The stored name of the aggregate or saga that the record belongs to. For a schedule's tick this is `bus`.
    pub owner: String,
    /// The aggregate's id or the saga's correlation key, as text. For a schedule's tick this is the schedule's name.
    pub id: String,
    /// The stored name of the event, deadline or command.
    pub name: String,
    /// When the record was written, and the command that caused it.
    pub metadata: Metadata,
}

/// What sort of thing a [`Cause`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CauseKind {
    /// An aggregate recorded an event.
    Event,
    /// A saga recorded an event.
    SagaEvent,
    /// A saga's deadline fired.
    Deadline,
    /// A saga's command was refused.
    Refusal,
    /// A pure reactor decided on commands.
    Reaction,
    /// A schedule's time came.
    Tick,
    /// A command that was sent with `tell` failed.
    Told,
    /// An integration event came from another service. [`Cause::owner`] is that service's name.
    Inbound,
    /// The store went back in time, as after a restore or a failover, and lost the records before this one.
    Rewind,
}

impl Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { owner, name, .. } = self;
        let id = self.id.escape_debug();
        match self.kind {
            CauseKind::Event => write!(
                f,
                "{owner} {id} recorded {name} for the command {}",
                self.metadata.command().unwrap_or_default()
            ),
            CauseKind::SagaEvent => write!(f, "saga {owner} {id} recorded {name}"),
            CauseKind::Deadline => write!(f, "the deadline {name} of saga {owner} {id} fired"),
            CauseKind::Refusal => write!(f, "the command {name} of saga {owner} {id} was refused"),
            CauseKind::Reaction => write!(f, "saga {owner} reacted to {id}"),
            CauseKind::Tick => write!(f, "the schedule {id} came due"),
            CauseKind::Told => write!(f, "the command {name} was told to {owner} {id}"),
            CauseKind::Inbound => write!(f, "the service {owner} published {name} for {id}"),
            CauseKind::Rewind => f.write_str("the log went back"),
        }
    }
}
