//! One record of the log as the console shows it: its payload, its intents and its metadata, all as text.

use heck::ToSnakeCase;
use serde::Serialize;

use super::{Queries, Text};
use crate::bus::stream::{self, StreamKind};
use crate::domain::codec;
use crate::domain::notation::readable;
use crate::domain::tenant::Tenant;
use crate::engine::api::inspect::Record;
use crate::engine::journal::call::{CallAnswer, CallTerms};
use crate::engine::journal::owners::{Owner, Owners};
use crate::engine::journal::record::{Body, FiredDeadline, RefusedCommand, StoredCommand, StoredIntent};
use crate::engine::journal::workflow;
use crate::{Cause, CauseKind, Error, Position, Timestamp, Version};

/// The most bytes of a payload's text that are shown in a list.
const BRIEF_BYTES: usize = 1_000;
/// The most intents shown for a record in a list.
const BRIEF_INTENTS: usize = 10;
/// `BRIEF_BYTES` and `BRIEF_INTENTS` are multiplied by this for the one record that the operator has opened.
const FULL_SCALE: usize = 100;

#[derive(Serialize)]
pub(super) struct Entry {
    pub(super) position: Text<Position>,
    /// A [`CauseKind`] in snake case, `workflow_entry` or `unreadable`.
    kind: String,
    tenant: Tenant,
    owner: String,
    id: String,
    name: String,
    /// The aggregate or saga to whose history the console links this record.
    entity: Option<Entity>,
    /// The record's version in its stream. It is `None` for a note: a record, such as a fired deadline, that is in the
    /// log but in no stream.
    version: Option<Text<Version>>,
    payload: String,
    intents: Vec<Intent>,
    intents_left_out: usize,
    stamp: Option<Stamp>,
}

#[derive(Serialize)]
pub(super) struct Entity {
    pub(super) tenant: Tenant,
    pub(super) kind: EntityKind,
    pub(super) owner: String,
    pub(super) id: String,
}

#[derive(Clone, Copy, Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum EntityKind {
    Aggregate,
    Saga,
}

#[derive(Serialize)]
struct Stamp {
    time: Text<Timestamp>,
    cause: Option<Text<Position>>,
    command: Option<String>,
    command_id: Option<String>,
    principal: Option<String>,
    correlation_id: String,
    trace_id: String,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Intent {
    Send { command: String, owner: String, id: String, is_aggregate: bool, payload: String },
    SetDeadline { name: String, at: Text<Timestamp>, payload: String },
    CancelDeadline { name: String },
    Finish,
}

impl Entity {
    pub(super) fn of(tenant: &Tenant, owner: &Owner, id: String) -> Self {
        let kind = if owner.kind == StreamKind::Saga { EntityKind::Saga } else { EntityKind::Aggregate };
        Self { tenant: tenant.clone(), kind, owner: owner.name.into(), id }
    }
}

impl Queries<'_> {
    pub(super) async fn brief(&self, record: &Record) -> Entry {
        self.entry(record, 1).await
    }

    pub(super) async fn in_full(&self, record: &Record) -> Entry {
        self.entry(record, FULL_SCALE).await
    }

    async fn entry(&self, record: &Record, scale: usize) -> Entry {
        let disclosure = self.disclosure(&Tenant::of(&record.stream), &record.body).await;
        let entry = disclosure.during(|| Entry::read(self.node.owners(), record, scale));
        entry.unwrap_or_else(|error| Entry::unreadable(record, &error))
    }
}

impl Entry {
    pub(super) fn command_id(&self) -> Option<&str> {
        self.stamp.as_ref()?.command_id.as_deref()
    }

    fn read(owners: &Owners, record: &Record, scale: usize) -> Result<Self, Error> {
        let (Cause { kind, owner, id, name, metadata, is_of_workflow, .. }, body) =
            (owners.describe(record)?, Body::of(record)?);
        let entity = match stream::parts(&record.stream)?.kind {
            StreamKind::Aggregate => Some(EntityKind::Aggregate),
            StreamKind::Saga | StreamKind::Deadline | StreamKind::Refusal => Some(EntityKind::Saga),
            StreamKind::Call | StreamKind::Answer | StreamKind::Message => Some(EntityKind::Saga),
            _ => None,
        };
        let mut intents = body.intents.iter().filter_map(|stored| intent(owners, stored));
        Ok(Self {
            position: Text(record.position),
            kind: match kind {
                CauseKind::SagaEvent if is_of_workflow => "workflow_entry".into(),
                kind => format!("{kind:?}").to_snake_case(),
            },
            entity: entity.map(|kind| Entity {
                tenant: metadata.tenant.clone(),
                kind,
                owner: owner.clone(),
                id: id.clone(),
            }),
            tenant: metadata.tenant.clone(),
            owner,
            id,
            name,
            version: (record.version > Version::ZERO).then_some(Text(record.version)),
            payload: payload(kind, is_of_workflow, &body.payload, BRIEF_BYTES * scale)?,
            intents: intents.by_ref().take(BRIEF_INTENTS * scale).collect(),
            intents_left_out: intents.count(),
            stamp: Some(Stamp {
                time: Text(metadata.time),
                cause: metadata.cause().map(Text),
                correlation_id: format!("{:032x}", metadata.correlation_id()),
                trace_id: format!("{:032x}", metadata.trace_id()),
                command: metadata.command,
                command_id: metadata.command_id.map(|id| id.to_string()),
                principal: metadata.principal,
            }),
        })
    }

    /// A placeholder for a damaged record, so that one such record does not fail the whole page.
    fn unreadable(record: &Record, error: &Error) -> Self {
        Self {
            position: Text(record.position),
            kind: "unreadable".into(),
            tenant: Tenant::of(&record.stream),
            owner: String::new(),
            id: record.stream.escape_ascii().to_string(),
            name: String::new(),
            entity: None,
            version: None,
            payload: error.to_string(),
            intents: Vec::new(),
            intents_left_out: 0,
            stamp: None,
        }
    }
}

fn payload(kind: CauseKind, is_of_workflow: bool, stored: &[u8], max_bytes: usize) -> Result<String, Error> {
    let cut = |text: String| text[..text.floor_char_boundary(max_bytes)].to_owned();
    Ok(match kind {
        CauseKind::SagaEvent if is_of_workflow => cut(codec::decode::<workflow::Entry>(stored)?.to_string()),
        CauseKind::Message => cut(codec::decode::<workflow::Message>(stored)?.to_string()),
        CauseKind::Call => {
            codec::decode::<CallTerms>(stored)?.reply_to.give_up_at.map(|at| format!("until {at}")).unwrap_or_default()
        }
        CauseKind::Answer | CauseKind::LateAnswer | CauseKind::GivenUp => {
            cut(codec::decode::<CallAnswer>(stored)?.outcome.to_string())
        }
        CauseKind::Deadline => readable(&codec::decode::<FiredDeadline>(stored)?.payload, max_bytes),
        CauseKind::Refusal => {
            let RefusedCommand { command, reason, .. } = codec::decode(stored)?;
            format!("{} refused: {}", readable(&command.payload, max_bytes), cut(reason.to_string()))
        }
        _ => readable(stored, max_bytes),
    })
}

fn intent(owners: &Owners, intent: &StoredIntent) -> Option<Intent> {
    Some(match intent {
        StoredIntent::Send(StoredCommand { target, id, command, payload })
        | StoredIntent::Undelivered(StoredCommand { target, id, command, payload }, _) => {
            let is_aggregate = owners.find(StreamKind::Aggregate, target).is_some();
            Intent::Send {
                command: command.clone(),
                owner: target.clone(),
                id: owners.id_text(if is_aggregate { StreamKind::Aggregate } else { StreamKind::Effect }, target, id),
                is_aggregate,
                payload: readable(payload, BRIEF_BYTES),
            }
        }
        StoredIntent::SetDeadline { name, at, payload } => {
            Intent::SetDeadline { name: name.clone(), at: Text(*at), payload: readable(payload, BRIEF_BYTES) }
        }
        StoredIntent::CancelDeadline(name) => Intent::CancelDeadline { name: name.clone() },
        StoredIntent::Finish => Intent::Finish,
        StoredIntent::IdSeed(_) => return None,
    })
}
