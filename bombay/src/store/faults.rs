//! Fault injection for Bombay's own tests: a wrapper around any store that fails, delays and counts its commits.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use bombay_runtime::platform::{BoxFuture, Mutex, Shared};
use tokio::sync::watch;

use super::format::Format;
use super::leases::Leases;
use super::port::{Commit, CommitError, Entry, Migration, Page, Pending, Port, Read, Record, Selection, Table};
use crate::domain::key_range::{Direction, KeyRange};
use crate::{Error, Position, Version};

/// Selects the commits that a fault applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Commits {
    /// Commits that store a command's idempotency record.
    OfCommands,
    /// Commits that append a saga's events.
    OfSagas,
    /// Commits that store the checkpoint of the consumer with this name.
    Of(&'static str),
    /// Commits that build or delete an index, and are no part of a batch.
    OfIndexes,
    /// Commits that store a snapshot.
    OfSnapshots,
    /// Commits that fire entries of the due queue.
    OfTheTimer,
    /// Commits that store, tick or remove a schedule.
    OfSchedules,
    /// Commits that change a blob's record, or fire its deadline.
    OfBlobs,
    /// Commits that change an accumulator.
    OfAccumulators,
    /// Commits that store a mirror's watermark.
    OfMirrors,
}

/// The fault that is injected into a commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// The commit is not stored, and its outcome is reported as unknown.
    Lost,
    /// The commit is stored, but its outcome is reported as unknown.
    Unacknowledged,
    /// The outcome is reported as unknown, and the commit is stored just before the next scan of a projection's rows.
    Late,
    /// The outcome is reported as unknown, and the commit is stored just before the next commit.
    InFlight,
    /// The commit is not stored, and is reported as a conflict.
    Conflict,
    /// The commit is stored, and then the log skips some positions.
    LeavesGap,
}

/// A test's handle for injecting faults into a store, and for reading its counters.
#[derive(Clone)]
pub struct Faults(Shared<FaultState>);

struct FaultState {
    planned: Mutex<VecDeque<(Commits, Mishap)>>,
    /// The commit that [`Mishap::Late`] has put off.
    late: Mutex<Option<Commit>>,
    /// The commit that [`Mishap::InFlight`] has put off.
    in_flight: Mutex<Option<Commit>>,
    held: watch::Sender<Option<Commits>>,
    holds_first_page: watch::Sender<bool>,
    /// How many commits and reads are being held.
    waiting: watch::Sender<usize>,
    /// Set by [`Faults::freeze_at`], with the number of steps that are still to pass.
    freeze: Mutex<Option<(Commits, u32)>>,
    ignores_fences: AtomicBool,
    commits: AtomicU64,
    reads: AtomicU64,
    checkpoints: Mutex<HashMap<Vec<u8>, u64>>,
    events_read: AtomicU64,
    records_read: AtomicU64,
    rows_scanned: AtomicU64,
    rows_fetched: AtomicU64,
    rows_written: AtomicU64,
}

impl Default for Faults {
    fn default() -> Self {
        Self(Shared::new(FaultState {
            planned: Mutex::new(VecDeque::new()),
            late: Mutex::new(None),
            in_flight: Mutex::new(None),
            held: watch::Sender::new(None),
            holds_first_page: watch::Sender::new(false),
            waiting: watch::Sender::new(0),
            freeze: Mutex::new(None),
            ignores_fences: AtomicBool::new(false),
            commits: AtomicU64::new(0),
            reads: AtomicU64::new(0),
            checkpoints: Mutex::new(HashMap::new()),
            events_read: AtomicU64::new(0),
            records_read: AtomicU64::new(0),
            rows_scanned: AtomicU64::new(0),
            rows_fetched: AtomicU64::new(0),
            rows_written: AtomicU64::new(0),
        }))
    }
}

impl Faults {
    /// Injects `fault` into the next commit that matches `commits`. A commit takes at most one planned fault.
    pub fn plan(&self, commits: Commits, fault: Mishap) {
        self.0.planned.lock().push_back((commits, fault));
    }

    /// How many planned faults have not happened yet.
    pub fn planned(&self) -> usize {
        self.0.planned.lock().len()
    }

    /// Makes the commits that match `commits` wait until [`release`](Self::release).
    pub fn hold(&self, commits: Commits) {
        self.0.held.send_replace(Some(commits));
    }

    /// Makes a read of the log from its start wait until [`release`](Self::release).
    pub fn hold_reads_from_the_start(&self) {
        self.0.holds_first_page.send_replace(true);
    }

    /// Holds for ever at one step, for a test to kill the process there. Each commit that matches `commits` has two
    /// steps, before and after it is stored, and they count from 0.
    pub fn freeze_at(&self, commits: Commits, step: u32) {
        *self.0.freeze.lock() = Some((commits, step));
    }

    /// Waits until a commit or a read is being held.
    pub async fn holding(&self) {
        let _ = self.0.waiting.subscribe().wait_for(|waiting| *waiting > 0).await;
    }

    /// How many commits and reads are being held.
    pub fn held(&self) -> usize {
        *self.0.waiting.borrow()
    }

    /// Ends a [`hold`](Self::hold), so that the waiting commits go on.
    pub fn release(&self) {
        self.0.held.send_replace(None);
        self.0.holds_first_page.send_replace(false);
    }

    /// Turns fencing off, so that a node can commit after losing its lease. A test uses this to show that its checks
    /// would notice.
    pub fn ignore_fences(&self) {
        self.0.ignores_fences.store(true, Relaxed);
    }

    /// How many commits have been asked for.
    pub fn commits(&self) -> u64 {
        self.0.commits.load(Relaxed)
    }

    /// How many commits have carried the checkpoint of this consumer.
    pub fn commits_of(&self, consumer: &str) -> u64 {
        self.0.checkpoints.lock().get(consumer.as_bytes()).copied().unwrap_or(0)
    }

    /// How many events have been read from streams.
    pub fn events_read(&self) -> u64 {
        self.0.events_read.load(Relaxed)
    }

    /// How many records have been read from the log.
    pub fn records_read(&self) -> u64 {
        self.0.records_read.load(Relaxed)
    }

    /// How many rows of projections have been looked up by key.
    pub fn rows_fetched(&self) -> u64 {
        self.0.rows_fetched.load(Relaxed)
    }

    /// How many rows and index entries of projections have been scanned.
    pub fn rows_scanned(&self) -> u64 {
        self.0.rows_scanned.load(Relaxed)
    }

    /// How many rows of projections commits have asked to write.
    pub fn rows_written(&self) -> u64 {
        self.0.rows_written.load(Relaxed)
    }

    /// How many reads of any kind there have been.
    pub fn reads(&self) -> u64 {
        self.0.reads.load(Relaxed)
    }

    pub(super) fn wrap(&self, inner: Shared<dyn Port>) -> Shared<dyn Port> {
        Shared::new(FaultyStore { inner, state: self.0.clone() })
    }
}

struct FaultyStore {
    inner: Shared<dyn Port>,
    state: Shared<FaultState>,
}

impl Commits {
    fn matches(self, commit: &Commit) -> bool {
        let mut puts = commit.writes.iter().filter(|cell| cell.value.is_some());
        match self {
            Self::OfCommands => puts.any(|cell| cell.table == Table::Claims),
            Self::OfSagas => {
                commit.appends.iter().any(|append| crate::domain::tenant::bare(&append.stream).starts_with(b"s"))
            }
            Self::Of(consumer) => puts.any(|cell| cell.table == Table::Checkpoints && cell.key == consumer.as_bytes()),
            Self::OfIndexes => {
                commit.writes.iter().map(|cell| cell.table).collect::<BTreeSet<_>>() == [Table::Indexes].into()
            }
            Self::OfTheTimer => commit.expects.iter().any(|cell| cell.table == Table::Due),
            Self::OfSchedules => commit.expects.iter().any(|cell| cell.table == Table::Schedules),
            Self::OfBlobs => {
                commit.writes.iter().any(|cell| cell.table == Table::Blobs)
                    || commit.notes.iter().any(|note| crate::domain::tenant::bare(&note.stream).starts_with(b"b"))
            }
            Self::OfAccumulators => puts.any(|cell| cell.table == Table::Accumulators),
            Self::OfMirrors => puts.any(|cell| cell.table == Table::Marks && cell.key.starts_with(b"watermark ")),
            Self::OfSnapshots => puts.any(|cell| cell.table == Table::Snapshots),
        }
    }
}

impl FaultyStore {
    fn read(&self) -> &dyn Port {
        self.state.reads.fetch_add(1, Relaxed);
        &*self.inner
    }

    async fn take_fault_for(&self, commit: &Commit) -> Option<Mishap> {
        let holds = |held: &Option<Commits>| held.is_some_and(|commits| commits.matches(commit));
        if holds(&self.state.held.borrow()) {
            self.state.waiting.send_modify(|waiting| *waiting += 1);
            let _ = self.state.held.subscribe().wait_for(|held| !holds(held)).await;
            self.state.waiting.send_modify(|waiting| *waiting -= 1);
        }
        for cell in commit.writes.iter().filter(|cell| cell.table == Table::Checkpoints) {
            *self.state.checkpoints.lock().entry(cell.key.clone()).or_default() += 1;
        }
        let mut planned = self.state.planned.lock();
        let index = planned.iter().position(|(commits, _)| commits.matches(commit))?;
        planned.remove(index).map(|(_, mishap)| mishap)
    }

    async fn step(&self, counts: bool) {
        let is_frozen = match self.state.freeze.lock().as_mut().filter(|_| counts) {
            Some((_, left)) => std::mem::replace(left, left.saturating_sub(1)) == 0,
            None => false,
        };
        if is_frozen {
            self.state.waiting.send_modify(|waiting| *waiting += 1);
            std::future::pending().await
        }
    }

    async fn store(&self, commit: Commit, gap: u64) -> Result<Position, CommitError> {
        let has_steps = self.state.freeze.lock().is_some_and(|(commits, _)| commits.matches(&commit));
        self.step(has_steps).await;
        let last = self.inner.commit(commit).await?;
        self.step(has_steps).await;
        if gap > 0 {
            // A filler record with an empty stream name makes the log skip to its position. `Read::log` below hides it.
            let position = Position::new(last.get() + gap);
            let filler = Record { position, stream: Vec::new(), version: Version::ZERO, body: Vec::new() };
            self.inner.commit(Commit { restored: vec![filler], ..Commit::default() }).await?;
        }

        Ok(last)
    }
}

impl Read for FaultyStore {
    fn stream<'a>(&'a self, stream: &'a [u8], after: Version, limit: usize) -> Pending<'a, Page<Record>> {
        Box::pin(async move {
            let page = self.read().stream(stream, after, limit).await?;
            self.state.events_read.fetch_add(page.items.len() as u64, Relaxed);
            Ok(page)
        })
    }

    fn log(&self, after: Position, limit: usize) -> Pending<'_, Page<Record>> {
        Box::pin(async move {
            if after == Position::ZERO && *self.state.holds_first_page.borrow() {
                self.state.waiting.send_modify(|waiting| *waiting += 1);
                let _ = self.state.holds_first_page.subscribe().wait_for(|holds| !holds).await;
                self.state.waiting.send_modify(|waiting| *waiting -= 1);
            }
            let mut page = self.read().log(after, limit).await?;
            self.state.records_read.fetch_add(page.items.len() as u64, Relaxed);
            page.items.retain(|record| !record.stream.is_empty());
            Ok(page)
        })
    }

    fn stream_names<'a>(&'a self, prefix: &'a [u8], limit: usize) -> Pending<'a, Vec<Vec<u8>>> {
        self.read().stream_names(prefix, limit)
    }

    fn get<'a>(&'a self, table: Table, key: &'a [u8]) -> Pending<'a, Option<Vec<u8>>> {
        self.state.rows_fetched.fetch_add((table == Table::Rows).into(), Relaxed);
        self.read().get(table, key)
    }

    fn seek<'a>(
        &'a self,
        table: Table,
        range: &'a KeyRange,
        direction: Direction,
        limit: usize,
    ) -> Pending<'a, Page<Entry>> {
        Box::pin(async move {
            let late = self.state.late.lock().take_if(|_| table == Table::Rows);
            if let Some(commit) = late {
                self.inner.commit(commit).await?;
            }
            let page = self.read().seek(table, range, direction, limit).await?;
            let rows = if matches!(table, Table::Rows | Table::Indexes) { page.items.len() } else { 0 };
            self.state.rows_scanned.fetch_add(rows as u64, Relaxed);
            Ok(page)
        })
    }

    fn count<'a>(&'a self, table: Table, range: &'a KeyRange, limit: usize) -> Pending<'a, usize> {
        self.read().count(table, range, limit)
    }
}

impl Port for FaultyStore {
    fn commit(&self, mut commit: Commit) -> BoxFuture<'_, Result<Position, CommitError>> {
        Box::pin(async move {
            self.state.commits.fetch_add(1, Relaxed);
            let rows = commit.writes.iter().filter(|cell| cell.table == Table::Rows).count();
            self.state.rows_written.fetch_add(rows as u64, Relaxed);
            if self.state.ignores_fences.load(Relaxed) {
                commit.fences.clear();
            }
            let in_flight = self.state.in_flight.lock().take();
            if let Some(earlier) = in_flight {
                self.inner.commit(earlier).await?;
            }
            let fault = self.take_fault_for(&commit).await;
            let unknown = Err(CommitError::Unknown(Error::Store("a planned fault".into())));
            match fault {
                None => self.store(commit, 0).await,
                Some(Mishap::LeavesGap) => self.store(commit, 100).await,
                Some(Mishap::Unacknowledged) => self.store(commit, 0).await.and(unknown),
                Some(Mishap::Late) => {
                    *self.state.late.lock() = Some(commit);
                    unknown
                }
                Some(Mishap::InFlight) => {
                    *self.state.in_flight.lock() = Some(commit);
                    unknown
                }
                Some(Mishap::Lost) => unknown,
                Some(Mishap::Conflict) => Err(CommitError::Conflict),
            }
        })
    }

    fn head(&self) -> watch::Receiver<Position> {
        self.inner.head()
    }

    fn refresh(&self) -> Pending<'_, Position> {
        self.inner.refresh()
    }

    fn format(&self) -> Format {
        self.inner.format()
    }

    fn reclaim(&self) -> Pending<'_, ()> {
        self.inner.reclaim()
    }

    fn lasting_failure(&self) -> Option<Error> {
        self.inner.lasting_failure()
    }

    fn leases(&self) -> Option<&dyn Leases> {
        self.inner.leases()
    }

    fn migrate<'a>(&'a self, migrations: &'a [Migration]) -> Pending<'a, ()> {
        self.inner.migrate(migrations)
    }

    fn select<'a>(&'a self, selection: &'a Selection) -> Pending<'a, Vec<String>> {
        self.inner.select(selection)
    }

    fn freeze(&self) -> Pending<'_, Shared<dyn Read>> {
        self.inner.freeze()
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.inner.close()
    }
}
