//! What the engine needs from a cluster. The `cluster` module implements it, so the engine knows no transport.

#![cfg_attr(not(feature = "cluster"), allow(dead_code))]

use bombay_runtime::platform::BoxFuture;

use super::control::{ControlReply, ControlRequest};
use crate::engine::command::router::Forward;
use crate::store::leases::NodeId;
use crate::store::partition::Partitions;
use crate::store::port::Pending;

/// The other nodes of the cluster.
pub(crate) trait Peers: Forward {
    fn is_reachable(&self, node: NodeId) -> bool;

    /// The nodes that were reachable once, and no longer are.
    fn lost(&self) -> Vec<NodeId>;

    /// Tells the other nodes to read the leases again. The message may be lost.
    fn leases_changed(&self);

    /// Tells the other nodes to read the due queue again. The message may be lost.
    fn schedule_changed(&self);

    /// Carries out `request` on the holder of each of `partitions`, which may be this node.
    fn control<'a>(&'a self, request: &'a ControlRequest, partitions: Partitions) -> Pending<'a, ControlReply>;

    /// Stops taking commands from clients. Other nodes are still answered.
    fn retire(&self);

    /// Answers the requests that are in flight, and disconnects.
    fn close(&self) -> BoxFuture<'_, ()>;
}
