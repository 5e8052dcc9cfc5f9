//! Which node holds each partition, according to this node's latest copy of the leases. Nothing is read from the store.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{Queries, Text};

#[derive(Serialize)]
pub(crate) struct Nodes {
    is_cluster: bool,
    /// This node, and those that hold a partition.
    nodes: Vec<Node>,
    partitions: Vec<PartitionLease>,
}

#[derive(Serialize)]
struct Node {
    id: Text<i64>,
    is_this: bool,
    is_reachable: bool,
}

#[derive(Serialize)]
struct PartitionLease {
    holder: Option<Text<i64>>,
    /// The lease's epoch. It is `None` on a store that only one process can open, since such a store has no leases.
    epoch: Option<Text<i64>>,
}

impl Queries<'_> {
    pub(crate) fn nodes(&self) -> Nodes {
        let inspector = self.node;
        let (leases, this) = (inspector.leases(), inspector.node_id());
        let holders: BTreeSet<_> = leases.iter().filter_map(|lease| lease.holder).chain([this]).collect();
        let nodes = holders.into_iter().map(|node| Node {
            id: Text(node),
            is_this: node == this,
            is_reachable: inspector.is_reachable(node),
        });
        let partitions =
            leases.iter().map(|lease| PartitionLease { holder: lease.holder.map(Text), epoch: lease.epoch.map(Text) });
        Nodes { is_cluster: inspector.is_cluster(), nodes: nodes.collect(), partitions: partitions.collect() }
    }
}
