//! The simulated table of leases.
//!
//! It must follow the same rules as `heartbeat`, `rearrange` and `leave` in the PostgreSQL store's migrations.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::store::leases::{Epoch, Heartbeat, Lease, LeaseState, Membership, Move, NodeId};
use crate::store::partition::Partition;
use crate::store::timeline::Continuity;

#[derive(Clone)]
pub(super) struct LeaseTable {
    nodes: BTreeMap<NodeId, Entry>,
    leases: [Lease; Partition::COUNT],
}

#[derive(Clone)]
struct Entry {
    membership: Membership,
    lease: Duration,
    last_heartbeat: Duration,
}

impl Default for LeaseTable {
    fn default() -> Self {
        Self { nodes: BTreeMap::new(), leases: [Lease::default(); Partition::COUNT] }
    }
}

impl Entry {
    fn has_lapsed(&self, is_suspect: bool, now: Duration) -> bool {
        self.last_heartbeat + self.lease / if is_suspect { 3 } else { 1 } < now
    }
}

fn transfer(lease: &mut Lease, holder: Option<NodeId>) {
    *lease = Lease { holder, epoch: Epoch(lease.epoch.0 + 1) };
}

impl LeaseTable {
    pub(super) fn lease(&self, partition: Partition) -> Lease {
        self.leases[partition.index()]
    }

    /// Whether exactly `nodes` nodes are registered, and every partition has a holder.
    pub(super) fn is_settled(&self, nodes: usize) -> bool {
        self.nodes.len() == nodes && self.leases.iter().all(|lease| lease.holder.is_some())
    }

    pub(super) fn renew(
        &mut self,
        heartbeat: &Heartbeat,
        now: Duration,
        clock: u64,
        continuity: Continuity,
    ) -> LeaseState {
        let entry = self.nodes.get_mut(&heartbeat.node);
        let is_admitted =
            entry.map(|entry| (entry.membership, entry.last_heartbeat) = (heartbeat.membership, now)).is_some();
        LeaseState {
            continuity,
            is_admitted,
            has_lapsed: self.nodes.iter().any(|(id, entry)| entry.has_lapsed(heartbeat.suspects.contains(id), now)),
            members: self.nodes.keys().copied().filter(|id| self.is_member(*id)).collect(),
            leases: self.leases.into(),
            clock,
        }
    }

    pub(super) fn rearrange(&mut self, heartbeat: &Heartbeat, moves: &[Move], now: Duration) {
        self.nodes.retain(|id, entry| *id == heartbeat.node || !entry.has_lapsed(heartbeat.suspects.contains(id), now));
        self.free_orphans();
        if !self.nodes.values().any(|entry| [entry.membership, heartbeat.membership].contains(&Membership::Alone)) {
            self.nodes.entry(heartbeat.node).or_insert(Entry {
                membership: heartbeat.membership,
                lease: heartbeat.lease,
                last_heartbeat: now,
            });
        }
        for Move { from, to } in moves {
            let Lease { holder, epoch } = self.lease(from.partition);
            if epoch == from.epoch && holder.is_none_or(|holder| holder == heartbeat.node) && self.is_member(*to) {
                transfer(&mut self.leases[from.partition.index()], Some(*to));
            }
        }
    }

    pub(super) fn leave(&mut self, node: NodeId) {
        self.nodes.remove(&node);
        self.free_orphans();
    }

    fn is_member(&self, node: NodeId) -> bool {
        self.nodes.get(&node).is_some_and(|entry| entry.membership != Membership::Leaving)
    }

    fn free_orphans(&mut self) {
        let orphans =
            self.leases.iter_mut().filter(|lease| lease.holder.is_some_and(|id| !self.nodes.contains_key(&id)));
        orphans.for_each(|lease| transfer(lease, None));
    }
}
