//! The aggregates, effects and sagas of one bus, so that a stream's name can be shown as text.

use super::call::{CallAnswer, CallOutcome};
use super::cause::{Cause, CauseKind};
use super::record::Body;
use super::tombstone::{self, PurgeRule};
use crate::Error;
use crate::bus::stream::{self, StreamKind};
use crate::domain::codec;
use crate::domain::key::{Key, key_text};
use crate::store::port::Record;

/// An aggregate, effect or saga: the owner of all streams that have its kind and its stored name.
pub(crate) struct Owner {
    pub(crate) kind: StreamKind,
    pub(crate) name: &'static str,
    pub(crate) is_workflow: bool,
    pub(crate) purge: Option<PurgeRule>,
    id_text: fn(&[u8]) -> String,
    #[cfg(feature = "service")]
    pub(crate) parse_id: fn(&str) -> Option<Vec<u8>>,
    /// It is `None` for an effect or a workflow, which have no state to show.
    #[cfg(feature = "service")]
    pub(crate) fold: Option<super::folded::Fold>,
}

impl Owner {
    /// A workflow's journals are stored as a saga's streams.
    pub(crate) fn workflow<K: Key>(name: &'static str) -> Self {
        Self { is_workflow: true, ..Self::new::<K>(StreamKind::Saga, name) }
    }

    pub(crate) fn new<K: Key>(kind: StreamKind, name: &'static str) -> Self {
        Self {
            kind,
            name,
            is_workflow: false,
            purge: None,
            id_text: key_text::<K>,
            #[cfg(feature = "service")]
            parse_id: crate::domain::key::parsed_bytes::<K>,
            #[cfg(feature = "service")]
            fold: None,
        }
    }
}

#[derive(Default)]
pub(crate) struct Owners(pub(crate) Vec<Owner>);

impl Owners {
    pub(crate) fn find(&self, kind: StreamKind, name: &str) -> Option<&Owner> {
        self.0.iter().find(|owner| owner.kind == kind && owner.name == name)
    }

    /// An id as its owner's id type prints it. The id of an owner that the bus no longer has is read as a string.
    pub(crate) fn id_text(&self, kind: StreamKind, name: &str, id: &[u8]) -> String {
        self.find(kind, name).map_or_else(|| key_text::<String>(id), |owner| (owner.id_text)(id))
    }

    pub(crate) fn is_workflow(&self, name: &str) -> bool {
        self.find(StreamKind::Saga, name).is_some_and(|owner| owner.is_workflow)
    }

    /// The rule for the instance with this `stream`, if its owner has one.
    pub(crate) fn purge_rule(&self, stream: &[u8]) -> Option<PurgeRule> {
        let stream::Parts { kind, owner, .. } = stream::parts(stream).ok()?;
        self.find(kind, owner)?.purge
    }

    pub(crate) fn can_be_purged(&self) -> bool {
        self.0.iter().any(|owner| owner.purge.is_some())
    }

    pub(crate) fn describe(&self, record: &Record) -> Result<Cause, Error> {
        let Body { name, metadata, payload, intents, .. } = Body::of(record)?;
        let stream::Parts { kind, mut owner, id } = stream::parts(&record.stream)?;
        let is_of_workflow = self.is_workflow(owner);
        let (kind, id) = match kind {
            _ if name == tombstone::NAME => (CauseKind::Purged, self.id_text(kind, owner, id)),
            StreamKind::Aggregate | StreamKind::Effect | StreamKind::Transaction => {
                (CauseKind::Event, self.id_text(kind, owner, id))
            }
            StreamKind::Saga => (CauseKind::SagaEvent, self.id_text(StreamKind::Saga, owner, id)),
            StreamKind::Deadline => (CauseKind::Deadline, self.id_text(StreamKind::Saga, owner, id)),
            StreamKind::Refusal => (CauseKind::Refusal, self.id_text(StreamKind::Saga, owner, id)),
            StreamKind::Call => (
                if intents.is_empty() { CauseKind::Withdrawn } else { CauseKind::Call },
                self.id_text(StreamKind::Saga, owner, stream::split_calls(id).0),
            ),
            StreamKind::Answer => {
                let kind = match codec::decode(&payload)? {
                    CallAnswer { outcome: CallOutcome::GivenUp { .. }, .. } => CauseKind::GivenUp,
                    CallAnswer { is_late: true, .. } => CauseKind::LateAnswer,
                    _ => CauseKind::Answer,
                };
                (kind, self.id_text(StreamKind::Saga, owner, id))
            }
            StreamKind::Message => (CauseKind::Message, self.id_text(StreamKind::Saga, owner, id)),
            StreamKind::Tick => (CauseKind::Tick, key_text::<String>(id)),
            StreamKind::Inbound => (CauseKind::Inbound, key_text::<String>(id)),
            StreamKind::Rewind => (CauseKind::Rewind, key_text::<String>(id)),
            StreamKind::Tenant => (CauseKind::Tenant, key_text::<String>(id)),
            StreamKind::Blob => (CauseKind::Blob, key_text::<String>(id)),
            StreamKind::Accumulator => (CauseKind::Accumulator, self.id_text(StreamKind::Aggregate, owner, id)),
            StreamKind::Mirror => (CauseKind::Mirror, key_text::<String>(id)),
            StreamKind::View => (CauseKind::View, key_text::<String>(id)),
            // The id in a reactor's stream name is the name of the stream that it reacted to. For a told command, the
            // id is the name of its target's stream.
            StreamKind::Reactor => {
                let source = stream::parts(id)?;
                (CauseKind::Reaction, self.id_text(source.kind, source.owner, source.id))
            }
            StreamKind::Told => {
                let target = stream::parts(id)?;
                owner = target.owner;
                (CauseKind::Told, self.id_text(target.kind, target.owner, target.id))
            }
        };
        Ok(Cause { position: record.position, kind, owner: owner.into(), id, name, metadata, is_of_workflow })
    }
}
