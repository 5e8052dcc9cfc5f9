//! Leases, which say which node may write for each partition. Only a store that several processes share has them.
//!
//! A node keeps its leases for as long as it sends heartbeats in time, as measured by the store's clock. Each change of
//! holder raises the lease's epoch, and a commit that names an older epoch is refused.

// Without the `postgres` feature, a build may have no store that implements leases, which leaves this module unused.
#![cfg_attr(not(feature = "postgres"), allow(dead_code))]

use std::time::Duration;

use bombay_runtime::{MaybeSend, MaybeSync};

use super::partition::Partition;
use super::port::{Note, Pending};
use super::timeline::Continuity;

/// Identifies a node from the opening of its bus until shutdown. It is random, so a restarted node has a new id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct NodeId(pub(crate) i64);

/// The number of times that a lease has changed its holder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Epoch(pub(crate) i64);

/// A fencing token: a commit that carries it is refused once the partition's lease has another epoch. This stops a node
/// that has lost the lease without knowing it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fence {
    pub(crate) partition: Partition,
    pub(crate) epoch: Epoch,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Lease {
    pub(crate) holder: Option<NodeId>,
    pub(crate) epoch: Epoch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Membership {
    /// The node is not in a cluster. It is admitted only if there is no other node, and then keeps all others out.
    Alone,
    Member,
    /// The node is shutting down, and is given no more leases.
    Leaving,
}

/// What a node tells the store each time that it renews its leases.
pub(crate) struct Heartbeat {
    pub(crate) node: NodeId,
    pub(crate) membership: Membership,
    /// How long the node may go without a heartbeat before it is evicted.
    pub(crate) lease: Duration,
    /// The nodes that this one cannot reach. Such a node is evicted after only a third of its lease without a
    /// heartbeat.
    pub(crate) suspects: Vec<NodeId>,
}

/// A request to give a lease to the node `to`. It is ignored unless the lease still has the epoch in `from`, and is
/// either free or held by the node that asks.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Move {
    pub(crate) from: Fence,
    pub(crate) to: NodeId,
}

/// The store's answer to a heartbeat: which nodes there are, and who holds each lease.
pub(crate) struct LeaseState {
    /// Whether the store still continues from what this process has seen of it.
    pub(crate) continuity: Continuity,
    /// Whether the store has an entry for this node.
    pub(crate) is_admitted: bool,
    /// Whether some node's heartbeat is overdue, so that [`Leases::rearrange`] would evict it.
    pub(crate) has_lapsed: bool,
    /// The nodes that are not leaving.
    pub(crate) members: Vec<NodeId>,
    /// The lease of each partition, in the order of the partitions.
    pub(crate) leases: Vec<Lease>,
    /// The highest logical clock ever committed.
    pub(crate) clock: u64,
}

pub(crate) trait Leases: MaybeSend + MaybeSync {
    /// Records a heartbeat. It never waits for a commit, so that slow commits cannot cost a node its leases.
    fn renew<'a>(&'a self, heartbeat: &'a Heartbeat) -> Pending<'a, LeaseState>;

    /// Evicts the nodes whose heartbeats are overdue, admits this node if it may join, and applies `moves`. It never
    /// overlaps a commit, so a lease cannot move between a commit's fence check and its write.
    fn rearrange<'a>(&'a self, heartbeat: &'a Heartbeat, moves: &'a [Move]) -> Pending<'a, ()>;

    /// Makes this process go on from the store as it is now, after a heartbeat has found its continuity broken. If
    /// records were lost, `note` is stored far above them, unless another node has done the same already.
    fn recover(&self, note: Option<Note>) -> Pending<'_, ()>;

    /// Removes the node, and frees the leases that it still holds.
    fn leave(&self, node: NodeId) -> Pending<'_, ()>;
}
