//! All that the console knows of one aggregate, saga or workflow instance, beside its history.
//!
//! What belongs to an aggregate is found by its id: in the projections, sagas and workflows that get its events. A saga
//! with another key is found if it has sent one of the aggregate's latest commands.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::dead_letters::DeadLetterRow;
use super::deadlines::Pending;
use super::entry::{Entity, EntityKind};
use super::timeline::Timeline;
use super::{Queries, Text};
use crate::bus::stream::{self, StreamKind};
use crate::domain::key::{check_id, push_part};
use crate::domain::key_range::KeyRange;
use crate::domain::notation::{debugged, readable};
use crate::domain::tenant::Tenant;
use crate::engine::api::inspect::{Record, partition_of_stream};
use crate::engine::consumer::dead_letter::row_of_view;
use crate::engine::consumer::projection::catalog::Catalog;
use crate::engine::journal::fold::Deadline;
use crate::engine::journal::folded::Folded;
use crate::engine::journal::owners::Owner;
use crate::engine::journal::record::Body;
use crate::engine::journal::tombstone;
use crate::engine::panic_to_error;
use crate::engine::time::due::{DueEntry, DueTask};
use crate::engine::wiring::diagram::Node;
use crate::{Error, Position, Timestamp, Version};

const LATEST: Version = Version::new(u64::MAX);
const MAX_STATE_BYTES: usize = 100_000;
const MAX_ROW_BYTES: usize = 4_000;
/// The most rows of one projection that are shown.
const MAX_ROWS: usize = 50;
/// How many of the latest events are followed to their causes, and to their dead letters.
const FOLLOWED_EVENTS: u64 = 20;
/// How many of the database's dead letters are looked through.
const SCANNED_LETTERS: usize = 2_000;
const MAX_LETTERS: usize = 50;

#[derive(Deserialize)]
pub(crate) struct EntityQuery {
    #[serde(default)]
    tenant: Tenant,
    kind: EntityKind,
    owner: String,
    id: String,
    /// The version of the state, or the newest on a page of the history. By default it is the stream's last.
    pub(super) until: Option<Version>,
}

/// One instance, by its owner and its stream.
pub(super) struct Subject<'a> {
    pub(super) owner: &'a Owner,
    pub(super) stream: Vec<u8>,
}

#[derive(Serialize)]
pub(crate) struct EntityPage {
    is_workflow: bool,
    version: Text<Version>,
    partition: usize,
    is_purged: bool,
    rows: Vec<Row>,
    deadlines: Vec<Pending>,
    related: Vec<Related>,
    letters: Vec<DeadLetterRow>,
    timeline: Option<Timeline>,
}

#[derive(Serialize)]
pub(crate) struct State {
    version: Text<Version>,
    time: Option<Text<Timestamp>>,
    has_ended: bool,
    text: String,
}

#[derive(Serialize)]
pub(super) struct Row {
    tenant: Tenant,
    projection: String,
    key: String,
    text: String,
}

#[derive(Serialize)]
struct Related {
    entity: Entity,
    is_workflow: bool,
    /// A word such as `running`. An aggregate has none.
    status: Option<&'static str>,
    /// What it waits for, how it has ended or why it cannot be read.
    details: Vec<String>,
}

pub(crate) fn id_of(owner: &Owner, text: &str) -> Result<Vec<u8>, Error> {
    let bytes = panic_to_error(|| Ok((owner.parse_id)(text)))?;
    let bytes = bytes.ok_or_else(|| Error::Invalid(format!("`{text}` is no id of `{}`", owner.name)))?;
    check_id(&bytes).map(|()| bytes)
}

impl<'a> Queries<'a> {
    pub(super) fn subject(
        &self,
        EntityQuery { tenant, kind, owner: name, id, .. }: &EntityQuery,
    ) -> Result<Subject<'a>, Error> {
        let (kind, noun) = match kind {
            EntityKind::Aggregate => (StreamKind::Aggregate, "aggregate"),
            EntityKind::Saga => (StreamKind::Saga, "saga"),
        };
        let owner = self.node.owners().find(kind, name);
        let owner = owner.ok_or_else(|| Error::Invalid(format!("the bus has no {noun} `{name}`")))?;
        Ok(Subject { owner, stream: tenant.key(kind.stream(name, &id_of(owner, id)?)) })
    }

    /// The instance with this stream, if the bus has its owner.
    pub(super) fn entity_at(&self, stream: &[u8]) -> Option<Entity> {
        let (stream::Parts { kind, owner, id }, owners) = (stream::parts(stream).ok()?, self.node.owners());
        let found = owners.find(kind, owner).filter(|_| kind != StreamKind::Effect)?;
        Some(Entity::of(&Tenant::of(stream), found, owners.id_text(kind, owner, id)))
    }

    pub(crate) async fn state(&self, query: EntityQuery) -> Result<State, Error> {
        let Subject { owner, stream } = self.subject(&query)?;
        let Folded { state, info, subjects } = self.node.fold(owner, &stream, query.until.unwrap_or(LATEST)).await?;
        let disclosure = match self.shows_personal {
            true => self.node.disclosure(&query.tenant, &subjects).await,
            false => Default::default(),
        };
        let time = match info.version {
            Version::ZERO => None,
            _ => Some(Text(Body::of(&self.node.record_at(info.position).await?)?.metadata.time)),
        };
        let text = disclosure.during(|| panic_to_error(|| Ok(debugged(&state, MAX_STATE_BYTES))))?;
        Ok(State { version: Text(info.version), time, has_ended: info.ended_at == Some(info.version), text })
    }

    pub(crate) async fn entity(&self, query: EntityQuery) -> Result<EntityPage, Error> {
        let subject @ Subject { owner, stream } = &self.subject(&query)?;
        let first = self.node.stream(stream, Version::ZERO, 1).await?.pop();
        let version = self.version_at(stream, Position::new(u64::MAX)).await?;
        let mut page = EntityPage {
            is_workflow: owner.is_workflow,
            version: Text(version),
            partition: partition_of_stream(stream),
            is_purged: first.is_some_and(|first| tombstone::is(&first)),
            rows: self.rows_of(subject, &query.id).await?,
            deadlines: Vec::new(),
            related: Vec::new(),
            letters: Vec::new(),
            timeline: None,
        };
        let after = Version::new(version.get().saturating_sub(FOLLOWED_EVENTS));
        let latest = self.node.stream(stream, after, FOLLOWED_EVENTS as usize).await?;
        let mut streams = vec![stream.clone()];
        for other in self.neighbours(subject, &query.id, &latest).await? {
            let (Some(entity), is_workflow) = (self.entity_at(&other.stream), other.owner.is_workflow) else {
                continue;
            };
            let (status, details) = match other.owner.kind {
                StreamKind::Saga => match self.standing(&other, &mut page.deadlines).await {
                    Ok((status, details)) => (Some(status), details),
                    Err(error @ Error::Store(_)) => return Err(error),
                    Err(error) => (Some("unreadable"), vec![error.to_string()]),
                },
                _ => (None, Vec::new()),
            };
            page.related.push(Related { entity, is_workflow, status, details });
            streams.extend((owner.kind == StreamKind::Aggregate).then_some(other.stream));
        }
        page.letters = self.letters_about(&query, &streams, &latest).await?;
        if owner.is_workflow {
            page.timeline = self.timeline(subject, &page.letters).await?;
        } else if owner.kind == StreamKind::Saga {
            // The state says why, if the saga cannot be read.
            drop(self.standing(subject, &mut page.deadlines).await);
        }
        page.deadlines.sort_by_key(|pending| pending.at);
        Ok(page)
    }

    /// How a saga or workflow stands. Its pending deadlines are added to `deadlines`.
    async fn standing(
        &self,
        subject: &Subject<'_>,
        deadlines: &mut Vec<Pending>,
    ) -> Result<(&'static str, Vec<String>), Error> {
        let pending = |Deadline { name, at, set_by }| {
            let (tenant, saga) = (Tenant::of(&subject.stream), self.entity_at(&subject.stream));
            Pending { at: Text(at), tenant, name, saga, set_by: Some(Text(set_by)) }
        };
        if subject.owner.is_workflow {
            let timeline = self.timeline(subject, &[]).await?.ok_or(Error::NotFound)?;
            deadlines.extend(timeline.deadlines().map(pending));
            return Ok((timeline.status, timeline.in_brief()));
        }
        let info = self.node.fold(subject.owner, &subject.stream, LATEST).await?.info;
        for deadline in info.deadlines {
            // A saga's state still lists a deadline that has fired, and the queue does not.
            let task = DueTask::Deadline { saga: &subject.stream, name: &deadline.name, set_by: deadline.set_by };
            let key = DueEntry { at: deadline.at, task }.key();
            if self.node.due(&key, 1).await?.keys == [key] {
                deadlines.push(pending(deadline));
            }
        }
        Ok((if info.ended_at == Some(info.version) { "ended" } else { "running" }, Vec::new()))
    }

    /// The instances that exist and have to do with `subject`.
    async fn neighbours(&self, subject: &Subject<'_>, id: &str, latest: &[Record]) -> Result<Vec<Subject<'a>>, Error> {
        let (tenant, owners, own) = (Tenant::of(&subject.stream), self.node.owners(), subject.owner);
        let wired = self.outline.listeners.iter().filter_map(|(aggregate, listener)| match (listener, own.kind) {
            (Node::Saga(saga) | Node::Workflow(saga), StreamKind::Aggregate) if *aggregate == own.name => {
                owners.find(StreamKind::Saga, saga)
            }
            (Node::Saga(saga) | Node::Workflow(saga), StreamKind::Saga) if *saga == own.name => {
                owners.find(StreamKind::Aggregate, aggregate)
            }
            _ => None,
        });
        let same_id = |owner: &Owner| Some(tenant.key(owner.kind.stream(owner.name, &id_of(owner, id).ok()?)));
        let mut streams: BTreeSet<_> = wired.filter_map(same_id).collect();
        for cause in BTreeSet::from_iter(latest.iter().filter_map(|event| Body::of(event).ok()?.metadata.cause())) {
            match self.node.record_at(cause).await {
                Err(Error::NotFound) => {}
                cause => streams.extend(stream::instance_of(&cause?.stream)),
            }
        }
        let mut found = Vec::new();
        for stream in streams.into_iter().filter(|stream| *stream != subject.stream) {
            let stream::Parts { kind, owner, .. } = stream::parts(&stream)?;
            if let Some(owner) = owners.find(kind, owner)
                && !self.node.stream(&stream, Version::ZERO, 1).await?.is_empty()
            {
                found.push(Subject { owner, stream });
            }
        }
        Ok(found)
    }

    /// The rows whose key is the aggregate's id, or starts with it, in the projections that get its events.
    async fn rows_of(&self, Subject { owner, stream }: &Subject<'_>, text: &str) -> Result<Vec<Row>, Error> {
        let (tenant, id, mut rows) = (Tenant::of(stream), stream::parts(stream)?.id, Vec::new());
        let mut as_part = Vec::new();
        push_part(id, &mut as_part);
        for catalog in self.node.catalogs().filter(|_| owner.kind == StreamKind::Aggregate) {
            if self.outline.listeners.contains(&(owner.name, Node::Projection(catalog.keys.name, catalog.keys.version)))
            {
                // Two types of key may have the same bytes for different values.
                let whole = panic_to_error(|| Ok((catalog.parse_key)(text)))?.filter(|key| key == id);
                for range in whole.map(KeyRange::only).into_iter().chain([KeyRange::prefix(&as_part)]) {
                    rows.extend(self.rows(catalog, &tenant, range).await?);
                }
            }
        }
        Ok(rows)
    }

    pub(super) async fn rows(&self, catalog: &Catalog, tenant: &Tenant, range: KeyRange) -> Result<Vec<Row>, Error> {
        let mut rows = Vec::new();
        for (key, row) in self.node.rows(catalog, tenant, &range, MAX_ROWS).await? {
            rows.push(Row {
                tenant: catalog.owner_for(tenant).clone(),
                projection: format!("{} v{}", catalog.keys.name, catalog.keys.version),
                key: panic_to_error(|| Ok((catalog.key_text)(&key)))?,
                text: self.disclosure(tenant, &row).await.during(|| readable(&row, MAX_ROW_BYTES)),
            });
        }
        Ok(rows)
    }

    /// The dead letters that are about the `latest` events or a view's row of the first of `instances`, or that hold up any
    /// of them. Reading each letter's record would cost too much for a page that is polled.
    async fn letters_about(
        &self,
        query: &EntityQuery,
        instances: &[Vec<u8>],
        latest: &[Record],
    ) -> Result<Vec<DeadLetterRow>, Error> {
        // A projection that is split parks by its partition key.
        let as_key = query.tenant.key(stream::parts(&instances[0])?.id.into());
        let is_held_up =
            |key: &Vec<u8>| *key == as_key || stream::instance_of(key).is_some_and(|it| instances.contains(&it));
        let mut letters = self.node.dead_letters(None, None, SCANNED_LETTERS).await?;
        letters.retain(|(consumer, position, letter)| match row_of_view(consumer) {
            Some((_, key)) => key == query.id && letter.tenant == query.tenant,
            None => {
                letter.parks.as_ref().is_some_and(is_held_up) || latest.iter().any(|event| event.position == *position)
            }
        });
        let mut rows = Vec::new();
        for letter in letters.into_iter().take(MAX_LETTERS) {
            rows.extend(self.letter_row(letter).await?);
        }
        Ok(rows)
    }
}
