//! Folds events into a projection's rows, which commit together with its checkpoint.
//!
//! A projection runs on one node, unless it has a partition key. Then it is split: each node handles the events, and
//! writes the rows, whose partition key falls in one of its partitions.

mod cleanup;
mod look_ahead;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;

use bombay_runtime::platform::{Mutex, Shared};
use futures_util::future::try_join_all;
use tokio::sync::watch;

use self::look_ahead::Upcoming;
use super::changes::RecentChanges;
use super::options::History;
use super::{Consumer, Delivery, HandleError, Sources};
use crate::bus::stream;
use crate::domain::key::{StartsWith, bytes_of, key_text, stored_key};
use crate::domain::key_range::KeyRange;
use crate::domain::projection::{EncodedRow, RowBytes, Statement};
use crate::engine::context::EngineContext;
use crate::engine::journal::decoded::Decoded;
use crate::engine::panic_to_error;
use crate::store::leases::Fence;
use crate::store::partition::{Partition, Partitions};
use crate::store::port::{Commit, Table};
use crate::wiring::Folds;
use crate::{Aggregate, Error, IdOf, Key, Position, Projection, Recorded, Rows};

/// The most rows that one event may read. Its handler is run again after each row is fetched, so the cost is quadratic.
const MAX_ROWS: usize = 1_000;

/// The rows that are kept between batches are dropped once they are more than this many, or `MAX_KEPT_BYTES` large.
const MAX_KEPT: usize = 4_096;
const MAX_KEPT_BYTES: usize = 4 << 20;

/// How a projection takes the events of one aggregate.
pub(crate) struct Source<P> {
    fold: fn(&mut Rows<'_, P>, &Decoded) -> Result<(), Error>,
    split: Option<Split>,
}

type FindKey = dyn Fn(&Decoded) -> Result<Option<Vec<u8>>, Error> + Send + Sync;

/// How a split projection finds the partition key of an event, and checks that a row has the same.
struct Split {
    key_of_event: Box<FindKey>,
    /// Takes the partition key, and the row's key.
    check_row: fn(&[u8], &[u8]) -> Result<(), Error>,
}

impl<P: Projection> Source<P> {
    pub(crate) fn new<A: Aggregate>() -> Self
    where
        P: Folds<A>,
    {
        let fold = |rows: &mut Rows<'_, P>, record: &Decoded| {
            P::fold(rows, record.recorded()?).map_err(|error| Error::of_handler(&*error))
        };
        Self { fold, split: None }
    }

    /// Splits the events by their aggregate's id, which is known without decoding them.
    pub(crate) fn split_by_id<A: Aggregate, K: Key>(self) -> Self
    where
        IdOf<A>: StartsWith<K>,
        P::Key: StartsWith<K>,
    {
        self.split::<K>(|record| Ok(Some(bytes_of(stored_key::<IdOf<A>>(stream::parts(&record.stream)?.id)?.start()))))
    }

    pub(crate) fn split_by<A: Aggregate, K: Key>(self, correlate: fn(&Recorded<A>) -> Option<K>) -> Self
    where
        P::Key: StartsWith<K>,
    {
        self.split::<K>(move |record| panic_to_error(|| Ok(correlate(record.recorded()?).as_ref().map(bytes_of))))
    }

    fn split<K: Key>(
        self,
        key_of_event: impl Fn(&Decoded) -> Result<Option<Vec<u8>>, Error> + Send + Sync + 'static,
    ) -> Self
    where
        P::Key: StartsWith<K>,
    {
        let check_row = |partition_key: &[u8], row: &[u8]| {
            if bytes_of(stored_key::<P::Key>(row)?.start()) == partition_key {
                return Ok(());
            }
            let (own, row) = (key_text::<K>(partition_key), key_text::<P::Key>(row));
            Err(Error::Handler(format!(
                "an event with the partition key {own:?} touched the row {row:?}, which belongs to another; mend the handler, or find the key with `correlate`"
            )))
        };
        Self { split: Some(Split { key_of_event: Box::new(key_of_event), check_row }), ..self }
    }
}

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
    /// The keys of the rows that have changed, each with the last event that changed it.
    changed: BTreeMap<Vec<u8>, Position>,
    statements: Vec<(Position, Statement)>,
    upcoming: Upcoming,
}

impl Batch {
    fn set(&mut self, key: Vec<u8>, row: Option<Vec<u8>>) {
        self.bytes += row.as_ref().map_or(0, Vec::len);
        self.bytes -= self.rows.insert(key, row).flatten().map_or(0, |old| old.len());
    }
}

impl<P: Projection> Projector<P> {
    pub(crate) fn new(context: Shared<EngineContext>, sources: Sources<Source<P>>, is_oldest: bool) -> Self {
        let recent = watch::Sender::new(RecentChanges::new(context.placement.node));
        let (kept, takes_early_rows) = (Mutex::new(Default::default()), cfg!(panic = "unwind").into());
        Self { context, sources, is_oldest, recent, kept, takes_early_rows }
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
                batch.changed.insert(key.clone(), record.position);
                batch.set(key, row);
            }
        }
        batch.statements.extend(statements.into_iter().map(|statement| (record.position, statement)));
        Ok(None)
    }

    async fn fetch(&self, key: Vec<u8>) -> Result<EncodedRow, Error> {
        let row = self.context.store.get(Table::Rows, &row_key(P::NAME, P::VERSION, &key)).await?;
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
            fetched.into_iter().for_each(|(key, row)| batch.set(key, row));
        }
        Err(Error::TooMany(MAX_ROWS).into())
    }

    fn finish(&self, batch: &mut Batch, commit: &mut Commit) {
        commit.statements.append(&mut batch.statements);
        for key in batch.changed.keys() {
            let stored = row_key(P::NAME, P::VERSION, key);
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
            self.recent.send_modify(|recent| changed.into_iter().for_each(|(key, cause)| recent.push(key, cause)));
        }
    }

    fn reloaded(&self) {
        drop(self.begin());
        self.recent.send_modify(RecentChanges::lose_track);
    }

    fn recent_changes(&self) -> Option<watch::Receiver<RecentChanges>> {
        Some(self.recent.subscribe())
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
