//! "Why did this happen?": the walk from a record back to the command that began it all.

use std::fmt::{self, Display};

use super::MAX_ITEMS;
use super::handle::Bus;
use super::record::Body;
use super::running::Engine;
use super::wiring::CommandBus;
use super::wiring::plan::Owner;
use crate::bus::stream::{self, Kind};
use crate::domain::key::key_text;
use crate::store::port::Record;
use crate::{Error, Metadata, Position};

/// One link in a chain of causes. It prints as a sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cause {
    /// Its place in the log.
    pub position: Position,
    /// What sort of thing happened.
    pub kind: CauseKind,
    /// The stored name of the aggregate or saga; for a tick, `bus`.
    pub owner: String,
    /// Its id or correlation key as text; for a tick, the schedule's name.
    pub id: String,
    /// The stored name of the event, deadline or command.
    pub name: String,
    /// When it happened, and the command behind it.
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
    /// A told command failed.
    Told,
    /// An integration event came from another service, which is the owner.
    Inbound,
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
        }
    }
}

impl<B: CommandBus> Bus<B> {
    /// The record at `position`, then what caused it, and so on back to the first command's
    /// event or a schedule's tick. A chain longer than 10,000 is cut there.
    pub async fn why(&self, position: Position) -> Result<Vec<Cause>, Error> {
        let (mut chain, mut next) = (Vec::new(), Some(position));
        while let Some(position) = next.filter(|_| chain.len() < MAX_ITEMS) {
            let cause = self.engine.describe(position).await?;
            next = cause.metadata.cause();
            chain.push(cause);
        }
        Ok(chain)
    }
}

impl Engine {
    pub(super) async fn describe(&self, position: Position) -> Result<Cause, Error> {
        self.owners.describe(&self.core.store.record_at(position).await?)
    }
}

/// Those who own streams on one bus.
pub(crate) struct Owners(pub(super) Vec<Owner>);

impl Owners {
    pub(crate) fn describe(&self, record: &Record) -> Result<Cause, Error> {
        let Body { name, metadata, .. } = Body::of(record)?;
        let stream::Parts { kind, mut owner, id } = stream::parts(&record.stream)?;
        let (kind, id) = match kind {
            Kind::Aggregate | Kind::Effect => (CauseKind::Event, self.id_text(kind, owner, id)),
            Kind::Saga => (CauseKind::SagaEvent, self.id_text(Kind::Saga, owner, id)),
            Kind::Deadline => (CauseKind::Deadline, self.id_text(Kind::Saga, owner, id)),
            Kind::Refusal => (CauseKind::Refusal, self.id_text(Kind::Saga, owner, id)),
            Kind::Tick => (CauseKind::Tick, key_text::<String>(id)),
            Kind::Inbound => (CauseKind::Inbound, key_text::<String>(id)),
            // The id of these two is the name of another stream.
            Kind::Reactor => {
                let source = stream::parts(id)?;
                (CauseKind::Reaction, self.id_text(source.kind, source.owner, source.id))
            }
            Kind::Told => {
                let target = stream::parts(id)?;
                owner = target.owner;
                (CauseKind::Told, self.id_text(target.kind, target.owner, target.id))
            }
        };
        Ok(Cause { position: record.position, kind, owner: owner.into(), id, name, metadata })
    }

    pub(super) fn id_text(&self, kind: Kind, name: &str, id: &[u8]) -> String {
        let owner = self.0.iter().find(|owner| owner.kind == kind && owner.name == name);
        owner.map_or_else(|| key_text::<String>(id), |owner| (owner.id_text)(id))
    }
}
