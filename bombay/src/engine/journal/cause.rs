//! A record of the log, described as one step in a chain of causes.

use std::fmt::{self, Display};

use crate::domain::tenant::Tenant;
use crate::{Metadata, Position};

/// A record of the log, described as one step in a chain of causes. Its `Display` form is a sentence.
///
/// See [`Bus::why`](crate::Bus::why) for an example.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cause {
    /// The record's position in the log.
    pub position: Position,
    /// What sort of thing happened.
    pub kind: CauseKind,
    /// The stored name of the aggregate, saga or workflow that the record belongs to. For a schedule's tick this is
    /// `bus`.
    pub owner: String,
    /// The aggregate's id or the saga's correlation key, as text. For a schedule's tick this is the schedule's name.
    pub id: String,
    /// The stored name of the event, deadline or command.
    pub name: String,
    /// When the record was written, and the command that caused it.
    pub metadata: Metadata,
    pub(crate) is_of_workflow: bool,
}

/// What sort of thing a [`Cause`] is.
///
/// See [`Bus::why`](crate::Bus::why) for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CauseKind {
    /// An aggregate recorded an event.
    Event,
    /// A saga recorded an event, or a workflow an entry of its journal.
    SagaEvent,
    /// A saga's deadline or a workflow's timer fired.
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
    /// A saga or workflow made a call.
    Call,
    /// A call was answered.
    Answer,
    /// A call was answered after it had been given up.
    LateAnswer,
    /// A call was given up.
    GivenUp,
    /// A call that was given up has left its queue, so that the calls behind it go on.
    Withdrawn,
    /// A workflow was started, signalled or cancelled, or was given the result of its child.
    Message,
    /// A tenant was suspended for a move or a deletion, or was released. [`Cause::id`] is the tenant's name.
    Tenant,
    /// A blob's deadline came, to end its upload or to delete it. [`Cause::id`] is the blob's id.
    Blob,
    /// An accumulator's deadline came, to seal it or to delete its chunks. [`Cause::name`] is the accumulator's name.
    Accumulator,
    /// A live view could not show a row, and it is not known which event wrote that.
    View,
    /// A mirror was refused by its source, or left out a row. [`Cause::owner`] is the mirror's name.
    Mirror,
    /// An instance was purged. At the end of a chain it stands for a record that has gone, and has only its position.
    Purged,
    /// A dead letter's record is damaged, so that only its position and its tenant are known.
    Unreadable,
}

impl Cause {
    /// Stands for the record at `position`, which has been purged or is unreadable, as `kind` says.
    pub(crate) fn placeholder(kind: CauseKind, position: Position, tenant: &Tenant) -> Self {
        let (owner, id, name) = Default::default();
        let metadata = Metadata { tenant: tenant.clone(), ..Metadata::default() };
        Self { position, kind, owner, id, name, metadata, is_of_workflow: false }
    }
}

impl Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { owner, name, .. } = self;
        let (id, saga) = (self.id.escape_debug(), if self.is_of_workflow { "workflow" } else { "saga" });
        if let Some(tenant) = self.metadata.tenant() {
            write!(f, "in {}, ", tenant.escape_debug())?;
        }
        match self.kind {
            CauseKind::Event => write!(
                f,
                "{owner} {id} recorded {name} for the command {}",
                self.metadata.command().unwrap_or_default()
            ),
            CauseKind::SagaEvent => write!(f, "{saga} {owner} {id} recorded {name}"),
            CauseKind::Deadline => write!(f, "the deadline {name} of {saga} {owner} {id} fired"),
            CauseKind::Refusal => write!(f, "the command {name} of saga {owner} {id} was refused"),
            CauseKind::Reaction => write!(f, "saga {owner} reacted to {id}"),
            CauseKind::Tick => write!(f, "the schedule {id} came due"),
            CauseKind::Told => write!(f, "the command {name} was told to {owner} {id}"),
            CauseKind::Inbound => write!(f, "the service {owner} published {name} for {id}"),
            CauseKind::Call => write!(f, "{saga} {owner} {id} called {name}"),
            CauseKind::Answer => write!(f, "the call {name} of {saga} {owner} {id} was answered"),
            CauseKind::LateAnswer => {
                write!(f, "the call {name} of {saga} {owner} {id} was answered after it was given up")
            }
            CauseKind::GivenUp => write!(f, "the call {name} of {saga} {owner} {id} was given up"),
            CauseKind::Withdrawn => write!(f, "the call {name} of {saga} {owner} {id} left its queue"),
            CauseKind::Message => write!(f, "workflow {owner} {id} was sent {name}"),
            CauseKind::Purged if owner.is_empty() => {
                write!(f, "the record at position {} has been purged", self.position)
            }
            CauseKind::Purged => write!(f, "{owner} {id} was purged"),
            CauseKind::Unreadable => f.write_str("a record that cannot be read"),
            CauseKind::Rewind => f.write_str("the log went back"),
            CauseKind::Tenant => write!(f, "the tenant {id} was {name}"),
            CauseKind::Blob => write!(f, "the deadline of the blob {id} came"),
            CauseKind::Accumulator => write!(f, "the deadline of the accumulator {name} of {owner} {id} came"),
            CauseKind::Mirror => write!(f, "the mirror {owner} fell out of step with its source"),
            CauseKind::View => write!(f, "the view {id} met a row that it cannot show"),
        }
    }
}
