//! Folds events into a projection's rows, which commit together with its checkpoint.

use std::collections::BTreeMap;

use bombay_runtime::platform::Shared;
use tokio::sync::watch;

use super::changes::RecentChanges;
use super::{Consumer, Delivery, HandleError, Sources, dead_letter};
use crate::domain::key_range::KeyRange;
use crate::domain::projection::{RowBytes, Statement};
use crate::engine::context::EngineContext;
use crate::engine::journal::record;
use crate::engine::panic_to_error;
use crate::store::leases::Fence;
use crate::store::partition::Partition;
use crate::store::port::{Commit, Record, Table};
use crate::wiring::Folds;
use crate::{Aggregate, Error, Position, Projection, Rows};

/// The most rows that one event may read. Its handler is run again after each row is fetched, so the cost is quadratic.
const MAX_ROWS: usize = 1_000;

pub(crate) type Source<P> = fn(&mut Rows<'_, P>, &Record) -> Result<(), Error>;

pub(crate) fn source<P: Folds<A>, A: Aggregate>() -> Source<P> {
    |rows, record| P::fold(rows, &record::recorded(record)?).map_err(|error| Error::of_handler(&*error))
}

pub(crate) fn consumer_name(name: &str, version: u32) -> String {
    format!("{}{version}", name_prefix(name))
}

/// The partition whose holder runs the whole projection, which cannot be split since any event may touch any row. All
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
    pub(crate) context: Shared<EngineContext>,
    pub(crate) sources: Sources<Source<P>>,
    /// Whether this is the oldest version of the projection on the bus. Only then may it delete the rows of all older
    /// versions.
    pub(crate) is_oldest: bool,
    pub(crate) recent: watch::Sender<RecentChanges>,
}

#[derive(Default)]
pub(crate) struct Batch {
    /// The rows that have been fetched or written, where `None` is a row that does not exist.
    rows: RowBytes,
    /// The keys of the rows that have changed, each with the last event that changed it.
    changed: BTreeMap<Vec<u8>, Position>,
    statements: Vec<(Position, Statement)>,
}

fn fenced(fences: &[Fence]) -> Commit {
    Commit { fences: fences.to_vec(), ..Commit::default() }
}

impl<P: Projection> Projector<P> {
    /// Runs the handler, which is synchronous. If it asks for a row that is not in the batch, its changes are dropped
    /// and that row's key is returned, to be fetched for the next attempt.
    fn attempt(&self, batch: &mut Batch, record: &Record) -> Result<Option<Vec<u8>>, HandleError> {
        let mut rows = Rows::over(&batch.rows);
        let source = self.sources.require(record)?;
        let folded = panic_to_error(|| source(&mut rows, record));
        if let Some(missing) = rows.take_missing() {
            return Ok(Some(missing));
        }
        folded?;
        let statements = std::mem::take(&mut rows.statements);
        for (key, row) in rows.into_changes()? {
            if batch.rows.get(&key) != Some(&row) {
                batch.changed.insert(key.clone(), record.position);
                batch.rows.insert(key, row);
            }
        }
        batch.statements.extend(statements.into_iter().map(|statement| (record.position, statement)));
        Ok(None)
    }

    /// Deletes a range of keys in several commits. `guard` makes each commit, with the conditions that it must meet.
    async fn clear(&self, table: Table, mut range: KeyRange, guard: impl Fn() -> Commit) -> Result<(), Error> {
        loop {
            let mut commit = guard();
            for (key, _) in self.context.store.scan(table, &range, 1_024).await?.items {
                range.from = KeyRange::after(&key);
                commit.delete(table, key);
            }
            if commit.is_empty() {
                return Ok(());
            }
            self.context.commit(commit).await?;
        }
    }

    /// The older versions that have something in `table`, whose keys start with the name of a consumer.
    async fn older_versions(&self, table: Table) -> Result<Vec<u32>, Error> {
        let (prefix, mut versions) = (name_prefix(P::NAME), Vec::new());
        let mut range = KeyRange::prefix(prefix.as_bytes());
        while let Some((key, _)) = self.context.store.entries(table, range.clone(), 1).await?.pop() {
            let name = key.split(|byte| *byte == 0).next().unwrap_or_default();
            let version = str::from_utf8(&name[prefix.len()..]).ok().and_then(|number| number.parse::<u32>().ok());
            versions.extend(version.filter(|version| *version < P::VERSION));
            range.from = [name, &[1]].concat();
        }
        Ok(versions)
    }

    async fn clear_dead_letters(&self, version: u32, guard: impl Fn() -> Commit) -> Result<(), Error> {
        self.clear(Table::DeadLetters, KeyRange::prefix(&dead_letter::prefix(&consumer_name(P::NAME, version))), guard)
            .await
    }
}

impl<P: Projection> Consumer for Projector<P> {
    type Batch = Batch;

    fn ordering_key(&self, record: &Record) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.sources.ordering_key(record))
    }

    fn pinned_to(&self) -> Option<Partition> {
        Some(partition_of(P::NAME))
    }

    async fn is_rebuilding(&self) -> Result<bool, Error> {
        let versions = KeyRange::prefix(name_prefix(P::NAME).as_bytes());
        Ok(!self.context.store.entries(Table::Checkpoints, versions, 1).await?.is_empty())
    }

    async fn handle(&self, batch: &mut Batch, delivery: &Delivery) -> Result<(), HandleError> {
        for attempt in 0..=MAX_ROWS {
            if attempt % 32 == 31 {
                bombay_runtime::platform::yield_now().await;
            }
            let Some(key) = self.attempt(batch, &delivery.record)? else { return Ok(()) };
            let row = self.context.store.get(Table::Rows, &row_key(P::NAME, P::VERSION, &key)).await?;
            batch.rows.insert(key, row);
        }
        Err(Error::TooMany(MAX_ROWS).into())
    }

    fn finish(&self, batch: &mut Batch, commit: &mut Commit) {
        commit.statements.append(&mut batch.statements);
        for key in batch.changed.keys() {
            let stored = row_key(P::NAME, P::VERSION, key);
            match batch.rows.remove(key).flatten() {
                Some(row) => commit.put(Table::Rows, stored, row),
                None => commit.delete(Table::Rows, stored),
            }
        }
    }

    fn committed(&self, Batch { changed, .. }: Batch) {
        if !changed.is_empty() {
            self.recent.send_modify(|recent| changed.into_iter().for_each(|(key, cause)| recent.push(key, cause)));
        }
    }

    fn reloaded(&self) {
        self.recent.send_modify(RecentChanges::lose_track);
    }

    fn recent_changes(&self) -> Option<watch::Receiver<RecentChanges>> {
        Some(self.recent.subscribe())
    }

    /// Deletes this version's rows. Rows without a checkpoint are left over from a deletion that a crash cut short.
    async fn reset(&self, fences: &[Fence]) -> Result<(), Error> {
        // An earlier first commit of the projection, whose outcome was unknown, may still be stored. Its rows must not
        // be deleted, so each deletion expects that there is still no checkpoint.
        let guard = || {
            let mut commit = fenced(fences);
            commit.expect(Table::Checkpoints, consumer_name(P::NAME, P::VERSION).into(), None);
            commit
        };
        self.clear_dead_letters(P::VERSION, guard).await?;
        self.clear(Table::Rows, KeyRange::prefix(&row_key(P::NAME, P::VERSION, &[])), guard).await
    }

    /// Deletes the older versions that the bus no longer lists. Their checkpoints go first, so that an older version
    /// which is deployed again rebuilds its rows instead of trusting what is left of them.
    async fn caught_up(&self, fences: &[Fence]) -> Result<(), Error> {
        if !self.is_oldest {
            return Ok(());
        }
        for version in self.older_versions(Table::Checkpoints).await? {
            let mut commit = fenced(fences);
            commit.delete(Table::Checkpoints, consumer_name(P::NAME, version).into());
            self.context.commit(commit).await?;
        }
        for version in self.older_versions(Table::DeadLetters).await? {
            self.clear_dead_letters(version, || fenced(fences)).await?;
        }
        self.clear(
            Table::Rows,
            KeyRange { from: row_key(P::NAME, 0, &[]), until: Some(row_key(P::NAME, P::VERSION, &[])) },
            || fenced(fences),
        )
        .await
    }
}
