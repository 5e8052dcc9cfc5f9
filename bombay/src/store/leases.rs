//! What a store that several processes can reach adds to the port: who may write for each partition.
//!
//! A node holds its leases for as long as it renews its own entry, by the store's clock. Each change
//! of holder raises the lease's epoch, and a commit that names an older epoch is refused.

// Only some features bring a store that has leases.
#![cfg_attr(not(feature = "postgres"), allow(dead_code))]

use std::time::Duration;

use bombay_runtime::{MaybeSend, MaybeSync};

use super::partition::Partition;
use super::port::Pending;

/// One run of one bus. It is random, and never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct NodeId(pub(crate) i64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Epoch(pub(crate) i64);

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
    /// Not in a cluster, so it tolerates no other node.
    Alone,
    Member,
    Leaving,
}

pub(crate) struct Heartbeat {
    pub(crate) node: NodeId,
    pub(crate) membership: Membership,
    pub(crate) lease: Duration,
    /// Nodes that cannot be reached. Such a node is evicted after a third of its lease.
    pub(crate) suspects: Vec<NodeId>,
}

/// Applies if the lease still has that epoch, and is free or the mover's own.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Move {
    pub(crate) from: Fence,
    pub(crate) to: NodeId,
}

pub(crate) struct Roster {
    /// Whether the store has an entry for this node.
    pub(crate) is_admitted: bool,
    /// Whether some node is due to be evicted.
    pub(crate) has_lapsed: bool,
    /// The nodes that are not leaving.
    pub(crate) members: Vec<NodeId>,
    /// One for each partition.
    pub(crate) leases: Vec<Lease>,
    /// The highest logical clock ever committed.
    pub(crate) clock: u64,
}

pub(crate) trait Leases: MaybeSend + MaybeSync {
    /// Never waits for a commit.
    fn renew<'a>(&'a self, heartbeat: &'a Heartbeat) -> Pending<'a, Roster>;

    /// Between two commits: evicts the lapsed, admits this node if it may join, and moves leases.
    fn rearrange<'a>(&'a self, heartbeat: &'a Heartbeat, moves: &'a [Move]) -> Pending<'a, ()>;

    /// Frees whatever the node still holds.
    fn leave(&self, node: NodeId) -> Pending<'_, ()>;
}
