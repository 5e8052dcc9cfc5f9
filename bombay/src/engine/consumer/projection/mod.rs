//! Folds events into a projection's rows, which commit together with their index entries and its checkpoint.
//!
//! A projection runs on one node, unless it has a partition key. Then it is split: each node handles the events, and
//! writes the rows, whose partition key falls in one of its partitions.

mod build;
pub(crate) mod catalog;
mod cleanup;
#[cfg(feature = "multi-thread")]
pub(crate) mod copy;
pub(crate) mod coverage;
mod entries;
pub(crate) mod keys;
mod look_ahead;
mod purged;
mod source;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicBool;

use bombay_runtime::platform::{Mutex, Shared};
use futures_util::future::try_join_all;
use tokio::sync::watch;

use self::build::Upkeep;
use self::catalog::Catalog;
use self::look_ahead::Upcoming;
pub(crate) use self::source::Source;
use self::source::Split;
use super::changes::States;
use super::changes::{RecentChanges, Standing};
use super::options::History;
use super::{Consumer, Delivery, HandleError, Sources};
use crate::domain::key_range::KeyRange;
use crate::domain::projection::{RowBytes, Statement};
use crate::domain::tenant::Tenant;
use crate::engine::context::EngineContext;
use crate::engine::context::residence;
use crate::engine::journal::decoded::Decoded;
use crate::engine::journal::tombstone;
use crate::engine::panic_to_error;
use crate::store::leases::Fence;
use crate::store::partition::{Partition, Partitions};
use crate::store::port::{Commit, Port, Table};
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

const KIND: &str = "projection:";

pub(crate) fn is_projection(consumer: &str) -> bool {
    consumer.starts_with(KIND)
}

fn name_prefix(name: &str) -> String {
    format!("{KIND}{name}@")
}

/// Whether some version of the projection `name` has a checkpoint.
pub(crate) async fn has_any_version(store: &dyn Port, name: &str) -> Result<bool, Error> {
    Ok(!store.entries(Table::Checkpoints, KeyRange::prefix(name_prefix(name).as_bytes()), 1).await?.is_empty())
}

/// The name of the consumer that writes the row or the entry with this stored key.
#[cfg(feature = "simulation")]
pub(crate) fn consumer_of_row(key: &[u8]) -> Option<String> {
    keys::RowKeys::of(key).map(|keys| consumer_name(keys.name, keys.version))
}

/// The key of the mark that `consumer` has run SQL for `tenant`. Such a projection is built anew when the tenant is
/// moved, since the application's own tables do not move with it. The default tenant's mark is for SQL of any tenant.
/// An upgrade from format 1, which has no such marks, gives each projection one with a value that says "perhaps".
pub(crate) fn sql_mark(tenant: &Tenant, consumer: &str) -> Vec<u8> {
    tenant.key([b"sql ", consumer.as_bytes()].concat())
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
    /// Rows as they are stored. They stay so, since this runner is their only writer until it reloads.
    kept: Mutex<KnownRows>,
    /// Whether handlers may be shown rows ahead of their turn. That ends with the first one that panics at it.
    takes_early_rows: AtomicBool,
}

/// A row's tenant and its own key.
pub(crate) type RowKey = (Tenant, Vec<u8>);

/// The rows that have been fetched or written, where `None` is a row that does not exist.
#[derive(Default)]
struct KnownRows {
    by_tenant: BTreeMap<Tenant, RowBytes>,
    count: usize,
    /// The size of the rows' values.
    bytes: usize,
}

static NO_ROWS: RowBytes = RowBytes::new();

impl KnownRows {
    fn of(&self, tenant: &Tenant) -> &RowBytes {
        self.by_tenant.get(tenant).unwrap_or(&NO_ROWS)
    }

    fn row(&self, (tenant, key): &RowKey) -> Option<&[u8]> {
        self.of(tenant).get(key)?.as_deref()
    }

    /// Returns what was known under `key`.
    fn set(&mut self, (tenant, key): RowKey, row: Option<Vec<u8>>) -> Option<Option<Vec<u8>>> {
        self.bytes += row.as_ref().map_or(0, Vec::len);
        let old = self.by_tenant.entry(tenant).or_default().insert(key, row);
        self.count += usize::from(old.is_none());
        old.inspect(|old| self.bytes -= old.as_ref().map_or(0, Vec::len))
    }
}

#[derive(Default)]
pub(crate) struct Batch {
    rows: KnownRows,
    changed: BTreeMap<RowKey, RowChange>,
    statements: Vec<(Position, Statement)>,
    /// The tenants that get a [`sql_mark`].
    with_statements: BTreeSet<Tenant>,
    upcoming: Upcoming,
}

/// What a batch has done to one row.
struct RowChange {
    /// The last event that changed the row. It is zero for a mirror's row.
    cause: Position,
    /// The row as it is stored, if that is known and the projection has indexes.
    stored: Option<Option<Vec<u8>>>,
    /// Its index entries from before and after, once they have been worked out.
    entries: Vec<Vec<u8>>,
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
        let tenant = &record.tenant;
        let mut rows = Rows::over(batch.rows.of(tenant));
        let Source { fold, split, .. } = self.sources.require(record)?;
        let folded = panic_to_error(|| fold(&mut rows, record));
        if let Some(Split { check_row, .. }) = split {
            rows.keys().try_for_each(|row| check_row(&ordering_key[tenant.prefix().len()..], row))?;
        }
        if let Some(missing) = rows.take_missing() {
            return Ok(Some(missing));
        }
        folded?;
        let statements = std::mem::take(&mut rows.statements);
        for (key, row) in rows.into_changes()? {
            self.change(batch, (tenant.clone(), key), row, record.position);
        }
        if !statements.is_empty() {
            batch.with_statements.extend([tenant.clone(), Tenant::DEFAULT]);
        }
        batch.statements.extend(statements.into_iter().map(|statement| (record.position, statement)));
        Ok(None)
    }

    fn change(&self, batch: &mut Batch, key: RowKey, row: Option<Vec<u8>>, cause: Position) {
        if batch.rows.of(&key.0).get(&key.1) != Some(&row) {
            let stored = batch.rows.set(key.clone(), row).filter(|_| !self.catalog.ids.is_empty());
            batch.changed.entry(key).or_insert(RowChange { cause, stored, entries: Vec::new() }).cause = cause;
        }
    }

    async fn fetch(&self, key: RowKey) -> Result<(RowKey, Option<Vec<u8>>), Error> {
        let row = self.context.store.get(Table::Rows, &self.catalog.keys.stored(&key.0, &key.1)).await?;
        Ok((key, row))
    }
}

impl<P: Projection> Consumer for Projector<P> {
    const FOLLOWING: History = History::Read;

    type Batch = Batch;

    fn ordering_key(&self, record: &Decoded) -> Result<Option<Vec<u8>>, Error> {
        match self.sources.of(record) {
            Some(Source { split: Some(split), .. }) => (split.key_of_event)(record),
            source => Ok(source.map(|_| record.bare_stream().into())),
        }
    }

    fn key_of_tombstone(&self, record: &Decoded) -> Option<Vec<u8>> {
        self.ordering_key_of_purged(record)
    }

    fn is_split(&self) -> bool {
        self.sources.0.iter().any(|(_, source)| source.split.is_some())
    }

    fn pinned_to(&self) -> Option<Partition> {
        (!self.is_split()).then(|| partition_of(P::NAME))
    }

    async fn is_rebuilding(&self) -> Result<bool, Error> {
        has_any_version(&*self.context.store, P::NAME).await
    }

    fn begin(&self) -> Batch {
        Batch { rows: std::mem::take(&mut self.kept.lock()), ..Batch::default() }
    }

    async fn prepare(&self, batch: &mut Batch, deliveries: &[&Delivery]) {
        batch.upcoming = Upcoming::new(deliveries.iter().map(|delivery| delivery.record.clone()).collect());
    }

    async fn handle(&self, batch: &mut Batch, delivery: &Delivery) -> Result<(), HandleError> {
        if tombstone::is(&delivery.record) {
            return self.remove_purged(batch, delivery).await;
        }
        for attempt in 0..=MAX_ROWS {
            if attempt % 32 == 31 {
                bombay_runtime::platform::yield_now().await;
            }
            let Some(key) = self.attempt(batch, delivery)? else { return Ok(()) };
            let mut keys = self.look_ahead(&mut batch.upcoming, delivery.record.position, &batch.rows);
            keys.insert((delivery.record.tenant.clone(), key));
            let fetched = try_join_all(keys.into_iter().map(|key| self.fetch(key))).await?;
            fetched.into_iter().for_each(|(key, row)| _ = batch.rows.set(key, row));
        }
        Err(Error::TooMany(MAX_ROWS).into())
    }

    async fn complete(&self, batch: &mut Batch, commit: &mut Commit) -> Result<(), Error> {
        self.update_entries(batch, commit).await
    }

    fn finish(&self, batch: &mut Batch, commit: &mut Commit) {
        commit.statements.append(&mut batch.statements);
        for tenant in &batch.with_statements {
            commit.put(Table::Marks, sql_mark(tenant, &consumer_name(P::NAME, P::VERSION)), Vec::new());
        }
        let mut fenced = &Tenant::DEFAULT;
        for key @ (tenant, own) in batch.changed.keys() {
            if std::mem::replace(&mut fenced, tenant) != tenant {
                residence::fence(tenant, commit);
            }
            let stored = self.catalog.keys.stored(tenant, own);
            match batch.rows.row(key) {
                Some(row) => commit.put(Table::Rows, stored, row.into()),
                None => commit.delete(Table::Rows, stored),
            }
        }
    }

    fn committed(&self, Batch { rows, changed, .. }: Batch) {
        if rows.count <= MAX_KEPT && rows.bytes <= MAX_KEPT_BYTES {
            *self.kept.lock() = rows;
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

    fn announce(&self, States { shared: state, own: tenants }: States) {
        if state.is_none() {
            *self.upkeep.lock() = Upkeep::default();
        }
        let built: Vec<_> = self.catalog.ids.iter().copied().filter(|id| self.upkeep.lock().has_built(*id)).collect();
        self.recent.send_if_modified(|recent| recent.set_standing(Standing { state, built, tenants }));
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
