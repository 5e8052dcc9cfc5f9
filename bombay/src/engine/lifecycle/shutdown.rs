//! Keeps a bus open, and stops its parts in an order that loses nothing.

use bombay_runtime::platform::Shared;

use crate::engine::command::aggregate::AnyHost;
use crate::engine::node::LocalNode;
use crate::engine::node::leases::LeaseManager;
use crate::engine::node::peers::Peers;

/// Owns the parts of a bus that must be stopped. No task of the engine holds this guard, so it is dropped with the
/// application's last handle on the bus, which stops the bus in the background.
pub(crate) struct ShutdownGuard {
    pub(super) node: Shared<LocalNode>,
    pub(super) hosts: Vec<Shared<dyn AnyHost>>,
    pub(super) peers: Option<Shared<dyn Peers>>,
    pub(super) leases: Option<LeaseManager>,
}

impl ShutdownGuard {
    pub(crate) fn node(&self) -> &Shared<LocalNode> {
        &self.node
    }

    /// Stops the bus, and waits until the store is closed.
    pub(crate) async fn shut_down(&self) {
        let LocalNode { context, router, tells, .. } = &*self.node;
        context.stop.send_replace(true);
        self.peers.iter().for_each(|peers| peers.retire());
        // The consumers end first, since they need this node's leases to save their checkpoints.
        context.stop.closed().await;
        // The leases are handed over before waiting for the commands in flight, so that the leases' new holders can
        // answer those commands.
        if let (Some(leases), Some(_)) = (&self.leases, &self.peers) {
            leases.hand_over().await;
        }
        tells.idle().await;
        router.transactions.idle().await;
        if let Some(peers) = &self.peers {
            peers.close().await;
        }
        for host in &self.hosts {
            host.drain().await;
        }
        if let Some(leases) = &self.leases {
            leases.leave().await;
        }
        context.store.close().await;
    }
}

impl Drop for ShutdownGuard {
    fn drop(&mut self) {
        self.node.context.stop.send_replace(true);
    }
}
