//! Several nodes on one PostgreSQL store. The store says who holds each partition, and Zenoh
//! carries commands, answers and hints. Nothing that is stored depends on Zenoh.

mod errands;
mod hints;
mod member;
mod route;
mod serve;
mod wire;

use std::time::Duration;

use bombay_runtime::platform::Shared;
use bombay_runtime::remote::Network;

use self::member::Member;
use crate::Options;
use crate::engine::peers::{Join, Peers};
use crate::engine::placement::keeper::LEASE;
use crate::engine::station::Station;
use crate::store::port::Pending;

/// How a bus takes part in a cluster. A [`Network`] converts into it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Cluster {
    network: Network,
    lease: Duration,
    patience: Duration,
    sends_hints: bool,
}

impl Cluster {
    /// Of every two nodes, one must dial the other.
    pub fn new(network: Network) -> Self {
        Self { network, lease: LEASE, patience: Duration::from_secs(10), sends_hints: true }
    }

    /// How long this node may be silent before others take over its partitions; 3 seconds by default,
    /// and from 100 milliseconds to an hour.
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease: lease.clamp(Duration::from_millis(100), Duration::from_hours(1)), ..self }
    }

    /// How long a command waits for a node that can take it, and for that node's answer; 10 seconds by default.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    #[doc(hidden)]
    pub fn without_hints(self) -> Self {
        Self { sends_hints: false, ..self }
    }
}

impl From<Network> for Cluster {
    fn from(network: Network) -> Self {
        Self::new(network)
    }
}

impl Options {
    /// Makes the bus one node of a cluster. Its store must be PostgreSQL.
    pub fn cluster(mut self, cluster: impl Into<Cluster>) -> Self {
        self.cluster = Some(Box::new(cluster.into()));
        self
    }
}

impl Join for Cluster {
    fn lease(&self) -> Duration {
        self.lease
    }

    fn join(&self, station: Shared<Station>) -> Pending<'_, Shared<dyn Peers>> {
        Box::pin(async { Ok(Member::open(self.clone(), station).await? as Shared<dyn Peers>) })
    }
}
