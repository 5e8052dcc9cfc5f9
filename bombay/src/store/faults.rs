//! A store that misbehaves on request, for Bombay's own tests.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use bombay_runtime::platform::{BoxFuture, Mutex, Shared};
use tokio::sync::watch;

use super::leases::Leases;
use super::port::{Commit, CommitError, Entry, Page, Pending, Port, Read, Record, Table};
use crate::domain::key_range::KeyRange;
use crate::{Error, Position, Version};

/// Which commits a fault hits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Commits {
    /// Those with a command's answer.
    OfCommands,
    /// Those with a saga's events.
    OfSagas,
    /// Those with the checkpoint of the consumer with this name.
    Of(&'static str),
    /// Those with a snapshot.
    OfSnapshots,
    /// Those that fire what is due.
    OfTheTimer,
    /// Those that store, tick or remove a schedule.
    OfSchedules,
}

/// What happens to a commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// It is not stored, and its outcome is reported as unknown.
    Lost,
    /// It is stored, and its outcome is reported as unknown.
    Unacknowledged,
    /// Its outcome is reported as unknown, and it is stored just before rows are next scanned.
    Late,
    /// Its outcome is reported as unknown, and it is stored just before the next commit.
    InFlight,
    /// It is reported as a conflict.
    Conflict,
    /// It is stored, and then some positions are used up with no record.
    LeavesGap,
}

/// The controls of a misbehaving store.
#[derive(Clone)]
pub struct Faults(Shared<Plan>);

struct Plan {
    planned: Mutex<VecDeque<(Commits, Mishap)>>,
    late: Mutex<Option<Commit>>,
    in_flight: Mutex<Option<Commit>>,
    held: watch::Sender<Option<Commits>>,
    waiting: watch::Sender<usize>,
    is_unfenced: AtomicBool,
    commits: AtomicU64,
    checkpoints: Mutex<HashMap<Vec<u8>, u64>>,
    events_read: AtomicU64,
    rows_scanned: AtomicU64,
}

impl Default for Faults {
    fn default() -> Self {
        Self(Shared::new(Plan {
            planned: Mutex::new(VecDeque::new()),
            late: Mutex::new(None),
            in_flight: Mutex::new(None),
            held: watch::Sender::new(None),
            waiting: watch::Sender::new(0),
            is_unfenced: AtomicBool::new(false),
            commits: AtomicU64::new(0),
            checkpoints: Mutex::new(HashMap::new()),
            events_read: AtomicU64::new(0),
            rows_scanned: AtomicU64::new(0),
        }))
    }
}

impl Faults {
    /// Plans a fault for the next such commit that has none.
    pub fn plan(&self, commits: Commits, fault: Mishap) {
        self.0.planned.lock().push_back((commits, fault));
    }

    /// How many planned faults have not happened yet.
    pub fn planned(&self) -> usize {
        self.0.planned.lock().len()
    }

    /// Makes such commits wait until `release`.
    pub fn hold(&self, commits: Commits) {
        self.0.held.send_replace(Some(commits));
    }

    /// Waits until a commit is being held.
    pub async fn holding(&self) {
        let _ = self.0.waiting.subscribe().wait_for(|waiting| *waiting > 0).await;
    }

    /// Lets held commits go on.
    pub fn release(&self) {
        self.0.held.send_replace(None);
    }

    /// Lets a superseded owner's commits through, to show that a check notices.
    pub fn ignore_fences(&self) {
        self.0.is_unfenced.store(true, Relaxed);
    }

    /// How many commits have been asked for.
    pub fn commits(&self) -> u64 {
        self.0.commits.load(Relaxed)
    }

    /// How many of them had the checkpoint of this consumer.
    pub fn commits_of(&self, consumer: &str) -> u64 {
        self.0.checkpoints.lock().get(consumer.as_bytes()).copied().unwrap_or(0)
    }

    /// How many events have been read from streams.
    pub fn events_read(&self) -> u64 {
        self.0.events_read.load(Relaxed)
    }

    /// How many rows of projections have been scanned.
    pub fn rows_scanned(&self) -> u64 {
        self.0.rows_scanned.load(Relaxed)
    }

    pub(super) fn around(&self, inner: Shared<dyn Port>) -> Shared<dyn Port> {
        Shared::new(Faulty { inner, plan: self.0.clone() })
    }
}

struct Faulty {
    inner: Shared<dyn Port>,
    plan: Shared<Plan>,
}

impl Commits {
    fn include(self, commit: &Commit) -> bool {
        let mut puts = commit.writes.iter().filter(|cell| cell.value.is_some());
        match self {
            Self::OfCommands => puts.any(|cell| cell.table == Table::Claims),
            Self::OfSagas => commit.appends.iter().any(|append| append.stream.starts_with(b"s")),
            Self::Of(consumer) => puts.any(|cell| cell.table == Table::Checkpoints && cell.key == consumer.as_bytes()),
            Self::OfTheTimer => commit.expects.iter().any(|cell| cell.table == Table::Due),
            Self::OfSchedules => commit.expects.iter().any(|cell| cell.table == Table::Schedules),
            Self::OfSnapshots => puts.any(|cell| cell.table == Table::Snapshots),
        }
    }
}

impl Faulty {
    async fn mishap_for(&self, commit: &Commit) -> Option<Mishap> {
        let holds = |held: &Option<Commits>| held.is_some_and(|commits| commits.include(commit));
        if holds(&self.plan.held.borrow()) {
            self.plan.waiting.send_modify(|waiting| *waiting += 1);
            let _ = self.plan.held.subscribe().wait_for(|held| !holds(held)).await;
            self.plan.waiting.send_modify(|waiting| *waiting -= 1);
        }
        for cell in commit.writes.iter().filter(|cell| cell.table == Table::Checkpoints) {
            *self.plan.checkpoints.lock().entry(cell.key.clone()).or_default() += 1;
        }
        let mut planned = self.plan.planned.lock();
        let index = planned.iter().position(|(commits, _)| commits.include(commit))?;
        planned.remove(index).map(|(_, mishap)| mishap)
    }

    async fn store(&self, commit: Commit, gap: u64) -> Result<Position, CommitError> {
        let last = self.inner.commit(commit).await?;
        if gap > 0 {
            // A record with no stream stands in for the used-up positions, and reads leave it out.
            let position = Position::new(last.get() + gap);
            let filler = Record { position, stream: Vec::new(), version: Version::ZERO, body: Vec::new() };
            self.inner.commit(Commit { restored: vec![filler], ..Commit::default() }).await?;
        }

        Ok(last)
    }
}

impl Read for Faulty {
    fn stream<'a>(&'a self, stream: &'a [u8], after: Version, limit: usize) -> Pending<'a, Page<Record>> {
        Box::pin(async move {
            let page = self.inner.stream(stream, after, limit).await?;
            self.plan.events_read.fetch_add(page.items.len() as u64, Relaxed);
            Ok(page)
        })
    }

    fn log(&self, after: Position, limit: usize) -> Pending<'_, Page<Record>> {
        Box::pin(async move {
            let mut page = self.inner.log(after, limit).await?;
            page.items.retain(|record| !record.stream.is_empty());
            Ok(page)
        })
    }

    fn get<'a>(&'a self, table: Table, key: &'a [u8]) -> Pending<'a, Option<Vec<u8>>> {
        self.inner.get(table, key)
    }

    fn scan<'a>(&'a self, table: Table, range: &'a KeyRange, limit: usize) -> Pending<'a, Page<Entry>> {
        Box::pin(async move {
            let late = self.plan.late.lock().take_if(|_| table == Table::Rows);
            if let Some(commit) = late {
                self.inner.commit(commit).await?;
            }
            let page = self.inner.scan(table, range, limit).await?;
            self.plan.rows_scanned.fetch_add(if table == Table::Rows { page.items.len() as u64 } else { 0 }, Relaxed);
            Ok(page)
        })
    }
}

impl Port for Faulty {
    fn commit(&self, mut commit: Commit) -> BoxFuture<'_, Result<Position, CommitError>> {
        Box::pin(async move {
            self.plan.commits.fetch_add(1, Relaxed);
            if self.plan.is_unfenced.load(Relaxed) {
                commit.fences.clear();
            }
            let in_flight = self.plan.in_flight.lock().take();
            if let Some(earlier) = in_flight {
                self.inner.commit(earlier).await?;
            }
            let fault = self.mishap_for(&commit).await;
            let unknown = Err(CommitError::Unknown(Error::Store("a planned fault".into())));
            match fault {
                None => self.store(commit, 0).await,
                Some(Mishap::LeavesGap) => self.store(commit, 100).await,
                Some(Mishap::Unacknowledged) => self.store(commit, 0).await.and(unknown),
                Some(Mishap::Late) => {
                    *self.plan.late.lock() = Some(commit);
                    unknown
                }
                Some(Mishap::InFlight) => {
                    *self.plan.in_flight.lock() = Some(commit);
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

    fn leases(&self) -> Option<&dyn Leases> {
        self.inner.leases()
    }

    fn freeze(&self) -> Pending<'_, Shared<dyn Read>> {
        self.inner.freeze()
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.inner.close()
    }
}
