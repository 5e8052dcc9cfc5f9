//! Who holds each partition, as this node last heard it. Nothing is read from the store.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{Survey, Text};
use crate::engine::wiring::CommandBus;
use crate::store::leases::Lease;
use crate::store::partition::Partitions;

#[derive(Serialize)]
pub(crate) struct Nodes {
    is_cluster: bool,
    /// This node, and those that hold a partition.
    nodes: Vec<Node>,
    partitions: Vec<Holding>,
}

#[derive(Serialize)]
struct Node {
    id: Text<i64>,
    is_this: bool,
    is_reachable: bool,
}

#[derive(Serialize)]
struct Holding {
    holder: Option<Text<i64>>,
    /// A store that only one process can open has no leases.
    epoch: Option<Text<i64>>,
}

impl<B: CommandBus> Survey<'_, B> {
    pub(crate) fn nodes(&self) -> Nodes {
        let (placement, peers) = (&self.engine().core.placement, &self.engine().peers);
        let (share, this) = (placement.share.borrow().clone(), placement.node);
        let lease = |partition| match placement.is_shared {
            true => share.lease(partition),
            false => Lease { holder: Some(this), ..Lease::default() },
        };
        let leases: Vec<Lease> = Partitions::ALL.iter().map(lease).collect();
        let holders: BTreeSet<_> = leases.iter().filter_map(|lease| lease.holder).chain([this]).collect();
        let nodes = holders.into_iter().map(|node| Node {
            id: Text(node.0),
            is_this: node == this,
            is_reachable: node == this || peers.as_ref().is_some_and(|peers| peers.is_reachable(node)),
        });
        let partitions = leases.iter().map(|lease| Holding {
            holder: lease.holder.map(|node| Text(node.0)),
            epoch: placement.is_shared.then_some(Text(lease.epoch.0)),
        });
        Nodes { is_cluster: peers.is_some(), nodes: nodes.collect(), partitions: partitions.collect() }
    }
}
