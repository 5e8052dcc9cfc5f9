//! The interface between the engine and a store: a log of opaque records, a few key-value tables, and a commit that
//! changes both atomically.
//!
//! A commit is visible whole or not at all, only once it is durable, and in position order.

use std::ops::Bound;

use bombay_runtime::platform::{BoxFuture, Shared};
use bombay_runtime::{MaybeSend, MaybeSync};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::format::Format;
use super::leases::{Fence, Leases};
use crate::domain::key_range::{Direction, KeyRange};
use crate::domain::order::Incarnation;
use crate::domain::projection::Statement;
use crate::domain::tenant::Tenant;
use crate::{Error, Position, Version};

/// The key in [`Table::Marks`] of the highest logical clock ever committed.
pub(crate) const CLOCK: &[u8] = b"clock";

/// A [`Page`] takes no further item once it holds this many bytes, so that large records cannot exhaust memory.
pub(super) const PAGE_BYTES: usize = 8 << 20;

/// The future that a store's operation returns.
pub(crate) type Pending<'a, T> = BoxFuture<'a, Result<T, Error>>;

/// One entry of the log: an event of a stream, or a [`Note`]. The store does not look inside its body.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) position: Position,
    #[serde(with = "serde_bytes")]
    pub(crate) stream: Vec<u8>,
    /// The record's number within its stream, from 1. It is zero for a note.
    pub(crate) version: Version,
    #[serde(with = "serde_bytes")]
    pub(crate) body: Vec<u8>,
}

/// The key-value tables that a store keeps beside the log.
///
/// The discriminants are stored in keys and the variants' names in exports, so neither may change. Where a key has its
/// tenant's prefix is listed in `engine/tenant/holdings.rs`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Table {
    /// Idempotency records, each with a command's first answer. The key is the target's stream name and the command's
    /// id.
    Claims = 1,
    /// The due queue: deadlines, schedule ticks and expiries of idempotency records. The key is the time and then the
    /// task, and only a call's time limit has a value.
    Due = 2,
    /// How far each consumer has got in the log. The key is the consumer's name, followed by a partition if the
    /// position is for that partition alone.
    Checkpoints = 3,
    /// The rows of all projections. The key is the projection's name, its version and the row's own key.
    Rows = 4,
    /// Why a consumer has not handled a record, and when to retry. The key is the consumer's name and the record's
    /// position.
    DeadLetters = 5,
    /// The latest snapshot of an aggregate's or saga's state. The key is its stream name.
    Snapshots = 6,
    /// Scheduled commands, each with the time of its next tick. The key is the schedule's name.
    Schedules = 7,
    /// Small markers: the highest logical clock, an import in progress, the latest rewind, the inbox's progress in each
    /// stream, refusals that a saga has been told of, overtaken records, and how far each unique rule and index is built. Each kind
    /// of key starts with a word of its own, such as [`CLOCK`].
    Marks = 8,
    /// Whether each workflow instance is running or has ended, with its result. The key is its stream name.
    Workflows = 9,
    /// Which aggregate instance holds each unique value. The key is the rule's id and then the value.
    Unique = 10,
    /// The entries of all projections' indexes. The key is the projection's name, its version and the entry. The value is
    /// a copy of the row, or empty.
    Indexes = 11,
    /// Where each tenant lives, and whether it may be written here. The key is a letter for which of those, and its
    /// name.
    Tenants = 12,
    /// What has become of each blob, and which object in the blob store has its bytes. `engine/journal/blob.rs` has the
    /// keys.
    Blobs = 13,
    /// The chunks of accumulators, and a head for each that is also the marker of its seal.
    /// `engine/journal/accumulator.rs` has the keys.
    Accumulators = 14,
}

impl Table {
    /// Every table. Export and import go through this list, so a table that is missing here is left out of backups.
    pub(crate) const ALL: [Self; 14] = [
        Self::Claims,
        Self::Due,
        Self::Checkpoints,
        Self::Rows,
        Self::DeadLetters,
        Self::Snapshots,
        Self::Schedules,
        Self::Marks,
        Self::Workflows,
        Self::Unique,
        Self::Indexes,
        Self::Tenants,
        Self::Blobs,
        Self::Accumulators,
    ];
}

/// Events to add to the end of one stream.
#[derive(Clone)]
pub(crate) struct Append {
    pub(crate) stream: Vec<u8>,
    /// The version at which the stream must end beforehand. If it ends elsewhere, the commit conflicts.
    pub(crate) after: Version,
    pub(crate) bodies: Vec<Vec<u8>>,
}

/// A record that tells consumers of something, such as a fired deadline. It has a position in the log but no version,
/// so it never conflicts, and reading its stream does not return it.
#[derive(Clone)]
pub(crate) struct Note {
    pub(crate) stream: Vec<u8>,
    pub(crate) body: Vec<u8>,
}

/// One key of a table with its value, to write or to expect. `None` means that the key is absent.
#[derive(Clone)]
pub(crate) struct Cell {
    pub(crate) table: Table,
    pub(crate) key: Vec<u8>,
    pub(crate) value: Option<Vec<u8>>,
}

/// Changes that are stored together or not at all.
#[derive(Clone, Default)]
pub(crate) struct Commit {
    /// The store's incarnation from before the reads that the commit rests on. It is refused in any other.
    pub(crate) incarnation: Option<Incarnation>,
    /// The commit is refused unless each of these leases still has the given epoch.
    pub(crate) fences: Vec<Fence>,
    /// The commit conflicts unless these cells hold these values beforehand.
    pub(crate) expects: Vec<Cell>,
    /// The appended events take consecutive positions in the log, and the notes take those that follow.
    pub(crate) appends: Vec<Append>,
    pub(crate) notes: Vec<Note>,
    /// Records from an export, which keep their positions.
    pub(crate) restored: Vec<Record>,
    /// Records to delete. Their bodies may be left out. The log's last record must not be among them.
    pub(crate) purged: Vec<Record>,
    /// If several writes have the same key, the last one wins.
    pub(crate) writes: Vec<Cell>,
    /// The SQL statements of projections, each with the position of the event whose handler asked for it.
    pub(crate) statements: Vec<(Position, Statement)>,
    /// The stored logical clock, [`CLOCK`], is raised to this value unless it is higher already.
    pub(crate) clock: u64,
    /// Whether a stream may have lost its first records, so that a free version does not show where it ends.
    pub(crate) may_meet_purge: bool,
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
        let Self {
            incarnation,
            fences,
            expects,
            appends,
            notes,
            restored,
            purged,
            writes,
            statements,
            clock,
            may_meet_purge,
        } = later;
        self.may_meet_purge |= may_meet_purge;
        self.incarnation = self.incarnation.or(incarnation);
        self.fences.extend(fences);
        self.expects.extend(expects);
        self.appends.extend(appends);
        self.notes.extend(notes);
        self.restored.extend(restored);
        self.purged.extend(purged);
        self.writes.extend(writes);
        self.statements.extend(statements);
        self.clock = self.clock.max(clock);
    }

    pub(crate) fn is_empty(&self) -> bool {
        let records = self.appends.len() + self.notes.len() + self.restored.len() + self.purged.len();
        records + self.writes.len() + self.statements.len() == 0
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum CommitError {
    /// A stream's version or a table's entry was not as the commit expected. Nothing was stored.
    Conflict,
    /// The store did not take the commit, for example because a lease has moved. Nothing was stored.
    Refused(Error),
    /// The store has another incarnation than the commit or its process knows, or has gone back. Nothing was stored.
    Outdated,
    /// A projection's SQL statement for the event at this position failed. Nothing was stored.
    Statement(Position, String),
    /// The outcome is unknown: the commit may or may not have been stored.
    Unknown(Error),
}

impl From<CommitError> for Error {
    fn from(error: CommitError) -> Self {
        match error {
            CommitError::Conflict | CommitError::Outdated => Self::Conflict,
            CommitError::Statement(_, cause) => Self::Handler(format!("its SQL failed: {cause}")),
            CommitError::Refused(error) | CommitError::Unknown(error) => error,
        }
    }
}

/// A script for the application's own tables.
#[derive(Clone)]
#[cfg_attr(not(feature = "postgres"), expect(dead_code))]
pub(crate) struct Migration {
    /// It is recorded under this.
    pub(crate) name: String,
    pub(crate) script: &'static str,
}

/// A query of the application's own tables, and for whom it reads.
#[cfg_attr(not(feature = "postgres"), allow(dead_code))]
pub(crate) struct Selection {
    pub(crate) sql: &'static str,
    pub(crate) arguments: Vec<String>,
    /// It is empty if there is none.
    pub(crate) principal: String,
    pub(crate) tenant: Tenant,
    pub(crate) limit: usize,
}

/// A key of a table and its value.
pub(crate) type Entry = (Vec<u8>, Vec<u8>);

impl KeyRange {
    /// This range as bounds on keys made by [`table_key`]. The bounds never reach into another table.
    pub(super) fn within(&self, table: Table) -> (Bound<Vec<u8>>, Bound<Vec<u8>>) {
        let until = match &self.until {
            Some(until) => table_key(table, until),
            None => vec![table as u8 + 1],
        };
        (Bound::Included(table_key(table, &self.from)), Bound::Excluded(until))
    }
}

/// Puts the table's number in front of `key`, so that several tables can share one ordered map.
pub(super) fn table_key(table: Table, key: &[u8]) -> Vec<u8> {
    [&[table as u8], key].concat()
}

/// The items that one read returns. A page may hold fewer items than were asked for even if more follow, since its size
/// is limited by [`PAGE_BYTES`].
pub(crate) struct Page<T> {
    pub(crate) items: Vec<T>,
    /// Whether more items may follow. If this is false none does, but if it is true the next page may still be empty.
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

/// The items of `ascending`, in the order of `direction`.
pub(super) fn directed<I: DoubleEndedIterator>(
    mut ascending: I,
    direction: Direction,
) -> impl Iterator<Item = I::Item> {
    std::iter::from_fn(move || if direction == Direction::Ascending { ascending.next() } else { ascending.next_back() })
}

/// The read operations of a store, or of a consistent view of one from [`Port::freeze`].
pub(crate) trait Read: MaybeSend + MaybeSync {
    /// The events of `stream` whose version is above `after`, oldest first. Its first ones may have been purged.
    fn stream<'a>(&'a self, stream: &'a [u8], after: Version, limit: usize) -> Pending<'a, Page<Record>>;

    /// The records of all streams, notes included, whose position is above `after`, oldest first.
    fn log(&self, after: Position, limit: usize) -> Pending<'_, Page<Record>>;

    /// The names of up to `limit` streams that have events and start with `prefix`. It is for searching: a name that is
    /// another one followed by two zero bytes may be left out.
    #[cfg_attr(not(feature = "service"), allow(dead_code))]
    fn stream_names<'a>(&'a self, prefix: &'a [u8], limit: usize) -> Pending<'a, Vec<Vec<u8>>>;

    fn get<'a>(&'a self, table: Table, key: &'a [u8]) -> Pending<'a, Option<Vec<u8>>>;

    /// The entries of `table` within `range`, in key order.
    fn scan<'a>(&'a self, table: Table, range: &'a KeyRange, limit: usize) -> Pending<'a, Page<Entry>> {
        self.seek(table, range, Direction::Ascending, limit)
    }

    /// Like [`scan`](Self::scan), from either end of the range. Short seeks that wait together may share one query.
    fn seek<'a>(
        &'a self,
        table: Table,
        range: &'a KeyRange,
        direction: Direction,
        limit: usize,
    ) -> Pending<'a, Page<Entry>>;

    /// How many entries of `table` are within `range`, counted up to `limit`.
    fn count<'a>(&'a self, table: Table, range: &'a KeyRange, limit: usize) -> Pending<'a, usize>;

    /// The highest logical clock ever committed.
    fn highest_hlc(&self) -> Pending<'_, u64> {
        Box::pin(async {
            self.get(Table::Marks, CLOCK).await?.map_or(Ok(0), |bytes| crate::domain::codec::decode(&bytes))
        })
    }

    /// Like [`scan`](Self::scan), but reads page after page until it has `limit` entries or the range ends.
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

/// An open store, which can be read and committed to. Each backend implements this trait.
pub(crate) trait Port: Read {
    /// Stores `commit`. Once it is durable, returns the log's last position just after it. All that could be read
    /// before is then durable too, even if the commit is empty.
    fn commit(&self, commit: Commit) -> BoxFuture<'_, Result<Position, CommitError>>;

    /// Watches the log's last position, as far as this process knows it. It is updated before `commit` returns.
    fn head(&self) -> watch::Receiver<Position>;

    /// Asks the store for the log's last position, which another process may have moved, and raises `head` to it. If
    /// the store has gone back, `head` stays as it is until [`Leases::recover`]. Otherwise the answer covers every
    /// commit that an earlier read has seen.
    fn refresh(&self) -> Pending<'_, Position> {
        Box::pin(async { Ok(*self.head().borrow()) })
    }

    /// The store's format, as far as this process knows it. Another process can upgrade a shared store at any time.
    fn format(&self) -> Format {
        Format::NEWEST
    }

    /// Why the store will take no more commits until it is opened again, if that is so.
    fn lasting_failure(&self) -> Option<Error> {
        None
    }

    /// The store's leases, or `None` for a store that only one process can write to.
    fn leases(&self) -> Option<&dyn Leases> {
        None
    }

    /// Runs those of `migrations` that have not been run, in their order. A store without SQL has nothing to do.
    fn migrate<'a>(&'a self, _migrations: &'a [Migration]) -> Pending<'a, ()> {
        Box::pin(async { Ok(()) })
    }

    /// The rows of `selection`, each as a JSON object.
    #[cfg_attr(not(feature = "postgres"), allow(dead_code))]
    fn select<'a>(&'a self, _selection: &'a Selection) -> Pending<'a, Vec<String>> {
        Box::pin(async { Err(Error::Wiring("`select` needs a store in PostgreSQL".into())) })
    }

    /// Gives back the space of what has been deleted, if the store does not use it again by itself.
    fn reclaim(&self) -> Pending<'_, ()> {
        Box::pin(async { Ok(()) })
    }

    /// A consistent view of the store as it is now, which later commits do not change.
    fn freeze(&self) -> Pending<'_, Shared<dyn Read>>;

    /// Finishes the queued commits, and then releases the store's files or connections.
    fn close(&self) -> BoxFuture<'_, ()>;
}

impl dyn Port {
    pub(crate) async fn record_at(&self, position: Position) -> Result<Record, Error> {
        let found = self.log(position.previous(), 1).await?.items.pop();
        found.filter(|record| record.position == position).ok_or(Error::NotFound)
    }
}
