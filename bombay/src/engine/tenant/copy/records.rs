//! Copies a tenant's records to the end of another log, in their order, while other tenants go on writing there.

use crate::domain::tenant::{self, Tenant};
use crate::engine::journal::record::Body;
use crate::engine::tenant::holdings::owns;
use crate::engine::tenant::stay::Stay;
use crate::store::format::Format;
use crate::store::pages::LogPages;
use crate::store::port::{CommitError, Read, Record};
use crate::{Error, Position};

/// A commit takes no further record once it has this many, or `CHUNK_BYTES` of their bodies.
const CHUNK: usize = 4_096;
const CHUNK_BYTES: usize = 4 << 20;
/// The most positions that are left free before a chunk, for the commits that may get in first.
const MAX_SLACK: u64 = 1 << 24;

/// The new position of each record that has been copied. It takes 16 bytes for each.
pub(in crate::engine::tenant) struct Numbering {
    /// A position in the new log that lies before all copies.
    start: Position,
    /// The old and the new position. Both rise.
    pairs: Vec<(Position, Position)>,
}

impl Numbering {
    pub(super) fn of(&self, old: Position) -> Option<Position> {
        self.pairs.binary_search_by_key(&old, |pair| pair.0).ok().map(|index| self.pairs[index].1)
    }

    /// The new position of the last record at or below `old`.
    pub(super) fn up_to(&self, old: Position) -> Position {
        self.pairs[..self.pairs.partition_point(|pair| pair.0 <= old)].last().map_or(self.start, |pair| pair.1)
    }

    /// Whether every new position is above every old one, so that no old one can be taken for a new one.
    pub(in crate::engine::tenant) fn is_above_old(&self) -> bool {
        self.pairs.first().zip(self.pairs.last()).is_none_or(|(first, last)| first.1 > last.0)
    }
}

pub(in crate::engine::tenant) struct RecordCopy<'a> {
    from: &'a Tenant,
    /// The position in the old log up to which records have been read.
    read_to: Position,
    /// The records that have been read and not written, and the size of their bodies.
    waiting: (Vec<(Record, Body)>, usize),
    /// Every new position is above this one.
    floor: Position,
    slack: u64,
    numbering: Numbering,
}

impl<'a> RecordCopy<'a> {
    /// `start` is the new log's last position from before the copy.
    pub(in crate::engine::tenant) fn new(from: &'a Tenant, start: Position, floor: Position) -> Self {
        let numbering = Numbering { start, pairs: Vec::new() };
        Self { from, read_to: Position::ZERO, waiting: Default::default(), floor, slack: 0, numbering }
    }

    /// Goes on through the log of `source`, at least up to `end`.
    pub(in crate::engine::tenant) async fn copy_up_to(
        &mut self,
        end: Position,
        source: &dyn Read,
        target: &Stay<'_>,
    ) -> Result<(), Error> {
        let mut log = LogPages::after(self.read_to);
        while log.last < end
            && let Some(records) = log.next(source).await?
        {
            for record in records.into_iter().filter(|record| owns(self.from, record)) {
                let (body, (waiting, bytes)) = (Body::of(&record)?, &self.waiting);
                // Consumers rely on the events of a transaction standing together.
                let may_cut =
                    waiting.last().is_some_and(|(_, last)| !body.metadata.shares_transaction_with(&last.metadata));
                if may_cut && (waiting.len() >= CHUNK || *bytes >= CHUNK_BYTES) {
                    self.write(target).await?;
                }
                self.waiting.1 += record.body.len();
                self.waiting.0.push((Record { body: Vec::new(), ..record }, body));
            }
        }
        self.read_to = log.last;
        Ok(())
    }

    /// Copies the rest of the snapshot `source`.
    pub(in crate::engine::tenant) async fn finish(
        mut self,
        source: &dyn Read,
        target: &Stay<'_>,
    ) -> Result<Numbering, Error> {
        self.copy_up_to(Position::new(u64::MAX), source, target).await?;
        self.write(target).await.map(|()| self.numbering)
    }

    /// Writes the waiting records. Their bodies name each other's positions, so those are chosen before the commit,
    /// which conflicts if the log has reached them by then.
    async fn write(&mut self, target: &Stay<'_>) -> Result<(), Error> {
        let ((mut records, _), known) = (std::mem::take(&mut self.waiting), self.numbering.pairs.len());
        let causes: Vec<_> = records.iter().map(|(_, body)| body.metadata.cause()).collect();
        while !records.is_empty() {
            let after = self.floor.get().max(target.store.refresh().await?.get() + self.slack);
            self.numbering.pairs.truncate(known);
            let positions = (after + 1..).map(Position::new);
            self.numbering.pairs.extend(records.iter().map(|(record, _)| record.position).zip(positions.clone()));
            let mut commit = target.guard()?;
            for (((record, body), cause), position) in records.iter_mut().zip(&causes).zip(positions) {
                body.metadata.first_position = Some(body.first_position(record.position));
                body.metadata.lineage.cause = cause.and_then(|cause| self.numbering.of(cause));
                let stream = target.tenant.key(tenant::bare(&record.stream).into());
                commit.restored.push(Record {
                    position,
                    stream,
                    version: record.version,
                    body: body.encode(Format::Two)?,
                });
            }
            match target.store.commit(commit).await {
                Err(CommitError::Conflict) if self.slack < MAX_SLACK => {
                    // This fails in its turn if the conflict was with another move.
                    target.store.commit(target.guard()?).await?;
                    self.slack = (4 * self.slack).max(256);
                }
                committed => return Ok(committed.map(drop)?),
            }
        }
        Ok(())
    }
}
