//! Which partitions this node may write to, and which nodes hold the others.
//!
//! This is only what the node last heard from the store, and may be out of date. That loses nothing, since each commit
//! carries fences, and the store refuses it if one of those leases has moved.

// Without the `cluster` feature, the code that says which nodes hold the other partitions is unused.
#![cfg_attr(not(feature = "cluster"), allow(dead_code))]

use std::time::Duration;

use bombay_runtime::platform::{self, Mutex, Shared, Stopwatch};
use tokio::sync::futures::Notified;
use tokio::sync::{Notify, watch};

use crate::domain::order::Incarnation;
use crate::store::leases::{Fence, Lease, NodeId};
use crate::store::partition::{Partition, Partitions};
use crate::store::port::Port;

/// The lease of every partition, at one moment.
#[derive(Clone, PartialEq)]
pub(crate) struct Assignment {
    /// The store's incarnation in which the leases were read. It never changes on a store that has no leases.
    pub(crate) incarnation: Incarnation,
    /// The partitions whose lease this node holds.
    pub(crate) owned: Partitions,
    /// The lease of each partition, in the order of the partitions. It is empty on a store that has no leases.
    leases: Shared<[Lease]>,
}

impl Assignment {
    /// One of `partitions` for each node that holds any of them.
    pub(crate) fn one_for_each_holder(&self, partitions: Partitions) -> Vec<Partition> {
        let mut holders = std::collections::BTreeSet::new();
        partitions.iter().filter(|partition| holders.insert(self.lease(*partition).holder.map(|node| node.0))).collect()
    }

    /// The fences for a commit that writes to `partitions`. A store without leases needs none.
    pub(crate) fn fences(&self, partitions: Partitions) -> Vec<Fence> {
        partitions.iter().map_while(|partition| self.fence(partition)).collect()
    }

    pub(crate) fn fence(&self, partition: Partition) -> Option<Fence> {
        Some(Fence { partition, epoch: self.leases.get(partition.index())?.epoch })
    }

    pub(crate) fn lease(&self, partition: Partition) -> Lease {
        self.leases.get(partition.index()).copied().unwrap_or_default()
    }
}

/// The outcome of this node's last successful heartbeat.
#[cfg_attr(not(feature = "service"), expect(dead_code))]
pub(crate) struct Renewal {
    pub(crate) age: Stopwatch,
    /// How long the leases last from then.
    pub(crate) lease: Duration,
    pub(crate) is_admitted: bool,
    pub(crate) members: Vec<NodeId>,
}

pub(crate) struct Placement {
    pub(crate) node: NodeId,
    /// False for a store that only one process can open. This node then owns every partition for good.
    pub(crate) has_leases: bool,
    /// `None` until the first heartbeat, and on a store that has no leases.
    pub(crate) renewal: Mutex<Option<Renewal>>,
    assignment: watch::Sender<Assignment>,
    /// Signals each change of the assignment. The watch channel above will not do, since it wakes its waiters in a
    /// random order, and a simulation needs the same order in every run.
    changed: Notify,
    recheck: Notify,
}

impl Placement {
    pub(crate) fn new(store: &dyn Port) -> Self {
        let has_leases = store.leases().is_some();
        let owned = if has_leases { Partitions::NONE } else { Partitions::ALL };
        Self {
            node: NodeId((platform::random_u64() >> 1).cast_signed()),
            has_leases,
            renewal: Mutex::new(None),
            assignment: watch::Sender::new(Assignment {
                incarnation: Incarnation::default(),
                owned,
                leases: [].into(),
            }),
            changed: Notify::new(),
            recheck: Notify::new(),
        }
    }

    /// The current assignment. The result holds a read lock, so clone the assignment to keep it across an `await`.
    pub(crate) fn assignment(&self) -> watch::Ref<'_, Assignment> {
        self.assignment.borrow()
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<Assignment> {
        self.assignment.subscribe()
    }

    /// Takes in the leases as the store has just reported them, and returns whether any has changed.
    pub(crate) fn update(&self, incarnation: Incarnation, leases: &[Lease]) -> bool {
        let held = Partitions::ALL.iter().zip(leases).filter(|(_, lease)| lease.holder == Some(self.node));
        let now =
            Assignment { incarnation, owned: held.map(|(partition, _)| partition).collect(), leases: leases.into() };
        let has_changed = self.assignment.send_if_modified(|known| std::mem::replace(known, now.clone()) != now);
        if has_changed {
            self.changed.notify_waiters();
        }
        has_changed
    }

    /// Completes at the first change of the assignment after this call.
    pub(crate) fn changed(&self) -> Notified<'_> {
        self.changed.notified()
    }

    /// Waits until the assignment meets `condition`.
    pub(crate) async fn until(&self, condition: impl Fn(&Assignment) -> bool) {
        loop {
            let changed = self.changed();
            if condition(&self.assignment()) {
                return;
            }
            changed.await;
        }
    }

    /// Asks the lease manager to read the leases now, because something suggests that they have moved.
    pub(crate) fn recheck_leases(&self) {
        self.recheck.notify_one();
    }

    pub(crate) fn recheck_requested(&self) -> Notified<'_> {
        self.recheck.notified()
    }
}
