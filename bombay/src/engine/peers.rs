//! What the engine asks of a cluster, without knowing how nodes reach each other.

#![cfg_attr(not(feature = "cluster"), allow(dead_code))]

use std::time::Duration;

use bombay_runtime::platform::{BoxFuture, Shared};
use bombay_runtime::{MaybeSend, MaybeSync};

use super::station::{Errand, Findings, Station};
use crate::bus::router::Forward;
use crate::store::leases::NodeId;
use crate::store::partition::Partitions;
use crate::store::port::Pending;

pub(crate) trait Peers: Forward {
    fn is_reachable(&self, node: NodeId) -> bool;

    /// Nodes that could be reached, and no longer can.
    fn lost(&self) -> Vec<NodeId>;

    fn leases_changed(&self);

    fn schedule_changed(&self);

    /// Has `errand` run by whoever holds each of `partitions`.
    fn run<'a>(&'a self, errand: &'a Errand, partitions: Partitions) -> Pending<'a, Findings>;

    /// Takes no more commands from clients.
    fn retire(&self);

    /// Answers what is in flight, and disconnects.
    fn close(&self) -> BoxFuture<'_, ()>;
}

/// The settings of a cluster.
pub(crate) trait Join: MaybeSend + MaybeSync {
    fn lease(&self) -> Duration;

    fn join(&self, station: Shared<Station>) -> Pending<'_, Shared<dyn Peers>>;
}
