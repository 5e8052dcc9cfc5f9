//! How a bus joins a cluster. The `cluster` module implements it, so the engine knows no transport.

use std::time::Duration;

use bombay_runtime::{MaybeSend, MaybeSync, Shared};

use crate::engine::node::LocalNode;
use crate::engine::node::peers::Peers;
use crate::engine::tenant::databases::Databases;
use crate::store::port::Pending;

pub(crate) trait ClusterConfig: MaybeSend + MaybeSync {
    /// How long this node's leases last without a renewal.
    fn lease(&self) -> Duration;

    /// Joins `node` with the other processes' engines for the same one of `databases`. It is called for each.
    fn join(&self, node: Shared<LocalNode>, databases: Shared<Databases>) -> Pending<'_, Shared<dyn Peers>>;
}
