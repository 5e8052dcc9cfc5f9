//! What the engine asks of a store: a log of opaque records, a few tables, and one atomic commit.
//!
//! A commit is visible whole or not at all, only once it is durable, and in position order.

use std::ops::Bound;

use bombay_runtime::platform::{BoxFuture, Shared};
use bombay_runtime::{MaybeSend, MaybeSync};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::leases::{Fence, Leases};
use crate::domain::key_range::KeyRange;
use crate::domain::projection::Statement;
use crate::{Error, Position, Version};

/// The version of everything stored: the embedded store's layout, records, tables and exports.
pub(crate) const FORMAT: u32 = 1;

/// The key in [`Table::Marks`] of the highest logical clock ever committed.
pub(crate) const CLOCK: &[u8] = b"clock";

/// A page ends early once it holds this much.
pub(super) const PAGE_BYTES: usize = 8 << 20;

pub(crate) type Pending<'a, T> = BoxFuture<'a, Result<T, Error>>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) position: Position,
    #[serde(with = "serde_bytes")]
    pub(crate) stream: Vec<u8>,
    /// Zero for a note, which stands in the log only.
    pub(crate) version: Version,
    #[serde(with = "serde_bytes")]
    pub(crate) body: Vec<u8>,
}

/// The discriminants are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Table {
    Claims = 1,
    Due = 2,
    Checkpoints = 3,
    Rows = 4,
    DeadLetters = 5,
    Snapshots = 6,
    Schedules = 7,
    Marks = 8,
}

impl Table {
    pub(crate) const ALL: [Self; 8] = [
        Self::Claims,
        Self::Due,
        Self::Checkpoints,
        Self::Rows,
        Self::DeadLetters,
        Self::Snapshots,
        Self::Schedules,
        Self::Marks,
    ];
}

pub(crate) struct Append {
    pub(crate) stream: Vec<u8>,
    /// The stream's last version, as the writer knows it.
    pub(crate) after: Version,
    pub(crate) bodies: Vec<Vec<u8>>,
}

pub(crate) struct Note {
    pub(crate) stream: Vec<u8>,
    pub(crate) body: Vec<u8>,
}

pub(crate) struct Cell {
    pub(crate) table: Table,
    pub(crate) key: Vec<u8>,
    pub(crate) value: Option<Vec<u8>>,
}

/// Changes that are stored together or not at all.
#[derive(Default)]
pub(crate) struct Commit {
    /// Leases that must still have these epochs.
    pub(crate) fences: Vec<Fence>,
    /// Cells that must hold these values beforehand.
    pub(crate) expects: Vec<Cell>,
    /// They take consecutive positions, followed by the notes.
    pub(crate) appends: Vec<Append>,
    pub(crate) notes: Vec<Note>,
    /// Records from an export, which keep their positions.
    pub(crate) restored: Vec<Record>,
    /// Of several writes to one key, the last wins.
    pub(crate) writes: Vec<Cell>,
    /// The application's SQL, each with the event that it follows from.
    pub(crate) statements: Vec<(Position, Statement)>,
    /// The mark [`CLOCK`] is raised to this, unless it is higher already.
    pub(crate) clock: u64,
}

impl Commit {
    pub(crate) fn expect(&mut self, table: Table, key: Vec<u8>, value: Option<Vec<u8>>) {
        self.expects.push(Cell { table, key, value });
    }

    pub(crate) fn put(&mut self, table: Table, key: Vec<u8>, value: Vec<u8>) {
        self.writes.push(Cell { table, key, value: Some(value) });
    }

    pub(crate) fn delete(&mut self, table: Table, key: Vec<u8>) {
        self.writes.push(Cell { table, key, value: None });
    }

    /// Adds everything in `later` after what this commit already holds.
    pub(crate) fn merge(&mut self, later: Self) {
        let Self { fences, expects, appends, notes, restored, writes, statements, clock } = later;
        self.fences.extend(fences);
        self.expects.extend(expects);
        self.appends.extend(appends);
        self.notes.extend(notes);
        self.restored.extend(restored);
        self.writes.extend(writes);
        self.statements.extend(statements);
        self.clock = self.clock.max(clock);
    }

    pub(crate) fn is_empty(&self) -> bool {
        [self.appends.len(), self.notes.len(), self.restored.len(), self.writes.len(), self.statements.len()] == [0; 5]
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum CommitError {
    /// A stream or a cell was not as expected. Nothing was stored.
    Conflict,
    /// Nothing was stored.
    Refused(Error),
    /// The statement for the event at this position failed. Nothing was stored.
    Statement(Position, String),
    /// It may have been stored.
    Unknown(Error),
}

impl From<CommitError> for Error {
    fn from(error: CommitError) -> Self {
        match error {
            CommitError::Conflict => Self::Conflict,
            CommitError::Statement(_, cause) => Self::Handler(format!("its SQL failed: {cause}")),
            CommitError::Refused(error) | CommitError::Unknown(error) => error,
        }
    }
}

pub(crate) type Entry = (Vec<u8>, Vec<u8>);

impl KeyRange {
    /// As bounds on keys that start with their table.
    pub(super) fn within(&self, table: Table) -> (Bound<Vec<u8>>, Bound<Vec<u8>>) {
        let until = match &self.until {
            Some(until) => table_key(table, until),
            None => vec![table as u8 + 1],
        };
        (Bound::Included(table_key(table, &self.from)), Bound::Excluded(until))
    }
}

pub(super) fn table_key(table: Table, key: &[u8]) -> Vec<u8> {
    [&[table as u8], key].concat()
}

pub(crate) struct Page<T> {
    pub(crate) items: Vec<T>,
    /// False when nothing follows.
    pub(crate) more: bool,
}

impl<T> Page<T> {
    /// Takes up to `limit` items, and stops at the first error.
    pub(super) fn fill(
        mut source: impl Iterator<Item = Result<T, Error>>,
        limit: usize,
        size: impl Fn(&T) -> usize,
    ) -> Result<Self, Error> {
        let (mut items, mut bytes) = (Vec::new(), 0);
        while items.len() < limit && bytes < PAGE_BYTES {
            let Some(item) = source.next().transpose()? else {
                return Ok(Self { items, more: false });
            };
            bytes += size(&item);
            items.push(item);
        }
        Ok(Self { items, more: true })
    }
}

pub(crate) trait Read: MaybeSend + MaybeSync {
    fn stream<'a>(&'a self, stream: &'a [u8], after: Version, limit: usize) -> Pending<'a, Page<Record>>;

    fn log(&self, after: Position, limit: usize) -> Pending<'_, Page<Record>>;

    fn get<'a>(&'a self, table: Table, key: &'a [u8]) -> Pending<'a, Option<Vec<u8>>>;

    fn scan<'a>(&'a self, table: Table, range: &'a KeyRange, limit: usize) -> Pending<'a, Page<Entry>>;

    /// The highest logical clock ever committed.
    fn clock_mark(&self) -> Pending<'_, u64> {
        Box::pin(async {
            self.get(Table::Marks, CLOCK).await?.map_or(Ok(0), |bytes| crate::domain::codec::decode(&bytes))
        })
    }

    /// Up to `limit` entries, however many pages they take.
    fn entries(&self, table: Table, mut range: KeyRange, limit: usize) -> Pending<'_, Vec<Entry>> {
        Box::pin(async move {
            let mut entries = Vec::new();
            while entries.len() < limit {
                let page = self.scan(table, &range, limit - entries.len()).await?;
                entries.extend(page.items);
                match entries.last() {
                    Some((last, _)) if page.more => range.from = KeyRange::after(last),
                    _ => break,
                }
            }
            Ok(entries)
        })
    }
}

pub(crate) trait Port: Read {
    /// Answers, once the commit is durable, with the log's last position just after it.
    fn commit(&self, commit: Commit) -> BoxFuture<'_, Result<Position, CommitError>>;

    /// The log's last position. It moves before the commit that moved it is answered.
    fn head(&self) -> watch::Receiver<Position>;

    /// The log's last position, where other processes may have moved it. It raises `head` too.
    fn refresh(&self) -> Pending<'_, Position> {
        Box::pin(async { Ok(*self.head().borrow()) })
    }

    /// `None` where no other process can write.
    fn leases(&self) -> Option<&dyn Leases> {
        None
    }

    /// The store as it is now, unmoved by later commits.
    fn freeze(&self) -> Pending<'_, Shared<dyn Read>>;

    /// Finishes the queued commits and lets go of the storage.
    fn close(&self) -> BoxFuture<'_, ()>;
}

/// Moves `head` up to `position`. Answers may come out of order, so it never goes back.
#[cfg(any(feature = "postgres", feature = "simulation"))]
pub(crate) fn raise(head: &watch::Sender<Position>, position: Position) {
    head.send_if_modified(|known| std::mem::replace(known, position.max(*known)) < position);
}

impl dyn Port {
    /// Fails if the store cannot be reached or, as far as that is cheap to tell, takes no writes.
    #[cfg(feature = "service")]
    pub(crate) async fn probe(&self, access: super::Access) -> Result<(), Error> {
        self.refresh().await?;
        // After a failed sync the embedded store still reads, and only a commit shows the fault. An empty one writes
        // nothing. On a store with leases it would take the lock that all nodes' commits wait for.
        if access == super::Access::ReadWrite && self.leases().is_none() {
            self.commit(Commit::default()).await?;
        }
        Ok(())
    }

    pub(crate) async fn record_at(&self, position: Position) -> Result<Record, Error> {
        let before = Position::new(position.get().saturating_sub(1));
        let found = self.log(before, 1).await?.items.pop();
        found.filter(|record| record.position == position).ok_or(Error::NotFound)
    }
}
