//! The simulated store: the memory store, which holds what has been synced, behind a connection that fails.
//!
//! It acts as the embedded store does, or as PostgreSQL does with its leases. A projection's SQL is not run.

mod connection;
mod leases;
mod writer;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bombay_runtime::platform::Mutex;
use futures_util::FutureExt;

pub(super) use self::connection::Connection;
use self::leases::LeaseTable;
use super::trace::Happening;
use super::world::{Violation, World};
use crate::store::leases::NodeId;
use crate::store::memory::Memory;
use crate::store::partition::Partition;
use crate::store::port::{Commit, CommitError, Port, Read, Record};
use crate::{Error, Position};

pub(super) struct Disk {
    synced: Memory,
    /// `None` for the embedded store.
    leases: Option<Mutex<LeaseTable>>,
    /// What reached the embedded store's disk though its sync failed. The next start finds it.
    unconfirmed: Mutex<Vec<Commit>>,
    /// Groups of commits that are on their way, and embedded stores that wait to be opened again.
    busy: AtomicUsize,
}

impl Disk {
    pub(super) fn new(is_shared: bool) -> Self {
        let (unconfirmed, busy) = Default::default();
        Self { synced: Memory::new(), leases: is_shared.then(Mutex::default), unconfirmed, busy }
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

    pub(super) fn record_at(&self, position: Position) -> Option<Record> {
        self.synced().record_at(position).now_or_never()?.ok()
    }

    pub(super) async fn log(store: &dyn Read) -> Result<Vec<Record>, Error> {
        let mut records: Vec<Record> = Vec::new();
        loop {
            let page = store.log(records.last().map_or(Position::ZERO, |last| last.position), usize::MAX).await?;
            records.extend(page.items);
            if !page.more {
                return Ok(records);
            }
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.busy.load(Relaxed) == 0
    }

    pub(super) fn has_leases_in_order(&self, nodes: usize) -> bool {
        self.leases.as_ref().is_none_or(|table| table.lock().is_in_order(nodes))
    }
}

/// Who sends a commit.
#[derive(Clone, Copy)]
struct Sender {
    node: usize,
    id: Option<NodeId>,
}

impl World {
    fn store(&self, sender: Sender, mut commit: Commit) -> Result<Position, CommitError> {
        let mut trespasses = false;
        if let Some(table) = self.disk.leases.as_ref().map(Mutex::lock) {
            if commit.fences.iter().any(|fence| table.lease(fence.partition).epoch != fence.epoch) {
                return Err(CommitError::Refused(Error::Moved));
            }
            trespasses =
                commit.appends.iter().any(|append| table.lease(Partition::of(&append.stream)).holder != sender.id);
        }
        commit.statements.clear();
        let (before, head) = (self.disk.head(), self.disk.synced.commit_now(commit)?);
        for position in before.get() + 1..=head.get() {
            self.note(Some(sender.node), Happening::Stored(Position::new(position)));
        }
        if trespasses {
            let node = sender.node + 1;
            self.fail(Violation::new(format!("a stream has two writers: node {node} wrote to it without its lease")));
        }
        Ok(head)
    }
}
