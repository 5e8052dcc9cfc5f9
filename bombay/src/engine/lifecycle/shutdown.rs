//! Keeps a bus open, and stops its parts in an order that loses nothing.

use bombay_runtime::platform::Mutex;
use bombay_runtime::platform::Shared;
use futures_util::future::{join, join_all};
use tokio::sync::watch;

use crate::engine::command::aggregate::AnyHost;
#[cfg(feature = "service")]
use crate::engine::integration::network::ServiceNetwork;
use crate::engine::node::LocalNode;
use crate::engine::node::leases::LeaseManager;
use crate::engine::node::peers::Peers;
use crate::engine::tenant::databases::Databases;
use crate::engine::tenant::tenancy::Tenancy;
#[cfg(feature = "personal")]
use crate::engine::{context::keyring::no_key_store, personal::Forgetter};

/// Owns the engines of a bus. No task of an engine holds this guard, so it is dropped with the application's last
/// handle on the bus, which stops the bus in the background.
pub(crate) struct ShutdownGuard {
    first: Engine,
    pub(super) others: Shared<Mutex<Vec<Engine>>>,
    /// Becomes true at shutdown. Each task that is still trying to open a database holds a receiver.
    pub(super) opening: watch::Sender<bool>,
    tenancy: Tenancy,
    #[cfg(feature = "personal")]
    pub(super) forgetter: std::sync::OnceLock<Option<Shared<Forgetter>>>,
    #[cfg(feature = "service")]
    pub(crate) network: Option<Shared<ServiceNetwork>>,
}

impl ShutdownGuard {
    pub(super) fn new(first: Engine, databases: Shared<Databases>) -> Self {
        let (tenancy, others) = (Tenancy::new(databases, first.node.clone()), Shared::new(Mutex::new(Vec::new())));
        Self {
            first,
            others,
            opening: watch::Sender::new(false),
            tenancy,
            #[cfg(feature = "personal")]
            forgetter: Default::default(),
            #[cfg(feature = "service")]
            network: None,
        }
    }

    #[cfg(feature = "service")]
    pub(super) fn with_network(self, network: Option<Shared<ServiceNetwork>>) -> Self {
        Self { network, ..self }
    }

    /// The bus for a caller who has named no tenant.
    pub(crate) fn tenancy(&self) -> &Tenancy {
        &self.tenancy
    }

    #[cfg(feature = "personal")]
    pub(crate) fn forgetter(&self) -> Result<&Forgetter, crate::Error> {
        self.forgetter.get().and_then(Option::as_deref).ok_or_else(no_key_store)
    }

    /// Stops the bus, and waits until its stores are closed.
    pub(crate) async fn shut_down(&self) {
        self.opening.send_replace(true);
        let others = async {
            self.opening.closed().await;
            let engines = std::mem::take(&mut *self.others.lock());
            join_all(engines.iter().map(Engine::shut_down)).await;
        };
        join(self.first.shut_down(), others).await;
        #[cfg(feature = "personal")]
        if let Ok(keys) = self.tenancy.keyring().cache() {
            keys.close().await;
        }
    }
}

/// The parts that run on one database, and must be stopped.
pub(super) struct Engine {
    pub(super) node: Shared<LocalNode>,
    pub(super) hosts: Vec<Shared<dyn AnyHost>>,
    pub(super) peers: Option<Shared<dyn Peers>>,
    pub(super) leases: Option<LeaseManager>,
}

impl Engine {
    pub(super) async fn shut_down(&self) {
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

impl Drop for Engine {
    fn drop(&mut self) {
        self.node.context.stop.send_replace(true);
    }
}
