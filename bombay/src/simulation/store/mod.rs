//! The simulated store. A memory store holds the data that counts as synced to disk, and each node reaches it through a
//! connection that injects failures.
//!
//! The simulated store behaves either like the embedded store, or like PostgreSQL with its leases. A projection's SQL
//! statements are not run.

mod connection;
mod leases;
mod timeline;
mod writer;

use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};

use bombay_runtime::platform::Mutex;
use futures_util::FutureExt;

pub(super) use self::connection::Connection;
use self::leases::LeaseTable;
use super::inspect;
use super::trace::TraceEvent;
use super::world::{Violation, World};
use crate::domain::key_range::KeyRange;
use crate::domain::order::Incarnation;
use crate::engine::journal::tombstone;
use crate::store::leases::NodeId;
use crate::store::memory::Memory;
use crate::store::partition::Partition;
use crate::store::port::{Append, Commit, CommitError, Port, Read, Record, Table};
use crate::{Error, Position};

pub(super) struct Disk {
    /// The database's place among all, and its name.
    pub(super) index: usize,
    pub(super) database: String,
    synced: Memory,
    /// The records that have been deleted, for the checks and the trace.
    purged: Mutex<BTreeMap<Position, Record>>,
    /// The streams that have a tombstone.
    pub(super) tombstones: Mutex<BTreeSet<Vec<u8>>>,
    /// The leases of the simulated PostgreSQL. It is `None` when the embedded store is simulated.
    leases: Option<Mutex<LeaseTable>>,
    /// Commits that reached the embedded store's disk although their sync failed. They appear at the next start.
    unconfirmed: Mutex<Vec<Commit>>,
    /// The last position that the standby of the simulated PostgreSQL is sure to have.
    replicated: AtomicU64,
    incarnation: AtomicI64,
    /// Every dead letter that there has been, by consumer and position.
    pub(super) dead_letter_history: Mutex<BTreeSet<(String, Position)>>,
    /// Every checkpoint that a projection has had, unless it is split.
    pub(super) shown_checkpoints: Mutex<BTreeSet<(String, Position)>>,
}

impl Disk {
    pub(super) fn new(index: usize, database: &str, is_shared: bool) -> Self {
        let (unconfirmed, replicated, purged, tombstones, dead_letter_history, shown_checkpoints) = Default::default();
        Self {
            index,
            database: database.into(),
            synced: Memory::new(),
            purged,
            tombstones,
            leases: is_shared.then(Mutex::default),
            unconfirmed,
            replicated,
            // Each PostgreSQL has incarnations of its own, so that one tells which disk it is of. An embedded store has
            // none.
            incarnation: AtomicI64::new(if is_shared { (index as i64) << 32 } else { 0 }),
            dead_letter_history,
            shown_checkpoints,
        }
    }

    pub(super) fn is_shared(&self) -> bool {
        self.leases.is_some()
    }

    pub(super) fn name(&self) -> &'static str {
        if self.is_shared() { "PostgreSQL" } else { "the embedded store" }
    }

    pub(super) fn synced(&self) -> &(dyn Port + 'static) {
        &self.synced
    }

    pub(super) fn head(&self) -> Position {
        *self.synced.head().borrow()
    }

    /// Whether the record at `position` would survive a failover.
    pub(super) fn is_replicated(&self, position: Position) -> bool {
        !self.is_shared() || position.get() <= self.replicated.load(Relaxed)
    }

    pub(super) fn record_at(&self, position: Position) -> Option<Record> {
        self.synced().record_at(position).now_or_never()?.ok().or_else(|| self.purged.lock().get(&position).cloned())
    }

    /// The records that have been deleted with their instances.
    pub(super) fn purged_with_instances(&self) -> Vec<Record> {
        if self.tombstones.lock().is_empty() { Vec::new() } else { self.purged.lock().values().cloned().collect() }
    }

    pub(super) fn has_had(&self, incarnation: Incarnation) -> bool {
        incarnation.0 >> 32 == self.index as i64
    }

    /// Describes the first few dead letters that are still stored, one on each line, for the report of a failed run.
    pub(super) fn describe_dead_letters(&self) -> String {
        let page = self.synced.scan(Table::DeadLetters, &KeyRange::default(), 5).now_or_never().and_then(Result::ok);
        let dead_letters =
            page.iter().flat_map(|page| &page.items).filter_map(|(key, value)| inspect::dead_letter(key, value));
        dead_letters
            .map(|(consumer, position, reason)| format!("#{position} is a dead letter of {consumer}: {reason}\n"))
            .collect()
    }

    pub(super) async fn log(store: &dyn Read, after: Position) -> Result<Vec<Record>, Error> {
        let mut records: Vec<Record> = Vec::new();
        loop {
            let page = store.log(records.last().map_or(after, |last| last.position), usize::MAX).await?;
            records.extend(page.items);
            if !page.more {
                return Ok(records);
            }
        }
    }

    pub(super) fn has_settled_leases(&self, nodes: usize) -> bool {
        self.leases.as_ref().is_none_or(|table| table.lock().is_settled(nodes))
    }
}

/// The node that sends a commit, by its index and by its id in the table of leases.
#[derive(Clone, Copy)]
struct Sender {
    node: usize,
    id: Option<NodeId>,
}

impl World {
    fn store(&self, disk: &Disk, sender: Sender, mut commit: Commit) -> Result<Position, CommitError> {
        let mut lacks_lease = false;
        let is_tombstone = |append: &&Append| append.bodies.iter().any(|body| tombstone::is_body(body));
        let tombstones: Vec<_> = commit.appends.iter().filter(is_tombstone).map(|it| it.stream.clone()).collect();
        if let Some(table) = disk.leases.as_ref().map(Mutex::lock) {
            if commit.fences.iter().any(|fence| table.lease(fence.partition).epoch != fence.epoch) {
                return Err(CommitError::Refused(Error::Moved));
            }
            // A transaction writes under the fences of its aggregates' holders.
            let is_transaction = commit.writes.iter().any(inspect::is_record_of_transaction);
            let is_lent = |partition| is_transaction && commit.fences.iter().any(|fence| fence.partition == partition);
            // Any node may purge, since the stream's version is checked.
            let mut partitions =
                commit.appends.iter().filter(|_| tombstones.is_empty()).map(|append| Partition::of(&append.stream));
            lacks_lease = partitions.any(|partition| table.lease(partition).holder != sender.id && !is_lent(partition));
        }
        commit.statements.clear();
        let dead_letters = commit.writes.iter().filter(|cell| cell.table == Table::DeadLetters);
        let dead_letters = dead_letters.filter_map(|cell| inspect::dead_letter(&cell.key, cell.value.as_ref()?));
        let dead_letters: Vec<_> =
            dead_letters.map(|(consumer, position, reason)| (consumer.to_owned(), position, reason)).collect();
        let checkpoints: Vec<_> = commit.writes.iter().filter_map(inspect::projection_checkpoint).collect();
        let purged: Vec<_> = commit.purged.iter().filter_map(|record| disk.record_at(record.position)).collect();
        let (before, head) = (disk.head(), disk.synced.commit_now(commit)?);
        if !tombstones.is_empty() && !self.allows_purges {
            self.fail(Violation::new("a simulation with `database` or `rewinds` cannot purge"));
        }
        disk.tombstones.lock().extend(tombstones);
        disk.shown_checkpoints.lock().extend(checkpoints);
        disk.purged.lock().extend(purged.into_iter().map(|record| (record.position, record)));
        for record in Disk::log(disk.synced(), before).now_or_never().into_iter().flatten().flatten() {
            self.trace(Some(sender.node), TraceEvent::Stored(disk.index, record.position));
        }
        for (consumer, position, reason) in dead_letters {
            self.trace(
                Some(sender.node),
                TraceEvent::Step(format!("makes #{position} a dead letter of {consumer}: {reason}")),
            );
            disk.dead_letter_history.lock().insert((consumer, position));
        }
        if lacks_lease {
            let node = sender.node + 1;
            self.fail(Violation::new(format!("a stream has two writers: node {node} wrote to it without its lease")));
        }
        Ok(head)
    }
}
