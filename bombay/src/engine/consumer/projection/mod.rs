//! Folds events into a projection's rows, which commit together with their index entries and its checkpoint.
//!
//! A projection runs on one node, unless it has a partition key. Then it is split: each node handles the events, and
//! writes the rows, whose partition key falls in one of its partitions.

mod build;
pub(crate) mod catalog;
mod cleanup;
pub(crate) mod coverage;
mod entries;
mod look_ahead;
mod source;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;

use bombay_runtime::platform::{Mutex, Shared};
use futures_util::future::try_join_all;
use tokio::sync::watch;

use self::build::Upkeep;
use self::catalog::Catalog;
use self::look_ahead::Upcoming;
pub(crate) use self::source::Source;
use self::source::Split;
use super::changes::{RecentChanges, Standing, ViewState};
use super::options::History;
use super::{Consumer, Delivery, HandleError, Sources};
use crate::domain::key_range::KeyRange;
use crate::domain::projection::{EncodedRow, RowBytes, Statement};
use crate::engine::context::EngineContext;
use crate::engine::journal::decoded::Decoded;
use crate::engine::panic_to_error;
use crate::store::leases::Fence;
use crate::store::partition::{Partition, Partitions};
use crate::store::port::{Commit, Table};
use crate::{Error, Position, Projection, Rows};

/// The most rows that one event may read. Its handler is run again after each row is fetched, so the cost is quadratic.
const MAX_ROWS: usize = 1_000;

/// The rows that are kept between batches are dropped once they are more than this many, or `MAX_KEPT_BYTES` large.
const MAX_KEPT: usize = 4_096;
const MAX_KEPT_BYTES: usize = 4 << 20;

pub(crate) fn consumer_name(name: &str, version: u32) -> String {
    format!("{}{version}", name_prefix(name))
}

/// The partition whose holder runs the whole of a projection that is not split. All
/// versions of a projection get the same partition, so that a new one can delete the rows of an old one.
pub(crate) fn partition_of(name: &str) -> Partition {
    Partition::of(name.as_bytes())
}

fn name_prefix(name: &str) -> String {
    format!("projection:{name}@")
}

pub(crate) fn row_key(name: &str, version: u32, key: &[u8]) -> Vec<u8> {
    [name.as_bytes(), &[0], &version.to_be_bytes(), key].concat()
}

/// The name of the consumer that writes the row with this [`row_key`].
#[cfg(feature = "simulation")]
pub(crate) fn consumer_of_row(key: &[u8]) -> Option<String> {
    let (name, rest) = key.split_at(key.iter().position(|byte| *byte == 0)?);
    Some(consumer_name(str::from_utf8(name).ok()?, u32::from_be_bytes(*rest[1..].first_chunk()?)))
}

pub(crate) struct Projector<P> {
    context: Shared<EngineContext>,
    sources: Sources<Source<P>>,
    catalog: Shared<Catalog>,
    upkeep: Mutex<Upkeep>,
    /// Whether this is the oldest version of the projection on the bus. Only then may it delete the rows of all older
    /// versions.
    is_oldest: bool,
    recent: watch::Sender<RecentChanges>,
    /// Rows as they are stored, with their [`Batch::bytes`]. They stay so, since this runner is their only writer until it reloads.
    kept: Mutex<(RowBytes, usize)>,
    /// Whether handlers may be shown rows ahead of their turn. That ends with the first one that panics at it.
    takes_early_rows: AtomicBool,
}

#[derive(Default)]
pub(crate) struct Batch {
    /// The rows that have been fetched or written, where `None` is a row that does not exist.
    rows: RowBytes,
    /// The size of the values in `rows`.
    bytes: usize,
    changed: BTreeMap<Vec<u8>, RowChange>,
    statements: Vec<(Position, Statement)>,
    upcoming: Upcoming,
}

/// What a batch has done to one row.
struct RowChange {
    /// The last event that changed the row.
    cause: Position,
    /// The row as it is stored, if that is known and the projection has indexes.
    stored: Option<Option<Vec<u8>>>,
    /// Its index entries from before and after, once they have been worked out.
    entries: Vec<Vec<u8>>,
}

impl Batch {
    /// Returns what the batch had under `key`.
    fn set(&mut self, key: Vec<u8>, row: Option<Vec<u8>>) -> Option<Option<Vec<u8>>> {
        self.bytes += row.as_ref().map_or(0, Vec::len);
        self.rows.insert(key, row).inspect(|old| self.bytes -= old.as_ref().map_or(0, Vec::len))
    }
}

impl<P: Projection> Projector<P> {
    pub(crate) fn new(context: Shared<EngineContext>, sources: Sources<Source<P>>, is_oldest: bool) -> Self {
        let recent = watch::Sender::new(RecentChanges::new(context.placement.node));
        let (kept, takes_early_rows) = (Mutex::new(Default::default()), cfg!(panic = "unwind").into());
        let (catalog, upkeep) = (Shared::new(Catalog::of::<P>()), Mutex::new(Upkeep::default()));
        Self { context, sources, catalog, upkeep, is_oldest, recent, kept, takes_early_rows }
    }

    /// Runs the handler, which is synchronous. If it asks for a row that is not in the batch, its changes are dropped
    /// and that row's key is returned, to be fetched for the next attempt.
    fn attempt(
        &self,
        batch: &mut Batch,
        Delivery { record, ordering_key, .. }: &Delivery,
    ) -> Result<Option<Vec<u8>>, HandleError> {
        let mut rows = Rows::over(&batch.rows);
        let Source { fold, split } = self.sources.require(record)?;
        let folded = panic_to_error(|| fold(&mut rows, record));
        if let Some(Split { check_row, .. }) = split {
            rows.keys().try_for_each(|row| check_row(ordering_key, row))?;
        }
        if let Some(missing) = rows.take_missing() {
            return Ok(Some(missing));
        }
        folded?;
        let statements = std::mem::take(&mut rows.statements);
        for (key, row) in rows.into_changes()? {
            if batch.rows.get(&key) != Some(&row) {
                let stored = batch.set(key.clone(), row).filter(|_| !self.catalog.ids.is_empty());
                let first = RowChange { cause: record.position, stored, entries: Vec::new() };
                batch.changed.entry(key).or_insert(first).cause = record.position;
            }
        }
        batch.statements.extend(statements.into_iter().map(|statement| (record.position, statement)));
        Ok(None)
    }

    async fn fetch(&self, key: Vec<u8>) -> Result<EncodedRow, Error> {
        let row = self.context.store.get(Table::Rows, &self.catalog.stored_key(&key)).await?;
        Ok((key, row))
    }
}

impl<P: Projection> Consumer for Projector<P> {
    const FOLLOWING: History = History::Read;

    type Batch = Batch;

    fn ordering_key(&self, record: &Decoded) -> Result<Option<Vec<u8>>, Error> {
        match self.sources.of(record) {
            Some(Source { split: Some(split), .. }) => (split.key_of_event)(record),
            source => Ok(source.map(|_| record.stream.clone())),
        }
    }

    fn is_split(&self) -> bool {
        self.sources.0.iter().any(|(_, source)| source.split.is_some())
    }

    fn pinned_to(&self) -> Option<Partition> {
        (!self.is_split()).then(|| partition_of(P::NAME))
    }

    async fn is_rebuilding(&self) -> Result<bool, Error> {
        let versions = KeyRange::prefix(name_prefix(P::NAME).as_bytes());
        Ok(!self.context.store.entries(Table::Checkpoints, versions, 1).await?.is_empty())
    }

    fn begin(&self) -> Batch {
        let (rows, bytes) = std::mem::take(&mut *self.kept.lock());
        Batch { rows, bytes, ..Batch::default() }
    }

    async fn prepare(&self, batch: &mut Batch, deliveries: &[&Delivery]) {
        batch.upcoming = Upcoming::new(deliveries.iter().map(|delivery| delivery.record.clone()).collect());
    }

    async fn handle(&self, batch: &mut Batch, delivery: &Delivery) -> Result<(), HandleError> {
        for attempt in 0..=MAX_ROWS {
            if attempt % 32 == 31 {
                bombay_runtime::platform::yield_now().await;
            }
            let Some(key) = self.attempt(batch, delivery)? else { return Ok(()) };
            let mut keys = self.look_ahead(&mut batch.upcoming, delivery.record.position, &batch.rows);
            keys.insert(key);
            let fetched = try_join_all(keys.into_iter().map(|key| self.fetch(key))).await?;
            fetched.into_iter().for_each(|(key, row)| _ = batch.set(key, row));
        }
        Err(Error::TooMany(MAX_ROWS).into())
    }

    async fn complete(&self, batch: &mut Batch, commit: &mut Commit) -> Result<(), Error> {
        self.update_entries(batch, commit).await
    }

    fn finish(&self, batch: &mut Batch, commit: &mut Commit) {
        commit.statements.append(&mut batch.statements);
        for key in batch.changed.keys() {
            let stored = self.catalog.stored_key(key);
            match batch.rows.get(key).cloned().flatten() {
                Some(row) => commit.put(Table::Rows, stored, row),
                None => commit.delete(Table::Rows, stored),
            }
        }
    }

    fn committed(&self, Batch { rows, bytes, changed, .. }: Batch) {
        if rows.len() <= MAX_KEPT && bytes <= MAX_KEPT_BYTES {
            *self.kept.lock() = (rows, bytes);
        }
        if !changed.is_empty() {
            self.recent.send_modify(|recent| {
                changed.into_iter().for_each(|(key, change)| recent.push(key, change.cause, change.entries));
            });
        }
    }

    fn reloaded(&self) {
        drop(self.begin());
        self.recent.send_modify(RecentChanges::lose_track);
    }

    fn recent_changes(&self) -> Option<watch::Receiver<RecentChanges>> {
        Some(self.recent.subscribe())
    }

    fn catalog(&self) -> Option<Shared<Catalog>> {
        Some(self.catalog.clone())
    }

    async fn take_over(&self, partitions: Partitions, guard: Commit) -> Result<(), Error> {
        self.plan_upkeep(partitions, guard).await
    }

    fn has_upkeep(&self) -> bool {
        !self.upkeep.lock().is_done()
    }

    async fn upkeep(&self, guard: Commit) -> Result<(), Error> {
        self.do_upkeep(guard).await
    }

    fn announce(&self, state: Option<ViewState>) {
        if state.is_none() {
            *self.upkeep.lock() = Upkeep::default();
        }
        let built: Vec<_> = self.catalog.ids.iter().copied().filter(|id| self.upkeep.lock().has_built(*id)).collect();
        self.recent.send_if_modified(|recent| recent.set_standing(Standing { state, built }));
    }

    /// Rows without a checkpoint are left over from a deletion that a crash cut short.
    async fn reset(&self, fences: &[Fence]) -> Result<(), Error> {
        self.delete_leftovers(P::VERSION, fences).await
    }

    /// Deletes the older versions that the bus no longer lists.
    async fn caught_up(&self, owned: Partitions, fences: &[Fence]) -> Result<(), Error> {
        if self.is_oldest { self.delete_older_versions(owned, fences).await } else { Ok(()) }
    }
}
