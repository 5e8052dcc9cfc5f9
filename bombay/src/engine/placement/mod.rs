//! Which partitions this bus may write for, and who has the others.
//!
//! This is only what it last heard. The store checks the epoch in every commit, so being wrong loses nothing.

// Without a cluster, nobody asks who has the others.
#![cfg_attr(not(feature = "cluster"), allow(dead_code))]

pub(crate) mod keeper;
mod plan;

use bombay_runtime::platform::{self, Shared};
use tokio::sync::{Notify, watch};

use crate::Error;
use crate::store::leases::{Fence, Lease, NodeId};
use crate::store::partition::{Partition, Partitions};

#[derive(Clone, PartialEq)]
pub(crate) struct Share {
    pub(crate) mine: Partitions,
    /// Empty on a store that has no leases.
    leases: Shared<[Lease]>,
}

impl Share {
    pub(crate) fn fences(&self, partitions: Partitions) -> Vec<Fence> {
        partitions
            .iter()
            .map_while(|partition| Some(Fence { partition, epoch: self.leases.get(partition.index())?.epoch }))
            .collect()
    }

    pub(crate) fn lease(&self, partition: Partition) -> Lease {
        self.leases.get(partition.index()).copied().unwrap_or_default()
    }
}

pub(crate) struct Placement {
    pub(crate) node: NodeId,
    pub(crate) share: watch::Sender<Share>,
    /// Follows each change of the share. Unlike the channel, it wakes its waiters in order, which a simulation needs.
    pub(crate) reshared: Notify,
    /// Asks the keeper to look at the leases now.
    pub(crate) doubt: Notify,
    /// Whether another process may write to the store.
    pub(crate) is_shared: bool,
}

impl Placement {
    pub(super) fn new(is_shared: bool) -> Self {
        let share = Share { mine: if is_shared { Partitions::NONE } else { Partitions::ALL }, leases: [].into() };
        Self {
            node: NodeId((platform::random_u64() >> 1).cast_signed()),
            share: watch::Sender::new(share),
            reshared: Notify::new(),
            doubt: Notify::new(),
            is_shared,
        }
    }

    pub(crate) async fn until(&self, holds: impl Fn(&Share) -> bool) {
        loop {
            let reshared = self.reshared.notified();
            if holds(&self.share.borrow()) {
                return;
            }
            reshared.await;
        }
    }

    /// What a commit to `stream` must carry.
    pub(super) fn fences_for(&self, stream: &[u8]) -> Result<Vec<Fence>, Error> {
        if !self.is_shared {
            return Ok(Vec::new());
        }
        let (share, partition) = (self.share.borrow(), Partition::of(stream));
        if share.mine.has(partition) { Ok(share.fences(partition.into())) } else { Err(Error::Moved) }
    }
}
