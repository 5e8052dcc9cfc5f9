//! Finds the chain of records that caused a record, and the tree of records that it caused in turn (its effects).
//!
//! A record names its cause, but no index leads to its effects, so they are searched for in two places. One is the
//! stretch of the log just after each record of the tree. The other is the streams that the record is likely to affect,
//! which finds a deadline or a slow saga's reaction however much later it came.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Queries;
use super::entry::Entry;
use crate::bus::stream::{self, StreamKind};
use crate::domain::tenant::Tenant;
use crate::engine::api::inspect::Record;
use crate::engine::journal::record::{Body, StoredIntent};
use crate::{Error, Position};

const MAX_CAUSES: usize = 100;
const MAX_EFFECTS: usize = 200;
/// How many positions of the log are searched after each record of the tree.
pub(super) const WINDOW: u64 = 2_000;
/// The most positions of the log that are searched for one tree.
const MAX_SEARCHED: u64 = 20_000;
/// The most streams that are searched for one tree.
const MAX_STREAMS: usize = 32;
/// The most events that are read from each of those streams.
const MAX_STREAM_EVENTS: usize = 32;

#[derive(Serialize)]
pub(crate) struct Tree {
    /// The chain of causes, from the earliest to the subject's direct cause.
    causes: Vec<Entry>,
    subject: Entry,
    /// The effects, in the order of the log. Each names its cause, from which the page builds the tree.
    effects: Vec<Entry>,
    has_more_causes: bool,
    /// Whether the search for effects stopped at one of its limits, so that some may be missing.
    is_cut: bool,
    window: u64,
}

fn cause_of(record: &Record) -> Option<Position> {
    Body::of(record).ok()?.metadata.cause().filter(|cause| *cause < record.position)
}

struct Search<'a> {
    queries: &'a Queries<'a>,
    subject: Position,
    head: Position,
    effects: BTreeMap<Position, Entry>,
    /// The records of the tree whose own effects have not been searched for yet.
    unsearched: BTreeSet<Position>,
    /// The log has been searched up to here.
    cursor: Position,
    searched: u64,
    streams_followed: usize,
    is_cut: bool,
}

impl Queries<'_> {
    pub(crate) async fn tree(&self, position: Position) -> Result<Tree, Error> {
        let head = self.node.head().await?;
        if position > head {
            return Err(Error::NotFound);
        }
        let subject = self.node.record_at(position).await?;
        let (mut causes, mut next) = (Vec::new(), cause_of(&subject));
        while let Some(cause) = next.filter(|_| causes.len() < MAX_CAUSES) {
            let record = match self.node.record_at(cause).await {
                // It has been purged.
                Err(Error::NotFound) => break,
                record => record?,
            };
            causes.push(self.brief(&record).await);
            next = cause_of(&record);
        }
        causes.reverse();
        let mut search = Search {
            queries: self,
            subject: position,
            head,
            effects: BTreeMap::new(),
            unsearched: [position].into(),
            cursor: position,
            searched: 0,
            streams_followed: 0,
            is_cut: false,
        };
        while let Some(unsearched) = search.unsearched.pop_first() {
            search.log_after(unsearched).await?;
            search.streams_from(unsearched).await?;
        }
        Ok(Tree {
            causes,
            subject: self.in_full(&subject).await,
            effects: search.effects.into_values().collect(),
            has_more_causes: next.is_some(),
            is_cut: search.is_cut,
            window: WINDOW,
        })
    }
}

impl Search<'_> {
    /// Adds the record to the tree if its cause is in the tree already.
    async fn offer(&mut self, record: &Record) {
        let belongs = cause_of(record).is_some_and(|cause| cause == self.subject || self.effects.contains_key(&cause));
        if !belongs || self.effects.contains_key(&record.position) {
            return;
        }
        if self.effects.len() == MAX_EFFECTS {
            self.is_cut = true;
            return;
        }
        self.effects.insert(record.position, self.queries.brief(record).await);
        self.unsearched.insert(record.position);
    }

    async fn log_after(&mut self, position: Position) -> Result<(), Error> {
        let end = Position::new(position.get().saturating_add(WINDOW)).min(self.head);
        self.cursor = self.cursor.max(position);
        while self.cursor < end {
            let wanted = (end.get() - self.cursor.get()).min(MAX_SEARCHED - self.searched);
            if wanted == 0 {
                self.is_cut = true;
                break;
            }
            let page = self.queries.node.log(self.cursor, wanted as usize).await?;
            for record in &page {
                self.offer(record).await;
            }
            self.searched += page.len() as u64;
            self.cursor = page.last().map_or(end, |record| record.position);
        }
        Ok(())
    }

    async fn streams_from(&mut self, position: Position) -> Result<(), Error> {
        if self.cursor >= self.head && self.head.get() - position.get() <= WINDOW {
            return Ok(());
        }
        let inspector = self.queries.node;
        let record = inspector.record_at(position).await?;
        for stream in self.related_streams(&record) {
            if self.streams_followed == MAX_STREAMS {
                self.is_cut = true;
                break;
            }
            self.streams_followed += 1;
            let version = self.queries.version_at(&stream, position).await?;
            for later in inspector.stream(&stream, version, MAX_STREAM_EVENTS).await? {
                // The record of a fired deadline or of a refusal is in the log but in no stream. It is found as the
                // cause of the saga's next event.
                if let Some(between) = cause_of(&later).filter(|cause| *cause > position && stream == record.stream) {
                    match inspector.record_at(between).await {
                        Err(Error::NotFound) => {}
                        between => self.offer(&between?).await,
                    }
                }
                self.offer(&later).await;
            }
        }
        Ok(())
    }

    /// The streams in which effects of `record` are likely to be.
    fn related_streams(&self, record: &Record) -> BTreeSet<Vec<u8>> {
        let (Ok(parts), Ok(body)) = (stream::parts(&record.stream), Body::of(record)) else { return BTreeSet::new() };
        let sagas = self.queries.node.owners().0.iter().filter(|owner| owner.kind == StreamKind::Saga);
        let mut streams = match parts.kind {
            // This is a guess: the key of most sagas is the id of the aggregate that they follow.
            StreamKind::Aggregate => sagas.map(|saga| StreamKind::Saga.stream(saga.name, parts.id)).collect(),
            StreamKind::Saga if body.intents.is_empty() => BTreeSet::new(),
            StreamKind::Saga
            | StreamKind::Deadline
            | StreamKind::Refusal
            | StreamKind::Answer
            | StreamKind::Message => [StreamKind::Saga.stream(parts.owner, parts.id)].into(),
            _ => BTreeSet::new(),
        };
        streams.extend(body.intents.iter().filter_map(|intent| match intent {
            StoredIntent::Send(command) | StoredIntent::Undelivered(command, _) => {
                Some(StreamKind::Aggregate.stream(&command.target, &command.id))
            }
            _ => None,
        }));
        let tenant = Tenant::of(&record.stream);
        streams.into_iter().map(|stream| tenant.key(stream)).collect()
    }
}
