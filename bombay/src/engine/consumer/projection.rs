//! Folds events into a projection's rows, which commit together with its checkpoint.

use std::collections::BTreeMap;

use bombay_runtime::platform::Shared;
use tokio::sync::watch;

use super::changes::Recent;
use super::{Consumer, Delivery, Setback, Sources, letter};
use crate::domain::projection::{RowBytes, Statement};
use crate::engine::context::Core;
use crate::engine::record;
use crate::store::leases::Fence;
use crate::store::partition::Partition;
use crate::store::port::{Commit, Record, Span, Table};
use crate::wiring::Folds;
use crate::{Aggregate, Error, Position, Projection, Rows};

/// The most rows that one event may read. Each runs its handler again, so the cost grows with the square.
const MAX_ROWS: usize = 1_000;

pub(in crate::engine) type Source<P> = fn(&mut Rows<'_, P>, &Record) -> Result<(), Error>;

pub(in crate::engine) fn source<P: Folds<A>, A: Aggregate>() -> Source<P> {
    |rows, record| P::fold(rows, &record::recorded(record)?).map_err(|error| Error::of_handler(&*error))
}

pub(in crate::engine) fn consumer_name(name: &str, version: u32) -> String {
    format!("{}{version}", name_prefix(name))
}

/// Any event may touch any row. All versions share the lease, so one can retire another.
pub(in crate::engine) fn partition_of(name: &str) -> Partition {
    Partition::of(name.as_bytes())
}

fn name_prefix(name: &str) -> String {
    format!("projection:{name}@")
}

pub(in crate::engine) fn row_key(name: &str, version: u32, key: &[u8]) -> Vec<u8> {
    [name.as_bytes(), &[0], &version.to_be_bytes(), key].concat()
}

pub(in crate::engine) struct Projector<P> {
    pub(in crate::engine) core: Shared<Core>,
    pub(in crate::engine) sources: Sources<Source<P>>,
    /// Whether the bus has no older version of it, whose rows would have to stay.
    pub(in crate::engine) is_oldest: bool,
    pub(in crate::engine) recent: watch::Sender<Recent>,
}

#[derive(Default)]
pub(in crate::engine) struct Work {
    rows: RowBytes,
    /// Each with the last event that changed it.
    changed: BTreeMap<Vec<u8>, Position>,
    statements: Vec<(Position, Statement)>,
}

fn fenced(fences: &[Fence]) -> Commit {
    Commit { fences: fences.to_vec(), ..Commit::default() }
}

impl<P: Projection> Projector<P> {
    /// The key of a row that must be fetched first, or `None` once the event is folded in.
    fn attempt(&self, work: &mut Work, record: &Record) -> Result<Option<Vec<u8>>, Setback> {
        let mut rows = Rows::over(&work.rows);
        let source = self.sources.require(record)?;
        let folded = crate::engine::guarded(|| source(&mut rows, record));
        if let Some(missing) = rows.take_missing() {
            return Ok(Some(missing));
        }
        folded?;
        let statements = std::mem::take(&mut rows.statements);
        for (key, row) in rows.into_changes()? {
            if work.rows.get(&key) != Some(&row) {
                work.changed.insert(key.clone(), record.position);
                work.rows.insert(key, row);
            }
        }
        work.statements.extend(statements.into_iter().map(|statement| (record.position, statement)));
        Ok(None)
    }

    /// Each of its commits starts as `guard` makes it.
    async fn clear(&self, table: Table, mut span: Span, guard: impl Fn() -> Commit) -> Result<(), Error> {
        loop {
            let mut commit = guard();
            for (key, _) in self.core.store.scan(table, &span, 1_024).await?.items {
                span.from = Span::after(&key);
                commit.delete(table, key);
            }
            if commit.is_empty() {
                return Ok(());
            }
            self.core.commit(commit).await?;
        }
    }

    async fn clear_letters(&self, version: u32, guard: impl Fn() -> Commit) -> Result<(), Error> {
        self.clear(Table::DeadLetters, Span::prefix(&letter::prefix(&consumer_name(P::NAME, version))), guard).await
    }
}

impl<P: Projection> Consumer for Projector<P> {
    type Work = Work;

    fn lane(&self, record: &Record) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.sources.lane(record))
    }

    fn pinned(&self) -> Option<Partition> {
        Some(partition_of(P::NAME))
    }

    async fn handle(&self, work: &mut Work, delivery: &Delivery) -> Result<(), Setback> {
        for attempt in 0..=MAX_ROWS {
            if attempt % 32 == 31 {
                bombay_runtime::platform::yield_now().await;
            }
            let Some(key) = self.attempt(work, &delivery.record)? else { return Ok(()) };
            let row = self.core.store.get(Table::Rows, &row_key(P::NAME, P::VERSION, &key)).await?;
            work.rows.insert(key, row);
        }
        Err(Error::TooMany(MAX_ROWS).into())
    }

    fn finish(&self, work: &mut Work, commit: &mut Commit) {
        commit.statements.append(&mut work.statements);
        for key in work.changed.keys() {
            let stored = row_key(P::NAME, P::VERSION, key);
            match work.rows.remove(key).flatten() {
                Some(row) => commit.put(Table::Rows, stored, row),
                None => commit.delete(Table::Rows, stored),
            }
        }
    }

    fn committed(&self, Work { changed, .. }: Work) {
        if !changed.is_empty() {
            self.recent.send_modify(|recent| changed.into_iter().for_each(|(key, cause)| recent.push(key, cause)));
        }
    }

    fn reloaded(&self) {
        self.recent.send_modify(Recent::lose_track);
    }

    fn recent(&self) -> Option<watch::Receiver<Recent>> {
        Some(self.recent.subscribe())
    }

    /// Rows without a checkpoint are left from a retirement that was cut short.
    async fn reset(&self, fences: &[Fence]) -> Result<(), Error> {
        // A first commit that was given up on may land meanwhile, and its rows must stay.
        let guard = || {
            let mut commit = fenced(fences);
            commit.expect(Table::Checkpoints, consumer_name(P::NAME, P::VERSION).into(), None);
            commit
        };
        self.clear_letters(P::VERSION, guard).await?;
        self.clear(Table::Rows, Span::prefix(&row_key(P::NAME, P::VERSION, &[])), guard).await
    }

    /// Retires the older versions that the bus no longer lists. Their checkpoints go first, so
    /// that going back to one rebuilds it.
    async fn caught_up(&self, fences: &[Fence]) -> Result<(), Error> {
        if !self.is_oldest {
            return Ok(());
        }
        let prefix = name_prefix(P::NAME);
        for (key, _) in self.core.store.entries(Table::Checkpoints, Span::prefix(prefix.as_bytes()), 1_024).await? {
            let version = str::from_utf8(&key[prefix.len()..]).ok().and_then(|number| number.parse::<u32>().ok());
            if let Some(version) = version.filter(|version| *version < P::VERSION) {
                let mut commit = fenced(fences);
                commit.delete(Table::Checkpoints, key);
                self.core.commit(commit).await?;
                self.clear_letters(version, || fenced(fences)).await?;
            }
        }
        self.clear(
            Table::Rows,
            Span { from: row_key(P::NAME, 0, &[]), until: Some(row_key(P::NAME, P::VERSION, &[])) },
            || fenced(fences),
        )
        .await
    }
}
