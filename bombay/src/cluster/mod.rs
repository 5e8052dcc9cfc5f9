//! Several nodes on one PostgreSQL store. The store says who holds each partition, and a transport
//! carries commands, answers and hints. Nothing that is stored depends on the transport.

mod control;
mod hints;
pub(crate) mod member;
mod reserve;
mod route;
pub(crate) mod serve;
pub(crate) mod transport;
pub(crate) mod wire;
#[cfg(feature = "cluster")]
pub(crate) mod zenoh;

use std::time::Duration;

use crate::engine::node::leases::DEFAULT_LEASE;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) lease: Duration,
    patience: Duration,
    sends_hints: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { lease: DEFAULT_LEASE, patience: Duration::from_secs(10), sends_hints: true }
    }
}
